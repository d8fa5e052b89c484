/* Col2Im: adds blocks into the image that they were cut from. A unit is a rectangle of one plane of one
 * channel, to which each tap that reaches it adds a grid of elements. So no two units write to one place.
 * A kernel with very many taps is cut into bands of them, with a stage for each. */
#include "kernels/ops/pool/pool.h"

#include <string.h>

enum {
  UNIT_SUMS = 32768,  /* what a unit aims at, which keeps its rectangle in the cache */
  SMALLEST_AREA = 64, /* a tap adds a run of this many at least, to repay finding it */
  TAP_CYCLES = 20,    /* to find it */
  MOST_UNIT_CYCLES = 400000
};

typedef struct fold_params {
  sn_window window;
  sn_shape image;
} fold_params;

/* y[r * y_row + c * step] += x[r * x_row + c]. */
typedef struct addition {
  int64_t rows, columns;
  int64_t y_row, x_row, step;
} addition;

typedef void (*add_fn)(void *y, const void *x, addition a);

typedef struct fold_plan {
  sn__geometry geometry;
  add_fn add;
  int64_t element;
  int64_t rows, columns; /* of a unit */
  int64_t units_down, units_across;
  int64_t band_taps;
} fold_plan;

/* A loop of constant length is one that the compiler vectorises. */
enum { CHUNK = 4 };

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type name. */
#define DEFINE_ADD(name, type)                                                              \
  static inline void name##_chunk(type *restrict y, const type *restrict x) {               \
    for (int k = 0; k < CHUNK; k++) y[k] += x[k];                                           \
  }                                                                                         \
  static void name(void *to, const void *from, addition a) {                                \
    for (int64_t r = 0; r < a.rows; r++) {                                                  \
      type *y = (type *)to + r * a.y_row;                                                   \
      const type *x = (const type *)from + r * a.x_row;                                     \
      int64_t c = 0;                                                                        \
      for (; a.step == 1 && c + CHUNK <= a.columns; c += CHUNK) name##_chunk(y + c, x + c); \
      for (; c < a.columns; c++) y[c * a.step] += x[c];                                     \
    }                                                                                       \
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
  g->channels = x->dims[1] / g->taps;
  shape.dims[1] = g->channels;
  return sn__op_output(op, 0, op->in[0].given, shape);
}

static bool plan(sn__op *op) {
  fold_plan *f = op->state;
  const sn__window_axis *axes = f->geometry.axes;
  if (!sn__op_expect_type(op, 0, "x", SN__NUMBERS) || !declare_image(op, &f->geometry)) return false;
  if (op->out[0].count == 0) return true;
  int64_t height = axes[SN__HEIGHT].in, width = axes[SN__WIDTH].in;
  int64_t overlap = sn__max(1, op->in[0].count / op->out[0].count);
  int64_t area = sn__max(SMALLEST_AREA, UNIT_SUMS / overlap);
  f->add = adders[op->in[0].dtype];
  f->element = (int64_t)sn_dtype_size(op->in[0].dtype);
  f->columns = sn__even_size(width, area);
  f->rows = f->columns < width ? 1 : sn__even_size(height, area / width);
  f->units_down = sn__ceil_div(height, f->rows);
  f->units_across = sn__ceil_div(width, f->columns);
  op->flops = (double)op->in[0].count;
  const int64_t taps = f->geometry.taps;
  const double tap_cycles = TAP_CYCLES + (double)(f->rows * f->columns) * (double)overlap / (double)taps;
  f->band_taps = sn__even_size(taps, (int64_t)(MOST_UNIT_CYCLES / tap_cycles) + 1);
  sn__op_stage(op, op->out[0].count / (height * width) * f->units_down * f->units_across,
               100 + (double)f->band_taps * tap_cycles);
  sn__op_repeat_stage(op, sn__ceil_div(taps, f->band_taps));
  return true;
}

