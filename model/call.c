#include "model/call.h"
#include "model/model.h"

static bool fits(const sn__binding *binding, const sn__part *part, sn_tensor *const *inputs) {
  for (int i = 0; i < binding->input_count; i++) {
    const sn__input_key *key = &binding->inputs[i];
    const sn_tensor *x = inputs[i];
    if (key->dtype != x->dtype || !sn__shape_equal(&key->shape, &x->shape)) return false;
    if (sn__part_reads(part, i, x) != (key->value != NULL)) return false;
    if (key->value && memcmp(sn__tensor_data(key->value), sn__tensor_data(x), sn__tensor_bytes(x)) != 0)
      return false;
  }
  return true;
}

static sn__binding *find_cached(sn__part *part, sn_tensor *const *inputs) {
  sn__binding *found = NULL;
  sn__lock(&part->model->cache_lock);
  for (sn__link *link = part->bindings.first; link && !found; link = link->next)
    if (fits(SN__CONTAINER(link, sn__binding, link), part, inputs))
      found = SN__CONTAINER(link, sn__binding, link);
  if (found) {
    sn__retain(&found->references);
    sn__list_remove(&part->bindings, &found->link);
    sn__list_insert_after(&part->bindings, NULL, &found->link);
  }
  sn__unlock(&part->model->cache_lock);
  return found;
}

/* A bound step takes a few KB. By default all of a model's take about 8 MB, or an eighth of its weights if
 * that is more. A part can always alternate between two shapes. */
enum { LEAST_STEPS_KEPT = 2048, WEIGHT_BYTES_PER_STEP_KEPT = 32768, LEAST_BINDINGS_KEPT = 2 };

static bool is_full(const sn__part *part) {
  const sn_model *model = part->model;
  const bool has_many_steps =
      model->bound_steps > LEAST_STEPS_KEPT &&
      model->bound_steps > model->document.info.weight_bytes / WEIGHT_BYTES_PER_STEP_KEPT;
  return part->binding_count == model->max_bindings ||
         (model->has_default_cache && has_many_steps && part->binding_count >= LEAST_BINDINGS_KEPT);
}

/* Returns the binding that has had to make room, if any, for the caller to release. */
static sn__binding *cache(sn__part *part, sn__binding *binding) {
  sn__link *oldest = NULL;
  sn__retain(&binding->references);
  sn__lock(&part->model->cache_lock);
  part->model->bound_steps += binding->steps.count;
  if (is_full(part)) {
    oldest = part->bindings.last;
    part->model->bound_steps -= SN__CONTAINER(oldest, sn__binding, link)->steps.count;
    sn__list_remove(&part->bindings, oldest);
  } else {
    part->binding_count++;
  }
  sn__list_insert_after(&part->bindings, NULL, &binding->link);
  sn__unlock(&part->model->cache_lock);
  return oldest ? SN__CONTAINER(oldest, sn__binding, link) : NULL;
}

void sn__part_evict(sn__part *part) {
  sn__lock(&part->model->cache_lock);
  const sn__list all = part->bindings;
  part->bindings = (sn__list){0};
  part->binding_count = 0;
  SN__LIST_EACH(link, &all) part->model->bound_steps -= SN__CONTAINER(link, sn__binding, link)->steps.count;
  sn__unlock(&part->model->cache_lock);
  SN__LIST_EACH(link, &all) sn__binding_release(SN__CONTAINER(link, sn__binding, link));
}

static bool make_readable(sn_scope *scope, const sn__part *part, sn_tensor *const *inputs) {
  for (int i = 0; i < part->key.input_count; i++)
    if (sn__part_reads(part, i, inputs[i]) && !sn__tensor_read(inputs[i]))
      return sn__scope_lacks_memory(scope);
  return true;
}

/* Another run may finish the same binding between two turns, so the cache comes first in each. */
bool sn__call_part(sn__call *call, sn_scope *scope, sn__part *part, sn_tensor *const *inputs,
                   sn_tensor **outputs) {
  if (!make_readable(scope, part, inputs)) return false;
  sn__binding *displaced = NULL;
  if (!call->binding || !fits(call->binding, part, inputs)) {
    sn__binding_release(call->binding);
    call->binding = find_cached(part, inputs);
  }
  if (!call->binding) {
    if (!call->binder) call->binder = sn__binder_new(part);
    if (!call->binder) return sn__scope_lacks_memory(scope);
    call->binding = sn__binder_advance(call->binder, scope, inputs);
    if (!call->binding) return false;
    displaced = cache(part, call->binding);
  }
  const bool launched = !outputs || sn__steps_launch(&call->binding->steps, scope, inputs, outputs);
  sn__binding_release(displaced);
  sn__binder_free(call->binder);
  call->binder = NULL;
  return launched;
}

void sn__call_end(sn__call *call) {
  sn__binder_free(call->binder);
  sn__binding_release(call->binding);
  *call = (sn__call){0};
}

static bool expand_part(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  op->wants_turn = !sn__call_part(op->state, scope, *(sn__part *const *)op->params, inputs, outputs);
  if (!op->wants_turn) sn__call_end(op->state);
  return !scope->failure;
}

static void dispose_part(sn__op *op) {
  sn__call_end(op->state);
}

static sn_access access_of_part(const sn__op *op, int input) {
  const sn__part_key *key = &(*(sn__part *const *)op->params)->key;
  return key->graph->is_written && key->graph->is_written[key->inputs[input]] ? SN_READ_WRITE : SN_READ;
}

const sn__op_class sn__part_class = {.name = "model",
                                     .flags = SN__OP_DEFERS | SN__OP_IS_KEPT,
                                     .access = access_of_part,
                                     .state_size = sizeof(sn__call),
                                     .expand = expand_part,
                                     .dispose = dispose_part};
