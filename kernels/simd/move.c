#include "kernels/simd/move.h"
#include "kernels/simd/vector.h"
#include "memory/shape.h"

enum { VECTOR = LANES * 4, QUAD = 16, LINE = 64 }; /* bytes */

typedef uint8_t quad8 __attribute__((vector_size(QUAD)));
typedef uint16_t quad16 __attribute__((vector_size(QUAD)));
typedef uint32_t quad32 __attribute__((vector_size(QUAD)));
typedef uint64_t quad64 __attribute__((vector_size(QUAD)));
typedef uint64_t vu64 __attribute__((vector_size(VECTOR)));

/* Picks lanes of `a` and then `b`, by constant numbers. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#define ROLLED
#endif

/* X(first lane) for each group of four lanes. */
#if LANES == 16
#define EACH_QUAD(X) X(0), X(4), X(8), X(12)
#elif LANES == 8
#define EACH_QUAD(X) X(0), X(4)
#else
#define EACH_QUAD(X) X(0)
#endif

/* Covers [0, count) in steps, for count >= step. The last step backs up over the one before it, which is
 * harmless to a copy and saves a loop for the remainder. */
#define EACH_STEP(i, count, step)                         \
  for (int64_t i##_next = 0, (i) = 0; i##_next < (count); \
       i##_next += (step), (i) = sn__min(i##_next, (count) - (step)))

/* Keeps the compiler from vectorising a loop over items, or from making it a call to memcpy. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

INLINE vu load(const char *from) {
  vu v;
  memcpy(&v, from, VECTOR);
  return v;
}

INLINE void store(char *to, vu v) {
  memcpy(to, &v, VECTOR);
}

/* Items */

/* For more than a vector. All stores but the first and last are aligned. */
INLINE void copy_long(char *to, const char *from, int64_t bytes) {
  store(to, load(from));
  int64_t i = VECTOR - (int64_t)((uintptr_t)to % VECTOR);
  ROLLED for (; i < bytes - VECTOR; i += VECTOR) {
    OPAQUE(from);
    store(to + i, load(from + i));
  }
  store(to + bytes - VECTOR, load(from + bytes - VECTOR));
}

/* An item of exactly `piece` bytes, or of up to twice that as two pieces that overlap. A piece of 0 stands
 * for any longer item. */
INLINE void copy_item(char *to, const char *from, int64_t item, int piece, bool exact) {
  if (!piece) {
    copy_long(to, from, item);
  } else if (piece == VECTOR) {
    store(to, load(from));
    store(to + item - piece, load(from + item - piece));
  } else {
    memcpy(to, from, (size_t)piece);
    if (!exact) memcpy(to + item - piece, from + item - piece, (size_t)piece);
  }
}

typedef enum access { STRIDED, GATHERED, SCATTERED } access;

INLINE void copy_column(char *to, const char *from, sn__grid g, int64_t c, const int64_t *offsets, access how,
                        int piece, bool exact) {
  copy_item(to + (how == SCATTERED ? offsets[c] : c * g.to_column),
            from + (how == GATHERED ? offsets[c] : c * g.from_column), g.item, piece, exact);
}

INLINE void copy_items_by(char *to, const char *from, sn__grid g, const int64_t *offsets, access how,
                          int piece, bool exact) {
  for (int64_t r = 0; r < g.rows; r++) {
    char *y = to + r * g.to_row;
    const char *x = from + r * g.from_row;
    int64_t c = 0;
    /* A loop around one 4-byte move would be mostly overhead. */
    ROLLED for (; exact && piece == 4 && c + 4 <= g.columns; c += 4) {
      OPAQUE(y);
      UNROLL for (int64_t k = 0; k < 4; k++) copy_column(y, x, g, c + k, offsets, how, piece, exact);
    }
    ROLLED for (; c < g.columns; c++) {
      OPAQUE(y);
      copy_column(y, x, g, c, offsets, how, piece, exact);
    }
  }
}

INLINE void copy_items(char *to, const char *from, sn__grid g, const int64_t *offsets, access how) {
  if (g.item > 2 * VECTOR)
    copy_items_by(to, from, g, offsets, how, 0, false);
  else if (g.item == 4)
    copy_items_by(to, from, g, offsets, how, 4, true);
  else if (g.item == 8)
    copy_items_by(to, from, g, offsets, how, 8, true);
  else if (VECTOR >= 64 && g.item > 64)
    copy_items_by(to, from, g, offsets, how, 64, false);
  else if (VECTOR >= 32 && g.item > 32)
    copy_items_by(to, from, g, offsets, how, 32, false);
  else if (g.item > 16)
    copy_items_by(to, from, g, offsets, how, 16, false);
  else if (g.item > 8)
    copy_items_by(to, from, g, offsets, how, 8, false);
  else if (g.item > 4)
    copy_items_by(to, from, g, offsets, how, 4, false);
  else if (g.item > 1)
    copy_items_by(to, from, g, offsets, how, 2, false);
  else
    copy_items_by(to, from, g, offsets, how, 1, true);
}

static void gather(void *to, const void *from, const sn__grid *grid, const int64_t *offsets) {
  copy_items(to, from, *grid, offsets, GATHERED);
}

static void scatter(void *to, const void *from, const sn__grid *grid, const int64_t *offsets) {
  copy_items(to, from, *grid, offsets, SCATTERED);
}

/* Rows that are contiguous in the destination, of items of 1, 2, 4 or 8 bytes */

INLINE uint64_t repeat_item(const char *from, int64_t item) {
  union {
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
  } value;
  switch (item) {
  case 1: return *(const uint8_t *)from * UINT64_C(0x0101010101010101);
  case 2: memcpy(&value.u16, from, 2); return value.u16 * UINT64_C(0x0001000100010001);
  case 4: memcpy(&value.u32, from, 4); return value.u32 * UINT64_C(0x0000000100000001);
  default: memcpy(&value.u64, from, 8); return value.u64;
  }
}

/* Each row, of at least a quad, repeats one item. */
static void fill_rows(char *to, const char *from, const sn__grid *grid) {
  sn__grid g = *grid;
  int64_t bytes = g.columns * g.item;
  vu wide = {0};
  for (int64_t r = 0; r < g.rows; r++) {
    char *y = to + r * g.to_row;
    if (r == 0 || g.from_row) wide = (vu)(repeat_item(from + r * g.from_row, g.item) + (vu64){0});
    if (bytes >= VECTOR) {
      for (int64_t i = 0; i < bytes - VECTOR; i += VECTOR) store(y + i, wide);
      store(y + bytes - VECTOR, wide);
    } else {
      quad32 narrow = {wide[0], wide[1], wide[2], wide[3]};
      EACH_STEP(i, bytes, QUAD) memcpy(y + i, &narrow, QUAD);
    }
  }
}

/* The second vector starts one lane early, so that it ends with the last item that is wanted. */
#define EVEN(lane) (2 * (lane) + (2 * (lane) >= LANES))
#define EVENS(lane) EVEN(lane), EVEN((lane) + 1), EVEN((lane) + 2), EVEN((lane) + 3)
#define REVERSED(lane) LANES - 1 - (lane), LANES - 2 - (lane), LANES - 3 - (lane), LANES - 4 - (lane)

/* Rows of at least a vector of 4-byte items, which are read backwards or with a step of 2. */
static void step_rows(char *to, const char *from, const sn__grid *grid) {
  sn__grid g = *grid;
  for (int64_t r = 0; r < g.rows; r++) {
    EACH_STEP(c, g.columns, LANES) {
      const char *x = from + r * g.from_row + c * g.from_column;
      char *y = to + r * g.to_row + c * 4;
      if (g.from_column < 0) {
        vu v = load(x - (VECTOR - 4));
        store(y, SHUFFLE(v, v, EACH_QUAD(REVERSED)));
      } else {
        vu low = load(x), high = load(x + VECTOR - 4);
        store(y, SHUFFLE(low, high, EACH_QUAD(EVENS)));
      }
    }
  }
}

/* Transposes: a row is contiguous in the destination, and a column in the source */

/* Alternates the items of the low or the high halves of two quads. */
#define ZIP2(i, n) (i), (i) + (n), (i) + 1, (i) + 1 + (n)
#define ZIP4(i, n) ZIP2(i, n), ZIP2((i) + 2, n)
#define ZIP8(i, n) ZIP4(i, n), ZIP4((i) + 4, n)

INLINE quad8 zip(quad8 a, quad8 b, int item, bool high) {
  if (item == 1) return high ? SHUFFLE(a, b, ZIP8(8, 16)) : SHUFFLE(a, b, ZIP8(0, 16));
  if (item == 2) {
    quad16 x = (quad16)a, y = (quad16)b;
    return (quad8)(high ? SHUFFLE(x, y, ZIP4(4, 8)) : SHUFFLE(x, y, ZIP4(0, 8)));
  }
  if (item == 4) {
    quad32 x = (quad32)a, y = (quad32)b;
    return (quad8)(high ? SHUFFLE(x, y, ZIP2(2, 4)) : SHUFFLE(x, y, ZIP2(0, 4)));
  }
  quad64 x = (quad64)a, y = (quad64)b;
  return (quad8)(high ? SHUFFLE(x, y, 1, 3) : SHUFFLE(x, y, 0, 2));
}

/* By squares of one quad a side. Zipping the two halves of a square rotates the bits of each item's row and
 * column by one place, so after log2(side) rounds they have changed places. */
INLINE void transpose_squares(char *to, const char *from, sn__grid g, int item) {
  int side = QUAD / item;
  EACH_STEP(r, g.rows, side) {
    EACH_STEP(c, g.columns, side) {
      quad8 v[QUAD], zipped[QUAD];
      UNROLL for (int i = 0; i < side; i++) memcpy(&v[i], from + (c + i) * g.from_column + r * item, QUAD);
      UNROLL for (int round = 0; round < __builtin_ctz((unsigned)side); round++) {
        UNROLL for (int i = 0; i < side; i++) zipped[i] = zip(v[i / 2], v[(i + side) / 2], item, i % 2);
        UNROLL for (int i = 0; i < side; i++) v[i] = zipped[i];
      }
      UNROLL for (int i = 0; i < side; i++) memcpy(to + (r + i) * g.to_row + c * item, &v[i], QUAD);
    }
  }
}

/* A vector of quads that lie `stride` bytes apart. An insert from memory needs no shuffle unit. */
INLINE vu load_quads(const char *from, int64_t stride) {
#if defined(SN__BUILD_AVX512)
  __m512i v = _mm512_castsi128_si512(_mm_loadu_si128((const void *)from));
  v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(from + stride)), 1);
  v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(from + 2 * stride)), 2);
  return (vu)_mm512_inserti32x4(v, _mm_loadu_si128((const void *)(from + 3 * stride)), 3);
