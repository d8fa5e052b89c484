/* Crops regions of a camera's frame. Each row of a region's result is a straight line through the frame. */
#include "kernels/simd/frame.h"
#include "kernels/ops/resample/resample.h"

#include <math.h>

enum { FRAME, REGIONS };

enum {
  MAX_SIDE = 1 << 16, /* of a picture, at which a float still holds a place to 1/128 of a pixel */
  PIECE = 1024,       /* a unit is at most this many pixels of one row */
  PIXEL_CYCLES = 20
};

typedef struct crop_params {
  sn_crop_frame_options options;
  int64_t height, width;
} crop_params;

typedef struct crop_state {
  sn__frame frame;
  int64_t pieces; /* in a row */
} crop_state;

static const struct format {
  const char *name;
  sn__frame_packing packing;
  int64_t pixel_bytes;
  bool is_yuv; /* and so its pixels come in pairs */
  bool is_blue_first;
} formats[] = {
    [SN_FRAME_RGB] = {.name = "RGB", .packing = SN__FRAME_THREE_BYTES, .pixel_bytes = 3},
    [SN_FRAME_BGR] = {.name = "BGR",
                      .packing = SN__FRAME_THREE_BYTES,
                      .pixel_bytes = 3,
                      .is_blue_first = true},
    [SN_FRAME_RGBA] = {.name = "RGBA", .packing = SN__FRAME_FOUR_BYTES, .pixel_bytes = 4},
    [SN_FRAME_BGRA] = {.name = "BGRA",
                       .packing = SN__FRAME_FOUR_BYTES,
                       .pixel_bytes = 4,
                       .is_blue_first = true},
    [SN_FRAME_NV12] = {.name = "NV12", .packing = SN__FRAME_NV12, .pixel_bytes = 1, .is_yuv = true},
    [SN_FRAME_YUYV] = {.name = "YUYV", .packing = SN__FRAME_YUYV, .pixel_bytes = 2, .is_yuv = true},
};

static bool check_options(sn__op *op, const crop_params *p) {
  const sn_crop_frame_options *o = &p->options;
  if ((unsigned)o->format > SN_FRAME_YUYV)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a frame format", (int)o->format);
  if ((unsigned)o->colours > SN_FRAME_JPEG)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a choice for colours", (int)o->colours);
  if (p->height < 1 || p->width < 1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "a region cannot become %" PRId64 "x%" PRId64 " pixels",
                      p->height, p->width);
  if (o->frame_width < 0 || o->frame_height < 0 || o->chroma_row < 0)
    return sn__reject(op, SN_ERROR_ARGUMENT, "frame_width, frame_height and chroma_row must not be negative");
  return sn__op_expect_layout(op, o->layout);
}

static bool check_operands(sn__op *op, const struct format *format) {
  const sn_shape *frame = &op->in[FRAME].shape, *regions = &op->in[REGIONS].shape;
  if (!sn__op_expect_type(op, FRAME, "frame", SN__TYPE(SN_U8)) ||
      !sn__op_expect_type(op, REGIONS, "regions", SN__SINGLES))
    return false;
  if (frame->rank != 2 && (frame->rank != 3 || frame->dims[2] != format->pixel_bytes))
    return sn__reject(op, SN_ERROR_SHAPE,
                      "frame is %s, but for %s should be rows x pitch, or rows x width x %" PRId64,
                      sn__shape_text(frame).text, format->name, format->pixel_bytes);
  if (op->in[FRAME].count > INT32_MAX)
    return sn__reject(op, SN_ERROR_LIMIT, "frame is %s, which is 2 GiB or more", sn__shape_text(frame).text);
  if (op->in[REGIONS].dtype && (regions->rank != 2 || (regions->dims[1] != 4 && regions->dims[1] != 5)))
    return sn__reject(op, SN_ERROR_SHAPE, "regions is %s, but should be Rx4 or Rx5",
                      sn__shape_text(regions).text);
  return true;
}

