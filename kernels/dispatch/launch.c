/* The chain of jobs around an op: widen, pack, compute, narrow, and free what was only needed in between. */
#include "kernels/dispatch/dispatch.h"

#include <string.h>

typedef enum manner { AS_JOBS, AS_JOBS_ON_BOUND_CONSTANTS, AT_ONCE } manner;

static bool chain(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs, manner how);

static sn_tensor *new_result(sn_scope *scope, sn_dtype dtype, const sn_shape *shape, bool lasting) {
  sn_tensor *result = sn__tensor_new(scope->runtime, dtype, shape);
  if (!result) return sn__scope_fail(scope, &sn__out_of_memory);
  result->buffer->lasting = lasting && result->buffer->bytes > SN__SMALLEST_LASTING;
  return result;
}

/* Runs a planned op of one input and one result, and returns the result or NULL. */
static sn_tensor *apply(sn_scope *scope, sn__op *op, sn_tensor *x, bool at_once, bool lasting) {
  if (op->view_offset >= 0) {
    sn_tensor *view = sn__tensor_view(x, op->view_offset, &op->out[0].shape);
    return view ? view : sn__scope_fail(scope, &sn__out_of_memory);
  }
  sn_tensor *result = new_result(scope, op->out[0].given, &op->out[0].shape, lasting);
  if (result && chain(scope, op, &x, &result, at_once ? AT_ONCE : AS_JOBS)) return result;
  sn_tensor_release(result);
  return NULL;
}

static void release_attached(void *tensor) {
  sn_tensor_release(tensor);
}

/* The job belongs to the runtime, so that no scope's cancellation reaches what every scope shares. */
static sn_tensor *derive_for_runtime(sn_scope *scope, sn__op *op, sn_tensor *constant) {
  sn_scope own;
  sn__scope_open(&own, scope->runtime);
  own.priority = scope->priority;
  sn_tensor *derived = apply(&own, op, constant, false, true);
  sn__batch_flush(); /* before any other thread can find the result */
  if (derived) derived->buffer->constant = true;
  sn__failure *failure = sn__scope_close(&own);
  return failure ? sn__scope_fail(scope, failure) : derived;
}

static bool has_failed(sn_tensor *derived) {
  return !sn__buffer_is_settled(derived->buffer) && sn__buffer_status(derived->buffer, NULL) > SN_PENDING;
}

/* The result stays with the constant's buffer, under a key of the op and the view. An op whose parameters do
 * not fit the key runs on each use. */
static sn_tensor *derive_once(sn_scope *scope, sn__op *op, sn_tensor *constant) {
  struct {
    const sn__op_class *cls;
    int64_t offset, rank, dims[SN_MAX_RANK];
    char params[256];
  } key;
  if (op->view_offset >= 0 || op->params_size > sizeof key.params)
    return apply(scope, op, constant, false, false);
  key.cls = op->cls;
  key.offset = (int64_t)constant->offset;
  key.rank = constant->shape.rank;
  memcpy(key.dims, constant->shape.dims, sizeof key.dims);
  memcpy(key.params, op->params, op->params_size);

  sn_tensor *derived = NULL;
  sn__lock(&scope->runtime->attachment_lock);
  sn__attachment *kept =
      sn__buffer_attachment(constant->buffer, &key, sizeof key - sizeof key.params + op->params_size);
  if (kept) {
    if (!kept->value || has_failed(kept->value)) {
      sn_tensor_release(kept->value);
      kept->value = derive_for_runtime(scope, op, constant);
      kept->destroy = release_attached;
    }
    derived = sn_tensor_retain(kept->value);
  }
  sn__unlock(&scope->runtime->attachment_lock);
  return kept ? derived : sn__scope_fail(scope, &sn__out_of_memory);
}

/* The runtime's job queues behind every write to the constant. A child must not wait for one that was
 * submitted after its parent, since that write waits for the child. */
static bool may_derive_once(const sn_scope *scope, sn_tensor *x) {
  return sn__tensor_is_constant(x) && (sn__buffer_is_settled(x->buffer) || !sn__scope_parent_mode(scope, x));
}

