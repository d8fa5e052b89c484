/* Col2Im: adds blocks into the image that they were cut from. A unit is a piece of one row of one channel,
 * to which each tap that reaches it adds a run of elements. So no two units write to one place. */
#include "kernels/ops/pool/pool.h"

#include <string.h>

/* The sums that a unit aims at, which keeps its piece in the cache. */
enum { UNIT_SUMS = 32768, SHORTEST_PIECE = 64 };

typedef struct fold_params {
  sn_window window;
  sn_shape image;
} fold_params;

/* y[i * step] += x[i]. */
typedef void (*add_fn)(void *y, const void *x, int64_t count, int64_t step);

typedef struct fold_plan {
  sn__geometry geometry;
  add_fn add;
  int64_t element, piece, pieces;
} fold_plan;

/* A loop of constant length is one that the compiler vectorises. */
enum { CHUNK = 4 };

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type name. */
#define DEFINE_ADD(name, type)                                                      \
  static inline void name##_chunk(type *restrict y, const type *restrict x) {       \
    for (int k = 0; k < CHUNK; k++) y[k] += x[k];                                   \
  }                                                                                 \
  static void name(void *to, const void *from, int64_t count, int64_t step) {       \
    type *y = to;                                                                   \
    const type *x = from;                                                           \
    int64_t i = 0;                                                                  \
    for (; step == 1 && i + CHUNK <= count; i += CHUNK) name##_chunk(y + i, x + i); \
    for (; i < count; i++) y[i * step] += x[i];                                     \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_ADD(add_f32, float)
DEFINE_ADD(add_f64, double)
DEFINE_ADD(add_8, uint8_t)
DEFINE_ADD(add_16, uint16_t)
DEFINE_ADD(add_32, uint32_t)
DEFINE_ADD(add_64, uint64_t)

static const add_fn adders[SN__DTYPE_COUNT] = {
    [SN_F32] = add_f32, [SN_F64] = add_f64, [SN_I8] = add_8,   [SN_U8] = add_8,   [SN_I16] = add_16,
    [SN_U16] = add_16,  [SN_I32] = add_32,  [SN_U32] = add_32, [SN_I64] = add_64, [SN_U64] = add_64};

static bool declare_image(sn__op *op, sn__geometry *g) {
  const fold_params *p = op->params;
  const sn_shape *x = &op->in[0].shape;
  if (x->rank != 3)
    return sn__reject(op, SN_ERROR_SHAPE, "x should be batch x (channels * taps) x blocks, and is %s",
                      sn__shape_text(x).text);
  if (p->image.rank < 1 || p->image.rank > SN_MAX_WINDOW_RANK || sn_shape_count(p->image) < 0)
    return sn__reject(op, SN_ERROR_SHAPE, "the image needs 1 to 3 spatial axes, each of a valid size");
  sn_shape shape = {p->image.rank + 2, {x->dims[0], 1}};
  for (int i = 0; i < p->image.rank; i++) shape.dims[i + 2] = p->image.dims[i];
  if (!sn__window_resolve(op, &p->window, &shape, SN_NCHW, NULL, false, g)) return false;
  if (x->dims[1] % g->taps || x->dims[2] != g->out_pixels)
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, but the image has %" PRId64 " blocks of %" PRId64 " taps",
                      sn__shape_text(x).text, g->out_pixels, g->taps);
  shape.dims[1] = g->channels = x->dims[1] / g->taps;
  return sn__op_output(op, 0, op->in[0].given, shape);
}