#elif defined(SN__BUILD_AVX2)
  return (vu)_mm256_loadu2_m128i((const void *)(from + stride), (const void *)from);
#else
  vu v;
  for (int i = 0; i < LANES / 4; i++) memcpy((char *)&v + i * QUAD, from + i * stride, QUAD);
  return v;
#endif
}

#define ZIP_LOW(lane) ZIP2(lane, LANES)
#define ZIP_HIGH(lane) ZIP2((lane) + 2, LANES)

/* The same for 4-byte items, with a vector of squares side by side: four rows of the destination. */
INLINE void transpose_strip(vu v[4], const char *from, int64_t from_column) {
  UNROLL for (int i = 0; i < 4; i++) v[i] = load_quads(from + i * from_column, 4 * from_column);
  UNROLL for (int round = 0; round < 2; round++) {
    vu a = v[0], b = v[1];
    v[0] = SHUFFLE(a, v[2], EACH_QUAD(ZIP_LOW));
    v[1] = SHUFFLE(a, v[2], EACH_QUAD(ZIP_HIGH));
    v[2] = SHUFFLE(b, v[3], EACH_QUAD(ZIP_LOW));
    v[3] = SHUFFLE(b, v[3], EACH_QUAD(ZIP_HIGH));
  }
}

static void transpose_strips(char *to, const char *from, const sn__grid *grid) {
  sn__grid g = *grid;
  EACH_STEP(c, g.columns, LANES) {
    EACH_STEP(r, g.rows, 4) {
      vu v[4];
      transpose_strip(v, from + c * g.from_column + r * 4, g.from_column);
      UNROLL for (int i = 0; i < 4; i++) store(to + (r + i) * g.to_row + c * 4, v[i]);
    }
  }
}

