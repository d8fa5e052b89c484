#include "kernels/ops/select/ranking.h"

/* A radix sort pays for the counters of its digits in each pass, so a short list is sorted by insertion. */
enum { MAX_INSERTION_SORT = 64, DIGITS = 256 };

static void sort_by_byte(sn__ranked *to, const sn__ranked *from, int64_t count, int shift) {
  int64_t starts[DIGITS] = {0}, total = 0;
  for (int64_t i = 0; i < count; i++) starts[(from[i].key >> shift) % DIGITS]++;
  for (int digit = 0; digit < DIGITS; digit++) {
    int64_t size = starts[digit];
    starts[digit] = total;
    total += size;
  }
  for (int64_t i = 0; i < count; i++) to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
}

void sn__ranked_sort(sn__ranked *items, sn__ranked *spare, int64_t count) {
  if (count <= MAX_INSERTION_SORT) {
    for (int64_t i = 1; i < count; i++) sn__ranked_insert(items, i, items[i]);
    return;
  }
  uint64_t varying = 0;
  for (int64_t i = 1; i < count; i++) varying |= items[i].key ^ items[0].key;
  sn__ranked *from = items, *to = spare;
  for (int shift = 0; shift < 64; shift += 8) {
    if (!((varying >> shift) % DIGITS)) continue;
    sort_by_byte(to, from, count, shift);
    sn__ranked *sorted = to;
    to = from;
    from = sorted;
  }
  if (from != items) memcpy(items, from, (size_t)count * sizeof *items);
}

/* How many of the merger's first `places` items come from `first`. */
static int64_t share_of_first(sn__ranked_list first, sn__ranked_list second, int64_t places) {
  int64_t low = places > second.count ? places - second.count : 0;
  int64_t high = places < first.count ? places : first.count;
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (first.items[middle].key <= second.items[places - middle - 1].key)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

void sn__ranked_merge(sn__ranked *merged, sn__ranked_list first, sn__ranked_list second, int64_t begin,
                      int64_t end) {
  int64_t i = share_of_first(first, second, begin), j = begin - i;
  for (int64_t place = begin; place < end; place++) {
    const bool takes_first =
        j == second.count || (i < first.count && first.items[i].key <= second.items[j].key);
    merged[place] = *(takes_first ? first.items + i : second.items + j);
    i += takes_first;
    j += !takes_first;
  }
}
