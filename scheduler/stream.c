#include "scheduler/pool.h"

#include <string.h>

enum {
  LAP = 8,            /* jobs between looks at the clock */
  SLOWEST_NS = 2500,  /* for each job of a lap */
  FORMING_LAPS = 4,   /* in a row, before a worker follows */
  LOOK_AHEAD = 6,     /* jobs, which hides the trip from the other core */
  PAUSE_NS = 1000,    /* between looks at the mailbox */
  WORKER_PAUSES = 4,  /* for an empty one, before the stream is over */
  POSTING_PAUSES = 24 /* for a full one, before the scope's thread drains it */
};

static const sn__group *followed(const sn__stream *stream) {
  return atomic_load_explicit(&stream->group, memory_order_relaxed);
}

static void pause_briefly(void) {
  for (uint64_t until = uv_hrtime() + PAUSE_NS; uv_hrtime() < until;) sn__relax();
}

/* A job's record ends with its accesses, or soon after. */
static void add_parcel(sn__parcels *parcels, sn__job *job) {
  size_t bytes = (size_t)((char *)&job->accesses[job->access_count] - (char *)job) + sizeof(void *);
  parcels->items[parcels->count++] = (struct sn__parcel){job, bytes};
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
  for (int pauses = 0; followed(stream) == group && pauses < POSTING_PAUSES; pauses++) {
    sn__lock(&stream->lock);
    bool posts = followed(stream) == group && stream->submitted.count < SN__STREAM_BATCH;
    if (posts) add_parcel(&stream->submitted, job);
    sn__job *spent = stream->spent.count > 0 ? stream->spent.items[--stream->spent.count].job : NULL;
    prefetch_parcel(&stream->spent, stream->spent.count - LOOK_AHEAD);
    sn__unlock(&stream->lock);
    if (spent) sn__job_retire(spent);
    if (posts) return true;
    if (!spent) pause_briefly();
  }
  return false;
}

static void take_back(sn__pool *pool, sn__parcels *parcels) {
  for (int i = 0; i < parcels->count; i++) sn__list_append(&pool->finished, &parcels->items[i].job->link);
  parcels->count = 0;
}

/* Needs both locks, and all of `taken` to be in the graph. */
static void exchange(sn__pool *pool) {
  sn__stream *stream = &pool->stream;
  take_back(pool, &stream->spent);
  move_parcels(&stream->spent, &stream->finished);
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

static void drain(sn__pool *pool, const sn__group *from_now_on) {
  sn__stream *stream = &pool->stream;
  while (add_next(pool)) continue;
  take_back(pool, &stream->finished);
  sn__lock(&stream->lock);
  if (followed(stream) != from_now_on)
    atomic_store_explicit(&stream->group, from_now_on, memory_order_relaxed);
  exchange(pool);
  sn__unlock(&stream->lock);
  pool->ready.streamed = from_now_on;
  while (add_next(pool)) continue;
}

void sn__stream_drain(sn__pool *pool) {
  drain(pool, pool->ready.streamed);
}

/* A child is left out, since its parent could finish while it lay in the mailbox. */
static bool may_stream(const sn__job *job) {
  return (job->flags & (SN__JOB_SMALL | SN__JOB_REPEATS)) && job->parent && sn__job_is_root(job->parent);
}

static bool keeps_pace(sn__pace *pace) {
  if (++pace->jobs % LAP != 0) return true;
  uint64_t before = pace->since_ns;
  pace->since_ns = uv_hrtime();
  return pace->since_ns - before < LAP * SLOWEST_NS;
}

bool sn__stream_forms(const sn__pool *pool, sn__pace *pace, const sn__job *job) {
  if (!may_stream(job) || job->group->id != pace->group_id || !keeps_pace(pace)) pace->jobs = 0;
  pace->group_id = job->group->id;
  return pace->jobs >= FORMING_LAPS * LAP && !pool->ready.streamed;
}

/* What this worker would run if the whole stream were in the graph, as far as one more job shows. */
static sn__job *next_job(sn__pool *pool, const sn__runner *runner) {
  sn__stream *stream = &pool->stream;
  sn__job *job = sn__ready_next(&pool->ready, runner->last_group, true);
  if (job && job->group == pool->ready.streamed) return job;
  if (stream->next == stream->taken.count) {
    sn__lock(&stream->lock);
    exchange(pool);
    sn__unlock(&stream->lock);
  }
  return add_next(pool) ? sn__ready_next(&pool->ready, runner->last_group, true) : job;
}

static void run_streamed(sn__pool *pool, sn__runner *runner, sn__job *job) {
  sn__parcels *finished = &pool->stream.finished;
  sn__run_job(pool, runner, job);
  if (pool->finished.last != &job->link || finished->count >= pool->stream.next) return;
  sn__list_remove(&pool->finished, &job->link);
  add_parcel(finished, job);
}

void sn__stream_follow(sn__pool *pool, sn__runner *runner, sn__job *job) {
  const sn__group *group = job->group;
  drain(pool, group);
  for (int pauses = 0; pauses < WORKER_PAUSES && !pool->callbacks.first; job = next_job(pool, runner)) {
    if (!job) {
      pauses++;
      sn__pool_unlock(pool);
      pause_briefly();
      sn__lock(&pool->lock);
    } else if (job->group == group && may_stream(job) && keeps_pace(&runner->pace)) {
      pauses = 0;
      run_streamed(pool, runner, job);
    } else {
      break;
    }
  }
  runner->pace.jobs = 0;
  drain(pool, NULL);
}
