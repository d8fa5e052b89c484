#include "scheduler/pool.h"

#include <string.h>

enum {
  FILLING_NS = 4000,    /* that the worker gives a mailbox which was far from full */
  MOST_IDLE_NS = 100000 /* before it gives up on an empty one */
};

static void move_jobs(sn__list *to, sn__list *from) {
  for (sn__link *link; (link = sn__list_take(from));) sn__list_append(to, link);
}

/* Nothing has joined the graph since the job started, so it is ready as soon as it is added. */
static void list_running_job(sn__pool *pool) {
  sn__job *job = pool->stream.unlisted;
  if (!job) return;
  pool->stream.unlisted = NULL;
  sn__graph_add(pool, job);
  sn__job_enter(pool, job);
}

static void list_job(sn__pool *pool, const sn__brief *brief) {
  sn__mailbox_prefetch_records(&pool->stream.mailbox);
  sn__graph_add(pool, brief->job);
}

/* The caller may hold no slot and no reference to the pool, so it must not be left with jobs to retire. */
static void list_oldest(sn__pool *pool, unsigned most) {
  sn__mailbox *mailbox = &pool->stream.mailbox;
  list_running_job(pool);
  sn__mailbox_exchange(mailbox);
  for (; most > 0 && sn__mailbox_waiting(mailbox) > 0; most--) list_job(pool, sn__mailbox_take(mailbox));
  move_jobs(&pool->stream.skipped, &pool->finished);
}

void sn__stream_drain(sn__pool *pool) {
  list_oldest(pool, SN__MAILBOX_SIZE);
}

/* Waiting for room would be a wait for compute, so the poster makes it. It does so for one job at a time,
 * which is slower than running them: a worker that has fallen behind catches up. */
static void make_room(sn__pool *pool) {
  sn__lock(&pool->lock);
  if (pool->ready.streamed) {
    list_oldest(pool, 1);
    sn__mailbox_exchange(&pool->stream.mailbox);
  }
  sn__unlock(&pool->lock);
}

bool sn__stream_post(sn__pool *pool, sn__job *job, sn__job **unused) {
  if (!(job->flags & (SN__JOB_SMALL | SN__JOB_REPEATS))) return false;
  sn__posting posting;
  while ((posting = sn__mailbox_post(&pool->stream.mailbox, job, unused)) == SN__MAILBOX_FULL)
    make_room(pool);
  return posting == SN__POSTED;
}

/* A child is left out, since its parent could finish while it lay in the mailbox. */
static bool may_stream(const sn__job *job) {
  return (job->flags & (SN__JOB_SMALL | SN__JOB_REPEATS)) && job->parent && sn__job_is_root(job->parent);
}

bool sn__stream_forms(const sn__pool *pool, sn__pace *pace, const sn__job *job) {
  const bool continues = may_stream(job) && job->group->id == pace->group_id;
  if (!continues) *pace = (sn__pace){job->group->id};
  const bool is_fast = continues && sn__pace_starts(pace);
  return (is_fast || (pool->stream.is_eager && may_stream(job))) && !pool->ready.streamed &&
         !job->group->running_small;
}

static void hand_back(sn__pool *pool, sn__job *job, size_t moved_bytes) {
  sn__stream *stream = &pool->stream;
  if (!stream->may_grow || stream->retires_at_once ||
      !sn__mailbox_return(&stream->mailbox, (sn__spent){job, moved_bytes}))
    sn__list_append(&pool->finished, &job->link);
}

static void hand_back_if_finished(sn__pool *pool, sn__job *job) {
  if (pool->finished.last != &job->link) return;
  sn__list_remove(&pool->finished, &job->link);
  hand_back(pool, job, sn__record_bytes(job));
}

/* A job that another thread put in the graph is in that thread's cache, and so are those that wait for it. */
static void prefetch_successors(const sn__job *job) {
  const size_t bytes = sn__record_bytes(job);
  for (const sn__access *access = job->accesses; access < job->accesses + job->access_count; access++)
    if (access->order && access->link.next)
      sn__prefetch_to_write((char *)access->link.next - ((char *)&access->link - (char *)job), bytes);
}

static void run_listed(sn__pool *pool, sn__runner *runner, sn__job *job) {
  prefetch_successors(job);
  sn__run_job(pool, runner, job);
  hand_back_if_finished(pool, job);
}

/* No job is ready, so there is none to choose between, and none to offer to another thread. */
static bool is_quiet(const sn__pool *pool) {
  return sn__ready_is_empty(&pool->ready) && pool->urgency == SN__NO_WORK;
}

static bool may_run_unlisted(sn__pool *pool, const sn__group *group, const sn__brief *brief) {
  return brief->shortcut && is_quiet(pool) && !group->cancelled && !pool->closing &&
         !sn__trace_is_on(&pool->trace) && brief->shortcut->is_clear(brief);
}

