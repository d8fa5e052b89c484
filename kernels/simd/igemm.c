#include "kernels/simd/lean.h"

#include "kernels/simd/igemm.h"
#include "kernels/simd/integers.h"

/* One step of depth: `load_a` repeats a group of one row in every lane, `load_b` gives each lane the group of
 * its column, and `accumulate` adds their products. */
#if defined(SN__HAS_DOTS)

#ifdef SN__BUILD_NEON
enum { GROUP = 4, A_BYTES = 1, A_SHIFT = 128, PRODUCTS_PER_CYCLE = 32 };
#else
enum { GROUP = 4, A_BYTES = 1, A_SHIFT = 0, PRODUCTS_PER_CYCLE = 6 * LANES };
#endif
typedef vi operand;

INLINE operand load_a(const char *from) {
  return vi_load_splat(from);
}

INLINE operand load_b(const int8_t *from) {
  return vi_load(from);
}

INLINE vi accumulate(vi sum, operand a, operand b) {
  return vi_dot(sum, a, b);
}

#elif defined(SN__BUILD_NEON)

/* A product of two signed bytes fits 16 bits. */
enum { GROUP = 2, A_BYTES = 1, A_SHIFT = 128, PRODUCTS_PER_CYCLE = 8 };
typedef int8x8_t operand;

INLINE operand load_a(const char *from) {
  int16_t pair;
  memcpy(&pair, from, sizeof pair);
  return vreinterpret_s8_s16(vdup_n_s16(pair));
}

INLINE operand load_b(const int8_t *from) {
  return vld1_s8(from);
}

INLINE vi accumulate(vi sum, operand a, operand b) {
  return vpadalq_s16(sum, vmull_s8(a, b));
}

#else

/* x86's product of bytes saturates, so both sides are widened: A beforehand, and B as it is loaded. */
enum { GROUP = 2, A_BYTES = 2, A_SHIFT = 0, PRODUCTS_PER_CYCLE = LANES == 4 ? 10 : 22 };
typedef vi operand;

INLINE operand load_a(const char *from) {
  return vi_load_splat(from);
}

INLINE operand load_b(const int8_t *from) {
  return vi_load_widened(from);
}

INLINE vi accumulate(vi sum, operand a, operand b) {
  return vi_accumulate(sum, vi_pair_products(a, b));
}

/* Small codes cannot saturate it, and take three instructions for 32 products where others take four. */
#if defined(SN__BUILD_AVX2) || defined(SN__BUILD_AVX512)
#define HAS_SMALL_CODES
#define ONES 0x10001, 0x10001, 0x10001, 0x10001 /* eight i16 */

INLINE vi accumulate_pairs(vi sum, vi pairs) {
#if LANES == 16
  static const vi ones = {ONES, ONES, ONES, ONES};
#else
  static const vi ones = {ONES, ONES};
#endif
  /* The largest tile has no register to spare for the ones. */
  __asm__("vpmaddwd %1, %0, %0" : "+v"(pairs) : "m"(ones));
  return vi_accumulate(sum, pairs);
}
#endif

#endif

/* X(rows, vectors) for each register tile. The largest leaves registers for a step of B, a group of A and one
 * product. */
#define UP_TO_4(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors)
#define UP_TO_6(X, vectors) UP_TO_4(X, vectors) X(5, vectors) X(6, vectors)
#if REGISTERS == 32
enum { ROWS = 6, VECTORS = 4 };
#define EACH_TILE(X) UP_TO_6(X, 1) UP_TO_6(X, 2) UP_TO_6(X, 3) UP_TO_6(X, 4)
#elif LANES == 8
enum { ROWS = 6, VECTORS = 2 };
#define EACH_TILE(X) UP_TO_6(X, 1) UP_TO_6(X, 2)
#else
enum { ROWS = 4, VECTORS = 2 };
#define EACH_TILE(X) UP_TO_4(X, 1) UP_TO_4(X, 2)
#endif

/* How far ahead a tile fetches B, in bytes: what arrives from memory within its latency. Panels follow each
 * other, so this also starts on the next. */
enum { FETCH_DISTANCE = 2048, CACHE_LINE = 64 };

#define EACH_ROW UNROLL for (int i = 0; i < rows; i++)
#define EACH_VECTOR UNROLL for (int v = 0; v < vectors; v++)

/* Which codes a tile is for. A step of tiny ones is two groups, and so needs twice the registers. */
typedef enum codes { ANY_CODES, SMALL_CODES, TINY_CODES } codes;
enum { SMALL_GROUP = 4, TINY_ROWS = 4 };

