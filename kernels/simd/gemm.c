#include "kernels/simd/lean.h"

#include "kernels/simd/gemm.h"
#include "kernels/simd/stored.h"

#include <math.h>

/* X(rows, vectors) for each register tile. The tallest of each width leaves registers for a row of B and an
 * element of A, and has at least eight sums in flight. Eight rows are as many as have a pointer each, and as
 * many as L1 has ways, which counts when the stride is a power of two. */
#define UP_TO_4(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors)
#define UP_TO_6(X, vectors) UP_TO_4(X, vectors) X(5, vectors) X(6, vectors)
#define UP_TO_8(X, vectors) UP_TO_6(X, vectors) X(7, vectors) X(8, vectors)
#if REGISTERS == 32
enum { BEST_ROWS = 6, BEST_VECTORS = 4, MAX_VECTORS = 4 };
static const int tallest[MAX_VECTORS] = {8, 8, 6, 6};
#define EACH_TILE(X) UP_TO_8(X, 1) UP_TO_8(X, 2) UP_TO_6(X, 3) UP_TO_6(X, 4)
#define EACH_BEST_TILE(X) UP_TO_6(X, 4)
#elif LANES == 8
enum { BEST_ROWS = 6, BEST_VECTORS = 2, MAX_VECTORS = 3 };
static const int tallest[MAX_VECTORS] = {8, 6, 4};
#define EACH_TILE(X) UP_TO_8(X, 1) UP_TO_6(X, 2) UP_TO_4(X, 3)
#define EACH_BEST_TILE(X) UP_TO_6(X, 2)
#else
enum { BEST_ROWS = 4, BEST_VECTORS = 2, MAX_VECTORS = 2 };
static const int tallest[MAX_VECTORS] = {4, 4};
#define EACH_TILE(X) UP_TO_4(X, 1) UP_TO_4(X, 2)
#define EACH_BEST_TILE(X) UP_TO_4(X, 2)
#endif

enum { MAX_ROWS = 8, MAX_SUMS = 24, CACHE_LINE = 64 };

/* A tile over a panel of fewer floats is done before a prefetch of its results could pay. With whole cache
 * lines of an addend to wait for, half as many are enough. */
enum { PREFETCH_AREA = 2048 };

/* Steps of depth in which a row of results arrives from beyond L2. */
enum { LONGEST_STRETCH = 16 };

/* Bytes by which prefetches lead the loads of panels that lie side by side. Four times as many lose a tenth
 * of the bandwidth on Zen 3. */
enum { STREAM_LEAD = 512 };

/* Whether partial loads and stores are as cheap as whole ones, and whether at least the loads are. */
#if defined(SN__BUILD_AVX512)
enum { MASKS = true, MASKED_LOADS = true };
#elif defined(SN__BUILD_AVX2)
enum { MASKS = false, MASKED_LOADS = true };
#else
enum { MASKS = false, MASKED_LOADS = false };
#endif

/* Keeps the compiler from working out, before a loop, where a pointer will be after it. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

#define EACH_ROW UNROLL for (int i = 0; i < rows; i++)
#define EACH_VECTOR UNROLL for (int v = 0; v < vectors; v++)

INLINE vf load_some(const float *from, int64_t count) {
  return count == LANES ? vf_load(from) : vf_load_first(from, count);
}

INLINE void store_some(float *to, vf v, int64_t count) {
  if (count == LANES)
    vf_store(to, v);
  else
    vf_store_first(to, v, count);
}

/* What is the same for every tile of a call. */
typedef struct sweep {
  vf bias[BEST_VECTORS * SN__GEMM_ROW_PANELS];
  const float *b;
  int64_t b_stride;
  int64_t last_lanes; /* the columns in the last vector */
  bool ragged;
  const int64_t *taps, *taps_end;
  uintptr_t ahead;
  int64_t ahead_step; /* bytes for each step of depth */
  /* Steps of depth between prefetches of one row of C and the next, or 0 for none. All rows at once would
   * fill the miss buffers, and stall the loads of B. */
  int64_t stretch;
} sweep;

