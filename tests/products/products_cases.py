"""Calls of the products and fused ops, each with JAX's version of it, at awkward sizes."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from harness.arrays import BFLOAT16, draw, floats, integers
from harness.case import Case
from harness.jax_oracle import Jax
from jax import lax

CASES = []


def case(op, inputs, reference, constant=(), **params):
    CASES.append(Case(op, inputs, Jax(reference), params, constant=constant))


for left, right, dtype in [
    ((2, 19, 37), (37, 21), "float32"),
    ((70, 131), (131, 67), "float32"),
    ((3, 1, 5, 9), (2, 9, 4), "float32"),
    ((1, 77), (77, 45), "float32"),
    ((45, 77), (77, 1), "float32"),
    ((3, 700), (700, 2), "float32"),
    ((5, 1), (1, 7), "float32"),
    ((4, 0), (0, 3), "float32"),
    ((0, 4), (4, 3), "float32"),
    ((2, 19, 37), (2, 37, 21), "complex64"),
    ((33, 50), (50, 18), "float16"),
    ((33, 50), (50, 18), BFLOAT16),
]:
    case("matmul", (draw(left, dtype), draw(right, dtype)), jnp.matmul)
case("matmul", (floats(37, 19).T, floats(42, 37)[::2].T), jnp.matmul)

for dtype in ("float32", "complex64"):
    inputs = tuple(draw(shape, dtype) for shape in [(2, 19, 37), (2, 37, 21), (19, 21)])
    case("addmm", inputs, lambda a, b, c: 0.5 * a @ b - 2 * c, alpha=0.5, beta=-2)
case("addmm", (floats(3, 0), floats(0, 5), floats(3, 5)), lambda a, b, c: c)

for dtype in ("float32", "float16", BFLOAT16):
    inputs = (draw((2, 19, 37), dtype), draw((2, 37, 21), dtype), draw((2, 19, 21), dtype))
    case("dot", inputs, lambda a, b, acc: a @ b + acc)
case(
    "dot",
    (draw((19, 70), "int8"), draw((70, 21), "int8"), draw((19, 21), "int32")),
    lambda a, b, acc: a.astype("int32") @ b.astype("int32") + acc,
)


def dot_general(left, right, contracting, batch=((), ()), dtype="float32", batch_last=False):
    def reference(a, b):
        y, count = lax.dot_general(a, b, (contracting, batch)), len(batch[0]) * batch_last
        return y.transpose([*range(count, y.ndim), *range(count)])

    sides = [f"{side}_{role}_dims" for role in ("contracting", "batch") for side in ("lhs", "rhs")]
    params = dict(zip(sides, (*contracting, *batch), strict=True))
    inputs = (draw(left, dtype), draw(right, dtype, seed=1))
    case("dot_general", inputs, reference, batch_last=batch_last, **params)


dot_general((5, 2, 7, 3, 4), (3, 6, 2, 7), ((3, 2), (0, 3)), ((1,), (2,)))
dot_general((5, 2, 7, 3), (3, 6, 2, 7), ((2,), (3,)), ((3, 1), (0, 2)), batch_last=True)
dot_general((19, 37), (37, 21), ((1,), (0,)))
dot_general((3, 4), (5,), ((), ()))
dot_general((41,), (41,), ((0,), (0,)))
dot_general((6, 9), (9, 6), ((1,), (0,)), ((0,), (1,)))
dot_general((4, 2, 9), (9, 5, 2), ((2,), (0,)), ((1,), (2,)), dtype="complex64")

FORMATS = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


def encoded(shape, format, axis):
    """Bytes in a format, with e2m1 packed along `axis`, and the values that they stand for."""
    values = (2 * floats(*shape)).astype(FORMATS.get(format, ml_dtypes.float4_e2m1fn))
    codes = values.view("uint8")
    if format == "e2m1":
        low, high = (codes.take(range(at, shape[axis], 2), axis) for at in (0, 1))
        codes = low | high << 4
    return codes, values.astype(float)


def block_scales(bytes, length):
    return np.repeat(bytes.view(ml_dtypes.float8_e8m0fnu).astype(float), 32, -1)[..., :length]


def dot_scaled(a_format, b_format, length=96, a_k_pack=True, b_k_pack=True):
    a, left = encoded((18, length), a_format, int(a_k_pack))
    b, right = encoded((length, 22), b_format, int(not b_k_pack))
    sa, sb = (integers(124, 129, rows, -(-length // 32), dtype="uint8") for rows in (18, 22))
    product = (left * block_scales(sa, length)) @ (right * block_scales(sb, length).T)
    params = {"a_k_pack": a_k_pack, "b_k_pack": b_k_pack}
    params |= {"a_format": a_format, "b_format": b_format}
    case("dot_scaled", (a, sa, b, sb, floats(18, 22)), lambda *x: product + x[-1], **params)


dot_scaled("e4m3", "e2m1")
dot_scaled("e2m1", "e5m2", 70)
dot_scaled("e2m1", "e2m1", a_k_pack=False, b_k_pack=False)
dot_scaled("e5m2", "e4m3", 45)
WEIGHT_CODES, WEIGHTS = encoded((64, 22), "e2m1", 0)
WEIGHT_SCALES = integers(124, 129, 22, 2, dtype="uint8")
case(
    "dot_scaled",
    (draw((18, 64), BFLOAT16), None, WEIGHT_CODES, WEIGHT_SCALES, floats(18, 22)),
    lambda a, sa, b, sb, acc: a @ (WEIGHTS * block_scales(WEIGHT_SCALES, 64).T) + acc,
    a_format="bf16",
    b_format="e2m1",
)


def unpacked(q, scales, biases, group, bits):
    stream = np.unpackbits(q.view("uint8"), axis=-1, bitorder="little")
    codes = stream.reshape(*q.shape[:-1], -1, bits) @ 2.0 ** np.arange(bits)
    return codes * scales.repeat(group, -1) + biases.repeat(group, -1)


def packed(shape, group, bits):
    *rows, length = shape
    q = draw((*rows, length * bits // 32), "uint32")
    scales, biases = (floats(*rows, length // group, seed=seed) for seed in (1, 2))
    return q, scales / 2**bits, biases


def quantized_matmul(x, shape, group, bits, transpose):
    q, scales, biases = packed(shape, group, bits)

    def reference(x, _, scales, biases):
        matrix = unpacked(q, scales, biases, group, bits)
        return x @ (matrix.mT if transpose else matrix)

    params = {"group": group, "bits": bits, "transpose": transpose}
    case("quantized_matmul", (floats(*x), q, scales, biases), reference, **params)


def dequantize(group, bits):
    inputs, params = packed((2, 3, 3 * group), group, bits), {"group": group, "bits": bits}
    case("dequantize", inputs, lambda _, *rest: unpacked(inputs[0], *rest, **params), **params)


for at, bits in enumerate((3, 1, 2, 4, 5, 6, 8)):
    group = (32, 64, 128)[at % 3]
    dequantize(group, bits)
    quantized_matmul((2, 5, 3 * group), (19, 3 * group), group, bits, True)
    quantized_matmul((5, 19), (19, group), group, bits, False)
quantized_matmul((1, 192), (37, 192), 64, 4, True)
quantized_matmul((2, 17, 64), (2, 21, 64), 32, 4, True)
quantized_matmul((2, 17, 21), (2, 21, 64), 32, 6, False)


def attention(heads, lengths, widths=(24, 20), mask=None, has_sinks=False, **params):
    (query_heads, key_heads), (queries, keys), (width, value_width) = heads, lengths, widths
    q, k = floats(2, query_heads, queries, width), floats(2, key_heads, keys, width, seed=1)
    v = floats(2, key_heads, keys, value_width, seed=2)
    lag = np.arange(queries)[:, None] + keys - queries - np.arange(keys)
    visible = (lag >= 0) & (lag < params.get("window", np.inf)) | ("causal" not in params)

    def reference(q, k, v, mask, sinks):
        k, v = (x.repeat(query_heads // key_heads, 1) for x in (k, v))
        score, seen = q @ k.mT * params.get("scale", width**-0.5), visible
        if mask is not None:
            seen, score = (seen & mask, score) if mask.dtype == bool else (seen, score + mask)
        seen = jnp.broadcast_to(seen, score.shape)
        # One more key, whose value is zero, takes the sink's share, or all of an empty row's.
        extra = jnp.full((*score.shape[:3], 1), -1e4 if sinks is None else sinks[:, None, None])
        score = jnp.concatenate([jnp.where(seen, score, -jnp.inf), extra], -1)
        return jax.nn.softmax(score)[..., :-1] @ v

    sinks = floats(query_heads) if has_sinks else None
    case("scaled_dot_product_attention", (q, k, v, mask, sinks), reference, **params)


attention((4, 2), (19, 37), has_sinks=True, causal=True, window=9)
attention((2, 2), (19, 37))
attention((2, 1), (70, 141), (64, 64), causal=True)
attention((1, 1), (150, 150), (16, 16), causal=True, window=40)
attention((3, 1), (1, 77), causal=True, scale=0.4)
attention((2, 2), (37, 19), causal=True)
attention((2, 1), (5, 0))
attention((2, 1), (5, 0), has_sinks=True)
attention((2, 1), (0, 5))
attention((2, 1), (3, 4), (1, 3))
for shape in [(19, 37), (2, 1, 1, 37), (4, 19, 37), (2, 4, 19, 37), (37,), (2, 1, 19, 1)]:
    attention((4, 2), (19, 37), mask=floats(*shape))
    attention((4, 2), (19, 37), mask=floats(*shape) > 0)
attention((4, 2), (19, 37), mask=floats(19, 37) > 1, has_sinks=True, causal=True, window=3)


def softcap_attention(queries, keys, mask=None, **params):
    q, k, v = floats(2, 4, queries, 24), floats(2, 2, keys, 24, seed=1), floats(2, 2, keys, 20)
    visible = np.tri(queries, keys, keys - queries, bool) | ("causal" not in params)

    def reference(q, k, v, mask):
        score = 1.5 * jnp.tanh(q @ k.repeat(2, 1).mT * params.get("scale", 24**-0.5) / 1.5)
        seen = visible if mask is None else visible & mask
        return jax.nn.softmax(score, where=seen) @ v.repeat(2, 1)

    case("softcap_attention", (q, k, v, mask), reference, softcap=1.5, **params)


softcap_attention(19, 37, causal=True)
softcap_attention(19, 37, floats(2, 1, 19, 37) > 1.5, scale=0.4)
softcap_attention(1, 77)


def packed_attention(q_starts, k_starts, **params):
    q = floats(q_starts[-1], 4, 24)
    k, v = floats(k_starts[-1], 2, 24, seed=1), floats(k_starts[-1], 2, 20, seed=2)

    def alone(q, k, v):
        lag = np.arange(len(q))[:, None] + len(k) - len(q) - np.arange(len(k))
        seen = (lag >= 0) & (lag < params.get("window", np.inf)) | ("causal" not in params)
        score = jnp.einsum("qhd,khd->hqk", q, k.repeat(2, 1)) * 24**-0.5
        return jnp.einsum("hqk,khe->qhe", jax.nn.softmax(score, where=seen), v.repeat(2, 1))

    def reference(q, k, v, *_):
        parts = jnp.split(q, q_starts[1:-1]), *(jnp.split(x, k_starts[1:-1]) for x in (k, v))
        return jnp.concatenate([*map(alone, *parts)])

    case("packed_attention", (q, k, v, np.int32(q_starts), np.int32(k_starts)), reference, **params)


packed_attention([0, 7, 7, 19], [0, 9, 12, 37], causal=True)
packed_attention([0, 70, 141], [0, 70, 141], causal=True, window=20)
packed_attention([0, 5, 19], [0, 30, 37])


def linear_cross_entropy(hidden, weight, target):
    chosen = jax.nn.one_hot(target, len(weight))
    return -(jax.nn.log_softmax(hidden @ weight.T) * chosen).sum(-1)


for rows in [(2, 19), (1,)]:
    inputs = floats(*rows, 21) / 4, floats(37, 21), integers(0, 37, *rows)
    case("linear_cross_entropy", inputs, linear_cross_entropy)


def rope(x, offset, has_freqs=False, **params):
    dims = params.get("dims", x.shape[-1])
    pairs = np.arange(dims // 2)
    first, second = (
        (2 * pairs, 2 * pairs + 1) if "traditional" in params else (pairs, pairs + dims // 2)
    )

    def reference(x, offset, freqs):
        rate = params.get("base", 1e4) ** (-2 * pairs / dims) if freqs is None else 1 / freqs
        start = jnp.reshape(0 if offset is None else offset, (-1, *[1] * (x.ndim - 1)))
        angle = (start + np.arange(x.shape[-2])[:, None]) * params.get("scale", 1) * rate
        turn = jnp.exp(1j * angle * (1 if params.get("forward", True) else -1))
        z = (x[..., first] + 1j * x[..., second]) * turn
        return x.at[..., first].set(z.real).at[..., second].set(z.imag)

    freqs = 1 + floats(dims // 2) ** 2 if has_freqs else None
    case("rope", (x, offset, freqs), reference, (2,), **params)


rope(floats(2, 3, 7, 21), integers(0, 9, 2), dims=14, base=500, scale=0.5)
rope(floats(2, 7, 20), None)
rope(floats(2, 3, 7, 20), 5, traditional=True)
rope(floats(2, 3, 2, 7, 21), np.array(3), True, traditional=True, dims=6, forward=False)
rope(draw((1, 3, 7, 20), BFLOAT16), 2, True, forward=False)


def apply_rotary(x, cosine, sine):
    low, high = jnp.split(x, 2, -1)
    return x * cosine[:, :, None] + jnp.concatenate([-high, low], -1) * sine[:, :, None]


for dtype, rows in [("float32", 2), ("float32", 1), (BFLOAT16, 2)]:
    tables = floats(rows, 7, 22, seed=1), floats(rows, 7, 22, seed=2)
    case("apply_rotary", (draw((2, 7, 3, 22), dtype), *tables), apply_rotary, (1, 2))


def residual_rms_norm(h, x, w, scale, w2):
    def normed(x, eps):
        return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + eps)

    s = (h + normed(x, 0.1) * w) * (1 if scale is None else scale)
    return s, normed(s, 0.3) * (1 if w2 is None else w2)


STREAM = (floats(2, 5, 37), floats(2, 5, 37, seed=1), floats(37))
for rest in [(np.array(0.7, "float32"), floats(37, seed=1)), (None, None)]:
    case("residual_rms_norm", (*STREAM, *rest), residual_rms_norm, eps=0.1, eps2=0.3)

for shape, params in [((2, 15, 37), {"rows": 5}), ((7, 7), {}), ((3, 9000), {"rows": 1})]:
    rows = params.get("rows", shape[-2])
    kept = np.tile(np.tri(rows, shape[-1], shape[-1] - rows, bool), (shape[-2] // rows, 1))
    case(
        "causal_softmax", (floats(*shape),), lambda x, m=kept: jax.nn.softmax(x, where=m), **params
    )

for taps, stride, padding, dilation in [(3, 2, 3, 2), (4, 1, 0, 1), (1, 3, 1, 1), (25, 1, 1, 1)]:

    def convolved(x, w, stride=stride, padding=padding, dilation=dilation):
        layout, edges = ("NWC", "OWI", "NWC"), [(padding, padding)]
        return lax.conv_general_dilated(x, w, [stride], edges, None, [dilation], layout, 19)

    params = {"stride": stride, "padding": padding, "dilation": dilation}
    case("depthwise_conv1d", (floats(2, 23, 19), floats(19, taps, 1)), convolved, **params)

for x, w in [((3, 5, 37), (3, 5)), ((1, 70), (1,)), ((2, 3, 4, 9), (4,)), ((2, 0, 9), (2, 0))]:
    case(
        "weighted_sum", (floats(*x), floats(*w)), lambda x, w: jnp.einsum("...kd,...k->...d", x, w)
    )
