/* Transposed convolution with strides, without multiplying the zeros between the input's pixels.
 *
 * For each row of the kernel, the input pixels that reach a band are multiplied by all taps of that row at
 * once, and the products are added to the band where they land. */
#include "kernels/ops/conv/band.h"
#include "kernels/simd/depthwise.h"
#include "kernels/simd/pixels.h"

#include <math.h>

enum {
  UNIT_CYCLES = 60000,  /* repay the input rows that two bands both multiply */
  MAX_BLOCK = 64,       /* channels, which are a whole number of panels on every instruction set */
  NARROW = 4,           /* columns, which fill at most half of a vector */
  PRODUCTS = 16 * 1024, /* floats at a time, which stay near L1 until they are added */
  WINDOWS_PER_BAND = 8, /* along a row at least, so that few inputs reach two bands */
  MOST_GROWTH = 1024    /* that a band's size follows, which keeps an absurd stride from overflowing it */
};

typedef struct transposed {
  sn__bands bands;
  sn__gemm_layout layout;
  bool depthwise;        /* the channels count as one group, and each product is a single multiplication */
  int64_t block, blocks; /* output channels to a unit, and units to a group of a band */
  int64_t chunk;         /* input pixels to a product */
  /* The kernel's rows go into sets, each with a product of its own. A set is one row, unless that is too
   * narrow to fill a vector. */
  int64_t sets, set_rows;
  int64_t product_stride; /* between pixels */
  int64_t widened_count;  /* floats of the scratch before the products */
} transposed;

typedef struct unit {
  sn__band band;
  sn__span channels;
  const float *x, *w; /* at the image, and at the channels that lead to these */
  float *widened, *products;
} unit;

/* The inputs that one tap carries to the band along an axis. */
static sn__span inputs_of(const sn__conv *conv, const sn__band *band, int i, int64_t tap) {
  sn__window_axis adjoint = conv->geometry.axes[i];
  adjoint.out = adjoint.in;
  adjoint.in = band->size[i];
  adjoint.pad_begin += band->begin[i];
  return sn__window_outputs(&adjoint, tap);
}

/* A range that holds those of `count` taps from `tap` on. */
static sn__span inputs_between(const sn__conv *conv, const sn__band *band, int i, int64_t tap,
                               int64_t count) {
  return (sn__span){inputs_of(conv, band, i, tap + count - 1).begin, inputs_of(conv, band, i, tap).end};
}

/* Adds what some pixels of one input row give to the output row `y`. `from` is at the first of them. Taps go
 * backwards, so that an output takes its inputs in one order however the row is cut. */
static void scatter(const sn__conv *conv, const sn__conv_data *data, const unit *u, int64_t kernel_row,
                    float *y, const float *from, sn__span pixels) {
  const transposed *t = conv->plan;
  const sn__window_axis *axis = &conv->geometry.axes[SN__WIDTH];
  sn__pixel_sum sum = {
      .channels = u->channels.end - u->channels.begin, .from_stride = t->product_stride, .taps = 1};
  for (int64_t tap = axis->kernel - 1; tap >= 0; tap--) {
    sn__span reach = inputs_of(conv, &u->band, SN__WIDTH, tap);
    int64_t first = sn__max(reach.begin, pixels.begin);
    sum.pixels = sn__min(reach.end, pixels.end) - first;
    if (sum.pixels <= 0) continue;
    sum.start = sum.to =
        y + (sn__window_coordinate(axis, first, tap) - u->band.begin[SN__WIDTH]) * data->pitch;
    sum.start_stride = sum.to_stride = sum.pixels > 1 ? axis->stride * data->pitch : 0;
    sum.from = from + (first - pixels.begin) * sum.from_stride + (t->depthwise ? 0 : tap * t->block);
    if (t->depthwise) sum.scale = u->w + (kernel_row * axis->kernel + tap) * SN__DEPTHWISE_GROUP;
    sn__pixel_kernels_for(conv->isa)->sum(&sum);
  }
}

