/* The tiles of the Toom-Cook algorithm. */
#include "kernels/ops/conv/toom.h"

#include <string.h>

enum { POINTS = SN__TOOM_POINTS };

/* A tile's patches may have this many times the energy of its probe. Even data has 8 times for each group,
 * and at the limit a window's errors are 4 bits larger than usual. */
static const float most_outweighed = 4096;

/* Under this energy, some of the squares may have been flushed. */
static const float least_energy = 0x1p-100F;

/* Where a tile is. Its pixels are `first` and those that follow it a dilation apart. */
typedef struct place {
  int64_t row, tile, first;
  int64_t offset; /* the tile, modulo the dilation */
} place;

static const sn__window_axis *axis_of(const sn__conv *conv) {
  return &((const sn__toom *)conv->plan)->axis;
}

/* The pixels in a row of the result. */
static int64_t width_of(const sn__conv *conv) {
  return conv->geometry.axes[SN__WIDTH].out;
}

/* Between the pixels of the result that one tile has. */
static int64_t pixel_step(const sn__toom *t) {
  return t->axis.dilation * t->phases;
}

static place place_of(const sn__conv *conv, int64_t index) {
  const sn__toom *t = conv->plan;
  const int64_t tile = index % t->row_tiles, offset = tile % axis_of(conv)->dilation;
  return (place){.row = index / t->row_tiles,
                 .tile = tile,
                 .offset = offset,
                 .first = (tile - offset) * t->tile + offset};
}

static void advance(const sn__toom *t, place *at) {
  at->tile++;
  at->offset++;
  at->first++;
  if (at->offset < t->axis.dilation) return;
  at->offset = 0;
  at->first = at->tile * t->tile;
  if (at->tile == t->row_tiles) *at = (place){.row = at->row + 1};
}

/* Lists the first pixels that a tile reads. */
static inline void list_pixels(const sn__conv *conv, const float *x, const place *at, int64_t count,
                               const float **pixels) {
  const sn__toom *t = conv->plan;
  const sn__window_axis *axis = axis_of(conv);
  const int64_t first = at->first - axis->pad_begin, stride = conv->pixel_stride;
  const float *row = x + at->row * axis->in * stride;
  if (first >= 0 && first + (count - 1) * axis->dilation < axis->in) {
    for (int64_t i = 0; i < count; i++) pixels[i] = row + (first + i * axis->dilation) * stride;
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    const int64_t source = sn__window_source(first + i * axis->dilation, axis->in, conv->fill);
    pixels[i] = source < 0 ? t->zeros : row + source * stride;
  }
}

/* The transformed patches of some tiles, and after them their energies. */
typedef struct patches {
  float *values;
  sn__toom_energy *energies;
} patches;

static patches patches_in(const sn__toom *t, void *memory, int64_t tile) {
  float *values = memory;
  return (patches){.values = values + tile * t->in_stride,
                   .energies = (sn__toom_energy *)(values + POINTS * t->in_point) + tile};
}

static void transform_input(const sn__conv *conv, const float *x, sn__span tiles, patches to) {
  const sn__toom *t = conv->plan;
  sn__toom_patch patch = {
      .channels = conv->group_in, .point_stride = t->in_point, .slope = conv->input_slope, .tile = t->tile};
  place at = place_of(conv, tiles.begin);
  for (int64_t i = 0; i < tiles.end - tiles.begin; i++, advance(t, &at)) {
    list_pixels(conv, x, &at, POINTS, patch.pixels);
    to.energies[i] = t->kernels->input(to.values + i * t->in_stride, &patch);
  }
}

static const float *panel_at(const sn__toom *t, const float *weights, int64_t column) {
  return weights + sn__gemm_floats(&t->layout, column * t->layout.depth);
}

static int64_t slice_channels(const sn__conv *conv, int64_t slice) {
  const sn__toom *t = conv->plan;
  return sn__min(t->slice, conv->group_in - slice * t->slice);
}

