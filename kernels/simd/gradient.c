#include "kernels/simd/gradient.h"
#include "kernels/simd/vector.h"

typedef enum activation { RELU, LEAKY_RELU, SIGMOID, TANH } activation;

INLINE vf gradient(activation kind, vf dy, vf y, float alpha) {
  switch (kind) {
  case RELU: return vf_select(y <= 0, vf_zero(), dy);
  case LEAKY_RELU: return vf_select(y <= 0, dy * alpha, dy);
  case SIGMOID: return dy * (y * (1 - y));
  default: return dy * ((1 - y) * (1 + y)); /* 1 - y * y would cancel where tanh saturates */
  }
}

INLINE void gradients(activation kind, float *dx, const float *dy, const float *y, int64_t count,
                      float alpha) {
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES)
    vf_store(dx + i, gradient(kind, vf_load(dy + i), vf_load(y + i), alpha));
  int64_t rest = count - i;
  vf_store_first(dx + i, gradient(kind, vf_load_first(dy + i, rest), vf_load_first(y + i, rest), alpha),
                 rest);
}

#define GRADIENTS(name, kind)                                                                \
  static void name(float *dx, const float *dy, const float *y, int64_t count, float alpha) { \
    gradients(kind, dx, dy, y, count, alpha);                                                \
  }
GRADIENTS(of_relu, RELU)
GRADIENTS(of_leaky_relu, LEAKY_RELU)
GRADIENTS(of_sigmoid, SIGMOID)
GRADIENTS(of_tanh, TANH)

SN__DEFINE_KERNELS(sn__gradient_kernels) = {
    .relu = of_relu, .leaky_relu = of_leaky_relu, .sigmoid = of_sigmoid, .tanh = of_tanh};