/* Finds the picture in the frame's bytes. */
static bool measure(sn__op *op, const sn_crop_frame_options *o, sn__frame *frame) {
  const struct format *format = &formats[o->format];
  const sn_shape *shape = &op->in[FRAME].shape;
  const int64_t rows = shape->dims[0], pitch = sn__shape_product(shape, 1, shape->rank);
  const int64_t most_columns = pitch / format->pixel_bytes & (format->is_yuv ? ~1 : ~0);
  int64_t chroma_row = 0, most_rows = rows;
  if (o->format == SN_FRAME_NV12) {
    chroma_row = o->chroma_row ? sn__min(o->chroma_row, rows) : rows - sn__ceil_div(rows, 3);
    most_rows = sn__min(chroma_row, sn__size_mul(2, rows - chroma_row));
  }
  const int64_t width = o->frame_width ? o->frame_width : sn__max(1, most_columns);
  const int64_t height = o->frame_height ? o->frame_height : sn__max(1, most_rows);
  if (width > most_columns || height > most_rows)
    return sn__reject(op, SN_ERROR_SHAPE,
                      "frame is %s, which has no room for %" PRId64 " rows of %" PRId64 " pixels in %s",
                      sn__shape_text(shape).text, height, width, format->name);
  if (width > MAX_SIDE || height > MAX_SIDE)
    return sn__reject(op, SN_ERROR_LIMIT, "a picture may be at most %d pixels wide and high", MAX_SIDE);
  frame->width = (int32_t)width;
  frame->height = (int32_t)height;
  frame->pitch = (int32_t)pitch;
  frame->chroma_offset = (int32_t)(chroma_row * pitch);
  return true;
}

/* The weights of Y, U, V and 1 in red, green or blue. They follow from the shares of red and blue in Y. */
static void mix_yuv(float mix[4], sn_frame_colours colours, int primary) {
  const double red = colours == SN_FRAME_BT709 ? 0.2126 : 0.299;
  const double blue = colours == SN_FRAME_BT709 ? 0.0722 : 0.114;
  const double green = 1 - red - blue;
  const bool is_full = colours == SN_FRAME_JPEG;
  const double luma = is_full ? 1 : 255.0 / 219, chroma = is_full ? 1 : 255.0 / 224, black = is_full ? 0 : 16;
  const double u_in_blue = 2 * (1 - blue) * chroma, v_in_red = 2 * (1 - red) * chroma;
  const double u[] = {0, -u_in_blue * blue / green, u_in_blue}, v[] = {v_in_red, -v_in_red * red / green, 0};
  mix[0] = (float)luma;
  mix[1] = (float)u[primary];
  mix[2] = (float)v[primary];
  mix[3] = (float)(-black * luma - 128 * (u[primary] + v[primary]));
}

static void plan_colours(const sn_crop_frame_options *o, sn__frame *frame) {
  const struct format *format = &formats[o->format];
  for (int c = 0; c < 3; c++) {
    const int primary = o->bgr ? 2 - c : c;
    if (format->is_yuv)
      mix_yuv(frame->mix[c], o->colours, primary);
    else
      frame->mix[c][format->is_blue_first ? 2 - primary : primary] = 1;
    const double scale = o->scale != 0 ? o->scale : 1.0 / 255, std = o->std[c] != 0 ? o->std[c] : 1;
    frame->gain[c] = (float)(scale / std);
    frame->bias[c] = (float)(-o->mean[c] / std);
  }
  frame->repeats_edge = o->repeat_edge;
  frame->outside_value = o->outside_value;
}

static bool plan(sn__op *op) {
  const crop_params *p = op->params;
  const sn_crop_frame_options *o = &p->options;
  crop_state *state = op->state;
  if (!check_options(op, p) || !check_operands(op, &formats[o->format]) || !measure(op, o, &state->frame))
    return false;
  const int64_t regions = op->in[REGIONS].dtype ? op->in[REGIONS].shape.dims[0] : 1;
  const bool is_planar = o->layout == SN_NCHW;
  const sn_shape shape =
      is_planar ? SN_SHAPE(regions, 3, p->height, p->width) : SN_SHAPE(regions, p->height, p->width, 3);
  if (!sn__op_output(op, 0, SN_F32, shape)) return false;
  if (regions == 0) return true;
  plan_colours(o, &state->frame);
  state->frame.channel_stride = is_planar ? p->height * p->width : 1;
  state->frame.pixel_stride = is_planar ? 1 : 3;
  state->pieces = sn__ceil_div(p->width, PIECE);
  sn__op_stage(op, regions * p->height * state->pieces,
               PIXEL_CYCLES * (double)p->width / (double)state->pieces);
  return true;
}