/* Up to `size` places of an axis from `first` on, as if they were all of it. */
static sn__window_axis part_of(sn__window_axis axis, int64_t first, int64_t size) {
  axis.in = sn__min(size, axis.in - first);
  axis.pad_begin += first;
  return axis;
}

/* A unit's part of the image, and the blocks of its channel. */
typedef struct rectangle {
  sn__window_axis deep, down, across;
  char *y;
  const char *x;
} rectangle;

/* Adds the taps `taps` of row `tap_row` of the kernel, whose rows are counted through all its layers. */
static void add_taps(const fold_plan *f, const rectangle *r, int64_t tap_row, sn__span taps) {
  const sn__window_axis *down = &r->down, *across = &r->across;
  const int64_t width = f->geometry.axes[SN__WIDTH].in, i = tap_row % down->kernel;
  const sn__span layers = sn__window_outputs(&r->deep, tap_row / down->kernel);
  const sn__span rows = sn__window_outputs(down, i);
  if (layers.begin == layers.end || rows.begin == rows.end) return;
  const int64_t first_block = (layers.begin * down->out + rows.begin) * across->out;
  for (int64_t j = taps.begin; j < taps.end; j++) {
    const sn__span columns = sn__window_outputs(across, j);
    if (columns.begin == columns.end) continue;
    const int64_t to =
        sn__window_coordinate(down, rows.begin, i) * width + sn__window_coordinate(across, columns.begin, j);
    const int64_t from =
        (tap_row * across->kernel + j) * f->geometry.out_pixels + first_block + columns.begin;
    f->add(r->y + to * f->element, r->x + from * f->element,
           (addition){.rows = rows.end - rows.begin,
                      .columns = columns.end - columns.begin,
                      .y_row = down->stride * width,
                      .x_row = across->out,
                      .step = across->stride});
  }
}

static void fold_rectangle(const sn__tile *tile, int64_t plane, int64_t top, int64_t left) {
  const fold_plan *f = tile->op->state;
  const sn__geometry *g = &f->geometry;
  const int64_t depth = g->axes[SN__DEPTH].in, height = g->axes[SN__HEIGHT].in, width = g->axes[SN__WIDTH].in;
  const rectangle r = {.deep = part_of(g->axes[SN__DEPTH], plane % depth, 1),
                       .down = part_of(g->axes[SN__HEIGHT], top, f->rows),
                       .across = part_of(g->axes[SN__WIDTH], left, f->columns),
                       .y = (char *)tile->out[0] + ((plane * height + top) * width + left) * f->element,
                       .x = (const char *)tile->in[0] + plane / depth * g->taps * g->out_pixels * f->element};
  /* It has whole rows, or else only one. */
  if (tile->stage == 0) memset(r.y, 0, (size_t)(r.down.in * r.across.in * f->element));
  const int64_t first = tile->stage * f->band_taps, end = sn__min(first + f->band_taps, g->taps);
  for (int64_t row = first / r.across.kernel; row * r.across.kernel < end; row++) {
    const int64_t start = row * r.across.kernel;
    add_taps(f, &r, row, (sn__span){sn__max(first - start, 0), sn__min(end - start, r.across.kernel)});
  }
}

static void run(const sn__tile *tile) {
  const fold_plan *f = tile->op->state;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t strip = unit / f->units_across;
    fold_rectangle(tile, strip / f->units_down, strip % f->units_down * f->rows,
                   unit % f->units_across * f->columns);
  }
}

static const sn__op_class fold_class = {
    .name = "col2im", .flags = SN__OP_WIDENS, .state_size = sizeof(fold_plan), .plan = plan, .run = run};

sn_tensor *sn_col2im(sn_scope *scope, sn_tensor *x, sn_shape image, const sn_window *window) {
  if (!window) return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "col2im: the window is NULL");
  fold_params p = {.window = *window, .image = image};
  return sn__submit(scope, &fold_class, &p, sizeof p, SN__INPUTS(x));
}
