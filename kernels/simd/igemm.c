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
#if defined(SN__BUILD_AVX512)
  return (vi)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)from));
#elif defined(SN__BUILD_AVX2)
  return (vi)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from));
#elif defined(SN__BUILD_SSE2)
  const __m128i bytes = _mm_loadl_epi64((const void *)from);
  return (vi)_mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
#else
  vs wide = {0};
  for (int i = 0; i < 2 * LANES; i++) wide[i] = from[i];
  return (vi)wide;
#endif
}

INLINE vi accumulate(vi sum, operand a, operand b) {
  return vi_accumulate(sum, vi_pair_products(a, b));
}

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

INLINE void tile(const sn__igemm_block *block, int64_t row, const int rows, const int vectors) {
  static const int64_t one_tap[] = {0};
  const sn__igemm_rows *in = &block->a;
  const char *a[ROWS];
  EACH_ROW a[i] = (const char *)in->data +
                  (in->row_offsets ? in->row_offsets[row + i] : (row + i) * in->stride) * A_BYTES;
  vi sums[ROWS][VECTORS];
  EACH_VECTOR {
    const vi initial = block->initial ? vi_load(block->initial + v * LANES) : vi_splat(0);
    EACH_ROW sums[i][v] = initial;
  }

  const int8_t *b = block->b;
  const int64_t *tap = in->tap_offsets ? in->tap_offsets : one_tap;
  for (const int64_t *last = tap + (in->tap_offsets ? in->taps : 1); tap != last; tap++) {
    for (int64_t k = *tap * A_BYTES, end = k + block->depth * A_BYTES; k != end; k += GROUP * A_BYTES) {
      operand weights[VECTORS];
      EACH_VECTOR weights[v] = load_b(b + v * LANES * GROUP);
      UNROLL for (int line = 0; line < vectors * LANES * GROUP; line += CACHE_LINE)
          prefetch_past(b, FETCH_DISTANCE + line);
      EACH_ROW {
        const operand x = load_a(a[i] + k);
        EACH_VECTOR sums[i][v] = accumulate(sums[i][v], x, weights[v]);
      }
      b += vectors * LANES * GROUP;
    }
  }
  const int64_t stride = block->c_stride;
  int32_t *c = block->c + row * stride;
  EACH_ROW EACH_VECTOR vi_store(c + i * stride + v * LANES, sums[i][v]);
}

#define DEFINE_TILE(rows, vectors)                                                 \
  static void tile_##rows##x##vectors(const sn__igemm_block *block, int64_t row) { \
    tile(block, row, rows, vectors);                                               \
  }
EACH_TILE(DEFINE_TILE)

#define LIST_TILE(rows, vectors) [(vectors)-1][(rows)-1] = tile_##rows##x##vectors,
static void (*const tiles[VECTORS][ROWS])(const sn__igemm_block *, int64_t) = {EACH_TILE(LIST_TILE)};

static void multiply(const sn__igemm_block *block) {
  const int64_t vectors = (block->columns + LANES - 1) / LANES;
  for (int64_t row = 0, height = ROWS; row < block->rows; row += height) {
    /* A low tile has too few sums in flight, so the last two share their rows evenly. */
    const int64_t left = block->rows - row;
    if (left < 2 * ROWS) height = left > ROWS ? left / 2 : left;
    tiles[vectors - 1][height - 1](block, row);
  }
}

static void stage(void *to, const void *codes, int64_t count, bool is_signed) {
  enum { STEP = 4 * LANES / A_BYTES };
  typedef uint8_t bytes __attribute__((vector_size(STEP)));
  const uint8_t *from = codes, flip = (is_signed ? 128 : 0) ^ A_SHIFT;
  int64_t i = 0;
  for (; i + STEP <= count; i += STEP) {
    bytes step;
    memcpy(&step, from + i, sizeof step);
    step ^= flip;
#if defined(SN__HAS_DOTS) || defined(SN__BUILD_NEON)
    vi_store((char *)to + i, (vi)step);
#else
    vi_store((char *)to + 2 * i, (vi)((vus)load_b((const int8_t *)&step) & 0xff));
#endif
  }
  KEEP_ROLLED for (; i < count; i++) {
    const uint16_t code = from[i] ^ flip;
    memcpy((char *)to + i * A_BYTES, &code, A_BYTES);
  }
}

SN__DEFINE_INTEGER_KERNELS(sn__igemm_kernels) = {.lanes = LANES,
                                                 .panel = VECTORS * LANES,
                                                 .group = GROUP,
                                                 .a_bytes = A_BYTES,
                                                 .a_shift = A_SHIFT,
                                                 .products_per_cycle = PRODUCTS_PER_CYCLE,
                                                 .multiply = multiply,
                                                 .stage = stage};
