/* The classes that compute on 8-bit codes, for the importer and the `int8` pass. */
#ifndef SN_KERNELS_OPS_INT8_INT8_H
#define SN_KERNELS_OPS_INT8_INT8_H

#include "kernels/ops/pool/pool.h"
#include "kernels/simd/quantiser.h"

#include <sennet/ops/int8.h>

enum { SN__CODE_TYPES = SN__TYPE(SN_U8) | SN__TYPE(SN_I8) };

/* sn_quantised_conv, with more of an epilogue. Its inputs are always there, and all but x and w may be NULL.
 *
 *   value  = (convolve(x - x_zero, w - w_zero) + i32 bias) * x_scale * w_scale + f32 bias
 *   value  = round(clamp(value / step, rounding)) * step, if there is a step
 *   value  = activation(value + residual)
 *   result = table[the code of value]
 *
 * A step is what remains of a quantiser between a convolution and a sum. The residual has the shape of the
 * result, which must then be SN_NHWC. Its SN_NHWC images take pitches. */
extern const sn__op_class sn__int8_conv_class;

enum {
  SN__INT8_X,
  SN__INT8_X_SCALE,
  SN__INT8_X_ZERO,
  SN__INT8_W,
  SN__INT8_W_SCALE,
  SN__INT8_W_ZERO,
  SN__INT8_Y_SCALE,
  SN__INT8_Y_ZERO,
  SN__INT8_BIAS,
  SN__INT8_RESIDUAL,
  SN__INT8_INPUTS
};

/* What becomes of each code, by its bits. */
typedef struct sn__code_table {
  sn_dtype dtype; /* of the entries */
  uint8_t entries[256];
} sn__code_table;

typedef struct sn__int8_conv_params {
  sn_window window;
  int64_t groups; /* at least 1 */
  sn_layout input_layout, output_layout;
  sn_dtype dtype; /* of the result before any table; SN_DTYPE_NONE for the default */
  float step;     /* 0 for none */
  sn__steps rounding;
  sn__quantiser residual;
  sn_activation activation;
  sn__code_table table; /* none if it has no type */
} sn__int8_conv_params;

/* A 1x1 convolution and the depthwise one after it, band by band, so that the wide image between them is
 * never stored. Each step has the inputs of sn__int8_conv_class, from step * SN__INT8_INPUTS on, but the
 * second has no x. The results have the bits that the two ops would give. */
extern const sn__op_class sn__int8_separable_class;

enum { SN__INT8_EXPAND, SN__INT8_DEPTHWISE, SN__INT8_STEPS };

typedef struct sn__int8_separable_params {
  sn__int8_conv_params steps[SN__INT8_STEPS];
} sn__int8_separable_params;

/* Whether two planned ops of sn__int8_conv_class suit it. The first's y_scale must be finite and positive. */
bool sn__int8_are_separable(const sn__op *expand, const sn__op *depthwise);

/* Input: codes. Its parameter is an sn__code_table. */
extern const sn__op_class sn__lookup_class;

/* Inputs: a, b, and c or NULL, which broadcast. The result is the code of clamp(a op b + c, low, high). */
extern const sn__op_class sn__int8_binary_class;

typedef struct sn__int8_binary_params {
  sn_binary_op op;           /* SN_BINARY_ADD, SUB, MUL or PRELU */
  sn__quantiser operands[3]; /* each may be f32, with a scale of 1 */
  sn__quantiser result;
  float low, high;
} sn__int8_binary_params;

/* Input: an SN_NHWC image of codes. The result is the greatest code, or the code of the average. */
extern const sn__op_class sn__int8_pool_class;

typedef struct sn__int8_pool_params {
  sn__pool_params pool; /* its layouts are ignored */
  bool is_global;
  sn__quantiser x, result; /* for an average */
} sn__int8_pool_params;

#endif
