/* Winograd's algorithm for 3x3 kernels.
 *
 * The result is cut into square tiles. The input patch of each is transformed into 16 to 36 positions, each
 * position is a matrix product over all tiles, and a second transform turns the products into the tile.
 *
 * With many tiles, a unit takes a few of them through all three steps in its own cache. With few tiles and
 * many weights, the steps are stages instead, so that threads can share the products out and each weight is
 * read once. Where a unit would take too long, those stages go over one band of tiles after another.
 *
 * Each pixel of a tile gets rounding errors in proportion to the whole patch, and not to its own window. So a
 * tile takes the direct sum if its patch is not finite, or far outweighs one of its windows. That keeps a NaN
 * or a spike to the windows that hold it, and the sum of a window of zeros at zero. A window is weighed
 * only in the channels that every filter uses, as another's values could hide a hole from the filter. */

#include "kernels/ops/conv/algorithm.h"
#include "kernels/ops/conv/winograd_weights.h"

#include <math.h>
#include <string.h>

enum {
  LINE = 16,                   /* floats */
  MIN_CHANNELS = 8,            /* with fewer, the transforms cost more than they save */
  UNIT_FLOATS = 96 * 1024,     /* a unit's transformed tiles and products, which should stay in L2 */
  MAX_UNIT_TILES = 48,         /* past which a pass over the weights costs nothing more to speak of */
  MAX_SHARED_TILES = 72,       /* the same for a band that the threads share */
  FEWEST_TILES = 6,            /* of a unit: the height of a register tile */
  FEWEST_STREAMING_TILES = 24, /* that hide weights which come from beyond L2 on every pass */
  FEWEST_HEAVY_TILES = 32,     /* for the larger tiles, with heavy weights */
  FETCH_ROWS = 10,             /* that take as long as fetching a matrix from memory */
  PACK_ROWS = 150,             /* and as packing it */
  MAX_UNIT_CYCLES = 1500000,   /* about as long as urgent work should wait, against the cost of more stages */
  HEAVY_WEIGHTS = 1000000,     /* floats past which the larger tiles must earn their memory over many tiles */
  STEPS = 3,
  KERNEL = 3
};

/* A patch may have this many times the energy of a window. Even data has 4 times, and at the limit the
 * window's errors are 5 bits larger than usual. */
static const float most_outweighed = 4096;

/* Under this energy, some of the squares may have been flushed. */
static const float least_energy = 0x1p-100F;

typedef struct winograd {
  const sn__winograd_kernels *kernels;
  const sn__winograd_transforms *transforms;
  sn__winograd_sizes sizes;
  int positions, filters;
  uint8_t filter_of[SN__WINOGRAD_MAX_POSITIONS];
  sn__gemm_layout layout;
  int64_t filter_stride, plain_at, verdict_at, counted_at; /* in the packed weights */
  int64_t tiles_across, tiles_down, tiles;
  int64_t units;                     /* 0 where the steps are stages */
  int64_t bands;                     /* where they are */
  int64_t in_stride, out_stride;     /* between tiles, in the transformed input and in the products */
  int64_t in_position, out_position; /* between positions, likewise */
  const float *zeros;                /* a pixel of padding */
} winograd;

typedef struct corner {
  int64_t image, y, x;
} corner;

static corner corner_of(const winograd *w, int64_t tile) {
  int64_t row = tile / w->tiles_across;
  return (corner){.image = row / w->tiles_down,
                  .y = row % w->tiles_down * w->sizes.side,
                  .x = tile % w->tiles_across * w->sizes.side};
}

static void advance(const winograd *w, corner *at) {
  at->x += w->sizes.side;
  if (at->x < w->tiles_across * w->sizes.side) return;
  at->x = 0;
  at->y += w->sizes.side;
  if (at->y < w->tiles_down * w->sizes.side) return;
  at->y = 0;
  at->image++;
}

/* Lists the pixels of a tile's patch, row by row, and returns their number. */
static int list_patch(const sn__conv *conv, const float *x, corner at, const float **pixels) {
  const winograd *w = conv->plan;
  const sn__window_axis *down = &conv->geometry.axes[SN__HEIGHT], *across = &conv->geometry.axes[SN__WIDTH];
  const int64_t top = sn__window_coordinate(down, at.y, 0), left = sn__window_coordinate(across, at.x, 0);
  const float *image = x + at.image * conv->image_stride;
  const int size = w->sizes.patch;
  int64_t columns[SN__WINOGRAD_MAX_PATCH];
  for (int j = 0; j < size; j++) columns[j] = sn__window_source(left + j, across->in, conv->fill);
  int count = 0;
  for (int i = 0; i < size; i++) {
    const int64_t row = sn__window_source(top + i, down->in, conv->fill);
    for (int j = 0; j < size; j++)
      pixels[count++] =
          row < 0 || columns[j] < 0 ? w->zeros : image + (row * across->in + columns[j]) * conv->pixel_stride;
  }
  return count;
}

