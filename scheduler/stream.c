#include "scheduler/pool.h"

#include <string.h>
#include <time.h>

enum {
  SLOWEST_NS = 2500,     /* for a job, on average */
  MOST_LEAD_NS = 100000, /* over that pace, which a stream can spend on an interruption */
  FORMING_LEAD_NS = 40000,
  TIMED_TOGETHER = 8,
  LOOK_AHEAD = 6,     /* jobs, which hides the trip from the other core */
  FILLING_NS = 4000,  /* that the worker gives a mailbox which was far from full */
  RETRY_NS = 1000,    /* between tries at a full one */
  POSTING_TRIES = 100 /* before the scope's thread drains it */
};

static const sn__group *followed(const sn__stream *stream) {
  return atomic_load_explicit(&stream->group, memory_order_relaxed);
}

static void pause_for(uint64_t ns) {
  for (uint64_t until = uv_hrtime() + ns; uv_hrtime() < until;) sn__relax();
}

/* A job's record ends with its accesses, or soon after. */
static size_t parcel_bytes(const sn__job *job) {
  return (size_t)((const char *)&job->accesses[job->access_count] - (const char *)job) + sizeof(void *);
}

static void add_parcel(sn__parcels *parcels, sn__job *job) {
  parcels->items[parcels->count++] = (struct sn__parcel){job, parcel_bytes(job)};
}

static void prefetch_parcel(const sn__parcels *parcels, int index) {
  if (index >= 0 && index < parcels->count)
    sn__prefetch_to_write(parcels->items[index].job, parcels->items[index].bytes);
}

static void move_parcels(sn__parcels *to, sn__parcels *from) {
  memcpy(to->items, from->items, (size_t)from->count * sizeof from->items[0]);
  to->count = from->count;
  from->count = 0;
}

bool sn__stream_post(sn__pool *pool, sn__job *job) {
  sn__stream *stream = &pool->stream;
  const sn__group *group = job->group;
  if (!(job->flags & (SN__JOB_SMALL | SN__JOB_REPEATS))) return false;
  for (int tries = 0; followed(stream) == group && tries < POSTING_TRIES; tries++) {
    sn__lock(&stream->lock);
    bool posts = followed(stream) == group && stream->submitted.count < SN__STREAM_BATCH;
    if (posts) add_parcel(&stream->submitted, job);
    sn__job *spent = stream->spent.count > 0 ? stream->spent.items[--stream->spent.count].job : NULL;
    prefetch_parcel(&stream->spent, stream->spent.count - LOOK_AHEAD);
    sn__unlock(&stream->lock);
    if (spent) sn__job_retire(spent);
    if (posts) return true;
    if (!spent) pause_for(RETRY_NS);
  }
  return false;
}

static void take_back(sn__pool *pool, sn__parcels *parcels) {
  for (int i = 0; i < parcels->count; i++) sn__list_append(&pool->finished, &parcels->items[i].job->link);
  parcels->count = 0;
}

/* Needs both locks. What the scope's thread has left since last time is retired as usual. */
static void hand_back(sn__pool *pool) {
  sn__stream *stream = &pool->stream;
  take_back(pool, &stream->spent);
  move_parcels(&stream->spent, &stream->finished);
}

/* Needs both locks, and all of `taken` to be in the graph. */
static void take_submitted(sn__stream *stream) {
  move_parcels(&stream->taken, &stream->submitted);
  stream->next = 0;
  for (int i = 0; i < LOOK_AHEAD; i++) prefetch_parcel(&stream->taken, i);
}

static bool add_next(sn__pool *pool) {
  sn__stream *stream = &pool->stream;
  if (stream->next == stream->taken.count) return false;
  prefetch_parcel(&stream->taken, stream->next + LOOK_AHEAD);
  sn__graph_add(pool, stream->taken.items[stream->next++].job);
  return true;
}

static void move_jobs(sn__list *to, sn__list *from) {
  for (sn__link *link; (link = sn__list_take(from));) sn__list_append(to, link);
}

/* The caller may hold no slot and no reference to the pool, so it must not be left with jobs to retire. */
void sn__stream_drain(sn__pool *pool) {
  sn__stream *stream = &pool->stream;
  while (add_next(pool)) continue;
  sn__lock(&stream->lock);
  take_submitted(stream);
  sn__unlock(&stream->lock);
  while (add_next(pool)) continue;
  move_jobs(&stream->skipped, &pool->finished);
}

static void set_followed(sn__pool *pool, const sn__group *group) {
  sn__lock(&pool->stream.lock);
  atomic_store_explicit(&pool->stream.group, group, memory_order_relaxed);
  take_back(pool, &pool->stream.spent);
  sn__unlock(&pool->stream.lock);
  pool->ready.streamed = group;
}

/* A child is left out, since its parent could finish while it lay in the mailbox. */
static bool may_stream(const sn__job *job) {
  return (job->flags & (SN__JOB_SMALL | SN__JOB_REPEATS)) && job->parent && sn__job_is_root(job->parent);
}

