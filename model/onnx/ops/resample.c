#include "kernels/ops/resample/resample.h"
#include "model/onnx/import.h"

/* Each list is in the order of the enum that it stands for, or of the table that follows it. */
#define COORDINATES                                                                                   \
  "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn|" \
  "tf_crop_and_resize"
#define ROUNDINGS "round_prefer_floor|round_prefer_ceil|floor|ceil"
#define ASPECTS "stretch|not_larger|not_smaller"
#define PADDINGS "zeros|border|reflection"
#define GRID_MODES_16 "bilinear|nearest|bicubic"
#define GRID_MODES_20 "linear|nearest|cubic"
/* Old exporters wrote "bilinear" for Upsample. */
#define RESIZE_MODES "nearest|linear|cubic|bilinear"
static const sn_interpolation resize_modes[] = {SN_INTERPOLATE_NEAREST, SN_INTERPOLATE_LINEAR,
                                                SN_INTERPOLATE_CUBIC, SN_INTERPOLATE_LINEAR};

static void read_scales(sn__import *node, int index, sn__resize_params *p) {
  double scales[SN_MAX_RANK];
  p->count = sn__input_reals(node, index, scales, SN_MAX_RANK);
  for (int i = 0; i < p->count; i++) p->scales[i] = (float)scales[i];
}

static void submit_resize(sn__import *node, sn__resize_params *p) {
  int axes = p->options.axes.count ? p->options.axes.count : sn__rank_of(node->in[0]);
  if (p->count != axes)
    sn__import_reject(node, SN_ERROR_SHAPE, "it has %d %s for %d axes", p->count,
                      p->by_scale ? "scales" : "sizes", axes);
  p->options.interpolation = resize_modes[sn__attr_choice(node, "mode", RESIZE_MODES)];
  node->out[0] = sn__submit(node->scope, &sn__resize_class, p, sizeof *p, SN__INPUTS(node->in[0]));
}

/* Upsample, and Resize before opset 11. Their text leaves the coordinates open, so these are ONNX Runtime's.
 */
static void import_upsample(sn__import *node) {
  sn__resize_params p = {.options = {.coordinates = SN_RESIZE_ASYMMETRIC, .rounding = SN_RESIZE_FLOOR},
                         .by_scale = true,
                         .ceil_when_shrinking = true};
  if (node->in[1])
    read_scales(node, 1, &p);
  else
    p.count = sn__attr_floats(node, "scales", p.scales, SN_MAX_RANK);
  submit_resize(node, &p);
}

static void read_crop(sn__import *node, sn__resize_params *p) {
  double roi[2 * SN_MAX_RANK];
  int count = sn__input_reals(node, 1, roi, 2 * SN_MAX_RANK);
  if (count != 2 * p->count) {
    sn__import_reject(node, SN_ERROR_SHAPE, "roi has %d values, but %d axes need %d", count, p->count,
                      2 * p->count);
    return;
  }
  for (int i = 0; i < p->count; i++) {
    p->options.crop_start[i] = roi[i];
    p->options.crop_end[i] = roi[p->count + i];
  }
}

static void import_resize(sn__import *node) {
  sn__resize_params p = {
      .options = {.axes = sn__import_axes(node, "axes", 4),
                  .coordinates = sn__attr_choice(node, "coordinate_transformation_mode", COORDINATES),
                  .rounding = sn__attr_choice(node, "nearest_mode", ROUNDINGS),
                  .aspect = sn__attr_choice(node, "keep_aspect_ratio_policy", ASPECTS),
                  .cubic_a = sn__attr_float(node, "cubic_coeff_a", -0.75F),
                  .antialias = sn__attr_int(node, "antialias", 0) != 0,
                  .exclude_outside = sn__attr_int(node, "exclude_outside", 0) != 0,
                  .outside_value = sn__attr_float(node, "extrapolation_value", 0)}};
  /* An empty tensor counts as one that is left out. */
  read_scales(node, 2, &p);
  int size_count = sn__input_ints(node, 3, p.sizes, SN_MAX_RANK);
  p.by_scale = p.count > 0;
  if (p.by_scale == (size_count > 0))
    sn__import_reject(node, SN_ERROR_ARGUMENT, "it needs scales or sizes, and has %s",
                      p.by_scale ? "both" : "neither");
  if (!p.by_scale) p.count = size_count;
  if (p.options.coordinates == SN_RESIZE_CROP) read_crop(node, &p);
  submit_resize(node, &p);
}

