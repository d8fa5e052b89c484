/* How the elements of an 8-bit tensor stand for values. */
#ifndef SN_KERNELS_SIMD_QUANTISER_H
#define SN_KERNELS_SIMD_QUANTISER_H

#include <sennet/shape.h>

/* A code stands for (code - zero) * scale. It has no padding. */
typedef struct sn__quantiser {
  sn_dtype dtype; /* SN_U8 or SN_I8; or SN_F32 for values that stand for themselves, times the scale */
  int32_t zero;
  float scale;
} sn__quantiser;

/* Flipping this bit of a code makes it unsigned. It is also what that adds to it. */
static inline int32_t sn__sign_bit(sn_dtype dtype) {
  return dtype == SN_I8 ? 0x80 : 0;
}

/* The zero point, once the codes are unsigned. */
static inline int32_t sn__unsigned_zero(sn__quantiser quantiser) {
  return quantiser.zero + sn__sign_bit(quantiser.dtype);
}

/* Element `index` of a u8 or i8 array. */
static inline int32_t sn__code_at(const void *codes, sn_dtype dtype, int64_t index) {
  const int32_t flip = sn__sign_bit(dtype);
  return (((const uint8_t *)codes)[index] ^ flip) - flip;
}

/* Bounds on a value that is counted in steps of a scale, from the zero point. */
typedef struct sn__steps {
  float low, high;
} sn__steps;

/* The steps that have a code, and whose values lie within [low, high]. Finite bounds need a positive scale.
 */
static inline sn__steps sn__steps_within(sn__quantiser quantiser, float low, float high) {
  const float least = (float)-sn__unsigned_zero(quantiser), most = least + 255;
  if (!(quantiser.scale > 0) || __builtin_isinf(quantiser.scale)) return (sn__steps){least, most};
  low /= quantiser.scale;
  high /= quantiser.scale;
  return (sn__steps){low < least  ? least
                     : low > most ? most
                                  : low,
                     high < least  ? least
                     : high > most ? most
                                   : high};
}

#endif