/* How many of a tile's rows or columns, from `at` on, lie inside the result. */
static int inside(const sn__conv *conv, int axis, int64_t at) {
  const winograd *w = conv->plan;
  return (int)sn__min(w->sizes.side, conv->geometry.axes[axis].out - at);
}

/* The full test, for a tile that its centre has not cleared. */
static bool is_uneven(const sn__conv *conv, const sn__conv_data *data, corner at, float energy) {
  const winograd *w = conv->plan;
  const float *pixels[SN__WINOGRAD_MAX_POSITIONS];
  if (!isfinite(energy)) return true;
  const int count = list_patch(conv, data->x, at, pixels);
  if (energy >= least_energy)
    return energy / most_outweighed >
           w->kernels->least_window(w->sizes, pixels, conv->group_in, data->w + w->counted_at,
                                    inside(conv, SN__HEIGHT, at.y), inside(conv, SN__WIDTH, at.x));
  for (int i = 0; i < count; i++)
    if (memcmp(pixels[i], w->zeros, (size_t)conv->group_in * sizeof(float)) != 0) return true;
  return false;
}

static sn__winograd_energy transform_patch(const sn__conv *conv, const sn__conv_data *data, corner at,
                                           float *to) {
  const winograd *w = conv->plan;
  const float *x = data->x, *counted = data->w + w->counted_at;
  const sn__window_axis *down = &conv->geometry.axes[SN__HEIGHT], *across = &conv->geometry.axes[SN__WIDTH];
  const int64_t size = w->sizes.patch, pitch = conv->pixel_stride, row_stride = across->in * pitch;
  const int64_t top = sn__window_coordinate(down, at.y, 0), left = sn__window_coordinate(across, at.x, 0);
  if (top >= 0 && top + size <= down->in && left >= 0 && left + size <= across->in) {
    const float *patch = x + at.image * conv->image_stride + top * row_stride + left * pitch;
    return w->transforms->input(to, w->in_position, patch, row_stride, pitch, conv->group_in, counted);
  }
  const float *pixels[SN__WINOGRAD_MAX_POSITIONS];
  list_patch(conv, x, at, pixels);
  return w->transforms->edge_input(to, w->in_position, pixels, conv->group_in, counted);
}

static bool is_always_direct(const winograd *w, const sn__conv_data *data) {
  return data->w[w->verdict_at] != 0;
}

/* Sets `direct` for each tile that must take the direct sum. */
static void transform_input(const sn__conv *conv, const sn__conv_data *data, sn__span tiles, float *to,
                            bool *direct) {
  const winograd *w = conv->plan;
  const int64_t count = tiles.end - tiles.begin;
  if (is_always_direct(w, data)) {
    for (int64_t i = 0; i < count; i++) direct[i] = true;
    return;
  }
  /* The tests have a loop of their own, so that no transform waits for the sums of the one before. */
  sn__winograd_energy energies[MAX_SHARED_TILES];
  corner at = corner_of(w, tiles.begin);
  for (int64_t i = 0; i < count; i++, advance(w, &at))
    energies[i] = transform_patch(conv, data, at, to + i * w->in_stride);
  for (int64_t i = 0; i < count; i++) {
    const sn__winograd_energy energy = energies[i];
    const bool is_clear = energy.patch >= least_energy && energy.patch / most_outweighed < energy.centre;
    direct[i] = !is_clear && is_uneven(conv, data, corner_of(w, tiles.begin + i), energy.patch);
  }
}

/* Puts the direct sums of a tile's pixels in place of its first products. `patch` is scratch. */
static void sum_directly(const sn__conv *conv, const sn__conv_data *data, corner at, float *patch,
                         float *products) {
  const winograd *w = conv->plan;
  const int64_t channels = conv->group_in, side = w->sizes.side, row_stride = w->sizes.patch * channels;
  const float *pixels[SN__WINOGRAD_MAX_POSITIONS];
  const int count = list_patch(conv, data->x, at, pixels);
  for (int i = 0; i < count; i++) memcpy(patch + i * channels, pixels[i], (size_t)channels * sizeof *patch);
  int64_t windows[SN__WINOGRAD_MAX_POSITIONS];
  for (int64_t i = 0; i < side * side; i++)
    windows[i] = (i / side * row_stride + i % side * channels) * w->sizes.stride;
  const int64_t window_rows[KERNEL] = {0, row_stride, 2 * row_stride};
  sn__gemm_layout layout = w->layout;
  layout.depth *= SN__WINOGRAD_TAPS;
  sn__gemm(&(sn__gemm_task){
      .layout = &layout,
      .packed = data->w + w->plain_at,
      .a = {.data = patch, .row_offsets = windows, .tap_offsets = window_rows, .taps = KERNEL},
      .rows = side * side,
      .end = layout.columns,
      .c = products,
      .c_stride = w->out_position});
}

