/* The job that hands a result to the tensor that the caller was given, by moving its storage or by a copy. */
#include "kernels/dispatch/dispatch.h"

#include <string.h>

typedef struct forward_job {
  sn__job job;
  sn__access accesses[2];
  sn_tensor *from, *to;
  const char *name;
  bool may_move;
} forward_job;

static forward_job *forward_job_of(const sn__job *job) {
  return SN__CONTAINER(job, forward_job, job);
}

static sn__failure *forward(const forward_job *self) {
  sn_tensor *from = self->from, *to = self->to;
  sn__buffer *source = from->buffer, *target = to->buffer;
  if (!sn__tensor_is_known(to)) {
    bool moves = self->may_move && from->offset == 0 && sn__tensor_bytes(from) == source->bytes;
    if (moves) {
      target->data = source->data;
      target->lasting = source->lasting;
      target->slabs = source->slabs;
      source->data = NULL;
      source->slabs = (sn__slabs){0};
    }
    sn__tensor_resolve(to, from->dtype, &from->shape);
    if (moves) return NULL;
  } else if (to->dtype != from->dtype || !sn__shape_equal(&to->shape, &from->shape)) {
    return sn__failure_new(
        sn__runtime_heap(target->runtime), to->dtype == from->dtype ? SN_ERROR_SHAPE : SN_ERROR_TYPE,
        "%s: the result is %s %s but the destination is %s %s", self->name, sn_dtype_name(from->dtype),
        sn__shape_text(&from->shape).text, sn_dtype_name(to->dtype), sn__shape_text(&to->shape).text);
  }
  sn__failure *failure = sn__buffer_make_dense(source);
  if (!failure) failure = sn__buffer_bind(target, false);
  if (!failure) memmove(sn__tensor_data(to), sn__tensor_data(from), sn__tensor_bytes(from));
  return failure;
}

static void run_forward(sn__job *job, sn__turn *turn) {
  turn->failure = forward(forward_job_of(job));
}

static void describe_forward(const sn__job *job, sn__slice *slice) {
  slice->category = "op";
  sn__copy_name(slice->name, sizeof slice->name, "result");
  sn__copy_name(slice->node, sizeof slice->node, forward_job_of(job)->name);
}

static void retire_forward(sn__job *job) {
  forward_job *self = forward_job_of(job);
  sn_tensor_release(self->from);
  sn_tensor_release(self->to);
  sn__free(self);
}

bool sn__forward(sn_scope *scope, const sn__op *op, sn_tensor *from, sn_tensor *to, bool may_move) {
  static const sn__job_type type = {
      .run = run_forward, .describe = describe_forward, .retire = retire_forward};
  forward_job *self = sn__alloc(sn__runtime_heap(scope->runtime), sizeof *self);
  if (!self) return sn__scope_lacks_memory(scope);
  *self = (forward_job){
      .job = {.type = &type,
              .accesses = self->accesses,
              .access_count = 2,
              .tiles = {.count = 1, .most = 1},
              .flags = SN__JOB_SMALL},
      .from = sn_tensor_retain(from),
      .to = sn_tensor_retain(to),
      .name = op->cls->name,
      .may_move = may_move,
  };
  sn__tensor_access(&self->accesses[0], from, may_move ? SN_READ_WRITE : SN_READ);
  sn__tensor_access(&self->accesses[1], to, SN_WRITE);
  sn__scope_submit(scope, &self->job);
  return true;
}