/* Whether the lines of a square crowd into a set or two of the cache and evict each other, or lie so far
 * apart that the matrix is unlikely to be in the cache at all. */
static bool strides_defeat_the_cache(const sn__grid *g) {
  return g->from_column % 2048 == 0 || g->to_row % 2048 == 0 || sn__min(g->from_column, g->to_row) >= 8192;
}

/* For those: by squares of one cache line a side, and by way of a copy, so that each line is visited once. */
static void transpose_lines(char *to, const char *from, const sn__grid *grid) {
  enum { SIDE = LINE / 4, ACROSS = LINE / VECTOR };
  sn__grid g = *grid;
  _Alignas(LINE) char square[SIDE * LINE];
  EACH_STEP(c, g.columns, SIDE) {
    EACH_STEP(r, g.rows, SIDE) {
      const char *x = from + c * g.from_column + r * 4;
      char *y = to + r * g.to_row + c * 4;
      UNROLL for (int i = 0; i < SIDE; i++, x += g.from_column) {
        UNROLL for (int k = 0; k < LINE; k += VECTOR) store(square + i * LINE + k, load(x + k));
        __builtin_prefetch(x + 2 * LINE, 0, 2);
        OPAQUE(x);
      }
      for (const char *strip = square; strip < square + LINE; strip += QUAD) {
        vu v[ACROSS][4];
        OPAQUE(strip);
        UNROLL for (int k = 0; k < ACROSS; k++) transpose_strip(v[k], strip + k * LANES * LINE, LINE);
        UNROLL for (int i = 0; i < 4; i++, y += g.to_row) {
          __builtin_prefetch(y + LINE, 1, 2);
          UNROLL for (int k = 0; k < ACROSS; k++) store(y + k * VECTOR, v[k][i]);
        }
      }
    }
  }
}

