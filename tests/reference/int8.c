#include "tests/reference/int8.h"
#include "tests/reference/conv.h"

#include <math.h>

static double along(array list, int64_t place, double absent) {
  return !list.data ? absent : list.data[list.count == 1 ? 0 : place];
}

array reference_code_values(array codes, array scale, array zero, int axis) {
  array values = array_zeros(SN_F64, codes.shape);
  for (int64_t i = 0; i < codes.count; i++) {
    int64_t at[SN_MAX_RANK] = {0};
    array_coordinates(&codes.shape, i, at);
    values.data[i] = (codes.data[i] - along(zero, at[axis], 0)) * along(scale, at[axis], 1);
  }
  return values;
}

array reference_integer_conv(array x, array x_zero, array w, array w_zero, sn_window window, int64_t groups) {
  return reference_conv(reference_code_values(x, NO_ARRAY, x_zero, 0),
                        reference_code_values(w, NO_ARRAY, w_zero, 0), window,
                        (sn_conv_options){.groups = groups});
}

array reference_codes(array values, sn_dtype dtype, double scale, double zero, double nudge) {
  array codes = array_zeros(dtype, values.shape);
  const double lowest = dtype == SN_I8 ? -128 : 0;
  for (int64_t i = 0; i < codes.count; i++)
    codes.data[i] = fmin(fmax(nearbyint(values.data[i] / scale + nudge) + zero, lowest), lowest + 255);
  return codes;
}
