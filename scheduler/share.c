#include "scheduler/share.h"

static size_t bytes_for(const sn__shares *shares) {
  return (size_t)shares->count * (sizeof(sn__share) + (size_t)shares->range_count * sizeof(sn__tile_range));
}

bool sn__shares_init(sn__shares *shares, sn__heap *heap, int threads) {
  shares->count = SN__PRIORITIES * threads;
  shares->range_count = threads < SN__MOST_RANGES ? threads : SN__MOST_RANGES;
  shares->threads_per_range = (threads + shares->range_count - 1) / shares->range_count;
  shares->all = sn__system_alloc(heap, bytes_for(shares), SN__LASTING);
  if (!shares->all) return false;
  memset(shares->all, 0, bytes_for(shares));
  sn__tile_range *ranges = (sn__tile_range *)(void *)(shares->all + shares->count);
  for (int i = shares->count - 1; i >= 0; i--) {
    shares->all[i].ranges = ranges + (ptrdiff_t)i * shares->range_count;
    shares->all[i].next_free = shares->free;
    shares->free = &shares->all[i];
  }
  return true;
}

void sn__shares_destroy(sn__shares *shares, sn__heap *heap) {
  if (shares->all) sn__system_free(heap, shares->all, bytes_for(shares), SN__LASTING);
}

void sn__share_take(sn__shares *shares, sn__job *job) {
  sn__share *share = shares->free;
  shares->free = share->next_free;
  share->job = job;
  atomic_store_explicit(&share->priority, sn__job_priority(job), memory_order_relaxed);
  atomic_store_explicit(&share->runs_host, job->flags & SN__JOB_RUNS_HOST, memory_order_relaxed);
  job->share = share;
}

void sn__share_give(sn__shares *shares, sn__job *job) {
  sn__share *share = job->share;
  sn__failure *failure = atomic_load_explicit(&share->failure, memory_order_relaxed);
  if (failure) sn__failure_keep_first(&job->failure, failure);
  atomic_store_explicit(&share->failure, NULL, memory_order_relaxed);
  share->next_free = shares->free;
  shares->free = share;
  job->share = NULL;
}

void sn__share_set_stage(const sn__shares *shares, sn__share *share, int64_t stage, sn__tiles tiles) {
  const uint64_t count = (uint64_t)shares->range_count;
  share->stage = stage;
  share->most = tiles.most;
  for (uint64_t i = 0, begin = 0; i < count; i++) {
    sn__tile_range *range = &share->ranges[i];
    atomic_store_explicit(&range->next, begin, memory_order_relaxed);
    range->end = (tiles.count * (i + 1) + count - 1) / count;
    begin = range->end;
  }
}

static int64_t tiles_in(const sn__tile_range *range) {
  const uint64_t next = atomic_load_explicit(&range->next, memory_order_relaxed);
  return next < range->end ? (int64_t)(range->end - next) : 0;
}

int64_t sn__share_tiles_left(const sn__shares *shares, const sn__share *share) {
  int64_t left = 0;
  if (atomic_load_explicit(&share->failure, memory_order_relaxed)) return 0;
  for (int i = 0; i < shares->range_count; i++) left += tiles_in(&share->ranges[i]);
  return left;
}

/* Opening is sequentially consistent, as it pairs with a worker's going to sleep. */
static void set_open(sn__shares *shares, const sn__share *share, bool is_open) {
  const ptrdiff_t index = share - shares->all;
  _Atomic uint64_t *word = &shares->open[index / 64];
  const uint64_t bit = (uint64_t)1 << (index % 64);
  if (is_open)
    atomic_fetch_or(word, bit);
  else if (atomic_load_explicit(word, memory_order_relaxed) & bit)
    atomic_fetch_and(word, ~bit);
}

void sn__share_open(sn__shares *shares, sn__share *share) {
  const bool has_spare = sn__share_tiles_left(shares, share) > 1;
  atomic_store_explicit(&share->threads, 1, memory_order_release);
  if (has_spare) set_open(shares, share, true);
}

static bool is_better(const sn__share *share, const sn__share *best) {
  if (sn__share_priority(share) != sn__share_priority(best))
    return sn__share_priority(share) > sn__share_priority(best);
  return atomic_load_explicit(&share->threads, memory_order_relaxed) <
         atomic_load_explicit(&best->threads, memory_order_relaxed);
}

sn__share *sn__shares_best(sn__shares *shares) {
  sn__share *best = NULL;
  for (int first = 0; first < shares->count; first += 64) {
    for (uint64_t bits = atomic_load(&shares->open[first / 64]); bits; bits &= bits - 1) {
      sn__share *share = &shares->all[first + __builtin_ctzll(bits)];
      if (!best || is_better(share, best)) best = share;
    }
  }
  return best;
}

bool sn__share_join(sn__share *share) {
  int threads = atomic_load_explicit(&share->threads, memory_order_relaxed);
  while (threads > 0 && !atomic_compare_exchange_weak_explicit(&share->threads, &threads, threads + 1,
                                                               memory_order_acquire, memory_order_relaxed))
    continue;
  return threads > 0;
}

/* Claims shrink as a range runs out: there are few of them, and the threads end together. They go forwards,
 * as prefetching expects. */
static bool claim_from(const sn__shares *shares, const sn__share *share, sn__tile_range *range,
                       sn__turn *turn) {
  const int64_t left = tiles_in(range);
  if (left == 0) return false;
  const int64_t fair = left / (2 * (int64_t)shares->threads_per_range);
  const uint64_t count = fair < 1 ? 1 : fair < share->most ? (uint64_t)fair : share->most;
  const uint64_t first = atomic_fetch_add_explicit(&range->next, count, memory_order_relaxed);
  turn->tile = (int64_t)first;
  turn->end = (int64_t)(first + count < range->end ? first + count : range->end);
  return first < range->end;
}

bool sn__share_claim(sn__shares *shares, sn__share *share, sn__turn *turn) {
  if (!atomic_load_explicit(&share->failure, memory_order_relaxed)) {
    for (int i = 0; i < shares->range_count; i++)
      if (claim_from(shares, share, &share->ranges[(turn->slot + i) % shares->range_count], turn))
        return true;
  }
  set_open(shares, share, false);
  return false;
}

bool sn__share_leave(sn__shares *shares, sn__share *share, sn__failure *failure) {
  sn__failure *none = NULL;
  if (failure && !atomic_compare_exchange_strong(&share->failure, &none, failure))
    sn__failure_release(failure);
  if (atomic_fetch_sub_explicit(&share->threads, 1, memory_order_acq_rel) > 1) return false;
  set_open(shares, share, false);
  return true;
}