INLINE void begin_sweep(sweep *s, const sn__gemm_block *block, int vectors) {
  s->b = block->b;
  s->b_stride = block->b_stride;
  s->last_lanes = block->columns - (vectors - 1) * LANES;
  s->ragged = !MASKED_LOADS && (s->last_lanes < LANES || (block->addend && block->addend_columns));
  for (int v = 0; v < vectors; v++)
    s->bias[v] =
        block->bias ? load_some(block->bias + v * LANES, v < vectors - 1 ? LANES : s->last_lanes) : vf_zero();
  static const int64_t one_tap[] = {0};
  s->taps = block->a.tap_offsets ? block->a.tap_offsets : one_tap;
  s->taps_end = s->taps + (!block->depth ? 0 : block->a.tap_offsets ? block->a.taps : 1);
  /* A tile that fetches only rows of C still prefetches from here, so it should be mapped. */
  s->ahead = (uintptr_t)(block->ahead_bytes ? block->ahead : block->b);
  s->ahead_step = s->stretch = 0;
}

INLINE int64_t lanes_from(int64_t column, int64_t columns) {
  return columns - column >= LANES ? LANES : columns > column ? columns - column : 0;
}

/* Without masked loads, one copy of the slow way to finish serves every tile whose C or addend ends in an
 * awkward place. */
static __attribute__((noinline)) void finish_ragged(const sn__gemm_block *block, int64_t row, int rows,
                                                    int vectors, const vf *sums) {
  const int64_t addend_columns = !block->addend          ? 0
                                 : block->addend_columns ? block->addend_columns
                                                         : block->columns;
  const int64_t addend_stride = block->addend_stride, c_stride = block->c_stride;
  const vf low = vf_splat(block->clamps ? block->low : -INFINITY),
           high = vf_splat(block->clamps ? block->high : INFINITY);
  for (int64_t j = 0; j < block->columns; j += LANES, sums++) {
    const int64_t stored = lanes_from(j, block->columns), added = lanes_from(j, addend_columns);
    const float *addend = added ? block->addend + row * addend_stride + j : NULL;
    float *c = block->c + row * c_stride + j;
    for (int64_t i = 0; i < rows; i++) {
      vf sum = sums[i * vectors];
      if (block->accumulates) sum += load_some(c + i * c_stride, stored);
      if (added) sum += load_some(addend + i * addend_stride, added);
      store_some(c + i * c_stride, vf_clamp(sum, low, high), stored);
    }
  }
}

/* Adds a tile of a matrix, whose last vector may be partial only where there are masks. */
INLINE void add_whole(vf *sums, const float *from, int64_t stride, int64_t last_lanes, const int rows,
                      const int vectors) {
  EACH_ROW {
    EACH_VECTOR sums[i * vectors + v] +=
        MASKS && v == vectors - 1 ? vf_load_first(from + v * LANES, last_lanes) : vf_load(from + v * LANES);
    if (i + 1 < rows) from += stride;
  }
}

INLINE void add_columns(vf *sums, const float *from, int64_t stride, int64_t columns, const int rows,
                        const int vectors) {
  EACH_VECTOR {
    const int64_t lanes = lanes_from(v * LANES, columns);
    if (lanes == 0) break;
    EACH_ROW sums[i * vectors + v] += vf_load_first(from + i * stride + v * LANES, lanes);
  }
}

