/* Converts elements from any type to any other. */
#include "kernels/dispatch/cast.h"
#include "kernels/simd/cast.h"
#include "kernels/simd/half.h"

#include <math.h>
#include <string.h>

/* A pair of types with no kernel of its own goes through the widest type of the source's kind, which holds
 * every value exactly, so there is one rounding. */
enum { BLOCK = 256 };
typedef struct block {
  enum { REAL, SIGNED, UNSIGNED } kind;
  union {
    double real[BLOCK];
    int64_t whole[BLOCK];
  };
} block;

#define EACH for (int64_t i = 0; i < count; i++)

static void read_block(block *b, const void *from, sn_dtype dtype, int64_t count) {
  b->kind = sn__dtype_in(dtype, SN__FLOATS) ? REAL : dtype == SN_U64 ? UNSIGNED : SIGNED;
  switch (dtype) {
  case SN_F32: EACH b->real[i] = ((const float *)from)[i]; break;
  case SN_F64: EACH b->real[i] = ((const double *)from)[i]; break;
  case SN_F16: EACH b->real[i] = sn__f16_to_f32(((const uint16_t *)from)[i]); break;
  case SN_BF16: EACH b->real[i] = sn__bf16_to_f32(((const uint16_t *)from)[i]); break;
#define READ(tag, name, type) \
  case tag: EACH b->whole[i] = (int64_t)((const type *)from)[i]; break;
    SN__EACH_INTEGER(READ)
  default: EACH b->whole[i] = ((const uint8_t *)from)[i] != 0; break;
  }
}

static double real_at(const block *b, int64_t i) {
  return b->kind == REAL     ? b->real[i]
         : b->kind == SIGNED ? (double)b->whole[i]
                             : (double)(uint64_t)b->whole[i];
}

static float single_at(const block *b, int64_t i) {
  return b->kind == REAL     ? (float)b->real[i]
         : b->kind == SIGNED ? (float)b->whole[i]
                             : (float)(uint64_t)b->whole[i];
}

/* Rounds to odd, so that rounding again to a half gives what one rounding would. */
static float single_for_half(double value) {
  float near = (float)value;
  if (!isfinite(near) || (double)near == value) return near;
  uint32_t bits = sn__f32_bits(near) - (fabs((double)near) > fabs(value));
  return sn__f32_from_bits(bits | 1U);
}

/* The bits of `value`, truncated and saturated to an integer type. */
static int64_t saturate(double value, sn_dtype dtype) {
  bool is_signed = sn__dtype_in(dtype, SN__SIGNED);
  uint64_t highest = UINT64_MAX >> (64 - 8 * sn_dtype_size(dtype) + is_signed);
  int64_t lowest = is_signed ? -(int64_t)highest - 1 : 0;
  if (isnan(value)) return 0;
  if (value >= (double)highest) return (int64_t)highest;
  if (value <= (double)lowest) return lowest;
  return is_signed ? (int64_t)value : (int64_t)(uint64_t)value;
}

static void write_block(void *to, sn_dtype dtype, block *b, int64_t count) {
  if (b->kind == REAL && sn__dtype_in(dtype, SN__INTEGERS)) EACH b->whole[i] = saturate(b->real[i], dtype);
  switch (dtype) {
  case SN_F32: EACH((float *)to)[i] = single_at(b, i); break;
  case SN_F64: EACH((double *)to)[i] = real_at(b, i); break;
  case SN_F16: EACH((uint16_t *)to)[i] = sn__f32_to_f16(single_for_half(real_at(b, i))); break;
  case SN_BF16: EACH((uint16_t *)to)[i] = sn__f32_to_bf16(single_for_half(real_at(b, i))); break;
#define WRITE(tag, name, type) \
  case tag: EACH((type *)to)[i] = (type)b->whole[i]; break;
    SN__EACH_INTEGER(WRITE)
  default: EACH((uint8_t *)to)[i] = real_at(b, i) != 0; break;
  }
}

static sn__cast_fn vector_kernel(sn__isa isa, sn_dtype to, sn_dtype from) {
  const sn__cast_kernels *kernels = sn__cast_kernels_for(isa);
  if (to == SN_F32) return kernels->to_f32[from];
  return from == SN_F32 ? kernels->from_f32[to] : NULL;
}

void sn__convert(sn__isa isa, void *to, sn_dtype to_type, const void *from, sn_dtype from_type,
                 int64_t count) {
  size_t to_size = sn_dtype_size(to_type), from_size = sn_dtype_size(from_type);
  sn__cast_fn kernel = vector_kernel(isa, to_type, from_type);
  if (to_type == from_type) {
    memmove(to, from, (size_t)count * to_size);
  } else if (kernel) {
    kernel(to, from, count);
  } else {
    block b;
    for (int64_t start = 0; start < count; start += BLOCK) {
      int64_t size = sn__min(BLOCK, count - start);
      read_block(&b, (const char *)from + (size_t)start * from_size, from_type, size);
      write_block((char *)to + (size_t)start * to_size, to_type, &b, size);
    }
  }
}

double sn__convert_cycles(sn__isa isa, sn_dtype to_type, sn_dtype from_type) {
  const double by_vectors = 0.25, through_a_block = 4;
  return to_type == from_type || vector_kernel(isa, to_type, from_type) ? by_vectors : through_a_block;
}

bool sn__fits_half(const float *values, int64_t count, sn_dtype half) {
  sn__isa isa = SN__ISA_AVX2;
  if (!sn__isa_available(isa)) isa = SN__ISA_BASELINE;
  uint16_t narrow[BLOCK];
  float again[BLOCK];
  for (int64_t start = 0; start < count; start += BLOCK) {
    const int64_t size = sn__min(BLOCK, count - start);
    sn__convert(isa, narrow, half, values + start, SN_F32, size);
    sn__convert(isa, again, SN_F32, narrow, half, size);
    if (memcmp((const void *)again, (const void *)(values + start), (size_t)size * sizeof(float)) != 0)
      return false;
  }
  return true;
}

sn_dtype sn__half_that_fits(const float *values, int64_t count) {
  if (sn__fits_half(values, count, SN_BF16)) return SN_BF16;
  return sn__fits_half(values, count, SN_F16) ? SN_F16 : SN_DTYPE_NONE;
}