/* The products of one position and one panel. */
static void multiply(const winograd *w, const float *weights, const float *inputs, float *products,
                     int64_t tiles, int64_t position, int64_t column) {
  const sn__gemm_layout *layout = &w->layout;
  const int64_t width = sn__panel_width(layout, column), size = layout->depth * width;
  const float *panel = weights + w->filter_of[position] * w->filter_stride + column * layout->depth;
  sn__gemm_kernels_for((sn__isa)layout->isa)
      ->multiply(&(sn__gemm_block){.rows = tiles,
                                   .columns = width,
                                   .depth = layout->depth,
                                   .a = {.data = inputs + position * w->in_position, .stride = w->in_stride},
                                   .b = panel,
                                   .b_stride = width,
                                   .c = products + position * w->out_position + column,
                                   .c_stride = w->out_stride,
                                   .ahead = panel + size,
                                   .ahead_bytes = size * (int64_t)sizeof(float)});
}

static void transform_output(const sn__conv *conv, const sn__conv_data *data, sn__span tiles, float *products,
                             const bool *direct, float *scratch) {
  const winograd *w = conv->plan;
  const int64_t height = conv->geometry.axes[SN__HEIGHT].out, width = conv->geometry.axes[SN__WIDTH].out;
  sn__epilogue rest = data->epilogue;
  const bool adds = conv->residual_channels == conv->out_channels;
  if (adds) {
    rest.residual = NULL;
    rest.residual_columns = 0;
  }
  sn__winograd_tile out = {.channels = conv->out_channels,
                           .position_stride = w->out_position,
                           .pitch = data->pitch,
                           .residual_pitch = rest.residual_stride,
                           .width = width,
                           .bias = rest.bias};
  const bool finished = sn__conv_only_clamps(&rest, &out.low, &out.high);
  sn__conv_data unfinished = *data;
  unfinished.epilogue = rest;

  corner at = corner_of(w, tiles.begin);
  for (int64_t tile = tiles.begin, left = at.x; tile < tiles.end; tile++, advance(w, &at)) {
    const int64_t row = (at.image * height + at.y) * width;
    float *own = products + (tile - tiles.begin) * w->out_stride;
    out.products = own;
    out.y = data->y + (row + at.x) * data->pitch;
    if (adds) out.residual = data->epilogue.residual + (row + at.x) * out.residual_pitch;
    out.rows = inside(conv, SN__HEIGHT, at.y);
    out.columns = inside(conv, SN__WIDTH, at.x);
    if (direct[tile - tiles.begin]) {
      sum_directly(conv, data, at, scratch, own);
      w->transforms->plain_output(&out);
    } else {
      w->transforms->output(&out);
    }
    if (finished || (at.x + out.columns < width && tile + 1 < tiles.end)) continue;
    for (int i = 0; i < out.rows; i++)
      sn__conv_finish(conv, &unfinished, row + i * width + left, at.x + out.columns - left,
                      (sn__span){0, out.channels});
    left = 0;
  }
}

/* The scratch starts with room for one patch, which the direct sum needs. */
static int64_t patch_floats(const winograd *w) {
  return w->positions * w->in_stride;
}

/* Each position's products overwrite the inputs of the one before, whose lines are still in L1. */
static void run_units(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const winograd *w = conv->plan;
  float *products = (float *)tile->scratch + patch_floats(w), *inputs = products + w->in_position;
  const int positions = is_always_direct(w, data) ? 0 : w->positions;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const sn__span tiles = sn__even_part(w->tiles, w->units, unit);
    bool direct[MAX_UNIT_TILES];
    transform_input(conv, data, tiles, inputs, direct);
    for (int position = 0; position < positions; position++)
      for (int64_t column = 0; column < conv->out_channels; column += w->layout.panel)
        multiply(w, data->w, inputs, products, tiles.end - tiles.begin, position, column);
    transform_output(conv, data, tiles, products, direct, tile->scratch);
  }
}