INLINE void finish(const sn__gemm_block *block, bool ragged, int64_t last_lanes, int64_t row, vf *sums,
                   const int rows, const int vectors) {
  if (!MASKED_LOADS && ragged) {
    vf spilled[MAX_SUMS];
    EACH_ROW EACH_VECTOR spilled[i * vectors + v] = sums[i * vectors + v];
    finish_ragged(block, row, rows, vectors, spilled);
    return;
  }
  const bool in_pieces = MASKED_LOADS && !MASKS && last_lanes < LANES;
  if (block->accumulates) {
    const float *from = block->c + row * block->c_stride;
    if (in_pieces)
      add_columns(sums, from, block->c_stride, block->columns, rows, vectors);
    else
      add_whole(sums, from, block->c_stride, last_lanes, rows, vectors);
  }
  if (block->addend) {
    const float *from = block->addend + row * block->addend_stride;
    if (MASKED_LOADS && (block->addend_columns || in_pieces))
      add_columns(sums, from, block->addend_stride,
                  block->addend_columns ? block->addend_columns : block->columns, rows, vectors);
    else
      add_whole(sums, from, block->addend_stride, last_lanes, rows, vectors);
  }
  if (block->clamps) {
    const vf low = vf_splat(block->low), high = vf_splat(block->high);
    EACH_ROW EACH_VECTOR sums[i * vectors + v] = vf_clamp(sums[i * vectors + v], low, high);
  }
  const int64_t stride = block->c_stride;
  float *c = block->c + row * stride;
  if (in_pieces) {
    EACH_ROW EACH_VECTOR store_some(c + i * stride + v * LANES, sums[i * vectors + v],
                                    v < vectors - 1 ? LANES : last_lanes & (LANES - 1));
    return;
  }
  EACH_ROW {
    EACH_VECTOR {
      if (MASKS && v == vectors - 1)
        vf_store_first(c + v * LANES, sums[i * vectors + v], last_lanes);
      else
        vf_store(c + v * LANES, sums[i * vectors + v]);
    }
    if (i + 1 < rows) c += stride;
  }
}

