#include "kernels/dispatch/cast.h"
#include "kernels/simd/cast.h"
#include "kernels/simd/half.h"

#include <math.h>
#include <sennet/ops/cast.h>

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
  return to == SN_F32 ? kernels->to_f32[from] : from == SN_F32 ? kernels->from_f32[to] : NULL;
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

/* A unit is long enough that no two tiles write to one cache line. */
enum { UNIT = 256 };

static bool plan_as(sn__op *op, sn_dtype dtype) {
  const sn__operand *x = &op->in[0];
  if (!sn_dtype_size(dtype)) return sn__reject(op, SN_ERROR_TYPE, "%d is not an element type", (int)dtype);
  bool fast = dtype == x->dtype || vector_kernel(op->isa, dtype, x->dtype);
  sn__op_stage(op, sn__ceil_div(x->count, UNIT), UNIT * (fast ? 0.25 : 4));
  return sn__op_output(op, 0, dtype, x->shape);
}

static bool plan_cast(sn__op *op) {
  sn_dtype to = *(const sn_dtype *)op->params, from = op->in[0].dtype;
  if (to == SN_F32 && sn__dtype_in(from, SN__HALVES)) op->name = "widen";
  if (from == SN_F32 && sn__dtype_in(to, SN__HALVES)) op->name = "narrow";
  if (!plan_as(op, to)) return false;
  if (to == from) sn__op_view(op, 0);
  return true;
}

static bool plan_copy(sn__op *op) {
  return plan_as(op, op->in[0].dtype);
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__operand *x = &op->in[0];
  sn_dtype to = op->out[0].dtype;
  const size_t begin = (size_t)tile->begin * UNIT;
  sn__convert(op->isa, (char *)tile->out[0] + begin * sn_dtype_size(to), to,
              (const char *)tile->in[0] + begin * sn_dtype_size(x->dtype), x->dtype,
              sn__min(tile->end * UNIT, x->count) - (int64_t)begin);
}

const sn__op_class sn__cast_class = {
    .name = "cast", .flags = SN__OP_ELEMENTWISE | SN__OP_CONVERTS, .plan = plan_cast, .run = run};

const sn__op_class sn__copy_class = {
    .name = "copy", .flags = SN__OP_ELEMENTWISE, .plan = plan_copy, .run = run};

sn_tensor *sn_cast(sn_scope *scope, sn_tensor *x, sn_dtype dtype) {
  return sn__submit(scope, &sn__cast_class, &dtype, sizeof dtype, SN__INPUTS(x));
}

sn_tensor *sn_copy(sn_scope *scope, sn_tensor *x) {
  return sn__submit(scope, &sn__copy_class, NULL, 0, SN__INPUTS(x));
}
