/* A pin is a job that the host holds: it is granted like any other, and finishes when the host lets go. */
#include "memory/tensor.h"
#include "scheduler/order.h"

#include <stdio.h>

struct sn_pin {
  sn__job job;
  sn__access access;
  sn__signal granted;
  bool waits;             /* it could not be granted at once */
  _Atomic int references; /* the host's and the job's */
  sn__pool *pool;
  sn_tensor *tensor;
  char label[SN__LABEL_BYTES]; /* guarded by the pool's lock */
                               /* For a pin that is granted by callback. */
  sn_pin_fn callback;
  void *user;
  sn__job delivery;
};

static void unreference(sn_pin *pin) {
  if (!sn__release(&pin->references)) return;
  sn_tensor *tensor = pin->tensor;
  sn__failure_release(pin->job.failure);
  sn__free(pin);
  sn_tensor_release(tensor);
}

static void pin_granted(sn__job *job) {
  sn_pin *pin = SN__CONTAINER(job, sn_pin, job);
  /* A closing pool lets go of every pin, so the one that this waited for may still be in use. */
  if (pin->waits && !job->failure && sn__job_is_cancelled(pin->pool, job)) {
    job->failure = &sn__cancelled;
    job->flags |= SN__JOB_INERT;
  }
  sn__signal_set(pin->pool, &pin->granted, SN_OK);
  if (pin->callback) sn__graph_queue_callback(pin->pool, &pin->delivery);
}

/* The host may still be writing. The job's own failure is left alone, as the host reads it without the lock.
 */
static void pin_abandoned(sn__job *job) {
  const sn_pin *pin = SN__CONTAINER(job, sn_pin, job);
  if (!(pin->access.mode & SN__WRITES)) return;
  job->flags |= SN__JOB_INERT;
  sn__failure_release(pin->access.resource->failure);
  pin->access.resource->failure = &sn__cancelled;
}

static void describe_pin(const sn__job *job, sn__slice *slice) {
  const sn_pin *pin = SN__CONTAINER(job, sn_pin, job);
  sn__copy_name(slice->name, sizeof slice->name, "pin");
  snprintf(slice->node, sizeof slice->node, "%s%s%s", pin->access.mode & SN__WRITES ? "write" : "read",
           pin->label[0] ? " " : "", pin->label);
}

static void pin_retire(sn__job *job) {
  unreference(SN__CONTAINER(job, sn_pin, job));
}

/* Takes over the failure, which may be NULL. A pin that was never `used` leaves the tensor as it found it. */
static void let_go(sn_pin *pin, bool used, sn__failure *failure) {
  sn__pool_lock(pin->pool);
  if (pin->job.state != SN__JOB_FINISHING) {
    if (!used) pin->job.flags |= SN__JOB_INERT;
    if (failure) sn__failure_keep_first(&pin->job.failure, sn__failure_retain(failure));
    sn__job_let_go(pin->pool, &pin->job);
  }
  sn__pool_unlock(pin->pool);
  sn__failure_release(failure);
  unreference(pin);
}

/* Takes a place in the order, unless that would mean a wait which is not allowed, or a callback in a closing
 * pool, where those must come to an end. A pin that does not join is freed. */
static bool join_order(sn_pin *pin, bool may_wait) {
  sn__pool *pool = pin->pool;
  sn_tensor *tensor = pin->tensor;
  sn__pool_lock(pool);
  pin->waits = !sn__order_admits(pin->access.resource, pin->access.mode);
  const bool joins = (may_wait || !pin->waits) && !(pin->callback && pool->closing);
  if (joins) sn__graph_add(pool, &pin->job);
  sn__pool_unlock(pool);
  if (joins) return true;
  sn__free(pin);
  sn_tensor_release(tensor);
  return false;
}

/* A tensor whose writer failed has no storage, and perhaps no shape. */
static sn_status check_granted(sn_pin *pin, sn_error *error) {
  if (pin->job.failure) return sn__failure_report(pin->job.failure, error);
  if (!sn__tensor_is_known(pin->tensor))
    return sn__error(error, SN_ERROR_SHAPE,
                     "the tensor has no shape, since the job that was to write it failed");
  sn__buffer *buffer = pin->tensor->buffer;
  sn__failure *failure =
      pin->access.mode & SN__WRITES ? sn__buffer_bind(buffer, true) : sn__buffer_make_dense(buffer);
  sn_status status = sn__failure_report(failure, error);
  sn__failure_release(failure);
  return status;
}