/* The address is an integer, since it may lie in no object. */
INLINE void prefetch_to_l2(uintptr_t address) {
  __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

INLINE void prefetch_to_l1(uintptr_t address) {
  __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
}

/* The most cache lines of the next panel that a step of depth fetches. */
INLINE int lines_ahead(int vectors) {
  return vectors * LANES >= 64 ? 2 : 1;
}

INLINE void prefetch_result_row(const sn__gemm_block *block, int64_t row, const int vectors) {
  UNROLL for (int j = 0; j < vectors * LANES; j += CACHE_LINE / 4) {
    prefetch_to_l2((uintptr_t)(block->c + row * block->c_stride) + j * sizeof(float));
    if (block->addend)
      prefetch_to_l2((uintptr_t)(block->addend + row * block->addend_stride) + j * sizeof(float));
  }
}

/* Where a tile has got to in B, and in the memory that it fetches ahead. */
typedef struct cursor {
  const float *b;
  uintptr_t ahead;
  int64_t b_stride, panel_stride, ahead_step;
  float *kept; /* where it leaves B in floats, if it does */
} cursor;

/* Steps [k, end) of A's depth, of which there is at least one, for panels side by side. A's elements take
 * fewer registers than a row of B here, so it is they that are held. */
INLINE void accumulate_across(vf *sums, const float *const *a, cursor *at, int64_t k, int64_t end,
                              const int rows, const int panels, const sn__gemm_storage storage) {
  const size_t row_bytes = BEST_VECTORS * sizeof(vf) / (storage == SN__STORED_F32 ? 1 : 2);
  do {
    vf x[MAX_ROWS];
    EACH_ROW x[i] = vf_splat(a[i][k]);
    UNROLL for (int panel = 0; panel < panels; panel++) {
      const float *b = at->b + panel * at->panel_stride;
      UNROLL for (size_t line = 0; line < row_bytes; line += CACHE_LINE)
          prefetch_to_l1((uintptr_t)b + STREAM_LEAD + line);
      UNROLL for (int v = 0; v < BEST_VECTORS; v++) {
        const vf weights = load_weights(b, v, storage);
        vf *column = sums + panel * BEST_VECTORS + v;
        EACH_ROW column[i * panels * BEST_VECTORS] = vf_fma(x[i], weights, column[i * panels * BEST_VECTORS]);
      }
    }
    at->b += at->b_stride;
    OPAQUE(at->b);
  } while (++k != end);
}

/* The same for one panel. Unrolling this loop gained nothing on Zen 4. */
INLINE void accumulate(vf *sums, const float *const *a, cursor *at, int64_t k, int64_t end, const int rows,
                       const int vectors, const sn__gemm_storage storage, const bool fetches,
                       const bool keeps) {
  do {
    vf weights[MAX_SUMS];
    EACH_VECTOR weights[v] = load_weights(at->b, v, storage);
    if (keeps) {
      EACH_VECTOR vf_store(at->kept + v * LANES, weights[v]);
      at->kept += vectors * LANES;
    }
    EACH_ROW {
      const vf x = vf_splat(a[i][k]);
      EACH_VECTOR sums[i * vectors + v] = vf_fma(x, weights[v], sums[i * vectors + v]);
    }
    at->b += at->b_stride;
    OPAQUE(at->b);
    if (fetches) {
      UNROLL for (int line = 0; line < lines_ahead(vectors); line++)
          prefetch_to_l2(at->ahead + (uintptr_t)line * CACHE_LINE);
      at->ahead += (uintptr_t)at->ahead_step;
      OPAQUE(at->ahead);
    }
  } while (++k != end);
}

/* The tile that starts at `row`. */
INLINE void tile(const sn__gemm_block *block, sweep *s, int64_t row, const int rows, const int vectors,
                 int64_t panel_stride, const sn__gemm_storage storage, const bool keeps) {
  const sn__gemm_rows *in = &block->a;
  const float *a[MAX_ROWS];
  if (in->row_offsets)
    EACH_ROW a[i] = in->data + in->row_offsets[row + i];
  else
    EACH_ROW a[i] = i ? a[i - 1] + in->stride : in->data + row * in->stride;

  vf sums[MAX_SUMS];
  EACH_ROW EACH_VECTOR sums[i * vectors + v] = s->bias[v];

  cursor at = {.b = s->b,
               .ahead = s->ahead,
               .b_stride = s->b_stride,
               .panel_stride = panel_stride,
               .ahead_step = s->ahead_step,
               .kept = block->widened};
  if (vectors > MAX_VECTORS) {
    for (const int64_t *tap = s->taps; tap != s->taps_end; tap++)
      accumulate_across(sums, a, &at, *tap, *tap + block->depth, rows, vectors / BEST_VECTORS, storage);
  } else if (vectors > 1 && rows >= 3 && rows <= 6 && (s->ahead_step || s->stretch)) {
    /* A narrow or tall tile has no load or pointer to spare for prefetches. */
    int64_t rows_to_fetch = s->stretch ? rows : 0;
    for (const int64_t *tap = s->taps; tap != s->taps_end; tap++) {
      for (int64_t k = *tap, end, tap_end = k + block->depth; k != tap_end; k = end) {
        end = rows_to_fetch && k + s->stretch < tap_end ? k + s->stretch : tap_end;
        if (rows_to_fetch) prefetch_result_row(block, row + --rows_to_fetch, vectors);
        accumulate(sums, a, &at, k, end, rows, vectors, storage, true, keeps);
      }
    }
    s->ahead = at.ahead;
  } else {
    for (const int64_t *tap = s->taps; tap != s->taps_end; tap++)
      accumulate(sums, a, &at, *tap, *tap + block->depth, rows, vectors, storage, false, keeps);
  }
  finish(block, s->ragged, s->last_lanes, row, sums, rows, vectors);
}

typedef void (*tile_fn)(const sn__gemm_block *block, sweep *s, int64_t row);

#define DEFINE_TILE(rows, vectors)                                                          \
  static void tile_##rows##x##vectors(const sn__gemm_block *block, sweep *s, int64_t row) { \
    tile(block, s, row, rows, vectors, 0, SN__STORED_F32, false);                           \
  }
