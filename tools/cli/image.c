/* Turns a decoded image into what a model's input needs: upright, resized, normalised and laid out. */
#include "inputs.h"

static bool is_channel_count(int64_t size) {
  return size == 1 || size == 3 || size == 4;
}

/* The first channels of the picture, upright, as height x width x channels. Turning it is a matter of
 * strides. */
static sn_tensor *upright(sn_scope *scope, const image *picture, int64_t channels, bool bgr) {
  int64_t sizes[2] = {picture->height, picture->width}, steps[2] = {picture->width * 4, 4};
  int turn = picture->orientation; /* from 5 on, the file's rows are the picture's columns */
  bool flips[2] = {turn == 3 || turn == 4 || turn == 6 || turn == 7,
                   turn == 2 || turn == 3 || turn == 7 || turn == 8};
  const unsigned char *start = picture->rgba + (bgr ? 2 : 0);
  for (int axis = 0; axis < 2; axis++) {
    if (!flips[axis]) continue;
    start += (sizes[axis] - 1) * steps[axis];
    steps[axis] = -steps[axis];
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

/* Where an input keeps an image's axes. The width follows the height. */
typedef struct image_layout {
  int height_axis;
  int channel_axis; /* -1 where there is none */
  int64_t channels;
} image_layout;

/* For a shape of rank 2 to 4. Channels come first unless only the last size could be theirs, or the shape is
 * one row of colour, 1 x W x 3. */
static image_layout find_layout(sn_shape shape) {
  if (shape.rank == 2) return (image_layout){.channel_axis = -1, .channels = 1};
  const int first = shape.rank - 3, last = shape.rank - 1;
  const bool fits_first = is_channel_count(shape.dims[first]), fits_last = is_channel_count(shape.dims[last]);
  const bool is_row = shape.rank == 3 && shape.dims[first] == 1 && shape.dims[last] == 3;
  if (fits_last && (!fits_first || is_row))
    return (image_layout){.height_axis = first, .channel_axis = last, .channels = shape.dims[last]};
  image_layout layout = {.height_axis = first + 1, .channel_axis = first, .channels = shape.dims[first]};
  /* An open size before the height is colour in a batch, and otherwise a batch of grey images. */
  if (layout.channels < 0) layout.channels = shape.rank == 4 ? 3 : 1;
  return layout;
}

static bool holds_one_image(sn_shape shape) {
  if (shape.rank < 2 || shape.rank > 4) return false;
  if (shape.rank == 4 && shape.dims[0] > 1) return false;
  return is_channel_count(find_layout(shape).channels);
}

sn_tensor *image_for_port(sn_runtime *runtime, const image *picture, const sn_port *port,
                          const arguments *args, sn_error *error) {
  sn_shape shape = port->shape.rank < 0 ? SN_SHAPE(1, 3, -1, -1) : port->shape;
  if (!holds_one_image(shape)) {
    fail(error, "input \"%s\" is %s, which is not the shape of one image", port->name,
         describe_port(port).text);
    return NULL;
  }
  const image_layout layout = find_layout(shape);
  if (!check_channels(args, layout.channels, error)) return NULL;
  if (shape.rank == 4) shape.dims[0] = 1;
  if (layout.channel_axis >= 0) shape.dims[layout.channel_axis] = layout.channels;

  sn_scope *scope = begin_urgent(runtime, "image");
  sn_tensor *x = upright(scope, picture, layout.channels == 4 ? 4 : 3, args->bgr);
  int64_t *size = &shape.dims[layout.height_axis];
  for (int axis = 0; axis < 2; axis++)
    if (size[axis] < 0) size[axis] = sn_tensor_shape(x).dims[axis];
  x = sn_resize(
      scope, x, SN_SHAPE(size[0], size[1]),
      SN_OPTIONS(sn_resize_options, .axes = SN_AXES(0, 1), .antialias = true, .exclude_outside = true));
  x = normalised(scope, x, layout.channels, port->dtype ? port->dtype : SN_F32, args);
  if (layout.channel_axis >= 0 && layout.channel_axis < layout.height_axis)
    x = sn_transpose(scope, x, SN_AXES(2, 0, 1));
  return finish_with(scope, sn_reshape(scope, x, shape), error);
}
