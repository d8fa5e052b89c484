/* Submits a binding's steps as jobs. */
#include "model/steps.h"

/* Each batch takes the pool's lock once, and holds it for a few microseconds. */
enum { STEPS_PER_BATCH = 24 };

static sn_tensor *part_of_target(sn_scope *scope, const sn__step *step, sn_tensor **slots) {
  const sn__operand *result = &step->op->out[0];
  sn_tensor **whole = &slots[step->target_slot];
  if (!*whole) *whole = sn__tensor_new(scope->runtime, result->given, step->target_shape);
  if (!*whole || step->target_slot == step->out[0].slot) return *whole;
  return sn__tensor_view(*whole, step->target_offset, &result->shape);
}

static void launch_unplanned(sn_scope *scope, const sn__op *op, sn_tensor *const *in, sn_tensor **out) {
  scope->node = op->node;
  const bool done =
      sn__dispatch(scope, op->cls, op->params, op->params_size, in, op->input_count, out, op->output_count);
  for (int i = 0; i < op->output_count; i++) out[i] = done ? sn_tensor_retain(out[i]) : NULL;
  scope->node = NULL;
}

/* Leaves a reference, or NULL, in each of `out`. */
static void launch_step(sn_scope *scope, const sn__step *step, sn_tensor **slots, sn_tensor *const *in,
                        sn_tensor **out) {
  sn__op *op = step->op;
  if (!op->planned) {
    launch_unplanned(scope, op, in, out);
    return;
  }
  if (op->cls->launch) {
    op->cls->launch(op, scope, in);
    return;
  }
  const bool has_target = step->target_slot != SN__NO_SLOT;
  if (op->view_offset >= 0 && !step->assembled)
    out[0] = sn__tensor_view(in[0], op->view_offset, &op->out[0].shape);
  else if (has_target)
    out[0] = part_of_target(scope, step, slots);
  if ((op->view_offset >= 0 || has_target) && !out[0])
    sn__scope_lacks_memory(scope);
  else if (op->view_offset < 0 && !step->assembled)
    sn__launch_bound(scope, op, in, out);
}

/* The job of an unplanned op, or of the host's, holds references of its own, and may drop them on any thread
 * at any time. If that ended a buffer, its free job would get ahead of the steps that are still in this
 * thread's batch. */
static void release_slot(const sn__steps *steps, sn_tensor **slot) {
  const sn_tensor *x = *slot;
  if (x && steps->shares_tensors && (x->references > 1 || x->buffer->references > 1)) sn__batch_flush();
  sn_tensor_release(*slot);
  *slot = NULL;
}

bool sn__steps_launch(const sn__steps *steps, sn_scope *scope, sn_tensor *const *inputs,
                      sn_tensor **outputs) {
  sn__pool *pool = &scope->runtime->pool;
  sn_tensor **slots =
      sn__calloc(&pool->heap, (size_t)steps->slot_count + (size_t)steps->widest, sizeof(sn_tensor *));
  if (!slots) return sn__scope_lacks_memory(scope);
  for (int i = 0; i < steps->input_count; i++) slots[i] = inputs[i];
  sn__pool *outer = sn__batch_begin(pool);
  for (size_t index = 0; index < steps->count && !scope->failure; index++) {
    const sn__step *step = &steps->items[index];
    const int input_count = step->op->input_count, count = input_count + step->op->output_count;
    sn_tensor **in = slots + steps->slot_count, **out = in + input_count;
    for (int i = 0; i < count; i++) in[i] = i < input_count ? sn__use_tensor(&step->in[i], slots) : NULL;
    launch_step(scope, step, slots, in, out);
    for (int i = input_count; i < count; i++) slots[step->in[i].slot] = in[i];
    for (int i = 0; i < count; i++)
      if (step->in[i].is_last) release_slot(steps, &slots[step->in[i].slot]);
    /* The first step of many goes at once, for another thread to start on. */
    if (index % STEPS_PER_BATCH == 0 && (index > 0 || step->op->cycles > SN__SMALL_JOB_CYCLES))
      sn__batch_flush();
    if (sn__job_is_cancelled(pool, scope->parent)) sn__scope_fail(scope, &sn__cancelled);
  }
  sn__batch_end(outer);
  for (int i = 0; i < steps->output_count && !scope->failure; i++)
    outputs[i] = sn__scope_adopt(scope, sn_tensor_retain(sn__use_tensor(&steps->outputs[i], slots)));
  for (int i = steps->input_count; i < steps->slot_count; i++) sn_tensor_release(slots[i]);
  sn__free((void *)slots);
  return !scope->failure;
}