EACH_TILE(DEFINE_TILE)

#define LIST_TILE(rows, vectors) [(vectors)-1][(rows)-1] = tile_##rows##x##vectors,
static const tile_fn tiles[MAX_VECTORS][MAX_ROWS] = {EACH_TILE(LIST_TILE)};

#define DEFINE_HALF_TILES(rows, vectors)                                             \
  static void f16_tile_##rows(const sn__gemm_block *block, sweep *s, int64_t row) {  \
    tile(block, s, row, rows, vectors, 0, SN__STORED_F16, false);                    \
  }                                                                                  \
  static void bf16_tile_##rows(const sn__gemm_block *block, sweep *s, int64_t row) { \
    tile(block, s, row, rows, vectors, 0, SN__STORED_BF16, false);                   \
  }
EACH_BEST_TILE(DEFINE_HALF_TILES)

#define LIST_F16_TILE(rows, vectors) f16_tile_##rows,
#define LIST_BF16_TILE(rows, vectors) bf16_tile_##rows,
static const tile_fn half_tiles[SN__STORAGES][MAX_ROWS] = {
    [SN__STORED_F16] = {EACH_BEST_TILE(LIST_F16_TILE)}, [SN__STORED_BF16] = {EACH_BEST_TILE(LIST_BF16_TILE)}};

/* The tallest tile of the best width, which also leaves its panel in `widened` for the tiles after it. */
static void keeping_tile(const sn__gemm_block *block, sweep *s) {
  if (block->storage == SN__STORED_F16)
    tile(block, s, 0, BEST_ROWS, BEST_VECTORS, 0, SN__STORED_F16, true);
  else
    tile(block, s, 0, BEST_ROWS, BEST_VECTORS, 0, SN__STORED_BF16, true);
}

/* Fills `widened` and aims the sweep at it. Returns the rows that it has multiplied on the way. */
static int64_t widen(const sn__gemm_block *block, sweep *s, int64_t depth, int vectors) {
  const bool multiplies = vectors == BEST_VECTORS && block->rows >= BEST_ROWS;
  if (multiplies)
    keeping_tile(block, s);
  else
    for (int64_t v = 0; v < depth * vectors; v++)
      vf_store(block->widened + v * LANES, load_weights(block->b, v, block->storage));
  s->b = block->widened;
  s->b_stride = vectors * LANES;
  return multiplies ? BEST_ROWS : 0;
}

static void multiply(const sn__gemm_block *block) {
  const int vectors = (int)((block->columns + LANES - 1) / LANES), tallest_tile = tallest[vectors - 1];
  const int64_t rows = block->rows;
  sweep s;
  begin_sweep(&s, block, vectors);
  const int64_t depth = (s.taps_end - s.taps) * block->depth;
  if (block->ahead_bytes && depth) {
    const int64_t steps = (rows + tallest_tile - 1) / tallest_tile * depth;
    const int64_t most = lines_ahead(vectors) * CACHE_LINE;
    s.ahead_step = block->ahead_bytes >= steps * most ? most : (block->ahead_bytes + steps - 1) / steps;
  }
  if (depth * vectors * LANES >=
      PREFETCH_AREA / ((block->addend || block->accumulates) && LANES == 16 ? 2 : 1))
    s.stretch = depth < MAX_ROWS * LONGEST_STRETCH ? depth / MAX_ROWS : LONGEST_STRETCH;
  const bool halves = block->storage != SN__STORED_F32;
  const tile_fn *by_height = halves && !block->widened ? half_tiles[block->storage] : tiles[vectors - 1];
  const int64_t first = halves && block->widened ? widen(block, &s, depth, vectors) : 0;
  for (int64_t row = first, height = tallest_tile; row < rows; row += height) {
    /* A low tile has too few sums in flight, so the last two or three share their rows evenly. */
    const int64_t left = rows - row;
    if (left == 2 * tallest_tile + 1) height = tallest_tile - 1;
    if (left < 2 * tallest_tile) height = left > tallest_tile ? left / 2 : left;
    by_height[height - 1](block, &s, row);
  }
}

