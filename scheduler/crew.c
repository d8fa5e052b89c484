#include "scheduler/crew.h"

#define ONE_AWAKE ((uint64_t)1 << 32)

void sn__crew_arrive(sn__crew *crew) {
  atomic_fetch_add(&crew->headcount, ONE_AWAKE);
}

void sn__crew_depart(sn__crew *crew) {
  atomic_fetch_sub(&crew->headcount, ONE_AWAKE);
}

bool sn__crew_take_slot(sn__crew *crew, int *slot) {
  uint64_t both = atomic_load(&crew->headcount);
  do {
    if ((int)(uint32_t)both >= crew->threads) return false;
  } while (!atomic_compare_exchange_weak(&crew->headcount, &both, both + 1));
  while (atomic_exchange_explicit(&crew->slots[*slot].taken, true, memory_order_acquire))
    *slot = (*slot + 1) % crew->threads;
  return true;
}

void sn__crew_leave_slot(sn__crew *crew, int slot) {
  atomic_store_explicit(&crew->slots[slot].taken, false, memory_order_release);
  atomic_fetch_sub(&crew->headcount, 1);
}

static bool is_short_of(const sn__crew *crew, int64_t wanted) {
  const sn__headcount count = sn__crew_count(crew);
  return count.awake < crew->threads && count.awake - count.working < wanted;
}

sn__worker *sn__crew_choose(sn__crew *crew, int64_t wanted) {
  sn__worker *chosen = NULL;
  if (!is_short_of(crew, wanted)) return NULL;
  sn__lock(&crew->lock);
  while (crew->asleep && is_short_of(crew, wanted)) {
    sn__worker *worker = crew->asleep;
    crew->asleep = worker->next;
    worker->next = chosen;
    chosen = worker;
    sn__crew_arrive(crew);
  }
  sn__unlock(&crew->lock);
  return chosen;
}

void sn__crew_wake(sn__worker *chosen) {
  while (chosen) {
    sn__worker *next = chosen->next;
    uv_sem_post(&chosen->wake);
    chosen = next;
  }
}

bool sn__crew_rest(sn__crew *crew, sn__worker *worker, bool only_if_surplus) {
  sn__lock(&crew->lock);
  const bool rests = !crew->dismissed && (!only_if_surplus || sn__crew_count(crew).awake > crew->threads);
  if (rests) {
    worker->next = crew->asleep;
    crew->asleep = worker;
    sn__crew_depart(crew);
  }
  sn__unlock(&crew->lock);
  return rests;
}

void sn__crew_dismiss(sn__crew *crew) {
  sn__lock(&crew->lock);
  sn__worker *all = crew->asleep;
  crew->asleep = NULL;
  crew->dismissed = true;
  sn__unlock(&crew->lock);
  sn__crew_wake(all);
}