static void import_roi_align(sn__import *node) {
  bool unaligned = node->opset < 16 || sn__attr_choice(node, "coordinate_transformation_mode",
                                                       "half_pixel|output_half_pixel") == 1;
  sn__roi_align_params p = {
      .options = {.spatial_scale = sn__attr_float(node, "spatial_scale", 1),
                  .samples = sn__attr_small(node, "sampling_ratio", 0),
                  .pooling = sn__attr_choice(node, "mode", "avg|max") == 1 ? SN_ROI_MAX : SN_ROI_AVERAGE,
                  .unaligned = unaligned},
      .height = sn__attr_int(node, "output_height", 1),
      .width = sn__attr_int(node, "output_width", 1)};
  node->out[0] = sn__submit(node->scope, &sn__roi_align_class, &p, sizeof p, node->in, 3);
}

static void import_grid_sample(sn__import *node) {
  const char *modes = node->opset < 20 ? GRID_MODES_16 : GRID_MODES_20;
  node->out[0] =
      sn_grid_sample(node->scope, node->in[0], node->in[1],
                     SN_OPTIONS(sn_grid_sample_options, .interpolation = sn__attr_choice(node, "mode", modes),
                                .padding = sn__attr_choice(node, "padding_mode", PADDINGS),
                                .align_corners = sn__attr_int(node, "align_corners", 0) != 0));
}

static void import_affine_grid(sn__import *node) {
  sn_shape size = {0};
  size.rank = sn__input_ints(node, 1, size.dims, SN_MAX_RANK);
  node->out[0] = sn_affine_grid(node->scope, node->in[0], size, sn__attr_int(node, "align_corners", 0) != 0);
}

#define UPSAMPLE "mode=nearest|linear|bilinear"
#define RESIZE                                                                                       \
  "mode=nearest|linear|cubic coordinate_transformation_mode=" COORDINATES " nearest_mode=" ROUNDINGS \
  " cubic_coeff_a exclude_outside extrapolation_value"
#define RESIZE_VALUES (SN__BIT(1) | SN__BIT(2) | SN__BIT(3))
#define ROI_ALIGN "mode=avg|max output_height output_width sampling_ratio spatial_scale"
#define GRID_SAMPLE "align_corners padding_mode=" PADDINGS " mode="

const sn__onnx_op sn__onnx_resample_ops[] = {
    {"AffineGrid", 20, 2, 2, import_affine_grid, "align_corners", SN__BIT(1)},
    {"GridSample", 16, 2, 2, import_grid_sample, GRID_SAMPLE GRID_MODES_16},
    {"GridSample", 20, 2, 2, import_grid_sample, GRID_SAMPLE GRID_MODES_20},
    {"Resize", 10, 2, 2, import_upsample, UPSAMPLE, SN__BIT(1)},
    {"Resize", 11, 1, 4, import_resize, RESIZE, RESIZE_VALUES},
    {"Resize", 18, 1, 4, import_resize, RESIZE " antialias axes keep_aspect_ratio_policy=" ASPECTS,
     RESIZE_VALUES},
    {"RoiAlign", 10, 3, 3, import_roi_align, ROI_ALIGN},
    {"RoiAlign", 16, 3, 3, import_roi_align,
     ROI_ALIGN " coordinate_transformation_mode=half_pixel|output_half_pixel"},
    {"Upsample", 7, 1, 1, import_upsample, UPSAMPLE " scales"},
    {"Upsample", 9, 2, 2, import_upsample, UPSAMPLE, SN__BIT(1)},
    {0},
};
