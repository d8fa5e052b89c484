#include "tests/kernels/int8/layer.h"
#include "tests/reference/conv.h"
#include "tests/reference/pool.h"

#include <math.h>

array random_codes(sn_dtype dtype, sn_shape shape) {
  array codes = array_zeros(dtype, shape);
  for (int64_t i = 0; i < codes.count; i++)
    codes.data[i] = (double)(random_int(0, 255) - (dtype == SN_I8 ? 128 : 0));
  return codes;
}

sn_dtype random_code_type(void) {
  return random_int(0, 1) ? SN_I8 : SN_U8;
}

layer layer_of(sn_shape x, int64_t filters, sn_shape kernel, int64_t groups) {
  sn_shape w = {x.rank, {filters, x.dims[1] / groups}};
  for (int i = 0; i < kernel.rank; i++) w.dims[i + 2] = kernel.dims[i];
  layer l = {.x = random_codes(random_code_type(), x),
             .w = random_codes(random_code_type(), w),
             .options = {.size = sizeof l.options, .groups = groups}};
  if (random_int(0, 3)) l.x_zero = random_codes(l.x.dtype, SN_SCALAR);
  if (random_int(0, 2)) l.w_zero = random_codes(l.w.dtype, random_int(0, 1) ? SN_SCALAR : SN_SHAPE(filters));
  return l;
}

static array sums_of(const layer *l) {
  return reference_integer_conv(l->x, l->x_zero, l->w, l->w_zero, l->window, l->options.groups);
}

void layer_complete(layer *l) {
  static const sn_activation activations[] = {
      {SN_UNARY_IDENTITY}, {SN_UNARY_RELU}, {SN_UNARY_CLIP, -0.25F, 0.5F}, {SN_UNARY_HARD_SWISH}};
  static const sn_dtype results[] = {SN_I32, SN_F32, SN_U8, SN_I8};
  const int64_t filters = l->w.shape.dims[0];
  sn_quantised_conv_options *o = &l->options;
  o->input_layout = random_int(0, 2) ? SN_NHWC : SN_NCHW;
  o->output_layout = random_int(0, 2) ? SN_NHWC : SN_NCHW;
  o->dtype = results[random_int(0, COUNT_OF(results) - 1)];
  if (random_int(0, 2)) l->bias = array_random(SN_I32, SN_SHAPE(filters), -9000, 9000);
  if (o->dtype == SN_I32) return;

  /* The greatest values come out near 2, so that some codes saturate and most do not. */
  const array sums = sums_of(l);
  double peak = 9000;
  for (int64_t i = 0; i < sums.count; i++) peak = fmax(peak, fabs(sums.data[i]));
  l->x_scale = ARRAY(SN_F32, SN_SCALAR, (float)(1 / peak));
  l->w_scale = array_random(SN_F32, random_int(0, 1) ? SN_SCALAR : SN_SHAPE(filters), 1, 2);
  if (random_int(0, 1)) l->bias = array_random(SN_F32, SN_SHAPE(filters), -0.5, 0.5);
  o->activation = activations[random_int(0, COUNT_OF(activations) - 1)];
  if (o->dtype == SN_F32) return;
  l->y_scale = array_random(SN_F32, SN_SCALAR, 0.01, 0.02);
  if (random_int(0, 3)) l->y_zero = random_codes(o->dtype, SN_SCALAR);
}

sn_tensor *layer_run(const layer *l) {
  sn_quantised_conv_options o = l->options;
  o.x_scale = put(l->x_scale);
  o.x_zero_point = put(l->x_zero);
  o.w_scale = put(l->w_scale);
  o.w_zero_point = put(l->w_zero);
  o.y_scale = put(l->y_scale);
  o.y_zero_point = put(l->y_zero);
  return sn_quantised_conv(test_scope(), put(reference_in_layout(l->x, o.input_layout)), put_constant(l->w),
                           put(l->bias), &l->window, &o);
}

void expect_codes(sn_tensor *result, array values, sn_dtype dtype, double scale, double zero) {
  const array got = get(result), below = reference_codes(values, dtype, scale, zero, -1e-3),
              above = reference_codes(values, dtype, scale, zero, 1e-3);
  for (int64_t i = 0; i < got.count && i < below.count; i++)
    if (got.data[i] == above.data[i]) below.data[i] = above.data[i];
  expect_equal(result, below);
}

void layer_expect(const layer *l, sn_tensor *result) {
  const bool has_integer_bias = l->bias.dtype == SN_I32;
  array values = reference_conv_epilogue(sums_of(l), has_integer_bias ? l->bias : NO_ARRAY, NO_ARRAY,
                                         NO_ARRAY, (sn_activation){0});
  values =
      reference_code_values(reference_code_values(values, l->x_scale, NO_ARRAY, 1), l->w_scale, NO_ARRAY, 1);
  values = reference_conv_epilogue(values, has_integer_bias ? NO_ARRAY : l->bias, NO_ARRAY, NO_ARRAY,
                                   l->options.activation);
  values = reference_in_layout(values, l->options.output_layout);
  if (l->y_scale.data) {
    expect_codes(result, values, l->options.dtype, l->y_scale.data[0],
                 l->y_zero.data ? l->y_zero.data[0] : 0);
    return;
  }
  values.dtype = l->x_scale.data ? SN_F32 : SN_I32;
  expect_close(result, values, 0, values.dtype == SN_F32 ? 2e-6 : 0);
}

void layer_check(layer l) {
  layer_expect(&l, layer_run(&l));
  layer_complete(&l);
  layer_expect(&l, layer_run(&l));
  ck_assert_int_eq(test_end_scope(), SN_OK);
}
