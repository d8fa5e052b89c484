#include "model/weights.h"
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/movement.h"

/* A fold of about 30 microseconds or less is done at once: a job would cost more, and passes can read it. */
enum { MOST_CYCLES_AT_ONCE = 100000 };

/* Making a weight recurses through its sources, so one that lies deeper than this is made and kept. */
enum { DEEPEST_DERIVATION = 32 };

enum { FIRST_BUCKET_COUNT = 256 };

/* Keys */

static uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
  return hash ^ (hash >> 29);
}

static uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
    hash = mix(hash, word);
  }
  return hash;
}

static uint64_t mix_shape(uint64_t hash, const sn_shape *shape) {
  return mix_bytes(hash, shape->dims, (size_t)shape->rank * sizeof shape->dims[0]);
}

/* A view is the same whichever op asks for it. */
static uint64_t hash_of_op(const sn__op *op, sn_tensor *const *sources) {
  if (op->view_offset >= 0)
    return mix_shape(mix((uintptr_t)sources[0], (uint64_t)op->view_offset), &op->out[0].shape);
  const uint64_t hash = mix_bytes((uintptr_t)op->cls, op->params, op->params_size);
  return mix_bytes(hash, (const void *)sources, (size_t)op->input_count * sizeof(sn_tensor *));
}

static bool is_op(const sn__derivation *known, const sn__op *op, sn_tensor *const *sources) {
  const sn__op *other = known->op;
  if (!other || other->view_offset != op->view_offset || other->output_count != op->output_count)
    return false;
  if (op->view_offset >= 0)
    return known->sources[0] == sources[0] && sn__shape_equal(&other->out[0].shape, &op->out[0].shape);
  return other->cls == op->cls && other->params_size == op->params_size &&
         other->input_count == op->input_count && memcmp(other->params, op->params, op->params_size) == 0 &&
         memcmp((const void *)known->sources, (const void *)sources,
                (size_t)op->input_count * sizeof(sn_tensor *)) == 0;
}

static bool is_content(const sn__derivation *known, const sn_tensor *tensor, const void *elements) {
  const sn_tensor *other = known->results[0].handle;
  return !known->op && known->results[0].is_kept && other->dtype == tensor->dtype &&
         other->buffer->narrow_bits == tensor->buffer->narrow_bits &&
         sn__shape_equal(&other->shape, &tensor->shape) &&
         memcmp(sn__tensor_data(other), elements, sn__tensor_bytes(tensor)) == 0;
}

/* The table */

static sn__derivation **bucket_of(const sn__weights *store, uint64_t hash) {
  return &store->buckets[hash & (store->bucket_count - 1)];
}

static sn__derivation *first_with(const sn__weights *store, uint64_t hash) {
  return store->buckets ? *bucket_of(store, hash) : NULL;
}

static void add_to_bucket(sn__weights *store, sn__derivation *derivation) {
  derivation->next_in_bucket = *bucket_of(store, derivation->hash);
  *bucket_of(store, derivation->hash) = derivation;
}

static bool make_room(sn__weights *store) {
  if (store->count < store->bucket_count) return true;
  const size_t count = store->bucket_count ? 2 * store->bucket_count : FIRST_BUCKET_COUNT;
  sn__derivation **buckets = sn__calloc(sn__runtime_heap(store->runtime), count, sizeof(sn__derivation *));
  if (!buckets) return false;
  sn__free((void *)store->buckets);
  store->buckets = buckets;
  store->bucket_count = count;
  SN__LIST_EACH(link, &store->derivations) add_to_bucket(store, SN__CONTAINER(link, sn__derivation, link));
  return true;
}

static const void *elements_of(sn__keeper *keeper, const sn_tensor *handle) {
  sn__weight *weight = SN__CONTAINER(keeper, sn__weight, keeper);
  if (weight->data == handle) return sn__tensor_data(handle);
  sn__weights *store = weight->derivation->store;
  sn_scope scope;
  sn__scope_open(&scope, store->runtime);
  const sn_tensor *data = sn__weight_make(weight, &(sn__maker){.scope = &scope});
  sn__failure *failure = sn__scope_close(&scope);
  if (failure) sn__failure_keep_first(&store->failure, failure);
  return data ? sn__tensor_data(data) : NULL;
}

/* Its results have no handles yet. */
static sn__derivation *add_derivation(sn__weights *store, uint64_t hash, sn__op *op,
                                      sn_tensor *const *sources) {
  const int source_count = op ? op->input_count : 0, result_count = op ? op->output_count : 1;
  const size_t bytes = (size_t)result_count * sizeof(sn__weight) + (size_t)source_count * sizeof(sn_tensor *);
  sn__derivation *added =
      make_room(store) ? sn__calloc(sn__runtime_heap(store->runtime), 1, sizeof *added + bytes) : NULL;
  if (!added) return NULL;
  added->store = store;
  added->hash = hash;
  added->op = op ? sn__op_retain(op) : NULL;
  added->sources = (sn_tensor **)(void *)&added->results[result_count];
  added->result_count = result_count;
  for (int i = 0; i < source_count; i++) {
    added->sources[i] = sn_tensor_retain(sources[i]);
    if (sources[i])
      added->depth = (int)sn__max(added->depth, sn__weight_of(sources[i])->derivation->depth + 1);
  }
  for (int i = 0; i < result_count; i++)
    added->results[i] = (sn__weight){.keeper = {.elements = elements_of}, .derivation = added};
  sn__list_append(&store->derivations, &added->link);
  add_to_bucket(store, added);
  store->count++;
  return added;
}

