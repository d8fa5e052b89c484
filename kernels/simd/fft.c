#include "kernels/simd/vector.h"

typedef float scalar;
typedef vf vector;

INLINE vector multiply_add(vector a, scalar b, vector c) {
  return vf_fma(a, vf_splat(b), c);
}

#include "kernels/simd/fft_passes.h"

SN__DEFINE_KERNELS(sn__fft_kernels) = {
    .lanes = LANES, .weigh = weigh, .mirror = mirror, .transform = transform, .multiply = multiply};