/* X(rows, panels) */
#define EACH_WIDE_TILE(X) X(1, 2) X(1, 3) X(1, 4) X(1, 5) X(1, 6) X(2, 2) X(2, 3) X(3, 2)

INLINE void wide_tile(const sn__gemm_block *block, sweep *s, int64_t panel_stride, const int rows,
                      const int panels) {
  if (block->storage == SN__STORED_F16)
    tile(block, s, 0, rows, panels * BEST_VECTORS, panel_stride, SN__STORED_F16, false);
  else if (block->storage == SN__STORED_BF16)
    tile(block, s, 0, rows, panels * BEST_VECTORS, panel_stride, SN__STORED_BF16, false);
  else
    tile(block, s, 0, rows, panels * BEST_VECTORS, panel_stride, SN__STORED_F32, false);
}

#define DEFINE_WIDE_TILE(rows, panels)                                                                   \
  static void wide_tile_##rows##x##panels(const sn__gemm_block *block, sweep *s, int64_t panel_stride) { \
    wide_tile(block, s, panel_stride, rows, panels);                                                     \
  }
EACH_WIDE_TILE(DEFINE_WIDE_TILE)

#define LIST_WIDE_TILE(rows, panels) [(rows)-1][(panels)-1] = wide_tile_##rows##x##panels,
static const tile_fn wide_tiles[SN__GEMM_ROW_PANELS / 2][SN__GEMM_ROW_PANELS] = {
    EACH_WIDE_TILE(LIST_WIDE_TILE)};

static void multiply_across(const sn__gemm_block *block, int64_t panel_stride) {
  const int vectors = (int)(block->columns / LANES);
  sweep s;
  begin_sweep(&s, block, vectors);
  wide_tiles[block->rows - 1][vectors / BEST_VECTORS - 1](block, &s, panel_stride);
}

INLINE void finish_vector(const sn__gemm_block *block, int64_t i, int64_t j, int64_t count) {
  float *c = block->c + i * block->c_stride + j;
  vf sum = load_some(c, count);
  if (block->bias) sum += load_some(block->bias + j, count);
  if (block->addend) sum += load_some(block->addend + i * block->addend_stride + j, count);
  if (block->clamps) sum = vf_clamp(sum, vf_splat(block->low), vf_splat(block->high));
  store_some(c, sum, count);
}

static void finish_in_place(const sn__gemm_block *shared) {
  const sn__gemm_block block = *shared; /* a copy, which the stores cannot alias */
  for (int64_t i = 0; i < block.rows; i++) {
    int64_t j = 0;
    for (; j + LANES <= block.columns; j += LANES) finish_vector(&block, i, j, LANES);
    if (j < block.columns) finish_vector(&block, i, j, block.columns - j);
  }
}

static void dots(const sn__gemm_block *block) {
  enum { COLUMNS = 4 };
  const int64_t depth = block->depth, whole = depth - depth % LANES;
  const uintptr_t next_columns = COLUMNS * (uintptr_t)block->b_stride * sizeof(float);
  for (int64_t j = 0; j < block->columns; j += COLUMNS) {
    const int64_t count = block->columns - j < COLUMNS ? block->columns - j : COLUMNS;
    const float *b[COLUMNS];
    UNROLL for (int v = 0; v < COLUMNS; v++) b[v] = block->b + (j + (v < count ? v : 0)) * block->b_stride;
    for (int64_t i = 0; i < block->rows; i++) {
      const float *a = block->a.data + i * block->a.stride;
      vf sums[COLUMNS] = {0};
      for (int64_t k = 0; k < whole; k += LANES) {
        UNROLL for (int v = 0; v < COLUMNS; v++) {
          sums[v] = vf_fma(vf_load(a + k), vf_load(b[v] + k), sums[v]);
          prefetch_to_l2((uintptr_t)(b[v] + k) + next_columns);
        }
      }
      if (whole < depth) {
        const vf x = vf_load_first(a + whole, depth - whole);
        UNROLL for (int v = 0; v < COLUMNS; v++) sums[v] =
            vf_fma(x, vf_load_first(b[v] + whole, depth - whole), sums[v]);
      }
      UNROLL for (int v = 0; v < COLUMNS; v++) {
        if (v >= count) break;
        float *c = block->c + i * block->c_stride + j + v;
        *c = vf_sum(sums[v]) + (block->accumulates ? *c : 0);
      }
    }
  }
}

