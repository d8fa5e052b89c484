#include "scheduler/fence.h"

#include <limits.h>
#include <sennet/fence.h>

static sn__failure bad_argument = {.code = SN_ERROR_ARGUMENT,
                                   .message = "a handle is NULL, or does not belong in this call"};

sn_fence sn__fence_out_of_memory = {.signal = {.status = SN_ERROR_OUT_OF_MEMORY},
                                    .job = {.failure = &sn__out_of_memory}};
sn_fence sn__fence_bad_argument = {.signal = {.status = SN_ERROR_ARGUMENT},
                                   .job = {.failure = &bad_argument}};

static sn_fence *fence_of(sn__job *job) {
  return SN__CONTAINER(job, sn_fence, job);
}

static sn_fence *member_at(const sn_fence *fence, int index) {
  return SN__CONTAINER(fence->accesses[index].resource, sn_fence, done);
}

static void count_scope(sn__pool *pool, int priority, int change) {
  for (int level = 0; level <= priority; level++) pool->scopes[level] += (size_t)change;
  const bool has_many = pool->scopes[0] > 1;
  if (has_many != atomic_load_explicit(&pool->has_many_scopes, memory_order_relaxed))
    atomic_store_explicit(&pool->has_many_scopes, has_many, memory_order_relaxed);
}

static void fence_finished(sn__job *job) {
  sn_fence *fence = fence_of(job);
  if (fence->group) count_scope(fence->pool, fence->group->priority, -1);
  sn__signal_set(fence->pool, &fence->signal, job->failure ? job->failure->code : SN_OK);
}

static void describe_fence(const sn__job *job, sn__slice *slice) {
  const sn_fence *fence = SN__CONTAINER(job, sn_fence, job);
  sn__copy_name(slice->name, sizeof slice->name, fence->event_label ? "event" : "fence");
  sn__copy_name(slice->node, sizeof slice->node, fence->event_label);
}

static void fence_retire(sn__job *job) {
  sn_fence *fence = fence_of(job);
  if (fence->group) sn__failure_release(fence->group->barrier_failure);
  for (int i = 1; fence->combined && i < job->access_count; i++) sn_fence_release(member_at(fence, i));
  sn_fence_release(fence);
}

static const sn__job_type fence_type = {
    .describe = describe_fence, .is_wait = true, .finished = fence_finished, .retire = fence_retire};

sn_fence *sn__fence_new(sn__pool *pool, int access_count, size_t extra_bytes) {
  sn_fence *fence =
      sn__calloc(&pool->heap, 1, sizeof *fence + (size_t)access_count * sizeof(sn__access) + extra_bytes);
  if (!fence) return NULL;
  sn__pool_retain(pool);
  fence->signal.status = SN_PENDING;
  fence->references = 2;
  fence->pool = pool;
  fence->accesses[0] = (sn__access){.resource = &fence->done, .mode = SN__WRITES | SN__CREATES};
  fence->job.type = &fence_type;
  fence->job.group = &pool->own;
  fence->job.accesses = fence->accesses;
  fence->job.access_count = access_count;
  fence->job.flags = SN__JOB_KEEPS_FAILURE;
  return fence;
}

sn_fence *sn__fence_begin_group(sn__pool *pool, const char *label, int priority, bool *full) {
  sn_fence *fence = sn__fence_new(pool, 1, sizeof(sn__group));
  if (!fence) return NULL;
  sn__group *group = (sn__group *)(void *)&fence->accesses[1];
  fence->group = group;
  fence->job.group = group;
  sn__copy_name(group->label, sizeof group->label, label);
  if (sn__trace_is_on(&pool->trace)) fence->job.ready_ns = uv_hrtime();
  fence->job.priority = (unsigned char)priority;
  sn__pool_lock(pool);
  *full = pool->scopes[priority] >= pool->max_scopes;
  count_scope(pool, priority, 1);
  sn__group_init(group, ++pool->last_group_id, priority);
  sn__graph_add_root(&fence->job);
  sn__pool_unlock(pool);
  return fence;
}