typedef struct region {
  double x, y; /* of the centre */
  double width, height, angle;
} region;

/* In pixels, whichever form it was given in. */
static region read_region(const sn__tile *tile, int64_t index) {
  const sn__frame *frame = &((const crop_state *)tile->op->state)->frame;
  const double width = frame->width, height = frame->height;
  if (!tile->in[REGIONS]) return (region){.x = width / 2, .y = height / 2, .width = width, .height = height};
  const int64_t fields = tile->op->in[REGIONS].shape.dims[1];
  const float *given = (const float *)tile->in[REGIONS] + index * fields;
  const bool relative = ((const crop_params *)tile->op->params)->options.relative;
  double v[4];
  const double sizes[] = {width, height};
  for (int i = 0; i < 4; i++) v[i] = relative ? given[i] * sizes[i % 2] : given[i];
  if (fields == 5) return (region){.x = v[0], .y = v[1], .width = v[2], .height = v[3], .angle = given[4]};
  return (region){
      .x = (v[0] + v[2]) / 2, .y = (v[1] + v[3]) / 2, .width = v[2] - v[0], .height = v[3] - v[1]};
}

/* Where a region's pixels lie in the frame: the first, and the steps to the next column and the next row. */
typedef struct lattice {
  double origin[2], across[2], down[2];
} lattice;

static lattice lattice_of(const crop_params *p, region r) {
  double step_x = r.width / (double)p->width, step_y = r.height / (double)p->height;
  if (p->options.keep_aspect) {
    const double step = fabs(step_x) > fabs(step_y) || isnan(step_x) ? step_x : step_y;
    step_x = copysign(step, step_x);
    step_y = copysign(step, step_y);
  }
  const double cosine = cos(r.angle), sine = sin(r.angle);
  lattice l = {.origin = {r.x, r.y},
               .across = {step_x * cosine, step_x * sine},
               .down = {-step_y * sine, step_y * cosine}};
  for (int i = 0; i < 2; i++)
    l.origin[i] -= 0.5 + (l.across[i] * (double)(p->width - 1) + l.down[i] * (double)(p->height - 1)) / 2;
  return l;
}

static void run(const sn__tile *tile) {
  const crop_params *p = tile->op->params;
  const crop_state *state = tile->op->state;
  const sn__frame_kernels *kernels = sn__frame_kernels_for(tile->op->isa);
  const int64_t units = p->height * state->pieces; /* of a region */
  for (int64_t index = tile->begin / units; index * units < tile->end; index++) {
    const lattice l = lattice_of(p, read_region(tile, index));
    float *image = (float *)tile->out[0] + index * 3 * p->height * p->width;
    const int64_t end = sn__min(units, tile->end - index * units);
    for (int64_t unit = sn__max(0, tile->begin - index * units); unit < end; unit++) {
      const int64_t y = unit / state->pieces, x = unit % state->pieces * PIECE;
      const sn__frame_line line = {
          .x = (float)(l.origin[0] + l.across[0] * (double)x + l.down[0] * (double)y),
          .y = (float)(l.origin[1] + l.across[1] * (double)x + l.down[1] * (double)y),
          .dx = (float)l.across[0],
          .dy = (float)l.across[1],
          .count = (int32_t)sn__min(PIECE, p->width - x),
          .to = image + (y * p->width + x) * state->frame.pixel_stride};
      kernels->sample[formats[p->options.format].packing](&state->frame, tile->in[FRAME], &line);
    }
  }
}

sn_tensor *sn_crop_frame(sn_scope *scope, sn_tensor *frame, sn_tensor *regions, int64_t height, int64_t width,
                         const sn_crop_frame_options *options) {
  static const sn__op_class cls = {.name = "crop_frame",
                                   .flags = SN__OP_WIDENS,
                                   .optional_inputs = SN__BIT(REGIONS),
                                   .state_size = sizeof(crop_state),
                                   .plan = plan,
                                   .run = run};
  crop_params params = {.height = height, .width = width};
  if (!sn__scope_options(scope, cls.name, &params.options, sizeof params.options, options)) return NULL;
  return sn__submit(scope, &cls, &params, sizeof params, SN__INPUTS(frame, regions));
}