/* Adds what consecutive pixels of the input plane `x` give through one set of the kernel's rows. */
static void add_pixels(const sn__conv *conv, const sn__conv_data *data, const unit *u, int64_t set,
                       const float *x, sn__span pixels) {
  const transposed *t = conv->plan;
  const sn__window_axis *down = &conv->geometry.axes[SN__HEIGHT], *across = &conv->geometry.axes[SN__WIDTH];
  const float *from = x + pixels.begin * conv->pixel_stride;
  if (!t->depthwise) {
    sn__gemm(&(sn__gemm_task){.layout = &t->layout,
                              .packed = u->w + set * sn__gemm_packed_count(&t->layout),
                              .a = {.data = from, .stride = conv->pixel_stride},
                              .rows = pixels.end - pixels.begin,
                              .end = t->layout.columns,
                              .c = u->products,
                              .c_stride = t->product_stride,
                              .scratch = u->widened});
    from = u->products;
  }
  for (int64_t row = pixels.begin / across->in; row * across->in < pixels.end; row++) {
    const int64_t start = row * across->in, begin = sn__max(pixels.begin, start);
    const sn__span columns = {begin - start, sn__min(pixels.end - start, across->in)};
    for (int64_t i = 0; i < t->set_rows; i++) {
      const int64_t kernel_row = set * t->set_rows + i;
      const int64_t y =
          sn__window_coordinate(down, row, kernel_row % down->kernel) - u->band.begin[SN__HEIGHT];
      if (y < 0 || y >= u->band.size[SN__HEIGHT]) continue;
      scatter(conv, data, u, kernel_row,
              data->y + (u->band.pixel + y * u->band.size[SN__WIDTH]) * data->pitch + u->channels.begin,
              from + (begin - pixels.begin) * t->product_stride + i * across->kernel * t->block, columns);
    }
  }
}

static void run_unit(const sn__conv *conv, const sn__conv_data *data, const unit *u) {
  const transposed *t = conv->plan;
  const sn__window_axis *axes = conv->geometry.axes;
  const int64_t width = axes[SN__WIDTH].in, height = axes[SN__HEIGHT].kernel;
  const sn__span columns = inputs_between(conv, &u->band, SN__WIDTH, 0, axes[SN__WIDTH].kernel);
  sn__pixel_kernels_for(conv->isa)->sum(
      &(sn__pixel_sum){.pixels = u->band.pixels,
                       .channels = u->channels.end - u->channels.begin,
                       .to = data->y + u->band.pixel * data->pitch + u->channels.begin,
                       .to_stride = data->pitch,
                       .start = data->epilogue.bias ? data->epilogue.bias + u->channels.begin : NULL});
  for (int64_t set = 0; set < t->sets; set++) {
    const int64_t row = set * t->set_rows;
    const sn__span planes = inputs_of(conv, &u->band, SN__DEPTH, row / height);
    const sn__span rows = inputs_between(conv, &u->band, SN__HEIGHT, row % height, t->set_rows);
    if (planes.begin == planes.end || rows.begin >= rows.end) continue;
    const float *x = u->x + planes.begin * axes[SN__HEIGHT].in * width * conv->pixel_stride;
    const int64_t end = (rows.end - 1) * width + columns.end;
    for (int64_t pixel = rows.begin * width + columns.begin; pixel < end; pixel += t->chunk)
      add_pixels(conv, data, u, set, x, (sn__span){pixel, sn__min(pixel + t->chunk, end)});
  }
  sn__conv_finish(conv, data, u->band.pixel, u->band.pixels, u->channels);
}

static void run(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const transposed *t = conv->plan;
  const sn__geometry *g = &conv->geometry;
  const int64_t group_out = t->depthwise ? conv->out_channels : conv->group_out;
  const int64_t blocks = conv->out_channels / group_out * t->blocks;
  const int64_t block_weights =
      t->depthwise ? t->block * g->taps : t->sets * sn__gemm_packed_count(&t->layout);
  for (int64_t index = tile->begin; index < tile->end; index++) {
    int64_t block = index % blocks, group = block / t->blocks, first = block % t->blocks * t->block;
    unit u = {
        .band = sn__band_at(&t->bands, g, index / blocks),
        .channels = {group * group_out + first, group * group_out + sn__min(first + t->block, group_out)},
        .w = data->w + block * block_weights,
        .widened = tile->scratch};
    if (!t->depthwise) u.products = u.widened + t->widened_count;
    u.x = data->x + u.band.image * conv->image_stride + (t->depthwise ? first : group * conv->group_in);
    run_unit(conv, data, &u);
  }
}