static void run_stages(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const winograd *w = conv->plan;
  float *inputs = tile->workspace, *products = inputs + w->positions * w->in_position;
  bool *direct = (bool *)(products + w->positions * w->out_position);
  const sn__span band = sn__even_part(w->tiles, w->bands, tile->stage / STEPS);
  const int64_t step = tile->stage % STEPS, first = tile->begin, panels = sn__panel_count(&w->layout);
  if (step == 1) {
    for (int64_t unit = first; unit < tile->end && !is_always_direct(w, data); unit++)
      multiply(w, data->w, inputs, products, band.end - band.begin, unit / panels,
               unit % panels * w->layout.panel);
    return;
  }
  const sn__span tiles = {band.begin + first, sn__min(band.begin + tile->end, band.end)};
  if (step == 0)
    transform_input(conv, data, tiles, inputs + first * w->in_stride, direct + first);
  else
    transform_output(conv, data, tiles, products + first * w->out_stride, direct + first, tile->scratch);
}

static int64_t count_tiles(const sn__geometry *g, int side) {
  return g->batch * sn__ceil_div(g->axes[SN__HEIGHT].out, side) * sn__ceil_div(g->axes[SN__WIDTH].out, side);
}

/* Either transform of one tile. */
static double transform_cycles(int positions, int64_t channels) {
  return 40 + 5.0 * positions * (double)sn__ceil_div(channels, LINE);
}

/* Each of `filters` matrices is fetched once, and there are `products` rows to multiply by one or another. */
static double product_cycles(const sn__conv *conv, int filters, int64_t products, bool constant_weights) {
  const double vectors = (double)conv->group_in * (double)sn__round_up(conv->group_out, 8) / LINE;
  return vectors * ((double)products + filters * (constant_weights ? FETCH_ROWS : PACK_ROWS));
}

static double estimate(const sn__conv *conv, sn__winograd_sizes sizes, bool constant_weights) {
  const int positions = sizes.patch * sizes.patch, filters = sizes.filter * sizes.filter;
  const int64_t tiles = count_tiles(&conv->geometry, sizes.side);
  for (int i = SN__HEIGHT; i <= SN__WIDTH; i++) {
    const sn__window_axis *axis = &conv->geometry.axes[i];
    if (axis->kernel != 3 || axis->stride != sizes.stride || axis->dilation != 1) return INFINITY;
  }
  if (sizes.side == 4 && filters * conv->group_in * conv->group_out > HEAVY_WEIGHTS &&
      tiles < FEWEST_HEAVY_TILES)
    return INFINITY;
  return product_cycles(conv, filters, positions * tiles, constant_weights) +
         (double)tiles *
             (transform_cycles(positions, conv->group_in) + transform_cycles(positions, conv->group_out));
}

bool sn__conv_winograd_pays(const sn__conv *conv, bool constant_weights, sn__winograd_form *form) {
  const sn__geometry *g = &conv->geometry;
  const sn__window_axis *deep = &g->axes[SN__DEPTH];
  if (conv->groups > 1 || conv->group_in < MIN_CHANNELS || conv->group_out < MIN_CHANNELS) return false;
  if (deep->in != 1 || deep->out != 1 || deep->kernel != 1 || deep->pad_begin) return false;
  const double direct = product_cycles(conv, 9, 9 * g->batch * g->out_pixels, constant_weights);
  double least = direct;
  for (sn__winograd_form candidate = 0; candidate < SN__WINOGRAD_FORMS; candidate++) {
    const double cycles = estimate(conv, sn__winograd_sizes_of(candidate), constant_weights);
    if (cycles >= least) continue;
    least = cycles;
    *form = candidate;
  }
  return least < direct;
}

/* An odd number of lines, so that a transform's accesses spread over the cache's sets. */
static int64_t position_stride(int64_t tiles, int64_t channels) {
  return sn__round_up(tiles * channels, 2 * LINE) + LINE;
}

static double output_cycles(const sn__conv *conv, const winograd *w) {
  return transform_cycles(w->positions, conv->group_out) +
         conv->epilogue_cycles * (double)(w->sizes.side * w->sizes.side * conv->group_out);
}

