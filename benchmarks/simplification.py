"""Counts the operations per element of derived VJPs and JVPs, without SymPy and with it.

python benchmarks/simplification.py [SPEC...] [--save]
"""

import argparse
from pathlib import Path

from tables import add_save_option, print_header, print_row, save_results, versions

from nuvecgen.codegen.compiler import differentiate
from nuvecgen.codegen.derive.programs import derive
from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.elaborate.primitives import primitive_rule
from nuvecgen.codegen.graph.cost import cost_of
from nuvecgen.codegen.graph.node import walk
from nuvecgen.codegen.spec.library import builtin_names, find

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = [ROOT / folder / "specs" for folder in ("benchmarks", "examples", "tests")]
COLUMNS = ("Op", "VJP", "JVP")
NOTE = f"""From benchmarks/simplification.py. Operations per element, without SymPy and with it, of
the derived ops whose counts change. {versions("sympy")}."""


def operations(programs, mode):
    forward = walk(result.value for result in programs.forward.results)
    saved = {node for node in forward if node.op == "reduce" and mode == "vjp"}
    return cost_of(filter(None, programs.formulas[mode].linear.results), saved).operations


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("specs", nargs="*", metavar="SPEC")
    add_save_option(parser)
    options = parser.parse_args()
    files = [path for folder in FOLDERS for path in sorted(folder.glob("*.yaml"))]
    sources = options.specs or [*builtin_names(), *files]
    print_header(COLUMNS)
    specs = {spec.name: spec for spec in reversed(list(map(find, sources)))}
    unchanged, rows = 0, []
    for name, spec in sorted(specs.items()):
        if spec.primitive or spec.vjp or spec.jvp:
            continue
        function = elaborate(spec)
        before = derive(function.signature, function.overloads[-1], primitive_rule)
        after = differentiate(spec)[1][-1]
        counts = [(operations(before, mode), operations(after, mode)) for mode in ("vjp", "jvp")]
        if all(old == new for old, new in counts):
            unchanged += 1
        else:
            rows.append([name, *(f"{old} → {new}" for old, new in counts)])
            print_row(rows[-1])
    print(f"\nThe other {unchanged} derived ops keep their counts.")
    if options.save:
        save_results("simplification", NOTE, COLUMNS, rows)


if __name__ == "__main__":
    main()