static bool pack_weights(sn__op *op, const sn__conv *conv, const transposed *t) {
  const sn__weight_strides *w = &conv->weights;
  const int64_t taps = conv->geometry.taps;
  if (t->depthwise) {
    const sn__depthwise_weights weights = {.origin = w->origin,
                                           .channel_stride = w->group,
                                           .tap_stride = w->tap,
                                           .channels = conv->out_channels,
                                           .taps = taps};
    return sn__op_pack(op, SN__CONV_W, &sn__depthwise_weights_class, &weights, sizeof weights);
  }
  const sn__matrix_weights weights = {.from = *w,
                                      .layout = t->layout,
                                      .groups = conv->groups,
                                      .in = conv->group_in,
                                      .out = conv->group_out,
                                      .block = t->block,
                                      .tap_sets = t->sets,
                                      .depth_taps = 1,
                                      .column_taps = taps / t->sets,
                                      .set_stride = taps / t->sets * w->tap};
  return sn__op_pack(op, SN__CONV_W, &sn__matrix_weights_class, &weights, sizeof weights);
}

/* A band should be wide beside the kernel, and take in enough pixels to be worth a pass over the weights. */
static void cut_units(sn__op *op, const sn__conv *conv, transposed *t) {
  const sn__geometry *g = &conv->geometry;
  const sn__window_axis *across = &g->axes[SN__WIDTH];
  const double growth = (double)g->out_pixels / (double)g->in_pixels;
  const double product = sn__gemm_cycles(&t->layout, t->chunk, t->layout.columns) / (double)t->chunk;
  const double cycles = (product * (double)t->sets + 2 * (double)g->taps) / growth +
                        (double)t->block * (conv->epilogue_cycles + 0.25);
  int64_t pixels = (int64_t)fmax(UNIT_CYCLES / cycles, 2 * SN__GEMM_ROW_STEP * fmin(growth, MOST_GROWTH));
  t->bands = sn__bands_cut(
      conv, sn__max(pixels, sn__min(WINDOWS_PER_BAND * sn__window_extent(across), across->out)), op->threads);
  pixels = t->bands.axes[SN__HEIGHT].outputs * t->bands.axes[SN__WIDTH].outputs;
  sn__op_stage(op, t->bands.count * (t->depthwise ? 1 : conv->groups) * t->blocks, cycles * (double)pixels);
}

bool sn__conv_plan_transposed(sn__op *op, sn__conv *conv) {
  transposed *t = sn__op_table(op, 1, sizeof *t);
  if (!t || !sn__conv_need_channels_last(op, conv)) return false;
  const sn__geometry *g = &conv->geometry;
  const int64_t height = g->axes[SN__HEIGHT].kernel, width = g->axes[SN__WIDTH].kernel;
  *t = (transposed){.depthwise = conv->groups > 1 && conv->group_in == 1 && conv->group_out == 1};
  const int64_t group_out = t->depthwise ? conv->out_channels : conv->group_out;
  t->block = t->depthwise ? SN__DEPTHWISE_GROUP : sn__ceil_div(group_out, sn__ceil_div(group_out, MAX_BLOCK));
  t->blocks = sn__ceil_div(group_out, t->block);
  t->set_rows =
      width * t->block <= NARROW && g->axes[SN__HEIGHT].dilation == 1 && height <= NARROW ? height : 1;
  t->sets = g->taps / width / t->set_rows;
  const sn__gemm_layout layout =
      sn__whole_vector_layout(op->isa, conv->group_in, t->set_rows * width * t->block);
  t->layout = sn__gemm_layout_narrowed(layout, op->in[SN__CONV_W].fits);
  t->product_stride = t->depthwise ? conv->pixel_stride : t->layout.columns;
  t->chunk = sn__round_up(sn__max(PRODUCTS / layout.columns, 2 * SN__GEMM_ROW_STEP), SN__GEMM_ROW_STEP);
  t->widened_count = sn__gemm_widening_bytes(&t->layout, t->chunk) / (int64_t)sizeof(float);
  if (!t->depthwise)
    op->scratch_bytes =
        (t->widened_count + sn__min(t->chunk, g->in_pixels) * t->product_stride) * (int64_t)sizeof(float);
  cut_units(op, conv, t);
  conv->plan = t;
  conv->run = run;
  return pack_weights(op, conv, t);
}
