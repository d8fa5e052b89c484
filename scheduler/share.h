/* A share: the tiles of one running job, which threads join, claim and leave with no lock.
 *
 * A thread may join only while another is at the share, so the one that leaves last has it to itself. That
 * thread opens the next stage, or takes the pool's lock to finish or pause the job. Shares live as long as
 * the pool, so a thread may look at any of them. It can trust what it sees only once it has joined. */
#ifndef SN_SCHEDULER_SHARE_H
#define SN_SCHEDULER_SHARE_H

#include "scheduler/job.h"

/* The tiles are cut into a range for each thread, up to this many. A thread starts on its own, so that it
 * keeps to the same part of an image from one layer to the next. More would only lengthen the search for
 * tiles at a stage's end. */
enum { SN__MOST_RANGES = 16 };

typedef struct sn__tile_range {
  _Alignas(SN__CACHE_LINE) _Atomic uint64_t next; /* may pass `end`, by a late claim */
  uint64_t end;
} sn__tile_range;

typedef struct sn__share {
  _Alignas(SN__CACHE_LINE) _Atomic int threads;
  _Atomic int priority;
  _Atomic bool runs_host;
  _Atomic(sn__failure *) failure; /* which stops the claiming */
  sn__job *job;
  int64_t stage;
  uint32_t most;
  sn__tile_range *ranges;
  struct sn__share *next_free;
} sn__share;

enum { SN__SHARE_WORDS = SN__PRIORITIES * SN__MAX_THREADS / 64 };

/* No more jobs of a priority are under way than there are threads, since a paused one is taken up before
 * another starts. So there are that many shares for each priority, and they cannot run out. */
typedef struct sn__shares {
  sn__share *all;
  int count, range_count, threads_per_range;
  _Alignas(SN__CACHE_LINE) _Atomic uint64_t open[SN__SHARE_WORDS]; /* those that have tiles to spare */
  _Alignas(SN__CACHE_LINE) sn__share *free;                        /* guarded by the pool's lock */
} sn__shares;

bool sn__shares_init(sn__shares *shares, sn__heap *heap, int threads);
void sn__shares_destroy(sn__shares *shares, sn__heap *heap);

/* These two need the pool's lock. They set and clear `job->share`. Giving passes a failure to the job. */
void sn__share_take(sn__shares *shares, sn__job *job);
void sn__share_give(sn__shares *shares, sn__job *job);

/* For the thread that has a share to itself. It lays out a stage, and then enters it, and lets others in. */
void sn__share_set_stage(const sn__shares *shares, sn__share *share, int64_t stage, sn__tiles tiles);
int64_t sn__share_tiles_left(const sn__shares *shares, const sn__share *share);
void sn__share_open(sn__shares *shares, sn__share *share);

/* The open share of the highest priority, and among those with the fewest threads; or NULL. */
sn__share *sn__shares_best(sn__shares *shares);

bool sn__share_join(sn__share *share);

/* Sets the tiles of `turn`, or returns false if none is left or the job has failed. */
bool sn__share_claim(sn__shares *shares, sn__share *share, sn__turn *turn);

/* Takes over a failure, which may be NULL, and returns whether this thread was the last. */
bool sn__share_leave(sn__shares *shares, sn__share *share, sn__failure *failure);

static inline int sn__share_priority(const sn__share *share) {
  return share ? atomic_load_explicit(&share->priority, memory_order_relaxed) : SN__NO_WORK;
}

#endif