/* Transforms one slice of the panel at `column`. Each point gets a panel of its own, group by group. */
static void transform_filters(const sn__conv *conv, const float *weights, int64_t column, int64_t slice,
                              float *to) {
  const sn__toom *t = conv->plan;
  const int64_t width = sn__panel_width(&t->layout, column);
  sn__toom_filters filters = {.tap_stride = sn__gemm_floats(&t->layout, conv->group_in * width),
                              .count = slice_channels(conv, slice) * width,
                              .point_stride = t->filter_point,
                              .storage = (sn__gemm_storage)t->layout.storage};
  const float *taps = panel_at(t, weights, column) + sn__gemm_floats(&t->layout, slice * t->slice * width);
  for (int group = 0; group < t->groups; group++) {
    const bool last = group == t->groups - 1;
    filters.taps = taps + group * t->tile * filters.tap_stride;
    filters.tap_count = last ? (int)axis_of(conv)->kernel - group * t->tile : t->tile;
    filters.has_infinity = last && t->has_infinity;
    t->kernels->filters(to + group * filters.count, &filters);
  }
}

static float *shared_filters(const sn__toom *t, const sn__tile *tile, int64_t index) {
  return (float *)tile->workspace + index * POINTS * t->filter_point;
}

/* A run of tiles and a block of columns. */
typedef struct unit {
  const sn__conv *conv;
  const sn__conv_data *data;
  const sn__tile *tile;
  sn__span tiles, columns;
  place start;
  int64_t phase;
  const float *weights; /* the phase's */
  patches input;
  float *products;
} unit;

/* Has a product fetch part `index` of `parts` of some memory, which need not exist. */
static void fetch(sn__gemm_block *block, const float *start, int64_t offset, int64_t floats, int64_t index,
                  int64_t parts) {
  const int64_t share = sn__ceil_div(floats, parts), size = sizeof(float);
  /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie in no object. */
  block->ahead = (const void *)((uintptr_t)start + (uintptr_t)((offset + index * share) * size));
  block->ahead_bytes = share * size;
}

/* The transforms are too brief to hide any waiting for memory, so the products fetch for them: the weights of
 * the next panel if they are still to be transformed, or else this run's result and residual, and the next
 * run's input. Weights that are too many to stay in the cache come before those. */
static void look_ahead(const unit *u, int64_t column, int64_t slice, int point, sn__gemm_block *block) {
  const sn__conv *conv = u->conv;
  const sn__conv_data *data = u->data;
  const sn__toom *t = conv->plan;
  const int64_t per_panel = t->slices * t->points, product = slice * t->points + point;
  if (t->shares_input) {
    const int64_t floats = sn__gemm_floats(&t->layout, t->layout.depth * block->columns);
    fetch(block, panel_at(t, u->weights, column), floats, floats, product, per_panel);
    return;
  }
  if (!t->is_light) {
    fetch(block, block->b, (point + 1 < t->points ? 1 : POINTS - point) * t->filter_point, t->filter_point, 0,
          1);
    return;
  }
  const bool has_residual = data->epilogue.residual && data->epilogue.residual != data->x;
  const int64_t regions = has_residual ? 3 : 2, index = column / t->layout.panel * per_panel + product;
  const int64_t parts = sn__ceil_div(t->block, t->layout.panel) * per_panel / regions;
  const int64_t inputs = block->rows * t->tile, pixels = inputs * t->phases,
                pixel = u->start.row * width_of(conv) + u->start.first * t->phases;
  if (u->phase > 0 || index >= parts * regions) {
    block->ahead_bytes = 0;
  } else if (index % regions == 0) {
    fetch(block, data->y, pixel * data->pitch, pixels * data->pitch, index / regions, parts);
  } else if (index % regions == 1) {
    const int64_t next = u->start.row * axis_of(conv)->in + u->start.first + inputs +
                         (t->halo + axis_of(conv)->dilation) * t->tile - axis_of(conv)->pad_begin;
    fetch(block, data->x, next * conv->pixel_stride, inputs * conv->pixel_stride, index / regions, parts);
  } else {
    const int64_t stride = data->epilogue.residual_stride;
    fetch(block, data->epilogue.residual, pixel * stride, pixels * stride, index / regions, parts);
  }
}

