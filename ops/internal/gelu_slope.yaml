op: gelu_slope
doc: The derivative of gelu, which runs from 0 at -inf to 1 at inf.
inputs:
  x: T[...]
outputs:
  y: T[...]
forward: |
  bounded = minimum(maximum(x, -40), 40)
  density = exp(-0.5 * bounded**2) / sqrt(2 * pi)
  y = 0.5 * erfc(-sqrt(0.5) * x) + bounded * density
native:
  mpmath: mp.erfc(-{x} / mp.sqrt(2)) / 2 + {x} * mp.exp(-{x}**2 / 2) / mp.sqrt(2 * mp.pi)
  sympy: sp.erfc(-{x} / sp.sqrt(2)) / 2 + {x} * sp.exp(-{x}**2 / 2) / sp.sqrt(2 * sp.pi)
  numpy: _gelu_slope({x})
  triton: _gelu_slope({x})
  metal: gelu_slope({x})
helpers:
  numpy: |
    def _gelu_slope(x):
        wide = np.clip(np.asarray(x, np.float64), -40.0, 40.0)
        density = np.exp(-0.5 * wide * wide) / math.sqrt(2 * math.pi)
        return (0.5 * _erfc(wide * -math.sqrt(0.5)) + wide * density).astype(np.asarray(x).dtype)
  triton: |
    @triton.jit
    def _gelu_slope(x):
        if x.dtype == tl.float64:
            # For sm_90, a symmetric tl.clamp asks for an instruction that float64 lacks.
            bounded = tl.where(x < -40.0, -40.0, tl.where(x > 40.0, 40.0, x))
            density = 0.3989422804014327 * tl.exp(-0.5 * bounded * bounded)
            return 0.5 * libdevice.erfc(x * -0.7071067811865476) + bounded * density
        else:
            # Both terms share one exponential, and the slopes at x and -x add up to 1.
            distance, scaled_tail, bell = _gelu_parts(x)
            left = tl.fma(distance, -0.7978846, scaled_tail) * bell
            return tl.where(x < 0.0, left, 1.0 - left)
  metal: |
    // Both terms share one exponential, and the slopes at x and -x add up to 1.
    inline float gelu_slope(float x) {
      const float distance = precise::fabs(x) > 15.0f ? 15.0f : precise::fabs(x);
      const float terms = precise::fma(distance, -0.7978846f, erfcx(distance * 0.70710677f));
      const float left = times_bell(0.5f * terms, distance);
      return x < 0.0f ? left : 1.0f - left;
    }
jvp: |
  bounded = minimum(abs(x), 40)
  density = 0.3989422804014327 * exp(-0.5 * x**2)  # 1 / sqrt(2 * pi)
  tangent_y = tangent_x * (density * (2 - bounded**2))