static void remove_derivation(sn__weights *store, sn__derivation *derivation) {
  sn__derivation **place = bucket_of(store, derivation->hash);
  while (*place != derivation) place = &(*place)->next_in_bucket;
  *place = derivation->next_in_bucket;
  sn__list_remove(&store->derivations, &derivation->link);
  store->count--;
  for (sn__weight *weight = derivation->results; weight < derivation->results + derivation->result_count;
       weight++) {
    if (weight->data != weight->handle) sn_tensor_release(weight->data);
    sn_tensor_release(weight->handle);
  }
  for (int i = 0; derivation->op && i < derivation->op->input_count; i++)
    sn_tensor_release(derivation->sources[i]);
  sn__op_release(derivation->op);
  sn__free(derivation);
}

void sn__weights_destroy(sn__weights *store) {
  while (store->derivations.last)
    remove_derivation(store, SN__CONTAINER(store->derivations.last, sn__derivation, link));
  sn__free((void *)store->buckets);
  sn__failure_release(store->failure);
  *store = (sn__weights){.runtime = store->runtime};
}

/* Handles */

/* Takes over `handle`, which may be NULL. */
static bool give_handle(sn__weight *weight, sn_tensor *handle) {
  weight->handle = handle;
  if (handle) handle->keeper = &weight->keeper;
  return handle != NULL;
}

static bool give_empty_handle(sn__weight *weight, sn_dtype dtype, const sn_shape *shape) {
  if (!give_handle(weight, sn__tensor_new(weight->derivation->store->runtime, dtype, shape))) return false;
  weight->handle->buffer->constant = true;
  return true;
}

/* The handle holds the elements. It is a view of its own, as others may hold the tensor. */
static bool give_full_handle(sn__weight *weight, sn_tensor *tensor) {
  sn_tensor *handle = sn__tensor_view(tensor, 0, &tensor->shape);
  if (!handle) return false;
  sn_tensor_release(weight->handle);
  sn_tensor_release(weight->data);
  weight->data = handle;
  weight->is_kept = true;
  return give_handle(weight, handle);
}

sn_tensor *sn__weights_adopt(sn__weights *store, sn_tensor *original) {
  sn__derivation *added = add_derivation(store, mix(0, store->count), NULL, NULL);
  if (!added) return NULL;
  sn__weight *weight = &added->results[0];
  if (!give_empty_handle(weight, original->dtype, &original->shape)) {
    remove_derivation(store, added);
    return NULL;
  }
  weight->handle->buffer->fits = original->buffer->fits;
  weight->handle->buffer->narrow_bits = original->buffer->narrow_bits;
  weight->data = sn_tensor_retain(original);
  return weight->handle;
}

static bool is_handle(const sn__weights *store, const sn_tensor *tensor) {
  return tensor->keeper && sn__weight_of(tensor)->derivation->store == store;
}

/* What is not constant, such as a run's input, is copied. */
static sn_tensor *constant_with(sn_scope *scope, sn_tensor *tensor, const void *elements) {
  if (sn__tensor_is_constant(tensor) && sn__buffer_is_settled(tensor->buffer))
    return sn_tensor_retain(tensor);
  sn__failure *failure;
  sn_tensor *copy = sn__tensor_bound(scope->runtime, tensor->dtype, &tensor->shape, true, &failure);
  if (!copy) return sn__scope_fail(scope, failure);
  memcpy(sn__tensor_data(copy), elements, sn__tensor_bytes(tensor));
  return copy;
}

sn_tensor *sn__weights_intern(sn__weights *store, sn_scope *scope, sn_tensor *tensor) {
  if (is_handle(store, tensor)) return tensor;
  const void *elements = sn__tensor_read(tensor);
  if (!elements) return sn__scope_fail(scope, &sn__out_of_memory);
  const uint64_t hash =
      mix_bytes(mix_shape(mix(0, tensor->dtype), &tensor->shape), elements, sn__tensor_bytes(tensor));
  for (const sn__derivation *known = first_with(store, hash); known; known = known->next_in_bucket)
    if (known->hash == hash && is_content(known, tensor, elements)) return known->results[0].handle;

  sn_tensor *constant = constant_with(scope, tensor, elements);
  sn__derivation *added = constant ? add_derivation(store, hash, NULL, NULL) : NULL;
  const bool has_handle = added && give_full_handle(&added->results[0], constant);
  sn_tensor_release(constant);
  if (has_handle) return added->results[0].handle;
  if (added) remove_derivation(store, added);
  return sn__scope_fail(scope, &sn__out_of_memory);
}

/* Deriving */