/* Pixels of two to four channels, to and from planes. The compiler finds the shuffles for the instruction set
 * at hand, given a loop of constant length, and a `restrict` pointer for each plane. */

typedef uint16_t any16 __attribute__((aligned(1), may_alias));
typedef uint32_t any32 __attribute__((aligned(1), may_alias));

#ifdef __clang__
#define VECTORISED _Pragma("clang loop unroll(disable)")
#else
#define VECTORISED _Pragma("GCC unroll 1")
#endif

INLINE void move_item(char *to, const char *from, int item) {
  if (item == 1) *to = *from;
  if (item == 2) *(any16 *)to = *(const any16 *)from;
  if (item == 4) *(any32 *)to = *(const any32 *)from;
}

INLINE void weave(char *restrict to, const char *restrict from, int64_t plane, int item, int channels) {
  int64_t count = VECTOR / item;
  VECTORISED for (int64_t i = 0; i < count; i++) {
    UNROLL for (int k = 0; k < channels; k++)
        move_item(to + (i * channels + k) * item, from + k * plane + i * item, item);
  }
}

INLINE void unweave(char *restrict to, const char *restrict from, int64_t plane, int item, int channels) {
  char planes[4][VECTOR];
  int64_t count = VECTOR / item;
  VECTORISED for (int64_t i = 0; i < count; i++) {
    UNROLL for (int k = 0; k < channels; k++)
        move_item(planes[k] + i * item, from + (i * channels + k) * item, item);
  }
  UNROLL for (int k = 0; k < channels; k++) store(to + k * plane, load(planes[k]));
}

/* For planes of at least a vector, which lie `plane` bytes apart. */
typedef void (*pixels_fn)(char *to, const char *from, int64_t plane_bytes, int64_t plane);