/* It moves every few milliseconds. */
static uint64_t coarse_ns(void) {
  struct timespec time = {0};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The exact time costs a quarter of an empty job. So a stream that is well ahead reads it for a few jobs
 * together, and for any that took long enough to move the coarse clock. */
static bool keeps_pace(sn__pace *pace) {
  const uint64_t tick = coarse_ns();
  if (++pace->untimed < TIMED_TOGETHER && tick == pace->tick_ns && pace->lead_ns >= FORMING_LEAD_NS)
    return true;
  const uint64_t now = uv_hrtime(), taken_ns = now - pace->since_ns;
  const uint64_t allowed_ns = pace->lead_ns + pace->untimed * SLOWEST_NS;
  pace->untimed = 0;
  pace->tick_ns = tick;
  pace->since_ns = now;
  pace->lead_ns = taken_ns < allowed_ns ? allowed_ns - taken_ns : 0;
  if (pace->lead_ns > MOST_LEAD_NS) pace->lead_ns = MOST_LEAD_NS;
  return pace->lead_ns > 0;
}

bool sn__stream_forms(const sn__pool *pool, sn__pace *pace, const sn__job *job) {
  const bool continues = may_stream(job) && job->group->id == pace->group_id;
  if (!continues) *pace = (sn__pace){job->group->id};
  const bool is_fast = continues && keeps_pace(pace) && pace->lead_ns >= FORMING_LEAD_NS;
  return (is_fast || (pool->stream.is_eager && may_stream(job))) && !pool->ready.streamed &&
         !job->group->running_small;
}

/* Each look takes the mailbox out of the other core's cache, so a look that found little is not repeated
 * soon. */
static void look_in_mailbox(sn__pool *pool) {
  sn__stream *stream = &pool->stream;
  if (stream->taken.count < SN__STREAM_BATCH / 2) {
    sn__pool_unlock(pool);
    pause_for(FILLING_NS);
    sn__lock(&pool->lock);
  }
  sn__lock(&stream->lock);
  hand_back(pool);
  take_submitted(stream);
  sn__unlock(&stream->lock);
}

static sn__job *next_ready(sn__ready *ready, const sn__runner *runner) {
  const sn__group *group = ready->streamed;
  ready->streamed = NULL;
  sn__job *job = sn__ready_next(ready, runner->last_group, true);
  ready->streamed = group;
  return job;
}

/* What this worker would run if the whole stream were in the graph, as far as one more job shows. */
static sn__job *next_job(sn__pool *pool, const sn__runner *runner) {
  sn__job *job = next_ready(&pool->ready, runner);
  if (job && job->group == pool->ready.streamed) return job;
  if (!job && pool->stream.may_grow && pool->stream.next == pool->stream.taken.count) look_in_mailbox(pool);
  add_next(pool);
  return next_ready(&pool->ready, runner);
}

/* A job that another thread put in the graph is in that thread's cache, and so are those that wait for it. */
static void prefetch_successors(const sn__job *job) {
  const size_t bytes = parcel_bytes(job);
  for (const sn__access *access = job->accesses; access < job->accesses + job->access_count; access++)
    if (access->order && access->link.next)
      sn__prefetch_to_write((char *)access->link.next - ((char *)&access->link - (char *)job), bytes);
}

static void run_streamed(sn__pool *pool, sn__runner *runner, sn__job *job) {
  sn__stream *stream = &pool->stream;
  prefetch_successors(job);
  move_jobs(&pool->finished, &stream->skipped);
  sn__run_job(pool, runner, job);
  if (!stream->may_grow || stream->retires_at_once || pool->finished.last != &job->link) return;
  sn__list_remove(&pool->finished, &job->link);
  if (stream->finished.count == SN__STREAM_BATCH) {
    sn__lock(&stream->lock);
    hand_back(pool);
    sn__unlock(&stream->lock);
  }
  add_parcel(&stream->finished, job);
}

void sn__stream_follow(sn__pool *pool, sn__runner *runner, sn__job *job) {
  sn__stream *stream = &pool->stream;
  const sn__group *group = job->group;
  stream->may_grow = job->parent->state == SN__JOB_RUNNING;
  set_followed(pool, group);
  run_streamed(pool, runner, job);
  for (uint64_t idle_ns = 0; !pool->callbacks.first;) {
    if ((job = next_job(pool, runner))) {
      if (job->group != group || !may_stream(job) || !keeps_pace(&runner->pace)) break;
      run_streamed(pool, runner, job);
      idle_ns = 0;
    } else if (stream->next == stream->taken.count) {
      idle_ns += FILLING_NS;
      if (!stream->may_grow || idle_ns > pool->spin_ns || idle_ns > MOST_LEAD_NS) break;
    }
  }
  runner->pace.lead_ns = 0;
  set_followed(pool, NULL);
  sn__stream_drain(pool);
  move_jobs(&pool->finished, &stream->skipped);
  take_back(pool, &stream->finished);
}