static void run_unlisted(sn__pool *pool, const sn__runner *runner, sn__group *group, const sn__brief *taken) {
  sn__stream *stream = &pool->stream;
  sn__turn turn = {.end = 1, .slot = runner->slot};
  sn__brief brief; /* another thread may free its place meanwhile */
  if (sn__brief_is_long(taken))
    brief = *taken;
  else
    memcpy(&brief, taken, SN__CACHE_LINE);
  stream->unlisted = brief.job;
  if (pool->finished.first)
    sn__pool_unlock(pool);
  else
    sn__unlock(&pool->lock);

  brief.shortcut->run(&brief, &turn);

  sn__lock(&pool->lock);
  if (stream->unlisted && !turn.failure) {
    stream->unlisted = NULL;
    sn__graph_count_unlisted(pool, group);
    hand_back(pool, brief.job, 0);
  } else {
    list_running_job(pool);
    if (turn.failure) sn__failure_keep_first(&brief.job->failure, turn.failure);
    sn__graph_work_done(pool, brief.job);
    hand_back_if_finished(pool, brief.job);
  }
}

/* Each look takes lines out of the other core's cache, so a look that found little is not repeated soon. */
static bool look_in_mailbox(sn__pool *pool) {
  sn__mailbox *mailbox = &pool->stream.mailbox;
  if (mailbox->lately_taken < SN__MAILBOX_BATCH / 2) {
    sn__pool_unlock(pool);
    for (uint64_t until = uv_hrtime() + FILLING_NS; uv_hrtime() < until;)
      for (int i = 0; i < 16; i++) sn__relax();
    sn__lock(&pool->lock);
  }
  sn__mailbox_exchange(mailbox);
  return sn__mailbox_waiting(mailbox) > 0;
}

/* What this worker would run next, counting the jobs that are kept for it. */
static sn__job *next_ready(sn__pool *pool, const sn__runner *runner) {
  if (is_quiet(pool)) return NULL;
  const sn__group *group = pool->ready.streamed;
  pool->ready.streamed = NULL;
  sn__job *job = sn__ready_next(&pool->ready, runner->last_group, true);
  pool->ready.streamed = group;
  return job;
}

typedef enum step { RAN_A_JOB, FOUND_MORE, FOUND_NOTHING, MUST_LEAVE } step;

/* Runs what this worker would if the whole stream were in the graph, as far as one more job shows. */
static step take_step(sn__pool *pool, sn__runner *runner, sn__group *group) {
  sn__mailbox *mailbox = &pool->stream.mailbox;
  sn__job *job = next_ready(pool, runner);
  if (mailbox->lately_taken >= SN__MAILBOX_BATCH) sn__mailbox_exchange(mailbox);
  if ((!job || job->group != group) && sn__mailbox_waiting(mailbox) > 0) {
    const sn__brief *brief = sn__mailbox_take(mailbox);
    if (may_run_unlisted(pool, group, brief)) {
      run_unlisted(pool, runner, group, brief);
      return RAN_A_JOB;
    }
    list_job(pool, brief);
    if (!(job = next_ready(pool, runner))) return FOUND_MORE;
  }
  if (!job && pool->stream.may_grow) return look_in_mailbox(pool) ? FOUND_MORE : FOUND_NOTHING;
  if (!job || job->group != group || !may_stream(job)) return MUST_LEAVE;
  run_listed(pool, runner, job);
  return RAN_A_JOB;
}

static void set_followed(sn__pool *pool, const sn__group *group) {
  sn__mailbox_open(&pool->stream.mailbox, group, &pool->finished);
  pool->ready.streamed = group;
}

void sn__stream_follow(sn__pool *pool, sn__runner *runner, sn__job *job) {
  sn__stream *stream = &pool->stream;
  sn__group *group = job->group;
  stream->may_grow = job->parent->state == SN__JOB_RUNNING;
  set_followed(pool, group);
  run_listed(pool, runner, job);
  uint64_t idle_ns = 0, steps = 0;
  for (step last = RAN_A_JOB; last != MUST_LEAVE && !pool->callbacks.first;) {
    if (last == RAN_A_JOB && !sn__pace_holds(&runner->pace) && !stream->is_eager) break;
    idle_ns = last == FOUND_NOTHING ? idle_ns + FILLING_NS : 0;
    if (idle_ns > pool->spin_ns || idle_ns > MOST_IDLE_NS) break;
    if (++steps % SN__MAILBOX_SIZE == 0) sn__mailbox_check_returns(&stream->mailbox, &pool->finished);
    move_jobs(&pool->finished, &stream->skipped);
    last = take_step(pool, runner, group);
  }
  runner->pace.lead_ns = 0;
  set_followed(pool, NULL);
  sn__stream_drain(pool);
  move_jobs(&pool->finished, &stream->skipped);
}