#define DEFINE_PIXELS(item, channels)                                                                       \
  static void weave_##item##_##channels(char *to, const char *from, int64_t plane_bytes, int64_t plane) {   \
    EACH_STEP(i, plane_bytes, VECTOR) weave(to + i * (channels), from + i, plane, item, channels);          \
  }                                                                                                         \
  static void unweave_##item##_##channels(char *to, const char *from, int64_t plane_bytes, int64_t plane) { \
    EACH_STEP(i, plane_bytes, VECTOR) unweave(to + i, from + i * (channels), plane, item, channels);        \
  }
#define PIXELS_ROW(item, channels) \
  [item][channels] = {weave_##item##_##channels, unweave_##item##_##channels},
#define EACH_PIXEL(X) X(1, 2) X(1, 3) X(1, 4) X(2, 2) X(2, 3) X(2, 4) X(4, 2) X(4, 3) X(4, 4)
EACH_PIXEL(DEFINE_PIXELS)

static const struct { pixels_fn weave, unweave; } pixels[5][5] = {EACH_PIXEL(PIXELS_ROW)};

/* Returns false for a grid that is too thin for any of the kernels. */
static bool transpose(char *to, const char *from, const sn__grid *g) {
  int64_t row_bytes = g->columns * g->item, column_bytes = g->rows * g->item;
  if (g->item <= 4 && g->columns <= 4 && g->to_row == row_bytes && column_bytes >= VECTOR)
    pixels[g->item][g->columns].weave(to, from, column_bytes, g->from_column);
  else if (g->item <= 4 && g->rows <= 4 && g->from_column == column_bytes && row_bytes >= VECTOR)
    pixels[g->item][g->rows].unweave(to, from, row_bytes, g->to_row);
  else if (row_bytes < QUAD || column_bytes < QUAD)
    return false;
  else if (g->item == 4 && row_bytes >= LINE && column_bytes >= LINE && strides_defeat_the_cache(g))
    transpose_lines(to, from, g);
  else if (g->item == 4 && row_bytes >= VECTOR)
    transpose_strips(to, from, g);
#ifdef SN__BUILD_AVX512
  else if (g->item == 4 && row_bytes >= VECTOR / 2)
    sn__move_kernels_avx2.copy(to, from, g);
#endif
  else if (g->item == 4)
    transpose_squares(to, from, *g, 4);
  else if (g->item == 8)
    transpose_squares(to, from, *g, 8);
  else if (g->item == 2)
    transpose_squares(to, from, *g, 2);
  else
    transpose_squares(to, from, *g, 1);
  return true;
}

/* Returns false where there is no better way than item by item. */
static bool copy_by_vectors(char *to, const char *from, const sn__grid *g) {
  if (g->item > 8 || (g->item & (g->item - 1)) || g->to_column != g->item || g->columns == 1) return false;
  if (g->from_column == 0 && g->columns * g->item >= QUAD)
    fill_rows(to, from, g);
  else if (g->rows > 1 && g->from_row == g->item)
    return transpose(to, from, g);
  else if (g->item == 4 && g->columns >= LANES && (g->from_column == 8 || g->from_column == -4))
    step_rows(to, from, g);
  else
    return false;
  return true;
}

static void copy(void *to, const void *from, const sn__grid *grid) {
  sn__grid g = *grid;
  /* A contiguous row is one item, and the rows then become the columns. */
  for (int round = 0; round < 2; round++) {
    if (g.columns > 1 && (g.to_column != g.item || g.from_column != g.item)) break;
    g = (sn__grid){.rows = 1,
                   .columns = g.rows,
                   .item = g.columns * g.item,
                   .to_column = g.to_row,
                   .from_column = g.from_row};
  }
  if (copy_by_vectors(to, from, &g)) return;
  /* An inner loop over two or three items would be all overhead. */
  if (g.columns < 4 && g.rows > g.columns && g.item <= 8) g = sn__grid_transposed(g);
  copy_items(to, from, g, NULL, STRIDED);
}

SN__DEFINE_KERNELS(sn__move_kernels) = {.copy = copy, .gather = gather, .scatter = scatter};
