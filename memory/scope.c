#include "memory/scope.h"
#include "scheduler/fence.h"
#include "scheduler/order.h"

void sn__scope_open(sn_scope *scope, sn_runtime *runtime) {
  *scope = (sn_scope){.base = scope, .runtime = runtime, .group = &runtime->pool.own};
}

void sn__scope_open_nursery(sn_scope *scope, sn_runtime *runtime, sn__job *parent) {
  sn__scope_open(scope, runtime);
  scope->group = parent->group;
  scope->parent = parent;
  scope->priority = sn__job_priority(parent);
  scope->is_nursery = true;
  if (parent->access_count == 0 || (parent->tiles.count == 1 && parent->lent_orders)) return;
  sn__order *orders = sn__calloc(sn__runtime_heap(runtime), (size_t)parent->access_count, sizeof *orders);
  if (!orders) {
    scope->failure = &sn__out_of_memory;
    return;
  }
  /* Another of the job's tiles may have come first. */
  sn__pool_lock(&runtime->pool);
  if (parent->lent_orders)
    sn__free(orders);
  else
    sn__order_lend(parent, orders);
  sn__pool_unlock(&runtime->pool);
}

sn__failure *sn__scope_close(sn_scope *scope) {
  for (size_t i = 0; i < scope->tensor_count; i++) {
    sn__buffer *buffer = scope->tensors[i]->buffer;
    if (scope->is_for_host && buffer->nursery == scope) buffer->nursery = NULL;
    sn_tensor_release(scope->tensors[i]);
  }
  sn__free(scope->tensors);
  for (sn_scope *stand_in = scope->next_stand_in, *next; stand_in; stand_in = next) {
    next = stand_in->next_stand_in;
    sn_tensor_release(stand_in->into);
    sn__free(stand_in);
  }
  return scope->failure;
}

static sn__failure *read_options(sn__heap *heap, sn_scope_options *settings,
                                 const sn_scope_options *options) {
  sn_error error;
  if (!sn__read_options(settings, sizeof *settings, options, &error))
    return sn__failure_new(heap, error.code, "%s", error.message);
  int priority = settings->priority;
  if (priority >= SN_PRIORITY_LOW && priority <= SN_PRIORITY_HIGH) return NULL;
  settings->priority = SN_PRIORITY_NORMAL;
  return sn__failure_new(heap, SN_ERROR_ARGUMENT, "%d is not a priority", priority);
}

sn_scope *sn_scope_begin(sn_runtime *runtime, const sn_scope_options *options) {
  static sn__failure queue_full = {.code = SN_ERROR_WOULD_BLOCK,
                                   .message = "the runtime's queue is full: max_scopes are unfinished"};
  sn_scope *scope = runtime ? sn__alloc(sn__runtime_heap(runtime), sizeof *scope) : NULL;
  if (!scope) return NULL;
  sn_scope_options settings;
  bool full;
  sn__scope_open(scope, runtime);
  scope->failure = read_options(sn__runtime_heap(runtime), &settings, options);
  scope->priority = settings.priority - SN_PRIORITY_LOW;
  scope->fence = sn__fence_begin_group(&runtime->pool, settings.label, scope->priority, &full);
  if (!scope->fence) {
    sn__failure_release(scope->failure);
    sn__free(scope);
    return NULL;
  }
  scope->group = scope->fence->group;
  scope->parent = &scope->fence->job;
  if (full) sn__scope_fail(scope, &queue_full);
  return scope;
}

sn_fence *sn_scope_end(sn_scope *scope) {
  if (!scope) return &sn__fence_out_of_memory;
  scope = scope->base;
  sn_fence *fence = scope->fence;
  if (!fence) return &sn__fence_bad_argument;
  sn__fence_end_group(fence, sn__scope_close(scope));
  sn__free(scope);
  return fence;
}

sn_status sn_scope_status(const sn_scope *scope, sn_error *error) {
  return sn__failure_report(scope ? scope->base->failure : &sn__out_of_memory, error);
}

