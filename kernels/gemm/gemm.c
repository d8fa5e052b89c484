#include "kernels/gemm/gemm.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/pixels.h"
#include "memory/shape.h"

#include <math.h>

/* A slab of A has about SLAB floats, and stays in L2 while the panels of B pass through. A B of up to SMALL_B
 * floats stays in the cache itself, and then fewer rows at a time keep A and C in L1. */
enum { DEPTH_BLOCK = 768, SLAB = 72 * DEPTH_BLOCK, SMALL_B = 16 * 1024, L1_FLOATS = 6 * 1024 };

/* Up to this many rows, each tile widens halves as it reads them. More share a panel that is widened once. */
enum { WIDENING_ROWS = 12 };

/* The rows of a slab: few beside a small B, and otherwise enough that fetching a panel costs under 1%. */
enum { ROWS_WITH_SMALL_B = 2 * SN__GEMM_ROW_STEP, MOST_ROWS = 6 * SN__GEMM_ROW_STEP };

/* Past this many columns, or vectors, a last vector that is half empty or a panel of one vector is lost among
 * the others. */
enum { FEW_COLUMNS = 72, FEW_VECTORS = 16 };

/* For estimates. Streaming B in costs as much as three rows, and finishing a tile as much as eight steps of
 * depth. */
enum { CALL_CYCLES = 50, STREAMING_ROWS = 3, FINISHING_DEPTH = 8, BASELINE_PRODUCTS_PER_CYCLE = 6 };

enum { CACHE_LINE = 64 };

static const sn__gemm_kernels *kernels_of(const sn__gemm_layout *layout) {
  return sn__gemm_kernels_for((sn__isa)layout->isa);
}

/* Whether a 16-lane FMA takes as long as two of 8 lanes, so that the narrower ones cost nothing. */
static bool splits_wide_vectors(void) {
#ifdef __x86_64__
  return __builtin_cpu_is("amdfam19h");
#else
  return false;
#endif
}

sn__gemm_layout sn__gemm_layout_for(sn__isa isa, int64_t depth, int64_t columns) {
  const sn__isa widest = isa;
  bool half_empty = columns % 16 >= 1 && columns % 16 <= 8;
  if (isa == SN__ISA_AVX512 && half_empty && columns <= (splits_wide_vectors() ? FEW_COLUMNS : 8))
    isa = SN__ISA_AVX2;

  /* Panels of even width, unless that would leave a last one of a single vector, which is bound by loads. */
  const sn__gemm_kernels *kernels = sn__gemm_kernels_for(isa);
  int64_t vectors = sn__max(sn__ceil_div(columns, kernels->lanes), 1), best = kernels->best_vectors;
  int64_t width = sn__ceil_div(vectors, sn__ceil_div(vectors, best));
  if (vectors % width == 1 && vectors % kernels->max_vectors != 1 && vectors < FEW_VECTORS)
    width = kernels->max_vectors;
  return (sn__gemm_layout){.depth = depth,
                           .columns = columns,
                           .panel = (int32_t)(width * kernels->lanes),
                           .isa = (uint8_t)isa,
                           .activation_isa = (uint8_t)widest};
}

sn__gemm_storage sn__gemm_storage_for(sn__isa isa, sn_dtype fits) {
  if (fits == SN_BF16) return SN__STORED_BF16;
  return fits == SN_F16 && sn__gemm_kernels_for(isa)->widens_f16 ? SN__STORED_F16 : SN__STORED_F32;
}

sn__gemm_layout sn__gemm_layout_narrowed(sn__gemm_layout layout, sn_dtype fits) {
  const sn__gemm_kernels *kernels = kernels_of(&layout);
  if (sn__size_mul(layout.depth, layout.columns) > SMALL_B &&
      layout.panel == kernels->best_vectors * kernels->lanes)
    layout.storage = (uint16_t)sn__gemm_storage_for((sn__isa)layout.isa, fits);
  return layout;
}

/* The elements in a row of a panel. Lanes are a power of two, which saves a division. */
static int64_t padded(const sn__gemm_kernels *kernels, int64_t columns) {
  return (columns + kernels->lanes - 1) & -(int64_t)kernels->lanes;
}