static void cut_bands(sn__op *op, const sn__conv *conv, winograd *w) {
  const sn__gemm_layout *layout = &w->layout;
  w->bands = sn__ceil_div(w->tiles, MAX_SHARED_TILES);
  const int64_t tiles = sn__ceil_div(w->tiles, w->bands);
  w->in_position = position_stride(tiles, w->in_stride);
  w->out_position = position_stride(tiles, w->out_stride);
  op->scratch_bytes = patch_floats(w) * (int64_t)sizeof(float);
  op->workspace_bytes = w->positions * (w->in_position + w->out_position) * (int64_t)sizeof(float) +
                        sn__round_up(tiles, LINE * sizeof(float));
  sn__op_stage(op, tiles, transform_cycles(w->positions, conv->group_in));
  sn__op_stage(op, w->positions * sn__panel_count(layout), sn__gemm_cycles(layout, tiles, layout->panel));
  sn__op_stage(op, tiles, output_cycles(conv, w));
  sn__op_repeat_stages(op, STEPS, w->bands);
}

static double unit_cycles(const sn__conv *conv, const winograd *w, int64_t tiles) {
  return (double)tiles * (transform_cycles(w->positions, conv->group_in) + output_cycles(conv, w)) +
         w->positions * sn__gemm_cycles(&w->layout, tiles, w->layout.columns);
}

static void cut_units(sn__op *op, const sn__conv *conv, winograd *w) {
  const int64_t weights = w->filters * w->filter_stride, widest = sn__max(w->in_stride, w->out_stride);
  const int64_t least = weights > 2 * UNIT_FLOATS ? FEWEST_STREAMING_TILES : FEWEST_TILES;
  int64_t tiles = sn__min(sn__max(UNIT_FLOATS / (w->positions * widest), least + 2), MAX_UNIT_TILES);
  const bool are_few =
      w->tiles <= MAX_SHARED_TILES && (w->tiles < least * op->threads || weights > HEAVY_WEIGHTS);
  if (are_few || unit_cycles(conv, w, tiles) > MAX_UNIT_CYCLES) {
    cut_bands(op, conv, w);
    return;
  }
  w->units = sn__min(sn__round_up(sn__ceil_div(w->tiles, tiles), op->threads), w->tiles);
  tiles = sn__ceil_div(w->tiles, w->units);
  w->in_position = w->out_position = position_stride(tiles, widest);
  op->scratch_bytes = (patch_floats(w) + (w->positions + 1) * w->in_position) * (int64_t)sizeof(float);
  sn__op_stage(op, w->units, unit_cycles(conv, w, tiles));
}

bool sn__conv_plan_winograd(sn__op *op, sn__conv *conv, sn__winograd_form form) {
  static const char *const names[] = {"conv.winograd2", "conv.winograd4", "conv.winograd_strided"};
  const sn__winograd_sizes sizes = sn__winograd_sizes_of(form);
  const sn__geometry *g = &conv->geometry;
  winograd *w = sn__op_table(op, 1, sizeof *w);
  float *zeros = sn__op_table(op, conv->group_in, sizeof *zeros);
  if (!w || !zeros || !sn__conv_need_channels_last(op, conv)) return false;
  memset(zeros, 0, (size_t)conv->group_in * sizeof *zeros);
  *w = (winograd){.kernels = sn__winograd_kernels_for(op->isa),
                  .transforms = &sn__winograd_kernels_for(op->isa)->forms[form],
                  .sizes = sizes,
                  .positions = sizes.patch * sizes.patch,
                  .filters = sizes.filter * sizes.filter,
                  .layout = sn__gemm_layout_for(op->isa, conv->group_in, conv->group_out),
                  .tiles_across = sn__ceil_div(g->axes[SN__WIDTH].out, sizes.side),
                  .tiles_down = sn__ceil_div(g->axes[SN__HEIGHT].out, sizes.side),
                  .tiles = count_tiles(g, sizes.side),
                  .in_stride = sn__round_up(conv->group_in, LINE),
                  .out_stride = sn__round_up(conv->group_out, LINE),
                  .zeros = zeros};
  const sn__winograd_pack pack = {.from = conv->weights, .layout = w->layout, .form = form};
  w->filter_stride = sn__gemm_packed_count(&w->layout);
  w->plain_at = sn__winograd_plain_at(&pack);
  w->verdict_at = sn__winograd_verdict_at(&pack);
  w->counted_at = sn__winograd_counted_at(&pack);
  for (int i = 0; i < w->positions; i++)
    w->filter_of[i] = (uint8_t)(sn__min(i / sizes.patch, sizes.filter - 1) * sizes.filter +
                                sn__min(i % sizes.patch, sizes.filter - 1));
  cut_units(op, conv, w);
  op->name = names[form];
  conv->plan = w;
  conv->run = w->units ? run_units : run_stages;
  return sn__op_pack(op, SN__CONV_W, &sn__winograd_pack_class, &pack, sizeof pack);
}
