"""A spec with the sizes, seed and target of a call: reading, writing and reducing one."""

import ast
import json
import re
from typing import NamedTuple

TARGETS = ("numpy", "triton", "metal", "derivatives", "explain")
_HEADER = "# Sizes, seed and target: "
_VALUE = r"\b(t\d+|[xuvwhpqrs]|ids)\b"


class Case(NamedTuple):
    text: str
    sizes: dict
    seed: int
    target: str

    @staticmethod
    def read(path):
        text = path.read_text()
        return Case(text, *json.loads(re.search(rf"^{_HEADER}(.*)", text, re.MULTILINE)[1]))

    def __str__(self):
        return f"{_HEADER}{json.dumps(self[1:])}\n{self.text}"


def reductions(case, still_fails):
    """Ever smaller cases that fail in the same way."""
    while True:
        smaller = (case._replace(text=text) for text in _smaller(case.text))
        case = next(filter(still_fails, smaller), None)
        if case is None:
            return
        yield case


def _smaller(text):
    """The spec less one feature, or with one expression replaced by one of its operands."""
    for pattern in (
        r"^[vj][vj]p: \|\n(  .*\n)+",
        r"^(overwrites|views): .*\n",
        r"^  _dropped_.*\n",
    ):
        for match in re.finditer(pattern, text, re.MULTILINE):
            yield text[: match.start()] + text[match.end() :]
    head, formula = text.split("forward: |\n")
    lines = dict(line.strip().split(" = ", 1) for line in formula.splitlines())
    if "  z: " in head:
        yield _printed(re.sub(r"  z: .*\n", "", head), lines)
    if (live := _printed(head, lines)) != text:
        yield live
    for name, line in reversed(lines.items()):
        for node in ast.walk(ast.parse(line, mode="eval").body):
            if name.startswith("_") or not isinstance(node, ast.Call | ast.BinOp | ast.IfExp):
                continue
            for part in getattr(node, "args", None) or ast.iter_child_nodes(node):
                word = ast.unparse(part)
                if isinstance(part, ast.expr) and re.search(_VALUE, word):
                    word = word if word.isidentifier() else f"({word})"
                    new = line[: node.col_offset] + word + line[node.end_col_offset :]
                    yield _printed(head, lines | {name: ast.unparse(ast.parse(new))})


def _printed(head, lines):
    """Without the lines that no output or rule reads."""
    live = ""
    for name, line in reversed(lines.items()):
        if name.startswith("_") or re.search(rf"\b{name}\b", head + live):
            live = f"  {name} = {line}\n{live}"
    return f"{head}forward: |\n{live}"