/* Adds one slice to a panel's products. */
static void multiply(const unit *u, int64_t column, int64_t slice) {
  const sn__toom *t = u->conv->plan;
  const int64_t width = sn__panel_width(&t->layout, column),
                panel = u->phase * sn__panel_count(&t->layout) + column / t->layout.panel;
  float *filters = t->shares_input ? u->tile->scratch : shared_filters(t, u->tile, panel * t->slices + slice);
  if (t->shares_input) transform_filters(u->conv, u->weights, column, slice, filters);
  sn__gemm_block block = {.rows = u->tiles.end - u->tiles.begin,
                          .columns = width,
                          .depth = slice_channels(u->conv, slice),
                          .a = {.stride = t->in_stride, .tap_offsets = t->group_offsets, .taps = t->groups},
                          .b_stride = width,
                          .c_stride = t->block,
                          .accumulates = slice > 0};
  for (int point = 0; point < t->points; point++) {
    block.a.data = u->input.values + point * t->in_point + slice * t->slice;
    block.b = filters + point * t->filter_point;
    block.c = u->products + point * t->product_point + column - u->columns.begin;
    look_ahead(u, column, slice, point, &block);
    if (point == SN__TOOM_INFINITY) {
      block.a.tap_offsets += t->groups - 1;
      block.a.taps = 1;
      block.b += (t->groups - 1) * block.depth * width;
    }
    sn__gemm_kernels_for((sn__isa)t->layout.isa)->multiply(&block);
  }
}

static bool is_even(const sn__conv *conv, const sn__toom_energy *energies) {
  const sn__toom *t = conv->plan;
  float all = 0, probes = 0;
  for (int group = 0; group < t->groups; group++) {
    const sn__toom_energy *energy = energies + group * axis_of(conv)->dilation;
    all += energy->patch;
    /* The probe of a last group of few taps lies past the first window. */
    if (group == 0 || (group + 1) * t->tile <= axis_of(conv)->kernel) probes += energy->probe;
  }
  return all >= least_energy && all / most_outweighed < probes;
}

/* The epilogue of a tile, from column 0. */
static sn__epilogue epilogue_at(const unit *u, int64_t pixel) {
  sn__epilogue epilogue = sn__conv_epilogue_at(u->data, pixel, 0);
  epilogue.residual_stride *= pixel_step(u->conv->plan);
  return epilogue;
}

static void sum_directly(const unit *u, const place *at, int64_t pixel, int64_t pixels) {
  const sn__conv *conv = u->conv;
  const sn__toom *t = conv->plan;
  const int64_t channels = conv->group_in, count = pixels - 1 + axis_of(conv)->kernel;
  const float *sources[SN__TOOM_MOST_TAPS + SN__TOOM_LONG_TILE];
  float *scratch = u->tile->scratch, *span = scratch + t->span_at;
  list_pixels(conv, u->data->x, at, count, sources);
  for (int64_t i = 0; i < count; i++)
    memcpy(span + i * channels, sources[i], (size_t)channels * sizeof *span);
  sn__conv_activate_input(conv, span, count * channels);
  sn__gemm(&(sn__gemm_task){.layout = &t->layout,
                            .packed = u->weights,
                            .a = {.data = span, .stride = channels},
                            .rows = pixels,
                            .begin = u->columns.begin,
                            .end = u->columns.end,
                            .c = u->data->y + pixel * u->data->pitch,
                            .c_stride = pixel_step(t) * u->data->pitch,
                            .epilogue = epilogue_at(u, pixel),
                            .scratch = scratch + t->widened_at});
}

/* Gives the kernel as much of the epilogue as it can do, and returns whether that is all of it. */
static bool take_epilogue(const sn__conv *conv, const sn__epilogue *epilogue, sn__toom_tile *out) {
  sn__epilogue rest = *epilogue;
  if (conv->residual_channels == conv->out_channels) rest.residual = NULL;
  const sn_activation activation = rest.activation;
  const bool leaks = sn__is_gentle_leak(activation);
  if (leaks) rest.activation.op = SN_UNARY_IDENTITY;
  const bool all = sn__conv_only_clamps(&rest, &out->low, &out->high);
  out->slope = all && leaks ? activation.alpha : 1;
  return all;
}

