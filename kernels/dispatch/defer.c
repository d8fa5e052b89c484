/* Ops whose shapes cannot be known yet. One job holds the op's place on all of its buffers. When the inputs
 * are ready it dispatches the op as its children, and a last child forwards each result to the tensor that
 * the caller was given. Model runs and loops work this way too, and may take
 * several turns. */
#include "kernels/dispatch/dispatch.h"

#include <string.h>

typedef struct deferred_job {
  sn__job job;
  sn__op *op;
  sn_tensor **tensors; /* the inputs and then the outputs, each with a reference */
  sn__access accesses[];
} deferred_job;

static deferred_job *deferred_job_of(const sn__job *job) {
  return SN__CONTAINER(job, deferred_job, job);
}

static void describe(const sn__job *job, sn__slice *slice) {
  const sn__op *op = deferred_job_of(job)->op;
  slice->category = "op";
  sn__copy_name(slice->name, sizeof slice->name, op->cls->flags & SN__OP_DEFERS ? op->cls->name : "plan");
  sn__copy_name(slice->node, sizeof slice->node, op->node);
}

/* A result that is neither a constant nor one of the job's own tensors was made in this nursery, and nothing
 * will use it after the last time that it is forwarded. */
static bool may_move(const sn_scope *nursery, sn_tensor *const *results, int index, int count) {
  const sn__buffer *buffer = results[index]->buffer;
  if (buffer->constant || buffer->wrapped || sn__scope_parent_mode(nursery, results[index])) return false;
  for (int i = index + 1; i < count; i++)
    if (results[i]->buffer == buffer) return false;
  return true;
}

/* A result that shares a buffer with one of the destinations must be copied before any of them is written. */
static void protect_results(sn_scope *nursery, const sn__op *op, sn_tensor **results,
                            sn_tensor *const *outputs) {
  for (int i = 0; i < op->output_count && !nursery->failure; i++) {
    bool at_risk = false;
    const bool is_the_jobs = sn__scope_parent_mode(nursery, results[i]) & SN__WRITES;
    for (int k = 0; is_the_jobs && k < op->output_count; k++)
      at_risk |= results[i]->buffer == outputs[k]->buffer;
    sn_tensor *copy =
        at_risk ? sn__scope_adopt(nursery, sn__tensor_new(nursery->runtime, SN_DTYPE_NONE, NULL)) : NULL;
    if (copy && sn__forward(nursery, op, results[i], copy, false)) results[i] = copy;
  }
}

static void forward_results(const deferred_job *self, sn_scope *nursery, sn_tensor **results) {
  const sn__op *op = self->op;
  sn_tensor *const *outputs = self->tensors + op->input_count;
  sn__pool *outer = sn__batch_begin(&op->runtime->pool);
  protect_results(nursery, op, results, outputs);
  for (int i = 0; i < op->output_count && !nursery->failure; i++)
    sn__forward(nursery, op, results[i], outputs[i], may_move(nursery, results, i, op->output_count));
  sn__batch_end(outer);
}

static void run(sn__job *job, sn__turn *turn) {
  deferred_job *self = deferred_job_of(job);
  sn__op *op = self->op;
  sn_scope nursery;
  sn__tensor_list results;
  op->wants_turn = false;
  sn__scope_open_nursery(&nursery, op->runtime, job);
  if (!nursery.failure && sn__list_open(&results, &nursery, (size_t)op->output_count)) {
    if (sn__dispatch_now(&nursery, op, self->tensors, results.items) && !op->wants_turn)
      forward_results(self, &nursery, results.items);
    sn__list_close(&results);
  }
  turn->again = op->wants_turn;
  turn->failure = sn__scope_close(&nursery);
}

static unsigned short flags_for(const sn__op_class *cls) {
  if (cls->flags & SN__OP_EXPANDS_SLOWLY) return SN__JOB_LONG;
  return (cls->flags & SN__OP_DEFERS) && !(cls->flags & SN__OP_EXPANDS_QUICKLY) ? 0 : SN__JOB_SMALL;
}

static void retire(sn__job *job) {
  deferred_job *self = deferred_job_of(job);
  sn__op *op = self->op;
  for (int i = 0; i < op->input_count + op->output_count; i++) sn_tensor_release(self->tensors[i]);
  sn__free(job->lent_orders);
  sn__free(self);
  sn__op_release(op);
}

bool sn__defer(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  static const sn__job_type type = {.run = run, .describe = describe, .retire = retire};
  for (int i = 0; i < op->output_count; i++)
    if (!outputs[i] &&
        !(outputs[i] = sn__scope_adopt(scope, sn__tensor_new(scope->runtime, SN_DTYPE_NONE, NULL))))
      return false;
  int count = op->input_count + op->output_count;
  deferred_job *self = sn__alloc(sn__runtime_heap(scope->runtime),
                                 sizeof *self + (size_t)count * (sizeof(sn__access) + sizeof(sn_tensor *)));
  if (!self) return sn__scope_lacks_memory(scope);
  self->op = sn__op_retain(op);
  self->tensors = (sn_tensor **)(void *)&self->accesses[count];
  self->job = (sn__job){&type, .accesses = self->accesses, .tiles = {1, 1}, .flags = flags_for(op->cls)};
  for (int i = 0; i < count; i++) {
    bool is_input = i < op->input_count;
    sn_tensor *tensor = self->tensors[i] =
        sn_tensor_retain(is_input ? inputs[i] : outputs[i - op->input_count]);
    if (tensor)
      sn__tensor_access(&self->accesses[self->job.access_count++], tensor,
                        is_input ? sn__op_access(op, i) : SN_WRITE);
  }
  sn__scope_submit(scope, &self->job);
  return true;
}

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
      .job = {&type, .accesses = self->accesses, .access_count = 2, .tiles = {1, 1}, .flags = SN__JOB_SMALL},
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
