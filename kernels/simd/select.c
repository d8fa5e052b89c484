#include "kernels/simd/select.h"
#include "kernels/simd/lane_bits.h"

static int64_t skip_up_to(const float *x, int64_t count, float sign, float bound) {
  int64_t i = 0;
  for (; i + 2 * LANES <= count; i += 2 * LANES) {
    uint32_t first = lane_bits(~(vf_load(x + i) * sign <= bound));
    uint32_t both = first | lane_bits(~(vf_load(x + i + LANES) * sign <= bound)) << LANES;
    if (both) return i + __builtin_ctz(both);
  }
  while (i < count && x[i] * sign <= bound) i++;
  return i;
}

/* Tests `count` of the boxes from `i` on. The lanes past them hold boxes with no area, which overlap nothing.
 */
INLINE bool overlaps_some(const sn__rectangles *boxes, int64_t i, int64_t count, const sn__rectangle *box,
                          float threshold) {
  vf shared = vf_splat(1);
  UNROLL for (int axis = 0; axis < 2; axis++) {
    vf low = vf_max(vf_splat(box->low[axis]), vf_load_first(boxes->low[axis] + i, count));
    vf high = vf_min(vf_splat(box->high[axis]), vf_load_first(boxes->high[axis] + i, count));
    shared *= vf_max(high - low, vf_zero());
  }
  return lane_bits(shared / (vf_load_first(boxes->area + i, count) + box->area - shared) > threshold);
}

static bool overlaps(const sn__rectangles *boxes, const sn__rectangle *box, float threshold) {
  int64_t i = 0;
  for (; i + LANES <= boxes->count; i += LANES)
    if (overlaps_some(boxes, i, LANES, box, threshold)) return true;
  return i < boxes->count && overlaps_some(boxes, i, boxes->count - i, box, threshold);
}

/* The compiler vectorises these. */
#define FLAG_EACH(type) \
  for (int64_t i = 0; i < count; i++) flags[i] = (((const type *)x)[i] & (type)mask) != 0

static void flag_non_zero(uint8_t *restrict flags, const void *restrict x, int64_t count, size_t size,
                          uint64_t mask) {
  switch (size) {
  case 1: FLAG_EACH(uint8_t); break;
  case 2: FLAG_EACH(uint16_t); break;
  case 4: FLAG_EACH(uint32_t); break;
  default: FLAG_EACH(uint64_t); break;
  }
}

static int64_t mark_non_zero(uint64_t *words, const void *x, int64_t count, size_t size, uint64_t mask) {
  int64_t total = 0;
  for (int64_t start = 0; start < count; start += 64) {
    uint64_t flags[8] = {0}, word = 0, sums = 0;
    flag_non_zero((uint8_t *)flags, (const char *)x + (size_t)start * size,
                  count - start < 64 ? count - start : 64, size, mask);
    /* These products collect the eight flags of a word in its top byte: as bits, and as their sum. */
    for (int i = 0; i < 8; i++) {
      word |= (flags[i] * 0x0102040810204080U >> 56) << (8 * i);
      sums += flags[i];
    }
    words[start / 64] = word;
    total += (int64_t)(sums * 0x0101010101010101U >> 56);
  }
  return total;
}

SN__DEFINE_KERNELS(sn__select_kernels) = {
    .skip_up_to = skip_up_to,
    .overlaps = overlaps,
    .mark_non_zero = mark_non_zero,
};
