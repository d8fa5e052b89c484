/* The classes that turn values into codes and back, for the passes that match them. */
#ifndef SN_KERNELS_OPS_QUANTISED_QUANTISE_H
#define SN_KERNELS_OPS_QUANTISED_QUANTISE_H

#include "kernels/dispatch/op.h"
#include "kernels/simd/codes.h"

#include <sennet/ops/quantised.h>

/* sn_quantise and sn_dequantise always have these three inputs, and the zero point may be NULL. A scale of
 * one element serves the whole tensor, whatever the parameters say. Otherwise it is a vector along `axis`, or
 * with a `block_size` it has the rank of x, and one element for each block along that axis. The zero point
 * has as many elements as the scale. */
enum { SN__QUANTISE_X, SN__QUANTISE_SCALE, SN__QUANTISE_ZERO, SN__QUANTISE_INPUTS };

/* It has no padding. */
typedef struct sn__quantise_params {
  int64_t block_size;
  int axis; /* it may count from the end */
  sn_dtype
      dtype; /* the result's. By default codes have the zero point's type or u8, and values the scale's */
  int bits;  /* 2 or 4 for codes that use only so much of their 8-bit type, and otherwise 0 */
  /* For sn_quantise: f16 or bf16 if the quotient is rounded to that type first. */
  sn_dtype precision;
} sn__quantise_params;

/* clamp(round_to_even(x / scale) + zero). NaN gives the lowest code. */
extern const sn__op_class sn__quantise_class;

/* (x - zero) * scale. A model never folds it, so its input may be a constant. */
extern const sn__op_class sn__dequantise_class;

/* The same, for a model to fold. */
extern const sn__op_class sn__dequantise_folded_class;

/* Which scale an element has. With x seen as [outer, length, inner], that of [o, l, i] is at
 * o * outer_step + l / block * block_step + i * inner_step. */
typedef struct sn__granularity {
  int axis; /* the one of `length`, or -1 for one scale */
  int64_t length, inner, block;
  int64_t outer_step, block_step, inner_step;
} sn__granularity;

/* Works that out for codes of this shape, from the op's scale, or rejects the op. */
bool sn__find_granularity(sn__op *op, const sn__quantise_params *params, const sn_shape *shape,
                          sn__granularity *granularity);

/* Elements that follow each other, and whose scales are all one or lie side by side. */
typedef struct sn__scale_run {
  int64_t count, scale;
  bool varies;
} sn__scale_run;

/* The longest that starts at an element. */
sn__scale_run sn__scale_run_at(const sn__granularity *granularity, int64_t element);

/* That of a planned op of those three classes. */
static inline const sn__granularity *sn__granularity_of(const sn__op *op) {
  return op->state;
}

/* sn_quantise_dynamic: one input and no parameters. Its results are u8 codes, and a scalar f32 scale and u8
 * zero point, in the order of the inputs above. */
extern const sn__op_class sn__quantise_dynamic_class;

/* Gathers from quantised codes, and dequantises only what it picks. Its inputs are those of sn_dequantise,
 * with u8 or i8 codes, and then the indices. */
enum { SN__GATHER_CODES_INDICES = SN__QUANTISE_INPUTS, SN__GATHER_CODES_INPUTS };

typedef struct sn__gather_codes_params {
  sn__quantise_params coding;
  int axis;
  /* Each u8 holds 8 / coding.bits codes of the last axis, the first in its low bits. So it is with zero
   * points, whose rows each start a byte, and which default to the middle code. */
  bool packed;
} sn__gather_codes_params;

extern const sn__op_class sn__gather_codes_class;

/* The scale and the zero point with which u8 codes cover a range. */
void sn__cover_range(sn__range range, float *scale, float *zero);

#endif
