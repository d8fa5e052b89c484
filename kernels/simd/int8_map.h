/* The kernels that go from 8-bit codes to codes with no weights: tables, functions of two operands, and
 * pools.
 */
#ifndef SN_KERNELS_SIMD_INT8_MAP_H
#define SN_KERNELS_SIMD_INT8_MAP_H

#include "kernels/simd/isa.h"
#include "kernels/simd/quantiser.h"

#include <sennet/ops/elementwise.h>

typedef struct sn__coded_operand {
  const void *data;
  int64_t stride; /* between rows, in elements */
  bool repeats;   /* a row has one element, for all columns */
  sn__quantiser quantiser;
} sn__coded_operand;

/* y = the code of clamp(a op b + c). The op is SN_BINARY_ADD, SUB, MUL or PRELU, and the rows of y are dense.
 */
typedef struct sn__combination {
  int64_t rows, columns;
  sn_binary_op op;
  sn__coded_operand a, b, c; /* the last may have no data */
  sn__steps bounds;
  uint8_t *y;
  sn__quantiser y_quantiser;
} sn__combination;

enum { SN__MOST_SHORT_COLUMNS = 1024 };

/* Neighbouring pixels of a channels-last pool, whose windows have the same taps inside the image. */
typedef struct sn__coded_pooling {
  int64_t pixels, channels;
  const uint8_t *x; /* the first of those taps, for the first pixel */
  int64_t x_stride; /* from one window to the next */
  int64_t taps[3], tap_strides[3];
  sn__quantiser x_quantiser;
  uint8_t *y;
  int64_t y_stride;
  sn__quantiser y_quantiser;
  float divisor; /* of an average */
} sn__coded_pooling;

/* The sums of an average are exact up to this many taps. */
enum { SN__CODED_POOL_MOST_TAPS = 1 << 23 };

typedef struct sn__int8_map_kernels {
  /* y = table[x], for rows that are `stride` apart in both. The two are disjoint, or the same. */
  void (*look_up)(uint8_t *y, const uint8_t *x, int64_t rows, int64_t columns, int64_t stride,
                  const uint8_t table[256]);
  void (*combine)(const sn__combination *task);
  /* Two faster cases, which round in their own ways. One row of sums of codes, with no `c`: */
  void (*add_codes)(const sn__combination *task);
  /* Short, dense rows of codes in `a`, and other operands that are the same for every row. */
  void (*combine_by_column)(const sn__combination *task);
  /* Only the type of `x_quantiser` counts. A window with no taps gives the lowest code. */
  void (*max_pool)(const sn__coded_pooling *task);
  void (*average_pool)(const sn__coded_pooling *task);
} sn__int8_map_kernels;

SN__DECLARE_KERNELS(sn__int8_map_kernels);

#endif