typedef float quad __attribute__((vector_size(16), aligned(4)));

/* Packs four columns that each lie along the depth in memory. */
INLINE void pack_four_columns(float *panel, int64_t width, const float *b, int64_t column_stride,
                              int64_t depth) {
  int64_t k = 0;
  for (; k + 4 <= depth; k += 4) {
    quad in[4], mixed[4];
    UNROLL for (int j = 0; j < 4; j++) in[j] = *(const quad *)(b + j * column_stride + k);
    UNROLL for (int j = 0; j < 4; j += 2) {
      mixed[j] = (quad){in[j][0], in[j + 1][0], in[j][1], in[j + 1][1]};
      mixed[j + 1] = (quad){in[j][2], in[j + 1][2], in[j][3], in[j + 1][3]};
    }
    UNROLL for (int i = 0; i < 2; i++) {
      float *row = panel + (k + 2 * i) * width;
      *(quad *)row = (quad){mixed[i][0], mixed[i][1], mixed[i + 2][0], mixed[i + 2][1]};
      *(quad *)(row + width) = (quad){mixed[i][2], mixed[i][3], mixed[i + 2][2], mixed[i + 2][3]};
    }
  }
  for (; k < depth; k++) UNROLL for (int j = 0; j < 4; j++) panel[k * width + j] = b[j * column_stride + k];
}

static void pack(float *panel, const float *b, int64_t depth, int64_t columns, int64_t depth_stride,
                 int64_t column_stride) {
  enum { STEP = 64 }; /* rows of the panel that stay in L1 while they are filled a few columns at a time */
  const int64_t width = (columns + LANES - 1) / LANES * LANES;
  if (column_stride == 1) {
    for (int64_t k = 0; k < depth; k++, panel += width, b += depth_stride) {
      int64_t j = 0;
      for (; j + LANES <= columns; j += LANES) vf_store(panel + j, vf_load(b + j));
      if (j < columns) vf_store(panel + j, vf_load_first(b + j, columns - j));
    }
    return;
  }
  for (int64_t begin = 0; begin < depth; begin += STEP) {
    const int64_t count = depth - begin < STEP ? depth - begin : STEP;
    float *to = panel + begin * width;
    const float *from = b + begin * depth_stride;
    if (columns < width)
      for (int64_t k = 0; k < count; k++) vf_store(to + k * width + width - LANES, vf_zero());
    int64_t j = 0;
    if (depth_stride == 1)
      for (; j + 4 <= columns; j += 4)
        pack_four_columns(to + j, width, from + j * column_stride, column_stride, count);
    for (; j < columns; j++)
      for (int64_t k = 0; k < count; k++) to[k * width + j] = from[k * depth_stride + j * column_stride];
  }
}

SN__DEFINE_KERNELS(sn__gemm_kernels) = {.lanes = LANES,
                                        .best_vectors = BEST_VECTORS,
                                        .max_vectors = MAX_VECTORS,
                                        .widens_f16 = WIDENS_F16,
                                        .multiply = multiply,
                                        .multiply_across = multiply_across,
                                        .dots = dots,
                                        .finish = finish_in_place,
                                        .pack = pack};
