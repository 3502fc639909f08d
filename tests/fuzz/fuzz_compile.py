"""Compiles random specs for a GPU, which refuses some text that the interpreter accepts.

python tests/fuzz/fuzz_compile.py GPU FIRST_SEED END_SEED
"""

import os
import sys

os.environ.pop("TRITON_INTERPRET", None)

from fuzz_check import loaded
from fuzz_lists import random_call
from fuzz_specs import random_spec

from nuvecgen.codegen.run.triton_cpu import compile_only


def main(gpu, first, end):
    failures = 0
    for seed in range(first, end):
        spec = random_spec(seed)
        call = random_call(spec.text, spec.sizes, seed)
        try:
            with compile_only(gpu) as launches:
                call.results(loaded(spec.text, "triton"), call.arguments(call.dtype))
            print(f"{seed} compiles {len(launches)} kernels", flush=True)
        except Exception as error:
            failures += 1
            print(f"{seed}: {type(error).__name__}: {str(error)[-600:]}", flush=True)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
