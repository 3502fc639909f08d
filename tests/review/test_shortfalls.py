"""What `explain` says of a launch that misses the tensor cores, or leaves most of the chip idle."""

import pytest

PAIRS = """
    op: pairs
    dtypes:
      T: [{kind}]
    inputs:
      a: T[M, K]
      b: T[N, K]
    outputs:
      y: T[M, N]
    forward: y = {formula}
"""
LARGE = "--size M=2048 --size N=2048 --size K=2048"


def forward(run, arguments):
    result = run(f"explain {arguments}")
    assert (result.exit_code, result.stderr) == (0, "")
    (found,) = (part for part in result.stdout.split("\n\n") if part.startswith("Forward kernels"))
    return " ".join(found.split())


@pytest.mark.parametrize(
    ("formula", "dtype", "reason"),
    [
        ("sum(abs(a - b), K)", "bfloat16", "the sum over K is not of two factors"),
        ("max(a + b, K)", "bfloat16", "they only add, and this is a max over K"),
        ("sum(a * b, K)", "int32", "the sum over K is of int values"),
        ("sum(a * b, K)", "float32", "Triton multiplies these as float32"),
    ],
)
def test_says_why_a_product_misses_the_tensor_cores(formula, dtype, reason, run, write):
    write(PAIRS.format(kind=dtype, formula=formula))
    assert f"slow Misses the tensor cores: {reason}" in forward(run, f"pairs.yaml {LARGE}")


def test_a_precision_lets_float32_reach_them(run, write):
    write(PAIRS.format(kind="float32", formula="sum(a * b, K)") + "    precision: tf32\n")
    assert "slow" not in forward(run, f"pairs.yaml {LARGE}")


@pytest.mark.parametrize(
    "arguments",
    [
        f"matmul --dtype bf16 {LARGE}",
        "scaled_dot_product_attention --dtype bf16",
        "scaled_dot_product_attention --dtype bf16 --size B=1 --size Q=1 --size K=8192",
        "rms_norm --size batch=4096 --size N=4096",
        "softmax --size batch=2 --size N=1000000",
        "softmax --size batch=2 --size N=64",
    ],
)
def test_says_nothing_of_a_call_that_is_served_well(arguments, run):
    assert "slow" not in forward(run, arguments)


def test_says_why_few_programs_have_all_the_work(run, write):
    write("""
        op: squashed
        inputs:
          x: T[M, N]
        outputs:
          y: T[M]
        forward: y = sum(tanh(x - mean(x, N)), N)
    """)
    assert (
        "slow Leaves most of an H100 idle: about 3 programs for its 132 processors. Each takes one "
        "row, and the work along N cannot be split here."
    ) in forward(run, "squashed.yaml --size M=3 --size N=1000000")
