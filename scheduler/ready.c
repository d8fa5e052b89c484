#include "scheduler/ready.h"

static sn__lane *lane_at(sn__link *link) {
  return SN__CONTAINER(link, sn__lane, link);
}

static sn__job *job_at(sn__link *link) {
  return SN__CONTAINER(link, sn__job, link);
}

void sn__group_init(sn__group *group, uint64_t id, int priority) {
  group->id = id;
  group->priority = priority;
  group->admitted = id == 0;
  for (int level = 0; level < SN__PRIORITIES; level++) group->lanes[level].group = group;
}

static bool is_started_scope(const sn__group *group) {
  return group->admitted && group->id != 0;
}

void sn__ready_job_known(sn__ready *ready, sn__group *group) {
  if (group->known++ == group->finished && is_started_scope(group)) ready->levels[group->priority].started++;
}

void sn__ready_job_finished(sn__ready *ready, sn__group *group) {
  if (++group->finished == group->known && is_started_scope(group)) ready->levels[group->priority].started--;
}

static sn__list *lanes_for(sn__ready *ready, const sn__group *group, int level) {
  return group->admitted ? &ready->levels[level].lanes : &ready->levels[level].waiting;
}

/* A lane is nearly always the newest or the oldest. */
static void insert_by_age(sn__list *lanes, sn__lane *lane) {
  uint64_t id = lane->group->id;
  sn__link *previous = lanes->first && lane_at(lanes->first)->group->id > id ? NULL : lanes->last;
  while (previous && lane_at(previous)->group->id > id) previous = previous->previous;
  sn__list_insert_after(lanes, previous, &lane->link);
}

static void count_jobs(sn__ready *ready, int change) {
  size_t count = atomic_load_explicit(&ready->job_count, memory_order_relaxed);
  atomic_store_explicit(&ready->job_count, count + (size_t)change, memory_order_relaxed);
}

void sn__ready_add(sn__ready *ready, sn__job *job, bool unblocked) {
  int level = sn__job_priority(job);
  if (job->state == SN__JOB_SPLIT) {
    sn__list_append(&ready->levels[level].split, &job->link);
    return;
  }
  sn__lane *lane = &job->group->lanes[level];
  if (!lane->jobs.first) insert_by_age(lanes_for(ready, job->group, level), lane);
  sn__list_insert_after(&lane->jobs, unblocked ? NULL : lane->jobs.last, &job->link);
  count_jobs(ready, 1);
}

void sn__ready_remove(sn__ready *ready, sn__job *job) {
  int level = sn__job_priority(job);
  if (job->state == SN__JOB_SPLIT) {
    sn__list_remove(&ready->levels[level].split, &job->link);
    return;
  }
  sn__lane *lane = &job->group->lanes[level];
  sn__list_remove(&lane->jobs, &job->link);
  if (!lane->jobs.first) sn__list_remove(lanes_for(ready, job->group, level), &lane->link);
  count_jobs(ready, -1);
}

void sn__ready_admit(sn__ready *ready, sn__group *group) {
  if (group->admitted) return;
  group->admitted = true;
  ready->levels[group->priority].started++;
  for (int level = 0; level < SN__PRIORITIES; level++) {
    sn__lane *lane = &group->lanes[level];
    if (!lane->jobs.first) continue;
    sn__list_remove(&ready->levels[level].waiting, &lane->link);
    insert_by_age(&ready->levels[level].lanes, lane);
  }
}

/* While the small jobs are spoken for, a large one at either end, where jobs arrive, may go past them. */
static sn__job *next_in_lane(const sn__ready *ready, const sn__lane *lane) {
  sn__job *first = job_at(lane->jobs.first), *last = job_at(lane->jobs.last);
  if ((!lane->group->running_small && lane->group != ready->streamed) || !sn__job_is_small(ready, first))
    return first;
  return sn__job_is_small(ready, last) ? NULL : last;
}

/* The thread's own scope keeps its cache warm. Failing that, the oldest finishes soonest and frees most. */
static sn__job *next_in_lanes(const sn__ready *ready, int level, uint64_t last_group) {
  sn__job *oldest = NULL;
  for (sn__link *link = ready->levels[level].lanes.first; link; link = link->next) {
    sn__lane *lane = lane_at(link);
    if (oldest && lane->group->id > last_group) break;
    sn__job *job = next_in_lane(ready, lane);
    if (!job) continue;
    if (lane->group->id == last_group) return job;
    if (!oldest) oldest = job;
  }
  return oldest;
}

/* The job with tiles to spare that has the fewest threads. */
static sn__job *next_split(const sn__list *split) {
  sn__job *best = NULL;
  for (sn__link *link = split->first; link; link = link->next) {
    sn__job *job = job_at(link);
    if (job->runners == 0) return job;
    if ((!best || job->runners < best->runners) && !sn__job_is_claimed(job)) best = job;
  }
  return best;
}

/* A waiting job comes before a share of a running one, so that pipelined scopes each keep to a core. */
sn__job *sn__ready_next(sn__ready *ready, uint64_t last_group, bool others_run) {
  int started = 0;
  for (int level = SN__PRIORITIES - 1; level >= 0; level--) {
    sn__job *split = next_split(&ready->levels[level].split);
    if (split && split->runners == 0) return split;
    sn__job *job = next_in_lanes(ready, level, last_group);
    if (job) return job;
    started += ready->levels[level].started;
    sn__link *waiting = ready->levels[level].waiting.first;
    if (waiting && (started < ready->max_started || !others_run)) return job_at(lane_at(waiting)->jobs.first);
    if (split) return split;
  }
  return NULL;
}

static void withdraw_job(sn__ready *ready, sn__job *job, sn__job **due) {
  sn__ready_remove(ready, job);
  job->state = SN__JOB_RUNNING;
  job->next_due = *due;
  *due = job;
}

static void withdraw_lane(sn__ready *ready, sn__lane *lane, sn__job **due) {
  SN__LIST_EACH(link, &lane->jobs) withdraw_job(ready, job_at(link), due);
}

void sn__ready_withdraw(sn__ready *ready, sn__group *group, sn__job **due) {
  for (int level = 0; level < SN__PRIORITIES; level++) {
    if (group) {
      withdraw_lane(ready, &group->lanes[level], due);
    } else {
      SN__LIST_EACH(link, &ready->levels[level].lanes) withdraw_lane(ready, lane_at(link), due);
      SN__LIST_EACH(link, &ready->levels[level].waiting) withdraw_lane(ready, lane_at(link), due);
    }
    SN__LIST_EACH(link, &ready->levels[level].split) {
      sn__job *job = job_at(link);
      if (job->runners == 0 && (!group || job->group == group)) withdraw_job(ready, job, due);
    }
  }
}
