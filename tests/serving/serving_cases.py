"""Calls of the serving ops, each with a PyTorch version that goes a sequence at a time."""

import numpy as np
import torch
from harness.arrays import BFLOAT16, draw, floats, integers
from harness.case import Case
from harness.torch_oracle import Torch

CASES = []


def case(op, inputs, reference, constant=(), **params):
    CASES.append(Case(op, inputs, Torch(reference), params, constant=constant))


def written(cache, new, slots):
    cache, (blocks, _, size, _) = cache.clone(), cache.shape
    for rows, slot in zip(new.flatten(0, -3), slots.flatten().tolist(), strict=True):
        if 0 <= slot < blocks * size:
            cache[slot // size, :, slot % size] = rows
    return cache


SLOTS = np.int32([[7, -1, 0], [15, 14, -(2**31)]])
case("paged_write", (floats(5, 2, 3, 21), floats(2, 3, 2, 21), SLOTS), written)
case("paged_write", (floats(5, 2, 3, 4), floats(3, 2, 4), np.int64([2**32, 3, -15])), written)
case("paged_write", (draw((2, 1, 16, 8), BFLOAT16), draw((3, 1, 8), BFLOAT16), SLOTS[0]), written)
case("paged_write", (floats(2, 1, 3, 4), floats(0, 1, 4), np.int32([])), written)


def paged_cache(lengths, queries, size, pages, heads=2, widths=(24, 20), window=0, dtype="float32"):
    """Shuffled blocks. Rows that no query sees hold NaN, and unused table entries nonsense."""
    count = len(lengths) * pages
    tables = np.random.default_rng(0).permutation(count).reshape(-1, pages).astype("int32")
    kc, vc = (draw((count, heads, size, n), dtype, seed) for seed, n in enumerate(widths))
    key = np.arange(pages * size).reshape(pages, size)
    for table, length in zip(tables, lengths, strict=True):
        first = length - queries - window + 1 if window else 0
        is_unused = (key >= length) | (key < first)
        for cache in (kc, vc):
            cache[table] = np.where(is_unused[:, None, :, None], np.nan, cache[table])
        table[is_unused.all(1)] = np.resize([-1, 2**31 - 1, count], is_unused.all(1).sum())
    return kc, vc, tables, np.int32(lengths)


def attended(q, kc, vc, tables, lengths, sinks=None, scale=None, window=0):
    rows, (blocks, heads, size, _) = [], kc.shape
    for query, table, length in zip(q, tables, lengths.tolist(), strict=True):
        length, count = min(max(length, 0), len(table) * size), query.shape[1]
        keys = torch.arange(max(length - count - window + 1, 0) if window else 0, length)
        block = table[keys // size].clamp(0, blocks - 1).long()
        k, v = (
            x[block, :, keys % size].repeat_interleave(len(query) // heads, 1) for x in (kc, vc)
        )
        lag = torch.arange(length - count, length)[:, None] - keys
        score = torch.einsum("hld,khd->hlk", query, k) * (scale or q.shape[-1] ** -0.5)
        score = score.where((lag >= 0) & (lag < (window or np.inf)), -np.inf)
        # One more key, whose value is zero, takes the sink's share, or all of an empty row's.
        extra = query.new_full((len(query),), -1e4) if sinks is None else sinks
        score = torch.cat([score, extra[:, None, None].expand(-1, count, 1)], -1)
        rows.append(torch.einsum("hlk,khe->hle", score.softmax(-1)[..., :-1], v))
    return torch.stack(rows)


def paged_attention(queries, cache, has_sinks=False, **params):
    q = draw((len(cache[2]), 4, queries, cache[0].shape[-1]), cache[0].dtype)
    inputs = (q, *cache, floats(4) if has_sinks else None)
    case("paged_attention", inputs, lambda *x: attended(*x, **params), **params)


paged_attention(3, paged_cache([23, 2, 0], 3, 5, 6, window=9), True, window=9)
paged_attention(1, paged_cache([1, 37, 64], 1, 16, 4), scale=0.4)
paged_attention(40, paged_cache([40, 77], 40, 16, 6))
paged_attention(1, paged_cache([700, 5], 1, 64, 12, heads=1, widths=(16, 16)))
paged_attention(2, paged_cache([9, 30], 2, 1, 31, heads=4), window=2**63 - 1)
# Block ids and lengths clamp, and sequences may share blocks.
BAD = np.int64([[-5, 2, 2**40], [1, 1, 4]]), np.int64([2**62, 9])
paged_attention(2, (floats(4, 2, 4, 8), floats(4, 2, 4, 6), *BAD))
paged_attention(2, (floats(4, 2, 4, 8), floats(4, 2, 4, 6), BAD[0], np.int64([-(2**63), -1])))


def turned(x, w, positions, freqs, cache, slots, eps=None, offset=0, **rope):
    if w is not None or eps is not None:
        x = torch.nn.functional.rms_norm(x, x.shape[-1:], w, 1e-6 if eps is None else eps)
    dims, length = rope.get("dims", x.shape[-1]), x.shape[2]
    pairs = torch.arange(dims // 2)
    sides = (2 * pairs, 2 * pairs + 1) if "traditional" in rope else (pairs, pairs + dims // 2)
    rate = rope.get("base", 1e4) ** (-2 * pairs.double() / dims) if freqs is None else 1 / freqs
    start = offset if positions is None else positions[:, None, None, None]
    angle = (start + torch.arange(length)[:, None]) * rate * rope.get("scale", 1)
    z = torch.complex(*(x[..., side] for side in sides))
    z, y = z * torch.exp(1j * angle * (1 if rope.get("forward", True) else -1)), x.clone()
    y[..., sides[0]], y[..., sides[1]] = z.real, z.imag
    if slots is not None:
        return written(cache, y.transpose(1, 2), slots)
    return y if cache is None else cache.slice_scatter(y, 2, offset, offset + length)


def norm_rope(x, w=None, positions=None, freqs=None, cache=None, slots=None, **params):
    inputs = (x, w, positions, freqs, cache, slots)
    case("norm_rope", inputs, lambda *inputs: turned(*inputs, **params), (3,), **params)


HEADS, POSITIONS = floats(2, 2, 3, 21), np.int32([4, 0])
norm_rope(HEADS, floats(21), POSITIONS, None, floats(5, 2, 3, 21), SLOTS, dims=14, base=500)
norm_rope(floats(2, 3, 7, 20), offset=5)
norm_rope(HEADS, floats(21), POSITIONS, dims=20, traditional=True, scale=0.5)
norm_rope(HEADS, None, None, 1 + floats(3) ** 2, dims=6, eps=0.1, forward=False)
norm_rope(HEADS, floats(21), cache=floats(2, 2, 9, 21), dims=20, offset=6)
norm_rope(HEADS, None, POSITIONS, cache=floats(2, 2, 3, 21), dims=20)
norm_rope(draw((2, 1, 2, 16), BFLOAT16), draw((16,), BFLOAT16), offset=1)
norm_rope(floats(1, 1, 2, 8200), floats(8200), cache=floats(1, 1, 4, 8200), offset=1, dims=8)


def from_slots(pool, slots):
    rows = (pool[n] if 0 <= n < len(pool) else torch.zeros_like(pool[0]) for n in slots.tolist())
    return torch.stack([*rows])


def to_slots(pool, slots, states):
    is_kept = (slots >= 0) & (slots < len(pool))
    return pool.index_copy(0, slots[is_kept].long(), states[is_kept])


def pool_of(slots, *shape):
    """The slots that are not in use hold NaN."""
    pool = floats(*shape)
    pool[np.setdiff1d(range(len(pool)), slots)] = np.nan
    return pool, np.int32(slots)


def causal_conv1d_slots(length, taps, slots, silu=False):
    def reference(x, w, pool, slots):
        whole = torch.cat([from_slots(pool, slots), x], 1)
        y = torch.conv1d(whole.mT, w.mT, groups=len(w)).mT if length else x
        return y * y.sigmoid() if silu else y, to_slots(pool, slots, whole[:, length:])

    inputs = floats(len(slots), length, 19), floats(19, taps, 1), *pool_of(slots, 5, taps - 1, 19)
    case("causal_conv1d_slots", inputs, reference, silu=silu)


causal_conv1d_slots(1, 4, [3, -1, 0, 5], silu=True)
causal_conv1d_slots(23, 4, [4, 1])
causal_conv1d_slots(2, 7, [2, 2**31 - 1, 1], silu=True)
causal_conv1d_slots(3, 1, [0, 1])
causal_conv1d_slots(0, 3, [0, 1])


def delta_rule(q, k, v, gate, beta, state, steps=False):
    q, k = (x.repeat_interleave(v.shape[2] // x.shape[2], 2) for x in (q, k))
    y, states = torch.zeros_like(v), state.new_zeros(len(v), v.shape[1], *state.shape[1:])
    for t in range(v.shape[1]):
        state = state * gate[:, t, :, None, None]
        error = v[:, t, :, :, None] - state @ k[:, t, :, :, None]
        state = state + beta[:, t, :, None, None] * error * k[:, t, :, None]
        y[:, t], states[:, t] = (state @ q[:, t, :, :, None])[..., 0], state
    return y, states if steps else state


def delta_inputs(batch, length, dtype="float32", widths=(7, 5)):
    q, k = (draw((batch, length, 2, widths[0]), "float32", seed) / 3 for seed in (0, 1))
    gate, beta = (1 / (1 + floats(batch, length, 4, seed=seed) ** 2) for seed in (0, 1))
    q, k, v, beta = (x.astype(dtype) for x in (q, k, floats(batch, length, 4, widths[1]), beta))
    return q, k, v, gate, beta


for length, steps, dtype in [
    (5, False, "float32"),
    (5, True, "float32"),
    (1, True, "float32"),
    (0, False, "float32"),
    (3, False, BFLOAT16),
]:
    inputs = (*delta_inputs(2, length, dtype), floats(2, 4, 5, 7))
    case("gated_delta", inputs, lambda *x, steps=steps: delta_rule(*x, steps), steps=steps)


def delta_rule_in_slots(*inputs):
    y, last = delta_rule(*inputs[:5], from_slots(*inputs[5:]))
    return y, to_slots(*inputs[5:], last)


for length, slots in [(2, [3, -1, 0, 5]), (1, [4]), (9, [2, 0]), (0, [1, 7])]:
    inputs = (*delta_inputs(len(slots), length), *pool_of(slots, 5, 4, 5, 7))
    case("gated_delta_slots", inputs, delta_rule_in_slots)


def gathered(a, b, ia, ib):
    a, b = (x.reshape(-1, *x.shape[-2:]) for x in (a, b))
    ia, ib = (torch.tensor(0) if i is None else i.long() for i in (ia, ib))
    return a[ia.clamp(-len(a), len(a) - 1)] @ b[ib.clamp(-len(b), len(b) - 1)]


ROWS, EXPERTS = np.uint32([[4], [0], [4]]), integers(0, 3, 3, 2, dtype="uint32")
case("gather_mm", (floats(2, 3, 5, 19), floats(3, 19, 21), ROWS, EXPERTS), gathered)
case("gather_mm", (floats(5, 1, 300), floats(3, 21, 300).mT, ROWS, EXPERTS), gathered)
case(
    "gather_mm", (floats(40, 37), floats(2, 2, 37, 70), *np.int64([[9, -3], [2**40, -2]])), gathered
)
case("gather_mm", (draw((5, 3, 9), BFLOAT16), draw((3, 9, 4), BFLOAT16), ROWS, EXPERTS), gathered)


def gather_qmm(x, shape, ia, ib, group=64, bits=4, transpose=True):
    q = draw((*shape[:-1], shape[-1] * bits // 32), "uint32")
    scales, biases = (floats(*shape[:-1], shape[-1] // group, seed=seed) for seed in (1, 2))
    stream = np.unpackbits(q.view("uint8"), axis=-1, bitorder="little")
    codes = torch.from_numpy(stream.reshape(*shape, bits) @ 2.0 ** np.arange(bits))

    def reference(x, _q, scales, biases, _scale, ia, ib):
        matrix = codes * scales.repeat_interleave(group, -1) + biases.repeat_interleave(group, -1)
        return gathered(x, matrix.mT if transpose else matrix, ia, ib)

    inputs = (floats(*x), q, scales / 2**bits, biases, None, ia, ib)
    case("gather_qmm", inputs, reference, group=group, bits=bits, transpose=transpose)


gather_qmm((5, 3, 64), (3, 19, 64), ROWS, EXPERTS, 32, 3)
gather_qmm((5, 1, 256), (3, 19, 256), ROWS, EXPERTS)
gather_qmm((20, 19), (2, 2, 19, 128), None, np.int32([3, 7, -1]), 128, 8, False)
gather_qmm((2, 64), (5, 64), None, None)
