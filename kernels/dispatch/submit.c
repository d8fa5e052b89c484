/* From an op's public function to a planned op, an expansion, or a job that will do either later. */
#include "kernels/dispatch/cast.h"
#include "kernels/dispatch/dispatch.h"

#include <stdio.h>
#include <string.h>

bool sn__list_open(sn__tensor_list *list, sn_scope *scope, size_t count) {
  if (count <= SN__SHORT_LIST)
    list->items = memset(list->in_place, 0, sizeof list->in_place);
  else
    list->items = sn__calloc(sn__runtime_heap(scope->runtime), count, sizeof *list->items);
  if (!list->items) return sn__scope_lacks_memory(scope);
  return true;
}

void sn__list_close(sn__tensor_list *list) {
  if (list->items != list->in_place) sn__free(list->items);
}

sn_tensor *sn__scope_reject(sn_scope *scope, sn_status code, const char *format, ...) {
  scope = sn__scope_usable(scope);
  if (!scope) return NULL;
  char context[96];
  if (scope->node) snprintf(context, sizeof context, "node \"%.60s\"", scope->node);
  va_list arguments;
  va_start(arguments, format);
  sn__heap *heap = sn__runtime_heap(scope->runtime);
  sn__scope_fail(scope, sn__failure_vnew(heap, code, scope->node ? context : NULL, format, arguments));
  va_end(arguments);
  return NULL;
}

bool sn__scope_options(sn_scope *scope, const char *op_name, void *copy, size_t size, const void *options) {
  sn_error error;
  if (sn__read_options(copy, size, options, &error)) return true;
  sn__scope_reject(scope, error.code, "%s: %s", op_name, error.message);
  return false;
}

sn_scope *sn__scope_base(sn_scope *scope) {
  return scope ? scope->base : NULL;
}

/* Passes the op's failure, if any, to the scope, and returns whether the scope is still good. */
static bool pass_failure_on(sn_scope *scope, const sn__op *op) {
  if (op->failure) sn__scope_fail(scope, sn__failure_retain(op->failure));
  return !scope->failure;
}

static bool check_destination(sn__op *op, const sn_tensor *destination, sn_dtype dtype,
                              const sn_shape *shape) {
  if (destination->dtype == dtype && sn__shape_equal(&destination->shape, shape)) return true;
  return sn__reject(op, destination->dtype == dtype ? SN_ERROR_SHAPE : SN_ERROR_TYPE,
                    "the result is %s %s but the destination is %s %s", sn_dtype_name(dtype),
                    sn__shape_text(shape).text, sn_dtype_name(destination->dtype),
                    sn__shape_text(&destination->shape).text);
}

static bool copy_into(sn_scope *scope, sn__op *op, sn_tensor *result, sn_tensor *destination) {
  if (!sn__tensor_is_known(result)) return sn__forward(scope, op, result, destination, false);
  if (!check_destination(op, destination, result->dtype, &result->shape)) return pass_failure_on(scope, op);
  return sn__dispatch(scope, &sn__copy_class, NULL, 0, &result, 1, &destination, 1);
}

/* Whether the op could write over elements of an input that it has yet to read. */
static bool clobbers_input(const sn__op *op, sn_tensor *const *inputs, const sn_tensor *destination) {
  size_t begin = destination->offset, end = begin + sn__tensor_bytes(destination);
  for (int i = 0; i < op->input_count; i++) {
    const sn_tensor *x = inputs[i];
    if (!x || x->buffer != destination->buffer || x->offset >= end ||
        x->offset + sn__tensor_bytes(x) <= begin)
      continue;
    bool same_elements =
        x->offset == begin && x->count == destination->count && x->dtype == destination->dtype;
    if (!same_elements || !(op->cls->flags & SN__OP_ELEMENTWISE)) return true;
  }
  return false;
}

/* Whether the host gets the results, and not only the library's own code. */
static bool is_for_host(const sn_scope *scope) {
  return !scope->recorder && (!scope->is_nursery || scope->is_for_host);
}