static bool only_moves(const sn__op *op) {
  return op->view_offset >= 0 || op->cls == &sn__transpose_class || op->cls == &sn__slice_class ||
         op->cls == &sn__split_class || op->cls == &sn__concat_class;
}

/* What is known of a result's values before they are made. */
static void describe_values(const sn__derivation *derivation, sn__buffer *result) {
  const sn__op *op = derivation->op;
  if (op->cls == &sn__cast_class && op->out[0].given == SN_F32) result->fits = op->in[0].fits;
  if (!only_moves(op)) return;
  result->fits = derivation->sources[0]->buffer->fits;
  result->narrow_bits = derivation->sources[0]->buffer->narrow_bits;
  for (int i = 1; op->cls == &sn__concat_class && i < op->input_count; i++)
    if (derivation->sources[i]->buffer->fits != result->fits) result->fits = SN_DTYPE_NONE;
}

static bool is_cheap(const sn__derivation *derivation) {
  const sn__op *op = derivation->op;
  for (int i = 0; i < op->input_count; i++) {
    const sn_tensor *source = derivation->sources[i];
    if (source && sn__weight_of(source)->data != source) return false;
  }
  for (int i = 0; op->view_offset < 0 && i < op->output_count; i++)
    if (sn__tensor_bytes(derivation->results[i].handle) > SN__LARGEST_SMALL_WEIGHT) return false;
  return op->cycles <= MOST_CYCLES_AT_ONCE;
}

static bool make_and_keep(sn__derivation *derivation, sn_scope *scope) {
  sn_scope plain; /* the caller's may be recording */
  sn__scope_open(&plain, scope->runtime);
  for (sn__weight *weight = derivation->results; weight < derivation->results + derivation->result_count;
       weight++) {
    sn_tensor *data = plain.failure ? NULL : sn__weight_make(weight, &(sn__maker){.scope = &plain});
    if (data && !give_full_handle(weight, data)) sn__scope_lacks_memory(&plain);
  }
  derivation->depth = 0;
  sn__failure *failure = sn__scope_close(&plain);
  if (failure) sn__scope_fail(scope, failure);
  return !failure;
}

static sn__derivation *derive(sn__weights *store, sn_scope *scope, uint64_t hash, sn__op *op,
                              sn_tensor *const *sources, bool at_once) {
  sn__derivation *added = add_derivation(store, hash, op, sources);
  bool done = added != NULL;
  for (int i = 0; done && i < op->output_count; i++) {
    done = give_empty_handle(&added->results[i], op->out[i].given, &op->out[i].shape);
    if (done) describe_values(added, added->results[i].handle->buffer);
  }
  if (!done) sn__scope_lacks_memory(scope);
  if (done && (added->depth > DEEPEST_DERIVATION || (at_once && is_cheap(added))))
    done = make_and_keep(added, scope);
  if (added && !done) remove_derivation(store, added);
  return done ? added : NULL;
}

bool sn__weights_derive(sn__weights *store, sn_scope *scope, sn__op *op, sn_tensor *const *sources,
                        sn_tensor **results, bool at_once) {
  const uint64_t hash = hash_of_op(op, sources);
  const sn__derivation *found = first_with(store, hash);
  while (found && (found->hash != hash || !is_op(found, op, sources))) found = found->next_in_bucket;
  if (!found) found = derive(store, scope, hash, op, sources, at_once);
  for (int i = 0; found && i < op->output_count; i++) results[i] = found->results[i].handle;
  return found != NULL;
}

/* Sweeping */

static bool is_forgotten(const sn__derivation *derivation) {
  for (const sn__weight *weight = derivation->results;
       weight < derivation->results + derivation->result_count; weight++)
    if (weight->handle->references > 1 || weight->is_heir || weight->heir) return false;
  return true;
}

static bool may_drop(const sn__weight *weight) {
  if (!weight->data || weight->is_kept || weight->data->references > 1) return false;
  const bool can_be_remade = weight->heir || (weight->derivation->op && !weight->is_heir);
  return can_be_remade && sn__tensor_bytes(weight->data) > SN__LARGEST_SMALL_WEIGHT;
}

/* This takes the pool's lock without retiring jobs, as an evictor must. */
static bool is_finished(const sn_tensor *data) {
  sn__pool *pool = &data->buffer->runtime->pool;
  if (data->buffer->settled) return true;
  sn__lock(&pool->lock);
  const bool is_written = data->buffer->order.writers == 0;
  sn__unlock(&pool->lock);
  return is_written;
}

/* The newest go first, so that a whole chain can. Elements that jobs have yet to write stay. */
void sn__weights_sweep(sn__weights *store) {
  store->has_grown = false;
  for (sn__link *link = store->derivations.last, *previous; link; link = previous) {
    sn__derivation *derivation = SN__CONTAINER(link, sn__derivation, link);
    previous = link->previous;
    for (sn__weight *weight = derivation->results; weight < derivation->results + derivation->result_count;
         weight++)
      if (may_drop(weight) && is_finished(weight->data)) sn__weight_drop(weight);
    if (is_forgotten(derivation)) remove_derivation(store, derivation);
  }
}
