/* Naive arithmetic on 8-bit codes, of channels-first arrays. Its results are f64, so that they are exact. */
#ifndef TESTS_REFERENCE_INT8_H
#define TESTS_REFERENCE_INT8_H

#include "tests/reference/array.h"

#include <sennet/ops/pool.h>

/* (codes - zero) * scale. Each of those is NO_ARRAY, one element, or one for each place along `axis`. */
array reference_code_values(array codes, array scale, array zero, int axis);

/* The sums of ConvInteger. */
array reference_integer_conv(array x, array x_zero, array w, array w_zero, sn_window window, int64_t groups);

/* The codes of a type for values that are first moved by `nudge` steps of the scale. */
array reference_codes(array values, sn_dtype dtype, double scale, double zero, double nudge);

#endif
