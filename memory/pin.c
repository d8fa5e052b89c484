/* A pin is a job that the host holds: it is granted like any other, and finishes when the host lets go. */
#include "memory/tensor.h"
#include "scheduler/order.h"

struct sn_pin {
  sn__job job;
  sn__access access;
  sn__signal granted;
  bool waits;             /* it could not be granted at once */
  _Atomic int references; /* the host's and the job's */
  sn__pool *pool;
  sn_tensor *tensor;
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
}

static void pin_retire(sn__job *job) {
  unreference(SN__CONTAINER(job, sn_pin, job));
}

static void let_go(sn_pin *pin, bool unused) {
  sn__pool_lock(pin->pool);
  if (unused && pin->job.state != SN__JOB_FINISHING) pin->job.flags |= SN__JOB_INERT;
  sn__job_let_go(pin->pool, &pin->job);
  sn__pool_unlock(pin->pool);
  unreference(pin);
}

/* Takes a place in the order, unless that would mean a wait which is not allowed. */
static bool join_order(sn_pin *pin, bool may_wait) {
  sn__pool_lock(pin->pool);
  pin->waits = !sn__order_admits(pin->access.resource, pin->access.mode);
  bool joins = may_wait || !pin->waits;
  if (joins) sn__graph_add(pin->pool, &pin->job);
  sn__pool_unlock(pin->pool);
  return joins;
}

/* A tensor whose writer failed has no storage, and perhaps no shape. */
static sn_status check_granted(sn_pin *pin, sn_error *error) {
  if (pin->job.failure) return sn__failure_report(pin->job.failure, error);
  if (!sn__tensor_is_known(pin->tensor))
    return sn__error(error, SN_ERROR_SHAPE,
                     "the tensor has no shape, since the job that was to write it failed");
  sn__failure *failure = sn__buffer_bind(pin->tensor->buffer, true);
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

sn_pin *sn_tensor_pin(sn_tensor *tensor, sn_access access, uint64_t timeout_ns, sn_error *error) {
  static const sn__job_type type = {.granted = pin_granted, .retire = pin_retire};
  if (check_request(tensor, access, error) != SN_OK) return NULL;
  sn__pool *pool = &tensor->buffer->runtime->pool;
  sn_pin *pin = sn__alloc(&pool->heap, sizeof *pin);
  if (!pin) {
    sn__failure_report(&sn__out_of_memory, error);
    return NULL;
  }
  *pin = (sn_pin){
      .job = {&type, &pool->own, .accesses = &pin->access, .access_count = 1,
              .flags = SN__JOB_HELD | SN__JOB_KEEPS_FAILURE},
      .granted = {SN_PENDING},
      .references = 2,
      .pool = pool,
      .tensor = sn_tensor_retain(tensor),
  };
  sn__tensor_access(&pin->access, tensor, access);
  bool joined = join_order(pin, timeout_ns > 0 && !sn__inside_job());
  if (joined && sn__pool_wait(pool, &pin->granted, timeout_ns) == SN_OK) {
    if (check_granted(pin, error) == SN_OK) return pin;
  } else if (!joined && timeout_ns > 0) {
    sn__error(error, SN_ERROR_WOULD_BLOCK, "the tensor is in use, and a job or callback cannot wait for it");
  } else {
    sn__error(error, SN_ERROR_TIMEOUT, "the tensor was still in use when the time ran out");
  }
  if (joined) {
    let_go(pin, true);
  } else {
    sn__free(pin);
    sn_tensor_release(tensor);
  }
  return NULL;
}

void *sn_pin_data(const sn_pin *pin) {
  return pin ? sn__tensor_data(pin->tensor) : NULL;
}

void sn_pin_release(sn_pin *pin) {
  if (pin) let_go(pin, false);
}
