"""Typeset formulas say what their text says."""

from xml.etree import ElementTree

import pytest

from nuvecgen.codegen.compiler import formulas
from nuvecgen.codegen.review.mathml import typeset
from nuvecgen.codegen.spec.library import builtin, builtin_names

SIGNS = str.maketrans("\N{MINUS SIGN}\N{DOT OPERATOR}\N{MULTIPLICATION SIGN}\xa0", "-** ")


def tree(*markup):
    return ElementTree.fromstring(f"<mrow>{''.join(markup)}</mrow>")


def outline(element):
    """Text in reading order, with the two-dimensional layouts as `tag[child;child]`."""
    parts = [outline(child) for child in element]
    if element.tag in ("mrow", "mtd"):
        return "".join(parts)
    text = (element.text or "").translate(SIGNS)
    return f"{element.tag[1:]}[{';'.join(parts)}]" if parts else text


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a - (b - c) - d", "a-(b-c)-d"),
        ("(a + b) * (c * d)", "(a+b)*(c*d)"),
        ("(a + b) / (c * d)", "frac[a+b;c*d]"),
        ("a / b * c", "frac[a;b]*c"),
        ("(a / b)**2", "sup[(frac[a;b]);2]"),
        ("-a**2 + (-a)**(n + 1)", "-sup[a;2]+sup[(-a);n+1]"),
        ("a * -b - -(c + d)", "a*(-b)-(-(c+d))"),
        ("a // b + a % b", "⌊frac[a;b]⌋+amodb"),
        ("2.5e-07 * 1e+20**x", "2.5*sup[10;-7]*sup[(sup[10;20]);x]"),
        ("rsqrt(x) * abs(x - pi)", "frac[1;sqrt[x]]*|x-π|"),
        ("sum(a * b, K, ...) * c", "under[∑;K,…](a*b)*c"),
        ("mean(x, N)**2", "sup[(under[mean;N](x));2]"),
        ("(0 < a <= inf) & ~(p | q)", "(0<a≤∞)&~(p|q)"),
        ("not p or q", "not porq"),
        ("where(p, a, b if q else c)", "{table[tr[a;if p];tr[b;if q];tr[c;otherwise]]"),
        ("where(p, a, b) * c", "({table[tr[a;if p];tr[b;otherwise]])*c"),
        ("take(x, V=i + 1, fill=nan)", "take(x,V=i+1,fill=NaN)"),
        ("kind == '<b>&'", "kind='<b>&'"),
        ("(a ^ b) << (c << 1)", "(a^b)<<(c<<1)"),
        ("kind in ('a', 'b')", "kind∈('a','b')"),
        ("scan(x, N, lambda a, b: a / b)", "scan(x,N,(a,b)↦frac[a;b])"),
        ("f((a, b), lambda a, b: (b, a + 1))[1]", "sub[f((a,b),(a,b)↦(b,a+1));1]"),
        ("a @ b", "a @ b"),
    ],
)
def test_layout_keeps_the_meaning(formula, expected):
    (equation,) = typeset(f"y = {formula}")
    assert outline(tree(*equation.parts)) == expected


def test_a_line_breaks_only_at_its_outermost_operators():
    (equation,) = typeset("y = a * (b + c) - f(d + e) * g + h")
    assert [outline(tree(part)) for part in equation.parts] == ["a*(b+c)", "-f(d+e)*g", "+h"]


def test_results_and_seeds_are_marked():
    pair, gradient = typeset("h, k = f(x)  # A comment.\ngrad_x = grad_y * h", ["grad_x"])
    assert (outline(tree(pair.left)), pair.is_result, gradient.is_result) == ("h,k", False, True)
    assert [name.text for name in tree(*gradient.parts).findall(".//*[@class='seed']")] == [
        "grad_y"
    ]


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", builtin_names())
def test_no_builtin_falls_back_to_plain_text(name):
    written = formulas(builtin(name))
    rules = (*written.rules.values(), *written.complex_rules.values())
    equations = typeset("\n".join([written.forward, *(rule.text for rule in rules)]))
    texts = {part.text.strip() for one in equations for part in tree(*one.parts).iter("mtext")}
    assert equations
    assert texts <= {"if", "otherwise", "True", "False"}
