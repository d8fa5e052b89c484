/* Turns a decoded image into what a model's input needs: upright, resized, normalised and laid out. */
#include "inputs.h"

static bool is_channel_count(int64_t size) {
  return size == 1 || size == 3 || size == 4;
}

/* The first channels of the picture, upright, as height x width x channels. Turning it is a matter of
 * strides. */
static sn_tensor *upright(sn_scope *scope, const image *picture, int64_t channels, bool bgr) {
  int64_t sizes[2] = {picture->height, picture->width}, steps[2] = {picture->width * 4, 4};
  int turn = picture->orientation;
  bool flips[2] = {turn == 3 || turn == 4 || turn == 6 || turn == 7,
                   turn == 2 || turn == 3 || turn == 7 || turn == 8};
  const unsigned char *start = picture->rgba + (bgr ? 2 : 0);
  for (int axis = 0; axis < 2; axis++) {
    if (flips[axis]) start += (sizes[axis] - 1) * steps[axis];
    if (flips[axis]) steps[axis] = -steps[axis];
  }
  int down = turn >= 5, across = !down;
  return sn_import(scope, SN_U8, SN_SHAPE(sizes[down], sizes[across], channels), start,
                   (int64_t[]){steps[down], steps[across], bgr ? -1 : 1}, NULL);
}

static sn_tensor *per_channel(sn_scope *scope, const channel_values *given, float fallback) {
  return given->count ? sn_constant(scope, SN_F32, SN_SHAPE(given->count), given->values)
                      : sn_scalar(scope, SN_F32, fallback);
}

static sn_tensor *normalised(sn_scope *scope, sn_tensor *pixels, int64_t channels, sn_dtype dtype,
                             const arguments *args) {
  static const float luma[] = {0.299F, 0.587F, 0.114F};
  sn_tensor *x = sn_cast(scope, pixels, SN_F32);
  if (channels == 1)
    x = sn_round(scope, sn_matmul(scope, x, sn_constant(scope, SN_F32, SN_SHAPE(3, 1), luma), NULL));
  x = sn_mul(scope, x, per_channel(scope, &args->scale, is_float(dtype) ? 1.0F / 255 : 1));
  x = sn_div(scope, sn_sub(scope, x, per_channel(scope, &args->mean, 0)), per_channel(scope, &args->std, 1));
  return sn_cast(scope, is_float(dtype) ? x : sn_round(scope, x), dtype);
}

static bool check_channels(const arguments *args, int64_t channels, sn_error *error) {
  const channel_values *lists[] = {&args->scale, &args->mean, &args->std};
  for (size_t i = 0; i < 3; i++)
    if (lists[i]->count > 1 && lists[i]->count != channels)
      return fail(error, "--scale, --mean and --std take 1 value, or one for each of the input's %d channels",
                  (int)channels);
  for (int i = 0; i < args->std.count; i++)
    if (args->std.values[i] == 0) return fail(error, "--std cannot be 0");
  return !args->bgr || channels == 3 || fail(error, "--bgr needs an input with 3 channels");
}

sn_tensor *image_for_port(sn_runtime *runtime, const image *picture, const sn_port *port,
                          const arguments *args, sn_error *error) {
  sn_shape shape = port->shape.rank < 0 ? SN_SHAPE(1, 3, -1, -1) : port->shape;
  int64_t *last =
      shape.dims + (shape.rank >= 3 ? shape.rank - 3 : 0); /* the channels, height and width, in some order */
  bool first = shape.rank >= 3 && (is_channel_count(last[0]) || !is_channel_count(last[2])) &&
               !(shape.rank == 3 && last[0] == 1 && last[2] == 3);
  int64_t *size = last + first, channels = shape.rank == 2           ? 1
                                           : last[first ? 0 : 2] < 0 ? 3
                                                                     : last[first ? 0 : 2];
  if (shape.rank == 3 && last[0] < 0 && !is_channel_count(last[2])) channels = 1; /* a batch of grey images */
  if (shape.rank < 2 || shape.rank > 4 || !is_channel_count(channels) ||
      (shape.rank == 4 && shape.dims[0] > 1)) {
    fail(error, "input \"%s\" is %s, which is not the shape of one image", port->name,
         describe_port(port).text);
    return NULL;
  }
  if (!check_channels(args, channels, error)) return NULL;

  sn_scope *scope = begin_urgent(runtime, "image");
  sn_tensor *x = upright(scope, picture, channels == 4 ? 4 : 3, args->bgr);
  for (int axis = 0; axis < 2; axis++)
    if (size[axis] < 0) size[axis] = sn_tensor_shape(x).dims[axis];
  x = sn_resize(
      scope, x, SN_SHAPE(size[0], size[1]),
      SN_OPTIONS(sn_resize_options, .axes = SN_AXES(0, 1), .antialias = true, .exclude_outside = true));
  x = normalised(scope, x, channels, port->dtype ? port->dtype : SN_F32, args);
  if (first) x = sn_transpose(scope, x, SN_AXES(2, 0, 1));
  if (shape.rank >= 3) last[first ? 0 : 2] = channels;
  if (shape.rank == 4) shape.dims[0] = 1;
  return finish_with(scope, sn_reshape(scope, x, shape), error);
}
