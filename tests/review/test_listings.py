"""Which kernels a page shows for each launch, and for each line of a formula."""

import functools
import re

import pytest
from markupsafe import Markup

from nuvecgen.codegen.compiler import TARGETS
from nuvecgen.codegen.project.checking import Checked
from nuvecgen.codegen.review import page
from nuvecgen.codegen.review.kernels import Kernels
from nuvecgen.codegen.spec.library import Library, find


@pytest.fixture
def page_of(monkeypatch):
    monkeypatch.setattr(page, "check_spec", lambda spec, *_, **__: Checked(spec.name, ()))
    return lambda word, targets=TARGETS: page.page(find(word), Library(), targets)


def defined(listing):
    return re.findall(r"(?:def|void) (\w+)\(", Markup.striptags(listing.code))


def kernels_by_line(block):
    lines = zip(block.lines, block.kernels, strict=True)
    return {min(line.assigned): [pair.title for pair in pairs] for line, pairs in lines}


def test_a_products_launches_have_both_listings_and_its_gradients_their_own(page_of, write):
    shown = page_of(
        write("""
            op: layer
            dtypes: {T: float32}
            inputs:
              x: T[M, K]
              w: T[N, K]
            outputs:
              y: T[M, N]
            forward: y = sum(x * w, K)
        """)
    )
    for one, pairs in zip(shown.execution.passes, shown.launch_code, strict=True):
        for launch, pair in zip(one.launches, pairs, strict=True):
            assert [*map(defined, pair.listings)] == [[f"_layer_{launch.name}"], [launch.name]]
    lines = kernels_by_line(shown.blocks[1])
    assert {name: own[0] for name, own in lines.items()} == {"grad_x": "grad_x", "grad_w": "grad_w"}


def test_a_sum_across_rows_leads_to_both_of_its_kernels(page_of):
    assert kernels_by_line(page_of("rms_norm").blocks[1]) == {
        "term": ["vjp"],
        "grad_x": ["vjp"],
        "grad_weight": ["vjp", "vjp_finish"],
    }


def test_a_kernel_that_overloads_share_is_found_under_the_others_name(page_of):
    shown = page_of("negative")
    assert len(shown.code) > 2
    assert all(listing.code for pair in shown.code for listing in pair.listings)


def test_a_target_that_is_not_built_says_so(page_of):
    triton, metal = page_of("isnan", ["triton"]).code[0].listings
    assert (bool(triton.code), bool(metal.code)) == (True, False)
    assert metal.absence == "This op is not built for Metal."


def test_a_target_that_cuts_a_pass_otherwise_shows_all_of_its_kernels():
    key = (("float",), "forward")
    of_launch = functools.partial(Kernels("", {}, {key: ["a", "b", "b"]}).of_launch, key)
    assert (of_launch(1, 3), of_launch(0, 1)) == (("b",), ("a", "b"))
