#include "scheduler/ready.h"

static sn__lane *first_lane(const sn__ranking *lanes) {
  return lanes->first ? SN__CONTAINER(lanes->first, sn__lane, ranked) : NULL;
}

static sn__job *job_at(sn__link *link) {
  return link ? SN__CONTAINER(link, sn__job, link) : NULL;
}

void sn__group_init(sn__group *group, uint64_t id, int priority) {
  group->id = id;
  group->priority = priority;
  group->admitted = id == 0;
  for (int level = 0; level < SN__PRIORITIES; level++)
    group->lanes[level] = (sn__lane){.ranked.key = id, .group = group};
}

static bool is_started_scope(const sn__group *group) {
  return group->admitted && group->id != 0;
}

void sn__ready_job_known(sn__ready *ready, sn__group *group) {
  if (group->known == group->finished && is_started_scope(group)) ready->levels[group->priority].started++;
  group->known++;
}

void sn__ready_job_finished(sn__ready *ready, sn__group *group) {
  group->finished++;
  if (group->known == group->finished && is_started_scope(group)) ready->levels[group->priority].started--;
}

/* Small jobs go first: they are soon over, and may give other threads work. */
static sn__job *next_in_lane(const sn__lane *lane, bool has_small) {
  const bool may_take_small =
      has_small || !atomic_load_explicit(&lane->group->small_taken, memory_order_relaxed);
  return job_at(may_take_small && lane->small.first ? lane->small.first : lane->large.first);
}

static void list_lane(sn__ready *ready, sn__group *group, int level, bool is_listed) {
  sn__lane *lane = &group->lanes[level];
  if (lane->is_listed == is_listed) return;
  sn__ranking *lanes = group->admitted ? &ready->levels[level].lanes : &ready->levels[level].waiting;
  if (is_listed)
    sn__ranking_add(lanes, &lane->ranked);
  else
    sn__ranking_remove(lanes, &lane->ranked);
  lane->is_listed = is_listed;
}

static void update_lane(sn__ready *ready, sn__group *group, int level) {
  list_lane(ready, group, level, next_in_lane(&group->lanes[level], false) != NULL);
}

static sn__list *list_for(sn__ready *ready, const sn__job *job) {
  const int level = sn__job_priority(job);
  sn__lane *lane = &job->group->lanes[level];
  if (job->share) return &ready->levels[level].paused;
  return job->flags & SN__JOB_SMALL ? &lane->small : &lane->large;
}

static void note_change(sn__ready *ready, const sn__job *job, int change) {
  const size_t count = atomic_load_explicit(&ready->job_count, memory_order_relaxed);
  atomic_store_explicit(&ready->job_count, count + (size_t)change, memory_order_relaxed);
  update_lane(ready, job->group, sn__job_priority(job));
}

void sn__ready_add(sn__ready *ready, sn__job *job, bool unblocked) {
  sn__list *list = list_for(ready, job);
  job->state = SN__JOB_READY;
  sn__list_insert_after(list, unblocked ? NULL : list->last, &job->link);
  note_change(ready, job, 1);
}

static void unlist(sn__ready *ready, sn__job *job) {
  sn__list_remove(list_for(ready, job), &job->link);
  note_change(ready, job, -1);
}

/* A paused job comes first, which bounds the number of shares. The thread's own scope keeps its cache warm.
 * Failing that, the oldest finishes soonest and frees most.
 *
 * The cap on started scopes gives way where no job as urgent is running: the scopes that fill it are then
 * waiting for the host, and might do so for ever. */
sn__job *sn__ready_next(sn__ready *ready, sn__group *last, bool has_small) {
  int started = 0, running = 0;
  for (int level = SN__PRIORITIES - 1; level >= 0; level--) {
    sn__job *job = job_at(ready->levels[level].paused.first);
    if (!job && last) job = next_in_lane(&last->lanes[level], has_small);
    if (job) return job;
    started += ready->levels[level].started;
    running += ready->levels[level].running;
    const sn__lane *lane = first_lane(&ready->levels[level].lanes);
    if (!lane && (started < ready->max_started || running == 0))
      lane = first_lane(&ready->levels[level].waiting);
    if (lane) return next_in_lane(lane, false);
  }
  return NULL;
}

static void admit(sn__ready *ready, sn__group *group) {
  for (int level = 0; level < SN__PRIORITIES; level++) list_lane(ready, group, level, false);
  group->admitted = true;
  ready->levels[group->priority].started++;
  for (int level = 0; level < SN__PRIORITIES; level++) update_lane(ready, group, level);
}

void sn__ready_start(sn__ready *ready, sn__job *job) {
  unlist(ready, job);
  if (!job->group->admitted) admit(ready, job->group);
  job->state = SN__JOB_RUNNING;
  ready->levels[sn__job_priority(job)].running++;
}

void sn__ready_stop(sn__ready *ready, const sn__job *job) {
  ready->levels[sn__job_priority(job)].running--;
}

void sn__ready_take_small(sn__ready *ready, sn__group *group, bool taken) {
  atomic_store(&group->small_taken, taken); /* sequentially consistent: see submit.c */
  for (int level = 0; level < SN__PRIORITIES; level++) update_lane(ready, group, level);
}

void sn__ready_raise(sn__ready *ready, sn__job *job, int priority) {
  if (job->state == SN__JOB_READY) unlist(ready, job);
  if (job->state == SN__JOB_RUNNING) {
    ready->levels[sn__job_priority(job)].running--;
    ready->levels[priority].running++;
  }
  atomic_store_explicit(&job->priority, (unsigned char)priority, memory_order_relaxed);
  if (job->state == SN__JOB_READY) sn__ready_add(ready, job, false);
}

static void withdraw_job(sn__ready *ready, sn__job *job, sn__job **due) {
  unlist(ready, job);
  job->state = SN__JOB_FINISHING;
  job->next_due = *due;
  *due = job;
}

static void withdraw_lane(sn__ready *ready, sn__lane *lane, sn__job **due) {
  SN__LIST_EACH(link, &lane->small) withdraw_job(ready, job_at(link), due);
  SN__LIST_EACH(link, &lane->large) withdraw_job(ready, job_at(link), due);
}

void sn__ready_withdraw(sn__ready *ready, sn__group *group, sn__job **due) {
  for (int level = 0; level < SN__PRIORITIES; level++) {
    sn__ranking *lanes = &ready->levels[level].lanes, *waiting = &ready->levels[level].waiting;
    if (group) withdraw_lane(ready, &group->lanes[level], due);
    while (!group && lanes->first) withdraw_lane(ready, first_lane(lanes), due);
    while (!group && waiting->first) withdraw_lane(ready, first_lane(waiting), due);
    SN__LIST_EACH(link, &ready->levels[level].paused) {
      if (!group || job_at(link)->group == group) withdraw_job(ready, job_at(link), due);
    }
  }
}
