/* Waiting for the world outside: events, which the host completes, and barriers, with which a scope waits
 * for any fence. */
#include "scheduler/fence.h"

#include <sennet/fence.h>

/* An event is its fence, under a type that carries the duty to complete it. */
static sn_fence *fence_behind(sn_event *event) {
  return (sn_fence *)(void *)event;
}

sn_event *sn__event_new(sn__pool *pool, const char *label) {
  sn_fence *fence = sn__fence_new(pool, 1, SN__LABEL_BYTES);
  if (!fence) return NULL;
  char *copy = (char *)&fence->accesses[1];
  sn__copy_name(copy, SN__LABEL_BYTES, label);
  fence->event_label = copy;
  fence->job.flags |= SN__JOB_HELD;
  fence->job.failure = &sn__cancelled; /* unless the host comes before the pool closes */
  sn__pool_lock(pool);
  sn__graph_add(pool, &fence->job);
  sn__pool_unlock(pool);
  return (sn_event *)(void *)fence;
}

sn_fence *sn_event_fence(sn_event *event) {
  return event ? sn_fence_retain(fence_behind(event)) : &sn__fence_bad_argument;
}

static void end_event(sn_fence *fence, sn__failure *failure) {
  sn__pool_lock(fence->pool);
  if (fence->job.state == SN__JOB_GRANTED) {
    fence->job.failure = sn__failure_retain(failure);
    sn__job_let_go(fence->pool, &fence->job);
  }
  sn__pool_unlock(fence->pool);
  sn__failure_release(failure);
  sn_fence_release(fence);
}

void sn_event_complete(sn_event *event) {
  if (event) end_event(fence_behind(event), NULL);
}

void sn_event_fail(sn_event *event, const char *message) {
  if (!event) return;
  sn_fence *fence = fence_behind(event);
  end_event(fence,
            sn__failure_new(&fence->pool->heap, SN_ERROR_JOB, "%s", message ? message : "an event failed"));
}

typedef struct fence_barrier {
  sn__barrier barrier;
  sn__access access;
  sn_fence *fence;
} fence_barrier;

static void describe_barrier(const sn__job *job, sn__slice *slice) {
  const sn_fence *fence = SN__CONTAINER(job, fence_barrier, barrier.job)->fence;
  sn__copy_name(slice->name, sizeof slice->name, "wait");
  sn__copy_name(slice->node, sizeof slice->node, fence->group ? fence->group->label : fence->event_label);
}

static void retire_barrier(sn__job *job) {
  fence_barrier *self = SN__CONTAINER(job, fence_barrier, barrier.job);
  sn_fence *fence = self->fence;
  sn__free(self);
  sn_fence_release(fence);
}

sn__job *sn__barrier_new(sn__pool *pool, sn_fence *fence) {
  static const sn__job_type type = {.describe = describe_barrier, .is_wait = true, .retire = retire_barrier};
  fence_barrier *self = sn__alloc(&pool->heap, sizeof *self);
  if (!self) return NULL;
  *self = (fence_barrier){.access = {.resource = &fence->done, .mode = SN__READS},
                          .fence = sn_fence_retain(fence)};
  sn__job *job = &self->barrier.job;
  *job = (sn__job){.type = &type, .accesses = &self->access, .access_count = 1, .flags = SN__JOB_BARRIER};
  if (!fence->pool) { /* a static one, which is done */
    job->access_count = 0;
    job->failure = fence->job.failure;
  }
  return job;
}