int64_t sn__gemm_packed_count(const sn__gemm_layout *layout) {
  return sn__size_mul(layout->depth, sn__gemm_floats(layout, padded(kernels_of(layout), layout->columns)));
}

int64_t sn__gemm_widening_bytes(const sn__gemm_layout *layout, int64_t rows) {
  const bool whole_panels = padded(kernels_of(layout), layout->columns) % layout->panel == 0;
  if (layout->storage == SN__STORED_F32 || (rows <= WIDENING_ROWS && whole_panels)) return 0;
  return sn__round_up(sn__min(layout->depth, DEPTH_BLOCK) * layout->panel * (int64_t)sizeof(float),
                      CACHE_LINE);
}

/* How many panels the kernel takes side by side. */
static int64_t panels_across(const sn__gemm_layout *layout, int64_t rows) {
  const sn__gemm_kernels *kernels = kernels_of(layout);
  if (2 * rows > SN__GEMM_ROW_PANELS || layout->panel != kernels->best_vectors * kernels->lanes) return 1;
  return SN__GEMM_ROW_PANELS / sn__max(rows, 1);
}

int64_t sn__gemm_column_step(const sn__gemm_layout *layout, int64_t rows, int threads) {
  const int64_t panels = sn__panel_count(layout), across = panels_across(layout, rows);
  if (across == 1 || panels <= 1) return layout->panel;
  return layout->panel * sn__ceil_div(panels, sn__round_up(sn__ceil_div(panels, across), threads));
}

double sn__gemm_cycles(const sn__gemm_layout *layout, int64_t rows, int64_t columns) {
  const sn__gemm_kernels *kernels = kernels_of(layout);
  const double per_cycle = kernels->lanes > 4 ? SN__PRODUCTS_PER_CYCLE : BASELINE_PRODUCTS_PER_CYCLE;
  const double elements = (double)(rows + STREAMING_ROWS) * (double)padded(kernels, columns);
  return CALL_CYCLES + elements * (double)(layout->depth + FINISHING_DEPTH) / per_cycle;
}

void sn__gemm_pack(const sn__gemm_layout *layout, float *packed, const sn__gemm_source *source, int64_t begin,
                   int64_t end) {
  const sn__gemm_kernels *kernels = kernels_of(layout);
  if (!source->depth_count) return;
  for (int64_t j = begin; j < end; j += layout->panel) {
    int64_t columns = sn__min(layout->panel, end - j);
    kernels->pack(packed + j * layout->depth + source->depth_begin * padded(kernels, columns),
                  source->data + j * source->column_stride, source->depth_count, columns,
                  source->depth_stride, source->column_stride);
  }
}

/* Whether the activation is one that the microkernel can do, whose bounds the block then gets. */
static bool is_clamp(const sn__epilogue *epilogue, sn__gemm_block *block) {
  return !epilogue->slope && epilogue->activation.op != SN_UNARY_IDENTITY &&
         sn__activation_is_clamp(epilogue->activation, &block->low, &block->high);
}

/* The steps of the epilogue that the microkernel has left, on a block whose first column is `column`. */
static void activate(sn__isa isa, const sn__epilogue *epilogue, bool clamped, float *block, int64_t stride,
                     int64_t rows, int64_t column, int64_t columns) {
  const sn__activation_kernels *kernels = sn__activation_kernels_for(isa);
  if (epilogue->slope)
    kernels->prelu(block, epilogue->slope + column, rows, columns, stride);
  else if (!clamped)
    sn__activate(kernels, epilogue->activation, block, rows, columns, stride);
  if (!epilogue->after) return;
  const float *scale = epilogue->after + column;
  const sn__pixel_affine affine = {.pixels = rows,
                                   .channels = columns,
                                   .from = block,
                                   .to_stride = stride,
                                   .from_stride = stride,
                                   .scale = scale,
                                   .shift = scale + epilogue->after_stride,
                                   .low = -INFINITY,
                                   .high = INFINITY};
  sn__pixel_kernels_for(isa)->affine(block, &affine);
}

