"""Feeds the parsers damaged specs and random formulas. Any end but a result or a located error is
a fault. For a longer run: python tests/input/input_fuzz.py FIRST_SEED COUNT [BUILD_EVERY]"""

import ast
import random
import re
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.elaborate.forms import FORMS
from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.spec.keys import KEYS
from nuvecgen.codegen.spec.library import Library, builtin_names, find
from nuvecgen.codegen.spec.suspicions import warnings_for

ROOT = Path(__file__).parents[2]
SPECS = [
    text
    for pattern in ("ops/*/*", "tests/specs/*", "tests/*/specs/*", "*/specs/*")
    for path in sorted(ROOT.glob(f"{pattern}.yaml"))
    if "\nnative:" not in (text := path.read_text(encoding="utf-8"))
]
SPECS += (
    re.findall(r"(?s)```yaml\n(#.*?)```", (ROOT / "docs/guides/native.md").read_text("utf-8")) * 3
)
LINES = [line for text in SPECS for line in text.split("\n")]

_TOKEN = re.compile(r"\.\.\.|\w+|\s+|.", re.DOTALL)
_NUMBERS = ("0", "1", "2", "-1", "3", "65", "0.5", "1e300", "1e-320", "2j", "True", "inf", "nan")
_NUMBERS += ("9223372036854775807", "4294967296", "pi", "-0.0")
_ODD = (
    *"[](){}:,=*@?|>&!#%'\"\\;.-~`\t\n\r\0\x0c\x85\u2028\xa0\u200b\xb2\xb7\u03c0\u2026\u0301",
    *("&a ", "*a", "<<: ", "? ", "- ", "---\n", "!!int ", "[]", "{}", '""', "...", "None", "_"),
    *("lambda", "9" * 5000, "list[", "real(T)", "static ", "is_float(x)", "\n  ", "\\\n", " = "),
    *("complex", "bool", "all", "int8", "uint64", "float8_e5m2", "axes", "dtype", "int[R]"),
    *_NUMBERS,
    *(f"\n{key}: " for key in KEYS),
)

HEADER = """\
op: fuzzed
dtypes: {U: [float32, int32], V: float}
inputs:
  x: T[..., N]
  w: T[N] = 1
  m: U[M, P]
  i: int32[...]
  c: bool[N]
params:
  eps: float = 0.5
  k: int = 2
  on: bool = True
  kind: choice[a, b] = a
  to: dtype[V] = float32
sizes: {P: 2}
outputs:
  y: T[..., N, M, P]
"""
_VALUES = ("x", "x", "w", "m", "i", "c", "eps", "k", "on", "N", "P", "index(N)", "index(M)")
_DIMS = ("N", "N", "M", "P", "...", "M*P")
_OPERATORS = ("+", "-", "*", "/", "**", "//", "%", "&", "|", "^", "<<", ">>", "<", "==", ">=")
_SHAPES = (
    *("-{e}", "~{e}", "not {e}", "({e}) if {h} else ({e})", "where({e} > {e}, {e}, {e})"),
    *("{r}({e}, {d})", "{r}({e}, {d}, {d})", "take({e}, N={e})", "take({e}, M={e}, fill={e})"),
    *("cast({e}, {t})", "bitcast({e}, {t})", "lowest({t})", "stack(P, {e}, {e})", "size({d})"),
    *(
        "scatter_add({e}, {d}, N={e})",
        "put({e}, {e}, {d}, N={e}, combine={f})",
        "uniform({e}, {d})",
    ),
    *("concat({d}, M={e}, P={e})", "recurrence({e}, {e}, {d}, reverse={h}, initial={e})"),
    *("scan({e}, {d}, {f}, identity={n})", "reduce({e}, {d}, lambda a, b: a + {e}, identity={n})"),
    *("{f}({e})", "{f}({e})", "{f}({e}, {e})", "{f}({e}, {d})", "{f}({a}, {a}, {a})", "{f}()"),
    *("{f}({a}, {k}={a})", "{f}({a}, {a})[{n}]", "{e} in ({a}, {a})", "({e}).{f}({a})"),
)
_STRANGE = ("None", "()", "[x, w]", "*x", "'a'", "b''", "f'{x}'", "kind", "to", "lambda: 0", "x.T")
_STRANGE += ("(z := 1)", "{}", "x[0]", "(x, w)", "[a for a in x]", "x is None", "k in ()", "x @ w")
_FUNCTIONS = [*FORMS, *builtin_names(), *["add", "maximum", "exp", "softmax"] * 8]