static bool make_view(sn_scope *scope, sn__op *op, sn_tensor *x, sn_tensor **output) {
  sn_tensor *view = sn__scope_adopt(scope, sn__tensor_view(x, op->view_offset, &op->out[0].shape));
  if (!view) return false;
  if (*output) return copy_into(scope, op, view, *output);
  /* Whether the host gets a view must not depend on whether a pending shape has arrived yet. */
  if ((op->cls->flags & SN__OP_SHARES) && (!x->follows_pending || !is_for_host(scope))) {
    *output = view;
    return true;
  }
  return sn__dispatch(scope, &sn__copy_class, NULL, 0, &view, 1, output, 1);
}

/* Makes the results in `made`, or straight in their destinations where that is safe. */
static bool launch_planned(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor *const *outputs,
                           sn_tensor **made) {
  for (int i = 0; i < op->output_count; i++) {
    if (outputs[i] && !check_destination(op, outputs[i], op->out[i].given, &op->out[i].shape)) {
      pass_failure_on(scope, op);
      return false;
    }
    made[i] = outputs[i] && !clobbers_input(op, inputs, outputs[i]) ? outputs[i] : NULL;
  }
  sn__launch(scope, op, inputs, made);
  for (int i = 0; i < op->output_count; i++)
    if (made[i] && made[i] != outputs[i]) made[i] = sn__scope_adopt(scope, made[i]);
  return !scope->failure;
}

static bool is_among(const sn_tensor *tensor, sn_tensor *const *list, int count) {
  for (int i = 0; i < count; i++)
    if (list[i] && list[i]->buffer == tensor->buffer) return true;
  return false;
}

static bool expand(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor *const *outputs,
                   sn_tensor **made) {
  const char *outer_node = scope->node;
  if (op->node[0]) scope->node = op->node;
  bool expanded = op->cls->expand(op, scope, inputs, made);
  scope->node = outer_node;
  if (op->wants_turn) return pass_failure_on(scope, op);
  for (int i = 0; i < op->output_count && pass_failure_on(scope, op); i++) {
    if (!expanded || !made[i]) {
      sn__reject(op, SN_ERROR_ARGUMENT, "it has no result %d", i);
      break;
    }
    /* The host may write to a result, and that must not show in an input. */
    if (is_for_host(scope) && outputs && !outputs[i] && !(op->cls->flags & SN__OP_SHARES) &&
        is_among(made[i], inputs, op->input_count)) {
      sn_tensor *shared = made[i];
      made[i] = NULL;
      sn__dispatch(scope, &sn__copy_class, NULL, 0, &shared, 1, &made[i], 1);
    }
  }
  return pass_failure_on(scope, op);
}

bool sn__expand(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn__tensor_list made; /* an expansion may set more results than are wanted */
  if (!sn__list_open(&made, scope, (size_t)op->output_count)) return false;
  const bool done = expand(scope, op, inputs, NULL, made.items);
  for (int i = 0; done && i < op->output_count; i++) outputs[i] = made.items[i];
  sn__list_close(&made);
  return done;
}

bool sn__examine(sn_scope *scope, sn__op *op, sn_tensor *const *inputs) {
  for (int i = 0; i < op->input_count; i++) {
    if (!inputs[i]) continue;
    sn__op_describe_input(op, i, inputs[i]);
    if (!sn__mask_has(op->cls->value_inputs, i)) continue;
    op->in[i].value = sn__scope_peek(scope, inputs[i]);
    if (!op->in[i].value) return sn__scope_lacks_memory(scope);
  }
  if (op->cls->plan) sn__op_plan(op);
  return pass_failure_on(scope, op);
}

bool sn__dispatch_now(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs) {
  if (!sn__examine(scope, op, inputs)) return false;
  if (op->view_offset >= 0) return make_view(scope, op, inputs[0], &outputs[0]);

  sn__tensor_list made;
  if (!sn__list_open(&made, scope, (size_t)op->output_count)) return false;
  bool done = op->planned ? launch_planned(scope, op, inputs, outputs, made.items)
                          : expand(scope, op, inputs, outputs, made.items);
  for (int i = 0; done && i < op->output_count; i++) {
    if (!outputs[i]) outputs[i] = made.items[i];
    if (outputs[i] != made.items[i]) done = copy_into(scope, op, made.items[i], outputs[i]);
  }
  sn__list_close(&made);
  return done;
}

