#include "kernels/simd/vector.h"

typedef double scalar;
typedef double vector __attribute__((vector_size(LANES * 4)));

INLINE vector multiply_add(vector a, scalar b, vector c) {
  return a * b + c;
}

#include "kernels/simd/fft_passes.h"

SN__DEFINE_KERNELS(sn__fft_f64_kernels) = {
    .lanes = LANES / 2, .weigh = weigh, .mirror = mirror, .transform = transform, .multiply = multiply};