sn_status sn_scope_after(sn_scope *scope, sn_fence *fence) {
  sn_scope *base = sn__scope_usable(scope);
  if (!base) return sn_scope_status(scope, NULL);
  sn__pool *pool = &base->runtime->pool;
  const char *fault = NULL;
  if (!fence || (fence->pool && fence->pool != pool))
    fault = "the fence is NULL, or belongs to another runtime";
  if (!base->fence) fault = "only a scope from sn_scope_begin can wait for a fence";
  sn__job *barrier = fault ? NULL : sn__barrier_new(pool, fence);
  if (barrier)
    sn__scope_submit(base, barrier);
  else
    sn__scope_fail(base,
                   fault ? sn__failure_new(&pool->heap, SN_ERROR_ARGUMENT, "%s", fault) : &sn__out_of_memory);
  return sn_scope_status(scope, NULL);
}

sn_scope *sn_into(sn_scope *scope, sn_tensor *destination) {
  sn_scope *base = sn__scope_usable(scope);
  if (!base) return scope;
  if (!sn__scope_may_use(base, destination, SN_WRITE, "into", "the destination")) return base;
  sn_scope *stand_in = sn__alloc(sn__runtime_heap(base->runtime), offsetof(sn_scope, runtime));
  if (!stand_in) {
    sn__scope_fail(base, &sn__out_of_memory);
    return base;
  }
  stand_in->base = base;
  stand_in->into = sn_tensor_retain(destination);
  stand_in->next_stand_in = base->next_stand_in;
  base->next_stand_in = stand_in;
  return stand_in;
}

sn_tensor *sn__scope_fail(sn_scope *scope, sn__failure *failure) {
  sn__failure_keep_first(&scope->base->failure, failure);
  return NULL;
}

sn_tensor *sn__scope_adopt(sn_scope *scope, sn_tensor *tensor) {
  if (!tensor ||
      !sn__grow(sn__runtime_heap(scope->runtime), &scope->tensors, scope->tensor_count, sizeof tensor)) {
    sn_tensor_release(tensor);
    return sn__scope_fail(scope, &sn__out_of_memory);
  }
  /* Only a new buffer has no other reference: a view's base, or a destination, is still held. */
  if (scope->is_for_host && tensor->references == 1 && tensor->buffer->references == 1)
    tensor->buffer->nursery = scope;
  scope->tensors[scope->tensor_count++] = tensor;
  return tensor;
}

/* A child that reached past its parent would come after jobs that were submitted later. */
static const char *refusal_for_child(const sn_scope *scope, sn__buffer *buffer, sn_access access) {
  unsigned mode = sn__order_mode(scope->parent, &buffer->order);
  if (access != SN_READ && mode && !(mode & SN__WRITES)) return "is only read by the parent job";
  if (mode || sn__buffer_is_settled(buffer) || buffer->nursery == scope) return NULL;
  return "is not among the parent job's tensors";
}

bool sn__scope_check_use(sn_scope *scope, sn_tensor *tensor, sn_access access, const char *who,
                         const char *what) {
  const char *refusal = NULL;
  if (!tensor)
    refusal = "is NULL";
  else if (!tensor->buffer || (scope->recorder && tensor->buffer->is_recorded))
    return true;
  else if (tensor->buffer->runtime != scope->runtime)
    refusal = "belongs to another runtime";
  else if (access != SN_READ && !(sn__scope_parent_mode(scope, tensor) & SN__WRITES))
    refusal = sn__buffer_refuses_writes(tensor->buffer);
  if (!refusal && scope->is_for_host) refusal = refusal_for_child(scope, tensor->buffer, access);
  if (!refusal) return true;
  sn__scope_fail(scope, sn__failure_new(sn__runtime_heap(scope->runtime), SN_ERROR_ARGUMENT, "%s: %s %s", who,
                                        what, refusal));
  return false;
}

unsigned sn__scope_parent_mode(const sn_scope *scope, const sn_tensor *tensor) {
  return scope->is_nursery && tensor->buffer ? sn__order_mode(scope->parent, &tensor->buffer->order) : 0;
}

const void *sn__scope_peek(const sn_scope *scope, sn_tensor *tensor) {
  if (scope->recorder) return scope->recorder->peek(scope, tensor);
  unsigned mode = sn__scope_parent_mode(scope, tensor);
  /* The library's nurseries write to their parent's tensors last, when every op has been planned. */
  bool is_stable = scope->is_for_host ? mode == SN__READS : mode & SN__READS;
  return is_stable ? sn__tensor_read(tensor) : sn__constant_data(tensor);
}