/* Some rows and some of the depth, for all of a task's columns. */
typedef struct slab {
  sn__gemm_block block; /* with everything but its columns filled in */
  int64_t row, depth_begin, depth_end;
  bool activates;
  bool thin; /* all its columns fit in L1 together */
} slab;

/* The distance between the rows of the panel that starts at `column`. */
static int64_t panel_stride(const sn__gemm_task *task, const sn__gemm_kernels *kernels, int64_t column) {
  if (task->b_stride) return task->b_stride;
  return sn__gemm_floats(task->layout, sn__min(task->layout->panel, padded(kernels, task->end - column)));
}

static const float *panel_row(const sn__gemm_task *task, const sn__gemm_kernels *kernels, int64_t column,
                              int64_t k) {
  return task->packed +
         (task->b_stride ? column : sn__gemm_floats(task->layout, column * task->layout->depth)) +
         k * panel_stride(task, kernels, column);
}

/* Has the block fetch the panel that follows it, or the first one of the next slab. After the last of all,
 * the best guess is what lies beyond in memory. */
static void look_ahead(const sn__gemm_task *task, const sn__gemm_kernels *kernels, slab *s, int64_t column) {
  const int64_t next = column + task->layout->panel;
  const int64_t size = (s->depth_end - s->depth_begin) * s->block.b_stride;
  if (next < task->end)
    s->block.ahead = panel_row(task, kernels, next, s->depth_begin);
  else if (s->depth_end < task->layout->depth)
    s->block.ahead = panel_row(task, kernels, task->begin, s->depth_end);
  else
    s->block.ahead = s->block.b + size;
  s->block.ahead_bytes = size * (int64_t)sizeof(float);
}

static void activate_columns(const sn__gemm_task *task, const slab *s, int64_t column, int64_t columns) {
  activate((sn__isa)task->layout->activation_isa, &task->epilogue, s->block.clamps,
           task->c + s->row * task->c_stride + column, task->c_stride, s->block.rows, column, columns);
}

static void multiply_slab(const sn__gemm_task *task, slab *s) {
  const sn__gemm_layout *layout = task->layout;
  const sn__gemm_kernels *kernels = kernels_of(layout);
  const sn__epilogue *epilogue = &task->epilogue;
  const int64_t panel = layout->panel;
  const bool first = s->depth_begin == 0;
  const bool streams = !task->b_stride && layout->depth * layout->columns > SMALL_B;
  const int64_t across = panels_across(layout, s->block.rows);
  /* A residual comes last, as it would in an op of its own, unless it is C, which would be gone by then. */
  const bool adds = epilogue->residual == task->c ? first : s->depth_end == layout->depth;
  const float *addend = adds ? epilogue->residual : NULL;
  const int64_t addend_end = epilogue->residual_columns ? epilogue->residual_columns : task->end;
  sn__gemm_block *block = &s->block;
  block->addend_stride = epilogue->residual_stride;
  block->accumulates = !first || epilogue->accumulates;
  for (int64_t j = task->begin; j < task->end; j += block->columns) {
    block->columns = across > 1 && task->end - j >= panel
                         ? panel * sn__even_size((task->end - j) / panel, across)
                         : sn__min(panel, task->end - j);
    block->b_stride = panel_stride(task, kernels, j);
    block->b = panel_row(task, kernels, j, s->depth_begin);
    block->c = task->c + s->row * task->c_stride + j;
    block->bias = first && epilogue->bias ? epilogue->bias + j : NULL;
    block->addend = addend && j < addend_end ? addend + s->row * block->addend_stride + j : NULL;
    block->addend_columns = addend_end - j < block->columns ? addend_end - j : 0;
    if (streams) look_ahead(task, kernels, s, j);
    block->widened = block->rows > WIDENING_ROWS || block->b_stride < sn__gemm_floats(layout, panel)
                         ? task->scratch
                         : NULL;
    if (block->columns > panel)
      kernels->multiply_across(block,
                               task->b_stride ? panel : sn__gemm_floats(layout, panel * layout->depth));
    else
      kernels->multiply(block);
    if (s->activates && !s->thin) activate_columns(task, s, j, block->columns);
  }
  if (s->activates && s->thin) activate_columns(task, s, task->begin, task->end - task->begin);
}

