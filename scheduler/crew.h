/* Which threads are asleep, which are awake, and which are at work.
 *
 * A thread holds one of `threads` slots while it works. The number that are awake is kept to the same, so a
 * host thread that comes to help sends a spinning worker to sleep. None of this needs the pool's lock.
 *
 * No work is missed. Whoever offers some makes it visible and then reads the counts, and a thread changes the
 * counts and then looks for work. All of those steps are sequentially consistent, so one sees the other. */
#ifndef SN_SCHEDULER_CREW_H
#define SN_SCHEDULER_CREW_H

#include "allocator/heap.h"

typedef struct sn__worker {
  struct sn__pool *pool;
  uv_thread_t thread;
  uv_sem_t wake;
  struct sn__worker *next;
  int index;
} sn__worker;

typedef struct sn__headcount {
  int awake;   /* workers that are not asleep, and host threads that help or drive */
  int working; /* those of them that hold a slot */
} sn__headcount;

typedef struct sn__crew {
  int threads;
  _Alignas(SN__CACHE_LINE) _Atomic uint64_t headcount; /* both counts, so that they change together */
  _Alignas(SN__CACHE_LINE) uv_mutex_t lock;            /* guards the next two */
  sn__worker *asleep;                                  /* the last to fall asleep is first, being warmest */
  bool dismissed;
  struct {
    _Alignas(SN__CACHE_LINE) _Atomic bool taken;
  } slots[SN__MAX_THREADS];
} sn__crew;

static inline sn__headcount sn__crew_count(const sn__crew *crew) {
  const uint64_t both = atomic_load(&crew->headcount);
  return (sn__headcount){.awake = (int)(both >> 32), .working = (int)(uint32_t)both};
}

/* Whether some thread is awake, has no work, and could take a slot: it will see what is offered. */
static inline bool sn__crew_is_watching(const sn__crew *crew) {
  const sn__headcount count = sn__crew_count(crew);
  return count.awake > count.working && count.working < crew->threads;
}

/* Counts one more thread as awake, or one fewer. */
void sn__crew_arrive(sn__crew *crew);
void sn__crew_depart(sn__crew *crew);

/* Takes `*slot`, or else another, unless all are taken. */
bool sn__crew_take_slot(sn__crew *crew, int *slot);
void sn__crew_leave_slot(sn__crew *crew, int slot);

/* Counts workers as awake until `wanted` threads are free to take work, and returns them as a list for
 * sn__crew_wake. That touches only the workers, which outlive it, so the pool may have gone by then. */
sn__worker *sn__crew_choose(sn__crew *crew, int64_t wanted);
void sn__crew_wake(sn__worker *chosen);

/* Lists a worker as asleep, unless the crew is dismissed, or it would go only as one too many and is not. It
 * must then look for work once more, and wait on its semaphore. */
bool sn__crew_rest(sn__crew *crew, sn__worker *worker, bool only_if_surplus);

/* Wakes every worker, for good. */
void sn__crew_dismiss(sn__crew *crew);

#endif