bool sn__must_wait(const sn_scope *scope, const sn__op *op, sn_tensor *const *inputs) {
  for (int i = 0; i < op->input_count; i++) {
    if (!inputs[i]) continue;
    if (!sn__tensor_is_known(inputs[i])) return true;
    if (sn__mask_has(op->cls->value_inputs, i) && !sn__scope_peek(scope, inputs[i])) return true;
  }
  return op->cls->flags & SN__OP_DEFERS;
}

static bool has_pending(sn_tensor *const *tensors, int count) {
  for (int i = 0; i < count; i++)
    if (tensors[i] && !sn__tensor_is_known(tensors[i])) return true;
  return false;
}

static bool check_inputs(sn_scope *scope, const sn__op_class *cls, sn_tensor *const *inputs, int count) {
  for (int i = 0; i < count; i++) {
    if (!inputs[i] && sn__mask_has(cls->optional_inputs, i)) continue;
    if (!inputs[i]) {
      sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s: operand %d is NULL", cls->name, i);
      return false;
    }
    if (!sn__scope_may_use(scope, inputs[i], SN_READ, cls->name, "an operand")) return false;
  }
  return true;
}

bool sn__dispatch(sn_scope *scope, const sn__op_class *cls, const void *params, size_t params_size,
                  sn_tensor *const *inputs, int input_count, sn_tensor **outputs, int output_count) {
  if (!check_inputs(scope, cls, inputs, input_count)) return false;
  sn__op *op = sn__op_new(scope->runtime, cls, params, params_size, input_count, output_count, scope->node);
  if (!op) return sn__scope_lacks_memory(scope);
  bool done;
  if (scope->recorder)
    done = scope->recorder->take(scope, op, inputs, outputs);
  else if (sn__must_wait(scope, op, inputs) || has_pending(outputs, output_count))
    done = sn__defer(scope, op, inputs, outputs);
  else
    done = sn__dispatch_now(scope, op, inputs, outputs);
  sn__op_release(op);
  return done;
}

static void inherit_pending(sn_tensor *const *inputs, int input_count, sn_tensor *result) {
  for (int i = 0; i < input_count && !result->follows_pending; i++)
    if (inputs[i] && inputs[i]->follows_pending) result->follows_pending = true;
}

bool sn__submit_many(sn_scope *scope, const sn__op_class *cls, const void *params, size_t params_size,
                     sn_tensor *const *inputs, int input_count, sn_tensor **outputs, int output_count) {
  sn_scope *base = sn__scope_usable(scope);
  sn__tensor_list results; /* `outputs` may overlap `inputs` */
  if (!base || !sn__list_open(&results, base, (size_t)output_count)) {
    for (int i = 0; i < output_count; i++) outputs[i] = NULL;
    return false;
  }
  bool done = false;
  results.items[0] = scope->into;
  if (!scope->into || sn__scope_may_use(base, scope->into, SN_WRITE, cls->name, "the destination"))
    done = sn__dispatch(base, cls, params, params_size, inputs, input_count, results.items, output_count);
  for (int i = 0; done && is_for_host(base) && i < output_count; i++)
    if (results.items[i] != scope->into) inherit_pending(inputs, input_count, results.items[i]);
  for (int i = 0; i < output_count; i++) outputs[i] = done ? results.items[i] : NULL;
  sn__list_close(&results);
  return done;
}

sn_tensor *sn__submit(sn_scope *scope, const sn__op_class *cls, const void *params, size_t params_size,
                      sn_tensor *const *inputs, int input_count) {
  sn_tensor *result;
  sn__submit_many(scope, cls, params, params_size, inputs, input_count, &result, 1);
  return result;
}