INLINE void step(vi (*sums)[VECTORS], const char *const *a, int64_t k, const int8_t *b, const int rows,
                 const int vectors, const codes kind) {
  operand weights[VECTORS];
#ifdef HAS_SMALL_CODES
  if (kind == TINY_CODES) {
    operand next[VECTORS];
    EACH_VECTOR weights[v] = vi_load(b + v * LANES * SMALL_GROUP);
    EACH_VECTOR next[v] = vi_load(b + (vectors + v) * LANES * SMALL_GROUP);
    EACH_ROW {
      const operand x = load_a(a[i] + k), y = load_a(a[i] + k + SMALL_GROUP);
      EACH_VECTOR sums[i][v] =
          accumulate_pairs(sums[i][v], vi_accumulate_halves(vi_byte_pair_products(x, weights[v]),
                                                            vi_byte_pair_products(y, next[v])));
    }
    return;
  }
  if (kind == SMALL_CODES) {
    EACH_VECTOR weights[v] = vi_load(b + v * LANES * SMALL_GROUP);
    EACH_ROW {
      const operand x = load_a(a[i] + k);
      EACH_VECTOR sums[i][v] = accumulate_pairs(sums[i][v], vi_byte_pair_products(x, weights[v]));
    }
    return;
  }
#endif
  (void)kind;
  EACH_VECTOR weights[v] = load_b(b + v * LANES * GROUP);
  EACH_ROW {
    const operand x = load_a(a[i] + k);
    EACH_VECTOR sums[i][v] = accumulate(sums[i][v], x, weights[v]);
  }
}

INLINE void fetch_ahead(const int8_t *b, const int64_t bytes) {
  UNROLL for (int line = 0; line < bytes; line += CACHE_LINE) prefetch_past(b, FETCH_DISTANCE + line);
}

INLINE void tile(const sn__igemm_block *block, int64_t row, const int rows, const int vectors,
                 const codes kind) {
  static const int64_t one_tap[] = {0};
  const int group = kind == ANY_CODES ? GROUP : kind == SMALL_CODES ? SMALL_GROUP : 2 * SMALL_GROUP;
  const int a_bytes = kind == ANY_CODES ? A_BYTES : 1;
  const sn__igemm_rows *in = &block->a;
  const char *a[ROWS];
  EACH_ROW a[i] = (const char *)in->data +
                  (in->row_offsets ? in->row_offsets[row + i] : (row + i) * in->stride) * a_bytes;
  vi sums[ROWS][VECTORS];
  EACH_VECTOR {
    const vi initial = block->initial ? vi_load(block->initial + v * LANES) : vi_splat(0);
    EACH_ROW sums[i][v] = initial;
    if (rows == 1) sums[1][v] = vi_splat(0);
  }

  const int8_t *b = block->b;
  const int64_t *tap = in->tap_offsets ? in->tap_offsets : one_tap;
  for (const int64_t *last = tap + (in->tap_offsets ? in->taps : 1); tap != last; tap++) {
    const int64_t k_step = group * a_bytes, b_step = vectors * LANES * group;
    int64_t k = *tap * a_bytes;
    const int64_t end = k + block->depth * a_bytes;
    /* One row has too few sums in flight, and too little work in a step, so it takes two steps at a time. */
    for (; rows == 1 && k + k_step < end; k += 2 * k_step, b += 2 * b_step) {
      step(sums, a, k, b, rows, vectors, kind);
      step(sums + 1, a, k + k_step, b + b_step, rows, vectors, kind);
      fetch_ahead(b, 2 * b_step);
    }
    for (; k != end; k += k_step, b += b_step) {
      step(sums, a, k, b, rows, vectors, kind);
      fetch_ahead(b, b_step);
    }
  }
  if (rows == 1) EACH_VECTOR sums[0][v] = vi_add(sums[0][v], sums[1][v]);
  const int64_t stride = block->c_stride;
  int32_t *c = block->c + row * stride;
  EACH_ROW EACH_VECTOR vi_store(c + i * stride + v * LANES, sums[i][v]);
}

typedef void (*tile_fn)(const sn__igemm_block *block, int64_t row);

INLINE void sweep(const sn__igemm_block *block, const tile_fn tiles[VECTORS][ROWS], const int tallest) {
  const int64_t vectors = (block->columns + LANES - 1) / LANES;
  for (int64_t row = 0, height = tallest; row < block->rows; row += height) {
    /* A low tile has too few sums in flight, so the last two share their rows evenly. */
    const int64_t left = block->rows - row;
    if (left < 2 * tallest) height = left > tallest ? left / 2 : left;
    tiles[vectors - 1][height - 1](block, row);
  }
}

