/* Makes the elements of weights: forwards from their sources, or backwards from their heirs. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/movement.h"
#include "model/weights.h"

/* Undoing a derivation */

static const sn__op *pack_of(const sn__op *op) {
  return *(sn__op *const *)op->params;
}

static bool plan_unpack(sn__op *op) {
  const sn__op *pack = pack_of(op);
  memcpy(op->stages, pack->stages, sizeof op->stages);
  op->stage_kinds = pack->stage_kinds;
  op->stage_count = pack->stage_count;
  op->cycles = pack->cycles;
  op->scratch_bytes = pack->scratch_bytes;
  op->workspace_bytes = pack->workspace_bytes;
  return sn__op_output(op, 0, pack->in[0].dtype, pack->in[0].shape);
}

static void run_unpack(const sn__tile *tile) {
  sn__tile reversed = *tile;
  reversed.op = pack_of(tile->op);
  reversed.op->cls->unpack(&reversed);
}

static void retain_pack(const void *params) {
  sn__op_retain(*(sn__op *const *)params);
}

static void release_pack(const void *params) {
  sn__op_release(*(sn__op *const *)params);
}

static const sn__op_class unpack_class = {.name = "unpack",
                                          .flags = SN__OP_PACKS,
                                          .plan = plan_unpack,
                                          .run = run_unpack,
                                          .retain = retain_pack,
                                          .release = release_pack};

static bool can_be_undone(const sn__op *op) {
  if (!op || op->output_count != 1) return false;
  const sn__operand *x = &op->in[0], *y = &op->out[0];
  if (op->view_offset >= 0) return y->count == x->count;
  if (op->input_count != 1 || x->pack || x->dtype != x->given || y->dtype != y->given) return false;
  if (op->cls == &sn__cast_class) return y->given == SN_F32 && sn__dtype_in(x->given, SN__HALVES);
  return op->cls == &sn__transpose_class || op->cls->unpack;
}

/* For an op that is no view. NULL without memory. */
static sn__op *inverse_of(sn__op *op) {
  const sn__operand *y = &op->out[0];
  if (op->cls == &sn__cast_class) return sn__cast_op(op, &y->shape, y->given, op->in[0].given);
  if (op->cls != &sn__transpose_class)
    return sn__unary_op(op, &unpack_class, (const void *)&op, sizeof(sn__op *), y->given, &y->shape);
  const sn_axes *perm = op->params;
  sn_axes back = {.count = perm->count};
  for (int axis = 0; axis < perm->count; axis++)
    back.axes[(perm->axes[axis] + perm->count) % perm->count] = axis;
  return sn__unary_op(op, op->cls, &back, sizeof back, y->given, &y->shape);
}

static sn__weight *source_of(const sn__weight *weight) {
  return sn__weight_of(weight->derivation->sources[0]);
}

void sn__weight_bequeath(sn__weight *weight) {
  sn__weight *original = weight;
  if (weight->is_heir && !weight->heir) return;
  while (!original->is_kept && can_be_undone(original->derivation->op)) original = source_of(original);
  if (original == weight || original->is_kept || original->derivation->op) return;
  for (sn__weight *step = original, *next; step; step = next) {
    next = step->heir;
    step->heir = NULL;
    step->is_heir = false;
  }
  for (; weight != original; weight = source_of(weight)) {
    weight->is_heir = true;
    source_of(weight)->heir = weight;
  }
}

/* Making */

void sn__weight_drop(sn__weight *weight) {
  sn_tensor_release(weight->data);
  weight->data = NULL;
}

bool sn__weight_is_made(sn__weight *weight) {
  if (!weight->data || sn__buffer_is_settled(weight->data->buffer)) return weight->data != NULL;
  if (sn__buffer_status(weight->data->buffer, NULL) > SN_PENDING) sn__weight_drop(weight);
  return false;
}

/* Takes over `data`, which may be NULL for lack of memory. */
static bool set_data(sn__weight *weight, sn_tensor *data, const sn__maker *maker) {
  if (!data) return sn__scope_lacks_memory(maker->scope);
  sn_tensor_release(weight->data);
  weight->data = data;
  weight->wave = maker->wave;
  return true;
}

