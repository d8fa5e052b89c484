/* Ops whose shapes cannot be known yet. One job holds the op's place on all of its buffers. When the inputs
 * are ready it dispatches the op as its children, and a last child forwards each result to the tensor that
 * the caller was given. Model runs and loops work this way too, and may take several turns. */
#include "kernels/dispatch/dispatch.h"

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

static sn_tensor *new_pending(sn_scope *scope) {
  return sn__scope_adopt(scope, sn__tensor_new(scope->runtime, SN_DTYPE_NONE, NULL));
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
    sn_tensor *copy = at_risk ? new_pending(nursery) : NULL;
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
  for (int i = 0; i < op->output_count; i++) {
    if (!outputs[i]) outputs[i] = new_pending(scope);
    if (!outputs[i]) return false;
  }
  int count = op->input_count + op->output_count;
  deferred_job *self = sn__alloc(sn__runtime_heap(scope->runtime),
                                 sizeof *self + (size_t)count * (sizeof(sn__access) + sizeof(sn_tensor *)));
  if (!self) return sn__scope_lacks_memory(scope);
  self->op = sn__op_retain(op);
  self->tensors = (sn_tensor **)(void *)&self->accesses[count];
  self->job = (sn__job){.type = &type,
                        .accesses = self->accesses,
                        .tiles = {.count = 1, .most = 1},
                        .flags = flags_for(op->cls)};
  for (int i = 0; i < count; i++) {
    bool is_input = i < op->input_count;
    sn_tensor *tensor = is_input ? inputs[i] : outputs[i - op->input_count];
    self->tensors[i] = sn_tensor_retain(tensor);
    if (tensor)
      sn__tensor_access(&self->accesses[self->job.access_count++], tensor,
                        is_input ? sn__op_access(op, i) : SN_WRITE);
  }
  sn__scope_submit(scope, &self->job);
  return true;
}
