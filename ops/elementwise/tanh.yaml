op: tanh
doc: The hyperbolic tangent. Its derivative stays accurate where the value has rounded to 1 or -1.
dtypes:
  T: [float, complex]
inputs:
  x: T[...]
outputs:
  y: T[...]
native:
  mpmath: mp.tanh({x})
  sympy: sp.tanh({x})
  numpy: np.tanh({x})
  triton: _tanh({x}, {precise})
  metal: precise::tanh({x})
helpers:
  triton: |
    @triton.jit
    def _tanh(x, precise: tl.constexpr = True):
        if x.dtype == tl.float64:
            return libdevice.tanh(x)
        elif not precise:
            far = tl.fma(_reciprocal(1.0 + tl.exp2(tl.abs(x) * -2.88539)), 2.0, -1.0)
            near = tl.fma(x * x * -0.3333333, x, x)
            return tl.where(tl.abs(x) < 0.0625, near, _copysign(far, x))
        else:
            _, decay = _decay(2.0 * x)
            far = 1.0 - 2.0 * decay * _reciprocal(1.0 + decay)
            # That cancels near 0, where a minimax fit of tanh(x) / x takes over.
            square = x * x
            p = -0.0047701825 * square + 0.019665916
            p = p * square - 0.053390767
            p = p * square + 0.13326532
            p = p * square - 0.3333307
            p = p * square + 1.0
            return tl.where(tl.abs(x) < 0.75, x * p, _copysign(far, x))
jvp: |
  # 1 - y**2 would cancel in the tails. It is 4 * s * (1 - s) for s = sigmoid(2 * x), and even.
  lower = sigmoid(-abs(2 * x))
  tangent_y = tangent_x * (4 * (lower - lower**2))
complex:
  forward: |
    # sinh and cosh would overflow, so both are divided by exp(abs(real(x))).
    decay = exp(-2 * abs(real(x)))
    rest = -expm1(-2 * abs(real(x)))
    across = 4 * decay * cos(imag(x))
    norm = rest**2 + across * cos(imag(x))
    y = complex(copysign(rest * (1 + decay), real(x)) / norm, across * sin(imag(x)) / norm)
  jvp: |
    # 1 / cosh(x)**2, from an exponential that cannot overflow.
    falling = where(real(x) < 0, x, -x)
    tangent_y = tangent_x * (2 * exp(falling) / (1 + exp(2 * falling)))**2