static void transform_output(const unit *u, bool transformed) {
  const sn__conv *conv = u->conv;
  const sn__conv_data *data = u->data;
  const sn__toom *t = conv->plan;
  const int64_t column = u->columns.begin, width = width_of(conv), step = pixel_step(t);
  sn__toom_tile out = {.point_stride = t->product_point,
                       .channels = u->columns.end - column,
                       .has_infinity = t->has_infinity,
                       .size = t->tile,
                       .bias = data->epilogue.bias ? data->epilogue.bias + column : NULL,
                       .stride = step * data->pitch,
                       .residual_stride = step * data->epilogue.residual_stride};
  const bool finishes = take_epilogue(conv, &data->epilogue, &out);
  place at = u->start;
  for (int64_t i = 0; i < u->tiles.end - u->tiles.begin; i++, advance(t, &at)) {
    const int64_t x = at.first * t->phases + u->phase - t->crop, pixel = at.row * width + x, left = width - x;
    if (left <= 0) continue;
    out.pixels = left >= t->tile * step ? t->tile : (int)sn__ceil_div(left, step);
    if (x < 0) {
      sum_directly(u, &(place){.row = at.row, .first = at.first + 1}, pixel + step, out.pixels - 1);
      continue;
    }
    out.products = u->products + i * t->block;
    out.y = data->y + pixel * data->pitch + column;
    if (finishes && data->epilogue.residual)
      out.residual = data->epilogue.residual + pixel * data->epilogue.residual_stride + column;
    if (!transformed || !is_even(conv, u->input.energies + i) || !t->kernels->output(&out)) {
      sum_directly(u, &at, pixel, out.pixels);
    } else if (!finishes) {
      sn__epilogue rest = epilogue_at(u, pixel);
      rest.bias = NULL;
      sn__epilogue_apply(conv->isa, &rest, out.y - column, out.stride, out.pixels, column, u->columns.end);
    }
  }
}

static void run_unit(const unit *u) {
  const sn__toom *t = u->conv->plan;
  const sn__gemm_layout *layout = &t->layout;
  bool transforms = t->transforms;
  for (int64_t j = u->columns.begin; transforms && j < u->columns.end; j += layout->panel)
    transforms = !t->kernels->needs_direct_sums(panel_at(t, u->weights, j), t->axis.kernel, u->conv->group_in,
                                                sn__min(layout->panel, layout->columns - j),
                                                (sn__gemm_storage)layout->storage);
  for (int64_t j = u->columns.begin; transforms && j < u->columns.end; j += layout->panel)
    for (int64_t slice = 0; slice < t->slices; slice++) multiply(u, j, slice);
  transform_output(u, transforms);
}

static void transform_shared(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const sn__toom *t = conv->plan;
  if (t->shares_input) {
    transform_input(conv, data->x, (sn__span){tile->begin, tile->end},
                    patches_in(t, tile->workspace, tile->begin));
    return;
  }
  const int64_t panels = sn__panel_count(&t->layout);
  for (int64_t i = tile->begin; i < tile->end; i++) {
    const int64_t panel = i / t->slices;
    transform_filters(conv, data->w + panel / panels * sn__gemm_packed_count(&t->layout),
                      panel % panels * t->layout.panel, i % t->slices, shared_filters(t, tile, i));
  }
}

void sn__toom_run(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const sn__toom *t = conv->plan;
  if (t->transforms && tile->stage == 0) {
    transform_shared(conv, data, tile);
    return;
  }
  unit u = {.conv = conv, .data = data, .tile = tile, .products = (float *)tile->scratch + t->products_at};
  for (int64_t index = tile->begin; index < tile->end; index++) {
    const int64_t within = index % (t->phases * t->blocks), first = index / (t->phases * t->blocks) * t->run,
                  column = within % t->blocks * t->block;
    u.phase = within / t->blocks;
    u.weights = data->w + u.phase * sn__gemm_packed_count(&t->layout);
    u.tiles = (sn__span){first, sn__min(first + t->run, t->tiles)};
    u.start = place_of(conv, first);
    u.columns = (sn__span){column, sn__min(column + t->block, conv->out_channels)};
    u.input = t->shares_input ? patches_in(t, tile->workspace, first) : patches_in(t, tile->scratch, 0);
    if (t->transforms && !t->shares_input && (within == 0 || !sn__scratch_carries_over(tile, index)))
      transform_input(conv, data->x, (sn__span){first, u.tiles.end + t->halo}, u.input);
    run_unit(&u);
  }
}