void sn__fence_end_group(sn_fence *fence, sn__failure *failure) {
  sn__pool_lock(fence->pool);
  if (failure) {
    sn__failure_release(fence->job.failure);
    fence->job.failure = failure;
  }
  sn__job_let_go(fence->pool, &fence->job);
  sn__pool_unlock(fence->pool);
}

sn_fence *sn__fence_snapshot(sn__pool *pool, sn__order *resource, unsigned mode) {
  sn_fence *fence = sn__fence_new(pool, 2, 0);
  if (!fence) return &sn__fence_out_of_memory;
  fence->accesses[1] = (sn__access){.resource = resource, .mode = (unsigned char)mode};
  sn__submit_job(pool, &fence->job);
  return fence;
}

sn_fence *sn_fence_all(sn_fence *const *fences, size_t count) {
  static sn_fence nothing_to_wait_for = {.signal = {.status = SN_OK}};
  if ((count > 0 && !fences) || count >= INT_MAX) return &sn__fence_bad_argument;
  sn__pool *pool = NULL;
  sn_fence *failed = &nothing_to_wait_for; /* or the first static fence with a failure */
  for (size_t i = 0; i < count; i++) {
    if (!fences[i] || (pool && fences[i]->pool && fences[i]->pool != pool)) return &sn__fence_bad_argument;
    if (fences[i]->pool)
      pool = fences[i]->pool;
    else if (!failed->job.failure)
      failed = fences[i];
  }
  if (!pool) return failed;
  sn_fence *all = sn__fence_new(pool, (int)count + 1, 0);
  if (!all) return &sn__fence_out_of_memory;
  all->combined = true;
  all->job.failure = failed->job.failure;
  all->job.access_count = 1;
  for (size_t i = 0; i < count; i++)
    if (fences[i]->pool)
      all->accesses[all->job.access_count++] =
          (sn__access){.resource = &sn_fence_retain(fences[i])->done, .mode = SN__READS};
  sn__submit_job(pool, &all->job);
  return all;
}

sn_fence *sn_fence_retain(sn_fence *fence) {
  if (fence && fence->pool) sn__retain(&fence->references);
  return fence;
}

void sn_fence_release(sn_fence *fence) {
  if (!fence || !fence->pool || !sn__release(&fence->references)) return;
  sn__pool *pool = fence->pool;
  sn__failure_release(fence->job.failure);
  sn__failure_release(fence->done.failure);
  sn__free(fence);
  sn__pool_release(pool);
}

sn_status sn_fence_poll(const sn_fence *fence) {
  return fence ? (sn_status)atomic_load_explicit(&fence->signal.status, memory_order_acquire)
               : SN_ERROR_ARGUMENT;
}

sn_status sn_fence_wait(sn_fence *fence, uint64_t timeout_ns) {
  if (!fence || !fence->pool) return sn_fence_poll(fence);
  const sn_status waited = sn__pool_wait(fence->pool, &fence->signal, fence->group, timeout_ns);
  return waited == SN_OK ? sn_fence_poll(fence) : waited;
}

sn_status sn_fence_help(sn_fence *fence, uint64_t timeout_ns) {
  if (!fence || !fence->pool) return sn_fence_poll(fence);
  const sn_status waited = sn__pool_help(fence->pool, &fence->signal, fence->group, timeout_ns);
  return waited == SN_OK ? sn_fence_poll(fence) : waited;
}

const char *sn_fence_message(const sn_fence *fence) {
  if (!fence) return bad_argument.message;
  sn_status status = sn_fence_poll(fence);
  return status == SN_OK || status == SN_PENDING ? "" : fence->job.failure->message;
}