/* Drops an operand whose jobs have been submitted. What was derived from a constant is shared, and if its job
 * fails, another thread may drop the last reference. So the jobs must leave this thread's batch first, or the
 * free job could get ahead of them. */
static void release_operand(sn_tensor *x) {
  if (x && sn__tensor_is_constant(x) && !x->buffer->settled) sn__batch_flush();
  sn_tensor_release(x);
}

/* Takes over the reference to `x`. */
static sn_tensor *derive(sn_scope *scope, sn__op *op, sn_tensor *x, bool at_once) {
  bool once = !at_once && may_derive_once(scope, x);
  sn_tensor *derived = once ? derive_once(scope, op, x) : apply(scope, op, x, at_once, false);
  release_operand(x);
  return derived;
}

static sn_tensor *input_for_run(sn_scope *scope, sn__op *op, int index, sn_tensor *x, bool at_once) {
  const sn__operand *operand = &op->in[index];
  x = sn_tensor_retain(x);
  if (operand->dtype != operand->given) {
    sn__op *widen = sn__cast_op(op, &operand->shape, operand->given, operand->dtype);
    if (!widen) sn_tensor_release(x);
    x = widen ? derive(scope, widen, x, at_once) : sn__scope_fail(scope, &sn__out_of_memory);
    sn__op_release(widen);
  }
  return x && operand->pack ? derive(scope, operand->pack, x, at_once) : x;
}

static bool narrow(sn_scope *scope, const sn__op *op, int index, sn_tensor *wide, sn_tensor *result,
                   bool at_once) {
  const sn__operand *operand = &op->out[index];
  sn__op *cast = sn__cast_op(op, &operand->shape, operand->dtype, operand->given);
  if (!cast) return sn__scope_lacks_memory(scope);
  bool done = sn__compute(scope, cast, &wide, &result, at_once);
  sn__op_release(cast);
  return done;
}

static bool is_converted(const sn__operand *operand) {
  return operand->dtype != operand->given || operand->pack;
}

static bool must_convert(const sn__operand *input, manner how) {
  return is_converted(input) && !(input->constant && how == AS_JOBS_ON_BOUND_CONSTANTS);
}

static bool chain(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs, manner how) {
  const bool at_once = how == AT_ONCE;
  sn__tensor_list seen;
  if (!sn__list_open(&seen, scope, (size_t)op->input_count + (size_t)op->output_count)) return false;
  sn_tensor **in = seen.items, **out = in + op->input_count;
  bool done = true;
  for (int i = 0; done && i < op->input_count; i++) {
    in[i] = must_convert(&op->in[i], how) ? input_for_run(scope, op, i, inputs[i], at_once) : inputs[i];
    done = in[i] || !inputs[i];
  }
  for (int i = 0; done && i < op->output_count; i++) {
    const sn__operand *result = &op->out[i];
    if (!outputs[i]) outputs[i] = new_result(scope, result->given, &result->shape, false);
    out[i] = is_converted(result) ? new_result(scope, result->dtype, &result->shape, false) : outputs[i];
    done = outputs[i] && out[i];
  }
  done = done && sn__compute(scope, op, in, out, at_once);
  for (int i = 0; i < op->input_count; i++)
    if (must_convert(&op->in[i], how)) release_operand(in[i]);
  for (int i = 0; i < op->output_count; i++) {
    if (!is_converted(&op->out[i])) continue;
    done = done && narrow(scope, op, i, out[i], outputs[i], at_once);
    sn_tensor_release(out[i]);
  }
  sn__list_close(&seen);
  return done;
}

bool sn__launch(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  return chain(scope, op, inputs, outputs, AS_JOBS);
}

bool sn__launch_bound(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  return chain(scope, op, inputs, outputs, AS_JOBS_ON_BOUND_CONSTANTS);
}

bool sn__evaluate(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  return chain(scope, op, inputs, outputs, AT_ONCE);
}