static bool plan(sn__op *op) {
  fold_plan *f = op->state;
  const sn__window_axis *axes = f->geometry.axes;
  if (!sn__op_expect_type(op, 0, "x", SN__NUMBERS) || !declare_image(op, &f->geometry)) return false;
  if (op->out[0].count == 0) return true;
  int64_t width = axes[SN__WIDTH].in, overlap = sn__max(1, op->in[0].count / op->out[0].count);
  f->add = adders[op->in[0].dtype];
  f->element = (int64_t)sn_dtype_size(op->in[0].dtype);
  f->piece = sn__even_size(width, sn__max(SHORTEST_PIECE, UNIT_SUMS / overlap));
  f->pieces = sn__ceil_div(width, f->piece);
  op->flops = (double)op->in[0].count;
  sn__op_stage(op, op->out[0].count / width * f->pieces,
               100 + 20 * (double)axes[SN__WIDTH].kernel + (double)f->piece * (double)overlap);
  return true;
}

/* The blocks along an axis that have a tap at or around a coordinate. */
static sn__span blocks_over(const sn__window_axis *axis, int64_t coordinate) {
  int64_t padded = coordinate + axis->pad_begin, reach = padded - sn__window_extent(axis) + 1;
  return (sn__span){reach > 0 ? sn__ceil_div(reach, axis->stride) : 0,
                    sn__min(padded / axis->stride + 1, axis->out)};
}

/* The tap of such a block that is on the coordinate, or -1. */
static int64_t tap_on(const sn__window_axis *axis, int64_t block, int64_t coordinate) {
  int64_t distance = coordinate - sn__window_coordinate(axis, block, 0);
  return distance % axis->dilation ? -1 : distance / axis->dilation;
}

/* Adds one row of taps of one row of blocks. `across` describes the piece as if it were the whole axis. */
static void add_taps(const fold_plan *f, const sn__window_axis *across, char *piece, const char *x) {
  for (int64_t tap = 0; tap < across->kernel; tap++) {
    sn__span blocks = sn__window_outputs(across, tap);
    if (blocks.begin == blocks.end) continue;
    f->add(piece + sn__window_coordinate(across, blocks.begin, tap) * f->element,
           x + (tap * f->geometry.out_pixels + blocks.begin) * f->element, blocks.end - blocks.begin,
           across->stride);
  }
}

static void fold_piece(const sn__tile *tile, int64_t row, int64_t column) {
  const fold_plan *f = tile->op->state;
  const sn__geometry *g = &f->geometry;
  const sn__window_axis *depth = &g->axes[SN__DEPTH], *height = &g->axes[SN__HEIGHT];
  sn__window_axis across = g->axes[SN__WIDTH];
  char *piece = (char *)tile->out[0] + (row * across.in + column) * f->element;
  across.in = sn__min(f->piece, across.in - column);
  across.pad_begin += column;
  memset(piece, 0, (size_t)(across.in * f->element));

  int64_t y = row % height->in, z = row / height->in % depth->in, channel = row / height->in / depth->in;
  sn__span layers = blocks_over(depth, z), rows = blocks_over(height, y);
  for (int64_t i = layers.begin; i < layers.end; i++) {
    for (int64_t j = rows.begin; j < rows.end; j++) {
      int64_t z_tap = tap_on(depth, i, z), y_tap = tap_on(height, j, y);
      if (z_tap < 0 || y_tap < 0) continue;
      int64_t tap = channel * g->taps + (z_tap * height->kernel + y_tap) * across.kernel;
      int64_t source = tap * g->out_pixels + (i * height->out + j) * across.out;
      add_taps(f, &across, piece, (const char *)tile->in[0] + source * f->element);
    }
  }
}

static void run(const sn__tile *tile) {
  const fold_plan *f = tile->op->state;
  for (int64_t unit = tile->begin; unit < tile->end; unit++)
    fold_piece(tile, unit / f->pieces, unit % f->pieces * f->piece);
}

static const sn__op_class fold_class = {
    .name = "col2im", .flags = SN__OP_WIDENS, .state_size = sizeof(fold_plan), .plan = plan, .run = run};

sn_tensor *sn_col2im(sn_scope *scope, sn_tensor *x, sn_shape image, const sn_window *window) {
  if (!window) return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "col2im: the window is NULL");
  fold_params p = {*window, image};
  return sn__submit(scope, &fold_class, &p, sizeof p, SN__INPUTS(x));
}
