/* Orders numbers of any type through unsigned keys, with a stable sort. */
#ifndef SN_KERNELS_OPS_SELECT_RANKING_H
#define SN_KERNELS_OPS_SELECT_RANKING_H

#include "kernels/simd/half.h"

#include <math.h>
#include <stdbool.h>

typedef struct sn__ranked {
  uint64_t key;
  int64_t index;
} sn__ranked;

/* Keys rise with the numbers. Both zeros have one key, and every NaN has the highest. */
static inline uint64_t sn__key_of_f32(float value) {
  uint32_t bits = sn__f32_bits(value + 0.0F);
  return isnan(value) ? UINT32_MAX : bits ^ (-(bits >> 31) | 1U << 31);
}

static inline uint64_t sn__key_of_f64(double value) {
  uint64_t bits;
  value += 0.0;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? UINT64_MAX : bits ^ (-(bits >> 63) | (uint64_t)1 << 63);
}

/* Puts `item` into `count` sorted items, after any with the same key. There must be room for one more. */
static inline void sn__ranked_insert(sn__ranked *items, int64_t count, sn__ranked item) {
  for (; count > 0 && items[count - 1].key > item.key; count--) items[count] = items[count - 1];
  items[count] = item;
}

/* Sorts by rising key in linear time. Items with the same key keep their order. `spare` is as long. */
void sn__ranked_sort(sn__ranked *items, sn__ranked *spare, int64_t count);

typedef struct sn__ranked_list {
  const sn__ranked *items;
  int64_t count;
} sn__ranked_list;

/* Writes places [begin, end) of the merger of two sorted lists, in which `first` wins ties. */
void sn__ranked_merge(sn__ranked *merged, sn__ranked_list first, sn__ranked_list second, int64_t begin,
                      int64_t end);

#endif
