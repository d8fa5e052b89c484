/* One integer convolution with its operands, as channels-first arrays. */
#ifndef TESTS_KERNELS_INT8_LAYER_H
#define TESTS_KERNELS_INT8_LAYER_H

#include "tests/reference/int8.h"
#include "tests/support/test.h"

#include <sennet/ops/int8.h>

typedef struct layer {
  array x, x_scale, x_zero;
  array w, w_scale, w_zero;
  array y_scale, y_zero;
  array bias;
  sn_window window;
  sn_quantised_conv_options options; /* without its tensors */
} layer;

array random_codes(sn_dtype dtype, sn_shape shape);
sn_dtype random_code_type(void);

/* With random types, codes and zero points. Its result is the sums. */
layer layer_of(sn_shape x, int64_t filters, sn_shape kernel, int64_t groups);

/* Gives it random layouts, and a random type of result with the scales, bias and activation that this takes.
 */
void layer_complete(layer *l);

sn_tensor *layer_run(const layer *l);

/* Sums must be exact, and a code may be its neighbour only where the value lies halfway between the two. */
void layer_expect(const layer *l, sn_tensor *result);

/* Runs it as it is and then completed, and ends the scope. */
void layer_check(layer l);

void expect_codes(sn_tensor *result, array values, sn_dtype dtype, double scale, double zero);

#endif
