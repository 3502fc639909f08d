"""Every built-in compiles for sm_90, and no product has the register hazard of Triton 3.6."""

import itertools
from pathlib import Path

import pytest
from ptx_compiling import compile_call, triton_version
from ptx_hazards import hazards
from ptx_processes import OLDEST, compiling_process, oldest_triton

from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.review.wishes import spelled
from nuvecgen.codegen.spec.library import builtin_names, find

SPECS = Path(__file__).resolve().parents[1] / "specs"


@pytest.fixture(scope="module")
def compile_on_installed():
    with compiling_process() as process:
        yield lambda *call: process.submit(compile_call, *call).result()


@pytest.fixture(scope="module")
def compile_on_oldest():
    with compiling_process(oldest_triton()) as process:
        assert process.submit(triton_version).result().startswith(OLDEST)
        yield lambda *call: process.submit(compile_call, *call).result()


def sampled(cases, sample):
    assert {*sample} <= {*cases}
    return [
        pytest.param(*case, marks=[] if case in sample else [pytest.mark.exhaustive])
        for case in cases
    ]


def dtypes_of(name):
    return sorted({dtype for choices in find(name).dtypes.values() for dtype in choices})


def typings_of(spec, dtype):
    """`dtype` for each type variable that allows it, beside one dtype of each kind for the rest."""
    others = {
        variable: {kind_of(own): own for own in (*choices, *{dtype} & {*choices})}.values()
        for variable, choices in spec.dtypes.items()
    }
    for dtypes in itertools.product(*others.values()):
        if dtype in dtypes or not dtypes:
            yield [f"{variable}={own}" for variable, own in zip(others, dtypes, strict=True)]


def modes_of(spec):
    """Params and sizes: the defaults, each bool or choice, and each of the spec's examples."""
    yield (), ()
    for param in (entry.param for entry in spec.params):
        if param.kind in ("bool", "choice"):
            for value in param.options or (True, False):
                yield [f"{param.name}={value}"], ()
    values = {entry.param.name for entry in spec.params if entry.param.is_value}
    for example in spec.examples:
        params = [f"{name}={spelled(x)}" for name, x in example.params.items() if name in values]
        yield params, [f"{name}={spelled(shape)}" for name, shape in example.shapes.items()]


@pytest.mark.parametrize(
    ("name", "dtype"),
    sampled(
        [(name, dtype) for name in builtin_names() for dtype in dtypes_of(name) or [None]],
        [("gelu", "float64"), ("reduce_max", "int8"), ("divide", "complex64")],
    ),
)
def test_a_builtin_compiles_in_every_mode(name, dtype, compile_on_installed):
    spec = find(name)
    calls = itertools.product(typings_of(spec, dtype), modes_of(spec))
    compiled = [compile_on_installed(name, dtypes, *mode) for dtypes, mode in calls]
    valid = [kernels for kernels in compiled if kernels is not None]
    assert any(valid) or (valid and spec.views)


def heads(width, queries=1024, keys=1024):
    return f"q=2,8,{queries},{width} k=2,4,{keys},{width} v=2,4,{keys},{width}"


ATTENTION = "scaled_dot_product_attention"
PACKED = "q=4096,512 scales=4096,64 biases=4096,64"
PAGES = "kc=512,8,16,128 vc=512,8,16,128 tables=16,64 lengths=16"
# Each is an op, its params and its sizes. Tiles, and so the pipelines, vary with the sizes.
PRODUCTS = [
    *((name, "", "") for name in ("matmul", "addmm", "dot", "dot_general", "dot_scaled")),
    ("matmul", "", "a=1001,515 b=515,777"),
    ("matmul", "", "a=64,8192 b=8192,64"),
    ("quantized_matmul", "", f"x=512,4096 {PACKED}"),
    ("quantized_matmul", "transpose=false", f"x=512,4096 {PACKED}"),
    *((ATTENTION, f"causal={c}", heads(width)) for c in (True, False) for width in (64, 128, 256)),
    (ATTENTION, "causal=true window=200", heads(128, 700, 999) + " sinks=8"),
    (ATTENTION, "causal=false", heads(64) + " mask=1024,1024"),
    *(("packed_attention", "causal=true", f"Q=4096 K=4096 H=4 G=2 D={n} E={n}") for n in (64, 128)),
    ("softcap_attention", "causal=true", heads(128)),
    ("paged_attention", "", f"q=16,32,512,128 {PAGES}"),
    ("gather_mm", "", "a=8,512,1024 b=8,1024,1024 ia=16 ib=16"),
    ("gather_qmm", "", f"x=8,512,4096 {PACKED.replace('=', '=8,')} ia=16 ib=16"),
    ("linear_cross_entropy", "", "...=2048 K=1024 V=65536"),
    *(("capped_attention.yaml", "", f"B=2 H=4 G=2 Q=1024 K=1024 D={n} E={n}") for n in (64, 128)),
    *(("linear_gelu.yaml", "", f"...=4096 K={n} N={n}") for n in (768, 4096)),
]


@pytest.mark.parametrize(
    ("name", "params", "sizes", "dtype"),
    sampled(
        [(*case, dtype) for case in PRODUCTS for dtype in ("bfloat16", "float16")],
        [(*PRODUCTS[-1], "bfloat16")],
    ),
)
def test_no_product_has_the_register_hazard(name, params, sizes, dtype, compile_on_oldest):
    source = SPECS / name if name.endswith(".yaml") else name
    kernels = compile_on_oldest(source, [dtype], params.split(), sizes.split())
    assert any(kernel.products for kernel in kernels)
    assert not [kernel for kernel in kernels if kernel.hazards]


def test_a_float64_product_beside_a_bool_mask_compiles(compile_on_oldest):
    sizes = f"{heads(16, 32, 32)} mask=32,32"
    assert compile_on_oldest(ATTENTION, ["T=float64", "M=bool", "S=float64"], [], sizes.split())


def test_every_builtin_with_a_product_is_searched_for_the_hazard():
    files = (SPECS.parents[1] / "generated" / "triton_ops").glob("*.py")
    with_products = {file.stem for file in files if "= _dot(" in file.read_text()}
    assert with_products == {name for name, *_ in PRODUCTS if not name.endswith(".yaml")}


@pytest.mark.parametrize(("in_flight", "expected"), [(0, []), (1, [(1, 0)])])
def test_the_hazard_is_found_around_a_loop(in_flight, expected):
    loop = [
        "F2FP.BF16.F32.PACK_AB R6, R1, R2",
        "HGMMA.64x64x16.F32.BF16 R24, R4, gdesc[UR4], R24, gsb0",
        f"WARPGROUP.DEPBAR.LE gsb0, {in_flight:#x}",
        "@P0 BRA 0x0",
        "EXIT",
    ]
    listing = "".join(f"/*{16 * at:04x}*/ {line} ;\n" for at, line in enumerate(loop))
    assert hazards(listing) == expected