static sn_status check_request(const sn_tensor *tensor, sn_access access, sn_error *error) {
  if (!tensor) return sn__error(error, SN_ERROR_ARGUMENT, "the tensor to pin is NULL");
  if (access < SN_READ || access > SN_READ_WRITE)
    return sn__error(error, SN_ERROR_ARGUMENT, "%d is not an access", (int)access);
  const char *refusal = access == SN_READ ? NULL : sn__buffer_refuses_writes(tensor->buffer);
  return refusal ? sn__error(error, SN_ERROR_ARGUMENT, "cannot write to a tensor that %s", refusal) : SN_OK;
}

static sn_pin *pin_new(sn_tensor *tensor, sn_access access, sn_error *error) {
  static const sn__job_type type = {.describe = describe_pin,
                                    .is_wait = true,
                                    .granted = pin_granted,
                                    .abandoned = pin_abandoned,
                                    .retire = pin_retire};
  if (check_request(tensor, access, error) != SN_OK) return NULL;
  sn__pool *pool = &tensor->buffer->runtime->pool;
  sn_pin *pin = sn__alloc(&pool->heap, sizeof *pin);
  if (!pin) {
    sn__failure_report(&sn__out_of_memory, error);
    return NULL;
  }
  *pin = (sn_pin){
      .job = {.type = &type,
              .group = &pool->own,
              .accesses = &pin->access,
              .access_count = 1,
              .flags = SN__JOB_HELD | SN__JOB_KEEPS_FAILURE},
      .granted = {.status = SN_PENDING},
      .references = 2,
      .pool = pool,
      .tensor = sn_tensor_retain(tensor),
  };
  sn__tensor_access(&pin->access, tensor, access);
  return pin;
}

sn_pin *sn_tensor_pin(sn_tensor *tensor, sn_access access, uint64_t timeout_ns, sn_error *error) {
  sn_pin *pin = pin_new(tensor, access, error);
  if (!pin) return NULL;
  const bool joined = join_order(pin, timeout_ns > 0 && !sn__this_thread.inside_job);
  if (joined && sn__pool_wait(pin->pool, &pin->granted, NULL, timeout_ns) == SN_OK) {
    if (check_granted(pin, error) == SN_OK) return pin;
  } else if (!joined && timeout_ns > 0) {
    sn__error(error, SN_ERROR_WOULD_BLOCK, "the tensor is in use, and a job or callback cannot wait for it");
  } else {
    sn__error(error, SN_ERROR_TIMEOUT, "the tensor was still in use when the time ran out");
  }
  if (joined) let_go(pin, false, NULL);
  return NULL;
}

static void deliver(sn__job *delivery) {
  sn_pin *pin = SN__CONTAINER(delivery, sn_pin, delivery);
  sn_error error;
  if (check_granted(pin, &error) == SN_OK) {
    pin->callback(pin, NULL, pin->user);
    return;
  }
  pin->callback(NULL, &error, pin->user);
  let_go(pin, false, NULL);
}

sn_status sn_tensor_pin_async(sn_tensor *tensor, sn_access access, sn_pin_fn granted, void *user,
                              sn_error *error) {
  static const sn__job_type type = {.retire = deliver};
  sn_error cause;
  if (!granted) return sn__error(error, SN_ERROR_ARGUMENT, "the pin's callback is NULL");
  sn_pin *pin = pin_new(tensor, access, &cause);
  if (!pin) return sn__error(error, cause.code, "%s", cause.message);
  pin->callback = granted;
  pin->user = user;
  pin->delivery.type = &type;
  return join_order(pin, true) ? SN_OK : sn__failure_report(&sn__cancelled, error);
}

void *sn_pin_data(const sn_pin *pin) {
  return pin ? sn__tensor_data(pin->tensor) : NULL;
}

void sn_pin_set_label(sn_pin *pin, const char *label) {
  if (!pin) return;
  sn__pool_lock(pin->pool);
  sn__copy_name(pin->label, sizeof pin->label, label);
  sn__pool_unlock(pin->pool);
}

void sn_pin_release(sn_pin *pin) {
  if (pin) let_go(pin, true, NULL);
}

void sn_pin_fail(sn_pin *pin, const char *message) {
  if (!pin) return;
  let_go(pin, true,
         sn__failure_new(&pin->pool->heap, SN_ERROR_JOB, "%s", message ? message : "a pin failed"));
}