/* Finds the unfinished scopes behind a fence. Cancelling one can finish others, so that comes afterwards. */
static void gather_scopes(sn_fence *fence, sn__list *scopes) {
  sn__list unvisited = {0};
  if (sn_fence_poll(fence) != SN_PENDING || fence->cancelled) return;
  /* A fence's job has no parent, so its sibling link is free for these lists. */
  fence->cancelled = true;
  sn__list_append(&unvisited, &fence->job.sibling);
  while (unvisited.first) {
    sn__link *link = sn__list_take(&unvisited);
    fence = fence_of(SN__CONTAINER(link, sn__job, sibling));
    if (fence->group) sn__list_append(scopes, link);
    for (int i = 1; fence->combined && i < fence->job.access_count; i++) {
      sn_fence *member = member_at(fence, i);
      if (sn_fence_poll(member) != SN_PENDING || member->cancelled) continue;
      member->cancelled = true;
      sn__list_append(&unvisited, &member->job.sibling);
    }
  }
}

void sn_fence_cancel(sn_fence *fence) {
  if (sn_fence_poll(fence) != SN_PENDING) return;
  sn__list scopes = {0};
  sn__pool_lock(fence->pool);
  gather_scopes(fence, &scopes);
  SN__LIST_EACH(link, &scopes) {
    sn__job *root = SN__CONTAINER(link, sn__job, sibling);
    if (root->holds == 0) continue;
    if (!root->failure) root->failure = &sn__cancelled;
    sn__graph_cancel(fence->pool, root->group);
  }
  sn__pool_unlock(fence->pool);
}

void sn_fence_progress(sn_fence *fence, uint64_t *finished, uint64_t *known) {
  uint64_t counts[2] = {sn_fence_poll(fence) != SN_PENDING, 1};
  if (fence && fence->group) {
    sn__pool_lock(fence->pool);
    counts[0] = fence->group->finished;
    counts[1] = fence->group->known;
    sn__pool_unlock(fence->pool);
  }
  if (finished) *finished = counts[0];
  if (known) *known = counts[1];
}

static void init_watcher(sn_fence *fence, sn__watcher *watcher, const sn__job_type *type, unsigned flags) {
  *watcher = (sn__watcher){
      .job = {.type = type,
              .group = &fence->pool->own,
              .accesses = &watcher->access,
              .access_count = 1,
              .flags = (unsigned short)flags},
      .access = {.resource = &fence->done, .mode = SN__READS},
      .fence = fence,
  };
}

void sn__fence_watch(sn_fence *fence, sn__watcher *watcher, const sn__job_type *type) {
  init_watcher(sn_fence_retain(fence), watcher, type, 0);
  sn__submit_job(fence->pool, &watcher->job);
}

typedef struct callback_job {
  sn__watcher watcher;
  sn_done_fn function;
  void *user;
} callback_job;

static void deliver(sn__job *job) {
  callback_job *self = SN__CONTAINER(job, callback_job, watcher.job);
  sn_fence *fence = self->watcher.fence;
  self->function(fence, self->user);
  sn__free(self);
  sn_fence_release(fence);
}

sn_status sn_fence_on_done(sn_fence *fence, sn_done_fn callback, void *user) {
  static const sn__job_type type = {.retire = deliver};
  if (!fence || !callback) return SN_ERROR_ARGUMENT;
  /* A static fence has no pool to call from, and a destroyed runtime has no thread. */
  sn__pool *pool = fence->pool;
  if (!pool) return fence->job.failure ? fence->job.failure->code : SN_ERROR_ARGUMENT;
  callback_job *self = sn__alloc(&pool->heap, sizeof *self);
  if (!self) return SN_ERROR_OUT_OF_MEMORY;
  self->function = callback;
  self->user = user;
  init_watcher(fence, &self->watcher, &type, SN__JOB_RETIRES_HOST);
  if (fence->group)
    self->watcher.job.callback_delay = (unsigned char)(SN__PRIORITIES - 1 - fence->group->priority);
  sn__pool_lock(pool);
  bool closed = pool->closed;
  if (closed) {
    sn__free(self);
  } else {
    sn_fence_retain(fence);
    sn__graph_add(pool, &self->watcher.job);
  }
  sn__pool_unlock(pool);
  return closed ? SN_CANCELLED : SN_OK;
}
