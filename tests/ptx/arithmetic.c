// What NumPy lacks: rounding modes and a fused multiply-add.

#include <fenv.h>
#include <math.h>

void set_rounding(int mode) {
  static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  fesetround(modes[mode]);
}

// `x` holds the three operands one after another, and the result replaces the first.
void fma_float(float *x, int n) {
  for (int i = 0; i < n; i++) x[i] = fmaf(x[i], x[n + i], x[2 * n + i]);
}

void fma_double(double *x, int n) {
  for (int i = 0; i < n; i++) x[i] = fma(x[i], x[n + i], x[2 * n + i]);
}