static sn_tensor *new_elements(const sn_tensor *handle) {
  sn_tensor *data = sn__tensor_new(handle->buffer->runtime, handle->dtype, &handle->shape);
  if (!data) return NULL;
  data->buffer->lasting = data->buffer->bytes > SN__SMALLEST_LASTING;
  data->buffer->fits = handle->buffer->fits;
  data->buffer->narrow_bits = handle->buffer->narrow_bits;
  return data;
}

/* Runs an op, whose results are for the `weights` that still lack theirs. */
static void run_for(sn__maker *maker, sn__op *op, sn_tensor *const *inputs, sn__weight *weights) {
  sn__tensor_list results;
  if (!sn__list_open(&results, maker->scope, (size_t)op->output_count)) return;
  bool done = true;
  for (int i = 0; done && i < op->output_count; i++) {
    results.items[i] = new_elements(weights[i].handle);
    done = results.items[i] || sn__scope_lacks_memory(maker->scope);
  }
  if (done)
    done = maker->wave ? sn__launch(maker->scope, op, inputs, results.items)
                       : sn__evaluate(maker->scope, op, inputs, results.items);
  for (int i = 0; i < op->output_count; i++) {
    sn_tensor *result = results.items[i];
    if (!done || weights[i].is_kept || (weights[i].data && weights[i].data->buffer->settled)) {
      sn_tensor_release(result);
      continue;
    }
    result->buffer->constant = true;
    result->buffer->settled = maker->wave == 0;
    maker->bytes += sn__tensor_bytes(result);
    maker->has_jobs = true;
    weights->derivation->store->has_grown |= sn__tensor_bytes(result) > SN__LARGEST_SMALL_WEIGHT;
    set_data(&weights[i], result, maker);
  }
  sn__list_close(&results);
}

static void restore(sn__weight *weight, sn__maker *maker) {
  sn_tensor *form = sn__weight_make(weight->heir, maker);
  sn__op *op = weight->heir->derivation->op;
  if (!form) return;
  if (op->view_offset >= 0) {
    set_data(weight, sn__tensor_view(form, 0, &weight->handle->shape), maker);
    return;
  }
  sn__op *inverse = inverse_of(op);
  if (inverse && inverse->planned)
    run_for(maker, inverse, &form, weight);
  else
    sn__scope_lacks_memory(maker->scope);
  sn__op_release(inverse);
}

static void compute(sn__derivation *derivation, sn__maker *maker) {
  sn__op *op = derivation->op;
  sn__tensor_list inputs;
  if (!sn__list_open(&inputs, maker->scope, (size_t)op->input_count)) return;
  bool has_inputs = true;
  for (int i = 0; has_inputs && i < op->input_count; i++) {
    if (!derivation->sources[i]) continue;
    inputs.items[i] = sn_tensor_retain(sn__weight_make(sn__weight_of(derivation->sources[i]), maker));
    has_inputs = inputs.items[i] != NULL;
  }
  if (has_inputs && op->view_offset >= 0)
    set_data(&derivation->results[0], sn__tensor_view(inputs.items[0], op->view_offset, &op->out[0].shape),
             maker);
  else if (has_inputs)
    run_for(maker, op, inputs.items, derivation->results);
  for (int i = 0; i < op->input_count; i++) sn_tensor_release(inputs.items[i]);
  sn__list_close(&inputs);
}

/* A maker does not build on another's unfinished jobs, which may yet be cancelled. */
sn_tensor *sn__weight_make(sn__weight *weight, sn__maker *maker) {
  if (weight->data && maker->wave && weight->wave == maker->wave) return weight->data;
  if (sn__weight_is_made(weight)) return weight->data;
  if (weight->data && maker->wave) {
    maker->awaited = weight->data;
    return NULL;
  }
  if (weight->heir)
    restore(weight, maker);
  else
    compute(weight->derivation, maker);
  return maker->scope->failure || maker->awaited ? NULL : weight->data;
}
