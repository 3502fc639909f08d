"""One process of `fuzz_run`. It is sent seeds, and reports each step, since any may be its last."""

import os
import re
import time
import traceback
from pathlib import Path

from fuzz_cases import Case, reductions
from fuzz_specs import random_spec


def serve(connection, targets, reducing_seconds):
    _prepare()
    connection.send(("ready", None))
    while True:
        seed = connection.recv()
        spec = random_spec(seed)
        for target in targets:
            case = Case(spec.text, spec.sizes, seed, target)
            connection.send(("trying", case))
            place, message = _fault(case)
            if place:
                connection.send(("failed", f"{place}: {message}"))
                if "CUDA" in message:
                    # Every later launch of this process would fail too.
                    return
                for smaller in _reduced(case, place, reducing_seconds):
                    connection.send(("reduced", smaller))
                break
        connection.send(("ready", None))


def _prepare():
    """Each of these is read when its library is imported."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    import torch

    if not torch.cuda.is_available():
        os.environ.setdefault("TRITON_INTERPRET", "1")
    import fuzz_check  # noqa: F401


def _fault(case):
    """Where it went wrong, and how."""
    from fuzz_check import check

    try:
        check(*case)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
        if said := re.search(r"sample\.yaml:\d+:\d+: (.*)", str(error)):
            # All of a spec's errors are raised at one place, so their words tell them apart.
            place += f" ({' '.join(re.sub(r'`.*?`', '', said[1]).split()[:4])})"
        return place, str(error)
    return None, ""


def _reduced(case, place, seconds):
    end = time.monotonic() + seconds
    return reductions(case, lambda own: time.monotonic() < end and _fault(own)[0] == place)