#define DEFINE_TILE(rows, vectors)                                                 \
  static void tile_##rows##x##vectors(const sn__igemm_block *block, int64_t row) { \
    tile(block, row, rows, vectors, ANY_CODES);                                    \
  }
#define LIST_TILE(rows, vectors) [(vectors)-1][(rows)-1] = tile_##rows##x##vectors,
EACH_TILE(DEFINE_TILE)

static void multiply(const sn__igemm_block *block) {
  static const tile_fn tiles[VECTORS][ROWS] = {EACH_TILE(LIST_TILE)};
  sweep(block, tiles, ROWS);
}

INLINE void stage_as(const int a_bytes, char *to, const uint8_t *from, int64_t count, bool is_signed) {
  typedef uint8_t bytes __attribute__((vector_size(4 * LANES)));
  const uint8_t flip = (is_signed ? 128 : 0) ^ A_SHIFT;
  const int64_t whole = 4 * LANES / a_bytes;
  int64_t i = 0;
  for (; i + whole <= count; i += whole) {
    if (a_bytes == 1)
      vi_store(to + i, (vi)((bytes)vi_load(from + i) ^ flip));
    else
      vi_store(to + 2 * i, (vi)(((vus)vi_load_widened((const int8_t *)from + i) & 0xff) ^ flip));
  }
  KEEP_ROLLED for (; i < count; i++) {
    const uint16_t code = from[i] ^ flip;
    memcpy(to + i * a_bytes, &code, (size_t)a_bytes);
  }
}

static void stage(void *to, const void *from, int64_t count, bool is_signed) {
  stage_as(A_BYTES, to, from, count, is_signed);
}

#ifdef HAS_SMALL_CODES
#define DEFINE_SMALL_TILE(rows, vectors)                                                 \
  static void small_tile_##rows##x##vectors(const sn__igemm_block *block, int64_t row) { \
    tile(block, row, rows, vectors, SMALL_CODES);                                        \
  }
#define LIST_SMALL_TILE(rows, vectors) [(vectors)-1][(rows)-1] = small_tile_##rows##x##vectors,
EACH_TILE(DEFINE_SMALL_TILE)

static void multiply_small(const sn__igemm_block *block) {
  static const tile_fn tiles[VECTORS][ROWS] = {EACH_TILE(LIST_SMALL_TILE)};
  sweep(block, tiles, ROWS);
}

#if REGISTERS == 32
#define EACH_TINY_TILE(X) UP_TO_4(X, 1) UP_TO_4(X, 2) UP_TO_4(X, 3) UP_TO_4(X, 4)
#else
#define EACH_TINY_TILE(X) UP_TO_4(X, 1) UP_TO_4(X, 2)
#endif
#define DEFINE_TINY_TILE(rows, vectors)                                                 \
  static void tiny_tile_##rows##x##vectors(const sn__igemm_block *block, int64_t row) { \
    tile(block, row, rows, vectors, TINY_CODES);                                        \
  }
#define LIST_TINY_TILE(rows, vectors) [(vectors)-1][(rows)-1] = tiny_tile_##rows##x##vectors,
EACH_TINY_TILE(DEFINE_TINY_TILE)

static void multiply_tiny(const sn__igemm_block *block) {
  static const tile_fn tiles[VECTORS][ROWS] = {EACH_TINY_TILE(LIST_TINY_TILE)};
  sweep(block, tiles, TINY_ROWS);
}

static void stage_small(void *to, const void *from, int64_t count, bool is_signed) {
  stage_as(1, to, from, count, is_signed);
}

static const sn__igemm_kernels small_kernels = {.lanes = LANES,
                                                .panel = VECTORS * LANES,
                                                .group = SMALL_GROUP,
                                                .a_bytes = 1,
                                                .products_per_cycle = PRODUCTS_PER_CYCLE * 4 / 3,
                                                .multiply = multiply_small,
                                                .multiply_tiny = multiply_tiny,
                                                .stage = stage_small};
#define SMALL_KERNELS (&small_kernels)
#else
#define SMALL_KERNELS NULL
#endif

SN__DEFINE_INTEGER_KERNELS(sn__igemm_kernels) = {.lanes = LANES,
                                                 .panel = VECTORS * LANES,
                                                 .group = GROUP,
                                                 .a_bytes = A_BYTES,
                                                 .a_shift = A_SHIFT,
                                                 .products_per_cycle = PRODUCTS_PER_CYCLE,
                                                 .multiply = multiply,
                                                 .stage = stage,
                                                 .for_small_codes = SMALL_KERNELS};