def mutated(rng):
    text = rng.choice(SPECS)
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        how = rng.random()
        parts = text.split("\n") if how < 0.25 else _TOKEN.findall(text)
        words = [at for at, part in enumerate(parts) if re.match(r"\w|\.\.\.", part)]
        at = rng.choice(words) if how > 0.55 and words else rng.randrange(len(parts))
        if how < 0.25:
            parts[at : at + rng.randrange(2)] = rng.choice(([], [rng.choice(LINES)]))
        elif how < 0.55:
            parts[at : at + rng.randrange(3)] = rng.choice(([], [rng.choice(_ODD)]))
        else:
            parts[at] = rng.choice((parts[rng.choice(words or [0])],) * 2 + (rng.choice(_ODD),))
        text = ("\n" if how < 0.25 else "").join(parts) or " "
    data = bytearray(text.encode())
    if rng.random() < 0.08:
        at = rng.randrange(len(data))
        data[at : at + rng.choice((1, 1, 9999))] = rng.randbytes(rng.randrange(3))
    return bytes(data)


def formula(rng, depth, values=_VALUES):
    def part(hole):
        if hole[1] == "e" or (hole[1] == "a" and rng.random() < 0.5):
            return formula(rng, depth - 1, values)
        if hole[1] == "h":
            return rng.choice(("on", "k > 1", 'kind == "a"', "given(w)", "is_float(m)", host(rng)))
        return rng.choice(
            {
                "a": _STRANGE + _DIMS,
                "d": _DIMS,
                "f": _FUNCTIONS,
                "k": ("N", "axis", "fill", "dtype", "_", "eps", "rounding", "drop", "reverse"),
                "n": _NUMBERS,
                "r": ("sum", "mean", "prod", "max", "min", "any", "all", "argsort"),
                "t": ("T", "U", "to", "int8", "uint32", "bool", "float16", "complex64"),
            }[hole[1]]
        )

    if depth <= 0 or rng.random() < 0.15:
        return rng.choice(rng.choices((values, _NUMBERS, _STRANGE), (40, 14, 1))[0])
    shape = f"({{e}} {rng.choice(_OPERATORS)} {{e}})" if rng.random() < 0.4 else rng.choice(_SHAPES)
    return re.sub(r"\{(\w)\}", part, shape)


def host(rng):
    a, b = rng.choices(("eps", "k", "N", "on", *_NUMBERS), k=2)
    return f"({a} {rng.choice(_OPERATORS)} {b}) > k"


def composed(rng):
    text, seeds = HEADER, ("grad_y", "grad_y", "x", "y", "eps")
    if rng.random() < 0.15:
        slot = rng.choice(("= 0.5", "= 2", ": 2"))
        text = text.replace("{P: 2}", "\n  P: 2")
        text = text.replace(slot, slot[:2] + formula(rng, 2, ("k", "N", "M", "eps")))
    text += f"forward: |\n  y = {formula(rng, rng.choice((1, 2, 2, 3)))}\n"
    if rng.random() < 0.15:
        text += f"no_grad: [w, m]\nvjp: |\n  grad_x = {formula(rng, 2, seeds)}\nsurrogate: true\n"
    return text.encode()


def spec_for(seed):
    rng = random.Random(seed)
    return composed(rng) if seed % 2 else mutated(rng)


def outcome(path, data, *, builds):
    """Raises whatever a user would see as a traceback."""
    path.write_bytes(data)
    library = Library(allow_native=True)
    try:
        spec = find(path)
        elaborate(spec, library)
        warnings_for(spec)
        # Damaged native text is code, which a build could run.
        files = generate(spec, library) if builds and not spec.native else {}
    except SpecError as error:
        for part in error.parts:
            assert 1 <= part.location.column <= len(part.location.text) + 1
            assert re.match(r".+:\d+:\d+: \S", str(part).encode().decode())
        return "refused"
    for name, text in files.items():
        if name.endswith(".py"):
            ast.parse(text)
        elif name.endswith(".yaml"):
            path.write_text(text, encoding="utf-8")
            elaborate(find(path))
    return "built" if files else "accepted"


def main(first, count, build_every=20):
    path, outcomes = Path(tempfile.mkdtemp()) / "fuzzed.yaml", Counter()
    for seed in range(first, first + count):
        try:
            found = outcome(path, spec_for(seed), builds=seed // 2 % build_every == 0)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            found = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            found += f" {error.message[:30]}" if isinstance(error, SpecError) else ""
            if outcomes[found] < 2:
                print(f"seed {seed}: {found}: {str(error)[:300]}", flush=True)
        outcomes[found] += 1
    print(dict(outcomes), f"{time.process_time():.0f} CPU s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