void sn__gemm(const sn__gemm_task *task) {
  const sn__gemm_layout *layout = task->layout;
  const sn__gemm_rows *a = &task->a;
  const int64_t taps = a->tap_offsets && layout->depth ? a->taps : 1, tap_depth = layout->depth / taps;
  /* A slab is several short taps, or a part of a long one. */
  const int64_t depth_step = sn__even_size(tap_depth, DEPTH_BLOCK);
  const int64_t tap_step = taps == 1 ? 1 : sn__even_size(taps, sn__max(DEPTH_BLOCK / tap_depth, 1));
  const int64_t row_limit = layout->depth * (task->end - task->begin) <= SMALL_B
                                ? ROWS_WITH_SMALL_B
                                : sn__min(SLAB / (tap_step * depth_step), MOST_ROWS);
  const int64_t row_step = sn__round_up(sn__even_size(task->rows, row_limit), SN__GEMM_ROW_STEP);

  slab s = {.block = {.a = *a, .c_stride = task->c_stride, .storage = (sn__gemm_storage)layout->storage}};
  s.thin = sn__min(row_step, task->rows) * (task->end - task->begin) <= L1_FLOATS;
  const bool clamps = is_clamp(&task->epilogue, &s.block);
  const bool activates =
      task->epilogue.after ||
      (!clamps && (task->epilogue.slope || task->epilogue.activation.op != SN_UNARY_IDENTITY));
  for (s.row = 0; s.row < task->rows; s.row += row_step) {
    s.block.rows = sn__min(row_step, task->rows - s.row);
    if (a->row_offsets) s.block.a.row_offsets = a->row_offsets + s.row;
    for (int64_t tap = 0; tap < taps; tap += tap_step) {
      s.block.a.taps = sn__min(tap_step, taps - tap);
      s.block.a.tap_offsets = a->tap_offsets && layout->depth ? a->tap_offsets + tap : NULL;
      int64_t k = 0;
      do {
        s.block.a.data = a->data + (a->row_offsets ? 0 : s.row * a->stride) + k;
        s.block.depth = sn__min(depth_step, tap_depth - k);
        s.depth_begin = tap * tap_depth + k;
        s.depth_end = s.depth_begin + s.block.a.taps * s.block.depth;
        s.block.clamps = s.depth_end == layout->depth && clamps;
        s.activates = s.depth_end == layout->depth && activates;
        multiply_slab(task, &s);
        k += depth_step;
      } while (k < tap_depth);
    }
  }
}

sn__epilogue sn__epilogue_part(const sn__epilogue *whole, int64_t column, bool first, bool last,
                               const float *c) {
  sn__epilogue part = {.accumulates = !first || whole->accumulates};
  if (first && whole->bias) part.bias = whole->bias + column;
  if (whole->residual && (whole->residual + column == c ? first : last)) {
    part.residual = whole->residual + column;
    part.residual_stride = whole->residual_stride;
  }
  if (last) {
    part.activation = whole->activation;
    part.slope = whole->slope ? whole->slope + column : NULL;
  }
  return part;
}

void sn__epilogue_apply(sn__isa isa, const sn__epilogue *epilogue, float *c, int64_t c_stride, int64_t rows,
                        int64_t begin, int64_t end) {
  sn__gemm_block block = {.rows = rows, .c_stride = c_stride, .addend_stride = epilogue->residual_stride};
  block.clamps = is_clamp(epilogue, &block);
  int64_t residual_end = epilogue->residual_columns ? epilogue->residual_columns : end;
  if (!epilogue->residual) residual_end = 0;
  for (int64_t j = begin; j < end; j += block.columns) {
    block.columns = (j < residual_end ? sn__min(residual_end, end) : end) - j;
    block.c = c + j;
    block.bias = epilogue->bias ? epilogue->bias + j : NULL;
    block.addend = j < residual_end ? epilogue->residual + j : NULL;
    if (block.bias || block.addend || block.clamps) sn__gemm_kernels_for(isa)->finish(&block);
  }
  activate(isa, epilogue, block.clamps, c + begin, c_stride, rows, begin, end - begin);
}
