"""What each op means, in PyTorch. The tests call these in float64 and differentiate them.

A detached result or operand is one whose derivative is absent or zero everywhere.
"""

import math

import torch
import torch.nn.functional as F


def _stepwise(function):
    return lambda *inputs: function(*(tensor.detach() for tensor in inputs))


def _skipping_nan(choose):
    # torch.fmax and torch.fmin give a tie's whole derivative to one side.
    return lambda a, b: torch.where(b.isnan(), a, torch.where(a.isnan(), b, choose(a, b)))


def _clamp(x, lo, hi):
    # torch.clamp gives lo no derivative when x < lo = hi.
    raised = torch.where((x < lo) | lo.isnan(), lo, x)
    return torch.where((hi < raised) | hi.isnan(), hi, raised)


def _round_away(x):
    return torch.where((x - x.trunc()).abs() == 0.5, x + 0.5 * x.sign(), x.round())


def _sigmoid(x):
    # torch.sigmoid's derivative, y * (1 - y), cancels even in float64.
    return F.logsigmoid(x).exp()


def _gelu_tanh(x):
    # F.gelu's 1 + tanh(u) does too. It is 2 * sigmoid(2 * u).
    return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))


def _affine(x, weight, bias=None):
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _rms_norm(x, weight=None, eps=1e-6):
    return _affine(F.rms_norm(x, x.shape[-1:], eps=eps), weight)


def _layer_norm(x, weight=None, bias=None, eps=1e-5):
    centered = x - x.mean(-1, keepdim=True)
    return _affine(centered / (centered.square().mean(-1, keepdim=True) + eps).sqrt(), weight, bias)


def _group_norm(x, weight=None, bias=None, groups=1, eps=1e-5):
    # F.group_norm refuses a group of one element, and a bias without a weight.
    grouped = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    per_channel = (t if t is None else t.view(-1, *[1] * (x.ndim - 2)) for t in (weight, bias))
    return _affine(_layer_norm(grouped, eps=eps).view(x.shape), *per_channel)


def _kl_div(log_probs, target, log_target=False):
    log_probs, target = torch.broadcast_tensors(log_probs, target)
    return F.kl_div(log_probs, target, reduction="none", log_target=log_target).sum(-1)


def _add_rms_norm(x, residual, weight=None, eps=1e-6, *, stored_as):
    exact = x + residual
    h = exact + (exact.to(stored_as) - exact).detach()
    return h, _rms_norm(h, weight, eps)


def wide_log_softmax(x):
    """PyTorch's fused one sums a long float64 row less exactly than its `sum` does."""
    shifted = x - x.detach().amax(-1, keepdim=True)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def wide_softmax(x):
    weights = (x - x.detach().amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True)


def softmax_storing(stored, x):
    """With the backward pass that PyTorch runs in 16 bits, which reads the rounded output."""
    y = torch.softmax(x, -1)
    if y.requires_grad:
        seeds = []
        y.register_hook(seeds.append)
        x.register_hook(lambda _: torch._softmax_backward_data(seeds[-1], stored, -1, y.dtype))
    return y


def _cross_entropy(logits, target, ignore_index=-100, label_smoothing=0, softcap=0, z_loss=0):
    z = softcap * torch.tanh(logits / softcap) if softcap > 0 else logits
    target = target.expand(z.shape[:-1])
    loss = F.cross_entropy(
        z.reshape(target.numel(), z.shape[-1]),
        target.reshape(-1).long(),
        reduction="none",
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
    ).reshape(target.shape)
    penalty = z_loss * torch.logsumexp(z, -1) ** 2 if z_loss else 0
    return loss + penalty * (target != ignore_index)


def _rotate_halves(x, cosine, sine):
    low, high = x.chunk(2, -1)
    cosine, sine = cosine.detach().repeat(1, 2), sine.detach().repeat(1, 2)
    return x * cosine + torch.cat([-high, low], -1) * sine


def _spike(v, sharpness=4):
    smooth = _sigmoid(sharpness * v)
    return (v > 0) + (smooth - smooth.detach())


def _gated_recurrence(gate, candidate):
    states = [torch.zeros_like(candidate[:, 0])]
    for share, value in zip(gate.sigmoid().unbind(1), candidate.unbind(1), strict=True):
        states.append((1 - share) * states[-1] + share * value)
    return torch.stack(states[1:], 1)


def _capped_attention(q, k, v, cap=50):
    k, v = (tensor.repeat_interleave(q.shape[1] // k.shape[1], 1) for tensor in (k, v))
    scores = cap * torch.tanh(q @ k.mT / math.sqrt(q.shape[-1]) / cap)
    queries, keys = scores.shape[-2:]
    is_past = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    return scores.masked_fill(~is_past, -math.inf).softmax(-1) @ v


_SAME_NAME = """
    abs add atan2 bitwise_and bitwise_or cos divide erf erfc erfinv exp exp2 expm1 greater
    greater_equal isinf isnan less less_equal log log1p log2 logaddexp maximum minimum multiply
    negative not_equal pow relu rsqrt sigmoid sin sqrt subtract tan tanh xlogy
"""

ORACLES = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "add_rms_norm": _add_rms_norm,
    "ceil": _stepwise(torch.ceil),
    "clamp": _clamp,
    "conjugate": torch.conj_physical,
    "copysign": lambda a, b: torch.copysign(a, b.detach()),
    "cross_entropy": _cross_entropy,
    "equal": torch.eq,
    "floor": _stepwise(torch.floor),
    "floor_divide": _stepwise(torch.floor_divide),
    "fma": lambda a, b, c: a * b + c,
    "fmax": _skipping_nan(torch.maximum),
    "fmin": _skipping_nan(torch.minimum),
    "geglu": lambda gate, up: _gelu_tanh(gate) * up,
    "gelu": F.gelu,
    "gelu_tanh": _gelu_tanh,
    "group_norm": _group_norm,
    "kl_div": _kl_div,
    "layer_norm": _layer_norm,
    "log_sigmoid": F.logsigmoid,
    "log_softmax": lambda x, axis=-1: torch.log_softmax(x, axis),
    "logsumexp": lambda x, axis=-1, keepdims=False: torch.logsumexp(x, axis, keepdims),
    "powi": torch.pow,
    "rem": torch.fmod,
    "rms_norm": _rms_norm,
    "rotate_halves": _rotate_halves,
    "round_away": _stepwise(_round_away),
    "round_even": _stepwise(torch.round),
    "sign": _stepwise(lambda x: torch.where(x.isnan(), x, x.sign())),
    "silu": F.silu,
    "sincos": lambda x: (x.sin(), x.cos()),
    "softmax": lambda x, axis=-1: torch.softmax(x, axis),
    "softplus": lambda x: -F.logsigmoid(-x),
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "trunc": _stepwise(torch.trunc),
    "capped_attention.yaml": _capped_attention,
    "capped_cross_entropy.yaml": _cross_entropy,
    "gated_recurrence.yaml": _gated_recurrence,
    "layer_norm.yaml": _layer_norm,
    "linear_gelu.yaml": lambda x, weight, bias=None: F.gelu(F.linear(x, weight, bias)),
    "rotate_halves.yaml": _rotate_halves,
    "spike.yaml": _spike,
    "swiglu.yaml": lambda gate, up: F.silu(gate) * up,
}
