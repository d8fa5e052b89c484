#include "model/loop.h"
#include "kernels/dispatch/cast.h"
#include "model/call.h"
#include "model/sequence.h"

/* What the trips have given for one result, end to end. */
typedef struct pile {
  sn_tensor *bytes; /* with room to spare */
  size_t size;
  sn_dtype dtype;
  sn_shape shape; /* of one trip's */
} pile;

typedef struct loop {
  int64_t trip, trip_limit;
  bool has_begun, is_in_trip, is_launched;
  sn__call call;
  sn_tensor **in, **out; /* the body's, each with a reference */
  pile *piles;
  size_t *cursors; /* for a map: where each sequence's next element begins */
} loop;

static const sn__part_key *body_of(const sn__op *op) {
  return &((const sn__loop_params *)op->params)->body->key;
}

/* Where the carried values begin among the body's inputs, and among its outputs. */
static int first_carried_input(const sn__loop_params *params) {
  return params->kind == SN__WHILE ? 2 : 0;
}

static int first_carried_output(const sn__loop_params *params) {
  return params->kind == SN__WHILE ? 1 : 0;
}

static int pile_count(const sn__op *op) {
  return op->output_count - ((const sn__loop_params *)op->params)->carried_count;
}

/* Takes over the reference to `x`. */
static void replace(sn_tensor **place, sn_tensor *x) {
  sn_tensor_release(*place);
  *place = x;
}

static sn_tensor *new_with(sn_scope *scope, sn_dtype dtype, sn_shape shape, const void *data) {
  sn__failure *failure;
  sn_tensor *x = sn__tensor_bound(scope->runtime, dtype, &shape, false, &failure);
  if (!x) return sn__scope_fail(scope, failure);
  if (data) memcpy(sn__tensor_data(x), data, sn__tensor_bytes(x));
  return x;
}

static bool read_number(sn__op *op, sn_tensor *x, const char *what, int64_t *number) {
  if (x->count != 1)
    return sn__reject(op, SN_ERROR_SHAPE, "%s must be one value, and is %s", what,
                      sn__shape_text(&x->shape).text);
  const void *data = sn__tensor_read(x);
  if (!data) return sn__reject(op, SN_ERROR_OUT_OF_MEMORY, "out of memory");
  sn__convert(SN__ISA_BASELINE, number, SN_I64, data, x->dtype, 1);
  return true;
}

/* Beginning */

static bool count_trips(sn__op *op, sn_tensor *const *scanned) {
  const sn__loop_params *params = op->params;
  loop *self = op->state;
  for (int i = 0; i < params->scanned_count; i++) {
    int64_t length = scanned[i]->shape.rank > 0 ? scanned[i]->shape.dims[0] : -1;
    if (params->kind == SN__MAP && i > 0 && !sn__is_sequence(scanned[i])) continue;
    if (params->kind == SN__MAP) length = sn__sequence_length(scanned[i]);
    if (length < 0 || (i > 0 && length != self->trip_limit))
      return sn__reject(op, SN_ERROR_SHAPE, "scanned input %d has no length, or another than the first", i);
    self->trip_limit = length;
  }
  return true;
}

static bool begin(sn__op *op, sn_scope *scope, sn_tensor *const *inputs) {
  const sn__loop_params *params = op->params;
  const sn__part_key *body = body_of(op);
  loop *self = op->state;
  const size_t tensor_count = (size_t)body->input_count + (size_t)body->output_count;
  self->has_begun = true;
  self->in = sn__calloc(sn__runtime_heap(scope->runtime), 1,
                        tensor_count * sizeof(sn_tensor *) + (size_t)pile_count(op) * sizeof(pile) +
                            (size_t)params->scanned_count * sizeof(size_t));
  if (!self->in) return sn__scope_lacks_memory(scope);
  self->out = self->in + body->input_count;
  self->piles = (pile *)(void *)(self->in + tensor_count);
  self->cursors = (size_t *)(void *)(self->piles + pile_count(op));
  for (int i = SN__LOOP_VALUES; i < op->input_count; i++)
    self->in[first_carried_input(params) + i - SN__LOOP_VALUES] = sn_tensor_retain(inputs[i]);

  sn_tensor *limit = inputs[SN__LOOP_LIMIT], *condition = inputs[SN__LOOP_CONDITION];
  self->trip_limit = INT64_MAX;
  if (params->kind != SN__WHILE) return count_trips(op, inputs + SN__LOOP_VALUES + params->carried_count);
  self->in[1] = condition ? sn_tensor_retain(condition) : new_with(scope, SN_BOOL, SN_SCALAR, &(bool){true});
  return self->in[1] && (!limit || read_number(op, limit, "the trip count", &self->trip_limit));
}

/* One trip */

static sn_tensor *next_scanned(sn__op *op, sn_scope *scope, sn_tensor *whole, int index) {
  const sn__loop_params *params = op->params;
  loop *self = op->state;
  if (params->kind == SN__MAP && !sn__is_sequence(whole)) return sn_tensor_retain(whole);
  if (params->kind == SN__MAP) {
    sn__sequence_element element;
    sn__sequence_next(whole, &self->cursors[index], &element);
    return new_with(scope, element.dtype, element.shape,
                    (const char *)sn__tensor_data(whole) + element.data_at);
  }
  sn_shape row = {.rank = whole->shape.rank - 1};
  for (int axis = 0; axis < row.rank; axis++) row.dims[axis] = whole->shape.dims[axis + 1];
  sn_tensor *view = sn__tensor_view(whole, self->trip * sn_shape_count(row), &row);
  return view ? view : sn__scope_fail(scope, &sn__out_of_memory);
}

/* Each trip draws from a stream of its own. */
static sn_tensor *key_for_trip(sn_scope *scope, const sn_tensor *run_key, int64_t trip) {
  const uint64_t *words = sn__tensor_data(run_key);
  const uint64_t key[] = {(words[0] ^ (words[0] >> 31)) * 0xd6e8feb86659fd93U + (uint64_t)trip + 1, words[1]};
  return new_with(scope, SN_U64, SN_SHAPE(2), key);
}

static void set_trip_inputs(sn__op *op, sn_scope *scope, sn_tensor *const *inputs) {
  const sn__loop_params *params = op->params;
  loop *self = op->state;
  if (params->kind == SN__WHILE) replace(&self->in[0], new_with(scope, SN_I64, SN_SCALAR, &self->trip));
  for (int i = 0, at = params->carried_count; i < params->scanned_count; i++, at++)
    replace(&self->in[at], next_scanned(op, scope, inputs[SN__LOOP_VALUES + at], i));
  if (params->has_random_key)
    replace(&self->in[body_of(op)->input_count - 1],
            key_for_trip(scope, inputs[op->input_count - 1], self->trip));
}

/* Returns where to write that many more bytes, or NULL. */
static char *extend_pile(sn_scope *scope, pile *to, size_t bytes) {
  if (!to->bytes || to->size + bytes > (size_t)to->bytes->count) {
    sn_tensor *larger = new_with(scope, SN_U8, SN_SHAPE((int64_t)(2 * to->size + bytes)), NULL);
    if (!larger) return NULL;
    if (to->bytes) memcpy(sn__tensor_data(larger), sn__tensor_data(to->bytes), to->size);
    replace(&to->bytes, larger);
  }
  to->size += bytes;
  return (char *)sn__tensor_data(to->bytes) + to->size - bytes;
}

static bool add_to_pile(sn__op *op, sn_scope *scope, pile *to, sn_tensor *x) {
  const bool is_sequence = ((const sn__loop_params *)op->params)->kind == SN__MAP;
  if (!is_sequence && to->bytes && (x->dtype != to->dtype || !sn__shape_equal(&x->shape, &to->shape)))
    return sn__reject(op, SN_ERROR_SHAPE, "a scan output is %s in one trip and %s in another",
                      sn__shape_text(&to->shape).text, sn__shape_text(&x->shape).text);
  to->dtype = x->dtype;
  to->shape = x->shape;
  const void *data = sn__tensor_read(x);
  const size_t bytes = is_sequence ? sn__sequence_bytes(x->dtype, &x->shape) : sn__tensor_bytes(x);
  char *place = data ? extend_pile(scope, to, bytes) : NULL;
  if (!place) return sn__scope_lacks_memory(scope);
  if (is_sequence) place = sn__sequence_frame(place, x->dtype, &x->shape);
  memcpy(place, data, sn__tensor_bytes(x));
  return true;
}

/* The trip's jobs are done, or the loop would have failed with them. */
static bool end_trip(sn__op *op, sn_scope *scope) {
  const sn__loop_params *params = op->params;
  loop *self = op->state;
  const int first_pile = first_carried_output(params) + params->carried_count;
  for (int i = 0; i < pile_count(op); i++)
    if (!add_to_pile(op, scope, &self->piles[i], self->out[first_pile + i])) return false;
  for (int i = 0; i < body_of(op)->output_count; i++) {
    if (i < first_pile)
      replace(&self->in[i + first_carried_input(params) - first_carried_output(params)],
              sn_tensor_retain(self->out[i]));
    replace(&self->out[i], NULL);
  }
  self->trip++;
  self->is_in_trip = false;
  self->is_launched = false;
  return true;
}

static void launch_trip(sn__op *op, sn_scope *scope) {
  const sn__loop_params *params = op->params;
  loop *self = op->state;
  self->is_launched = sn__call_part(&self->call, scope, params->body, self->in, self->out);
  for (int i = 0; i < body_of(op)->output_count; i++)
    self->out[i] = self->is_launched ? sn_tensor_retain(self->out[i]) : NULL;
}

/* Ending */

/* After no trip, a scan output is as the body declares it, with 0 for each size that it leaves open. */
static sn_tensor *empty_stack(sn_scope *scope, const sn_port *port) {
  sn_shape shape = {.rank = 1 + (int)sn__min(sn__max(port->shape.rank, 0), SN_MAX_RANK - 1)};
  for (int axis = 1; axis < shape.rank; axis++) shape.dims[axis] = sn__max(port->shape.dims[axis - 1], 0);
  return sn_upload(scope, port->dtype ? port->dtype : SN_F32, shape, NULL);
}

static sn_tensor *result_of_pile(sn__op *op, sn_scope *scope, int index) {
  const sn__loop_params *params = op->params;
  const loop *self = op->state;
  const pile *from = &self->piles[index];
  const void *data = from->bytes ? sn__tensor_data(from->bytes) : NULL;
  if (params->kind == SN__MAP) return sn_upload(scope, SN_U8, sn__sequence_shape(from->size), data);
  if (self->trip == 0)
    return empty_stack(
        scope,
        &body_of(op)->graph->output_ports[first_carried_output(params) + params->carried_count + index]);
  if (from->shape.rank == SN_MAX_RANK)
    return sn__scope_reject(scope, SN_ERROR_LIMIT, "a scan output would have more than %d axes", SN_MAX_RANK);
  sn_shape shape = {.rank = from->shape.rank + 1, .dims = {self->trip}};
  for (int axis = 1; axis < shape.rank; axis++) shape.dims[axis] = from->shape.dims[axis - 1];
  return sn_upload(scope, from->dtype, shape, data);
}

static void dispose(sn__op *op) {
  loop *self = op->state;
  sn__call_end(&self->call);
  if (!self->in) return;
  for (sn_tensor **x = self->in; x < (sn_tensor **)(void *)self->piles; x++) sn_tensor_release(*x);
  for (pile *each = self->piles; each < (pile *)(void *)self->cursors; each++) sn_tensor_release(each->bytes);
  sn__free((void *)self->in);
  self->in = NULL;
}

static bool expand(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const sn__loop_params *params = op->params;
  loop *self = op->state;
  if (!self->has_begun && !begin(op, scope, inputs)) return false;
  if (self->is_launched && !end_trip(op, scope)) return false;
  int64_t goes_on = self->trip < self->trip_limit;
  if (goes_on && inputs[SN__LOOP_CONDITION] && !read_number(op, self->in[1], "the condition", &goes_on))
    return false;
  op->wants_turn = goes_on;
  if (goes_on) {
    if (!self->is_in_trip) set_trip_inputs(op, scope, inputs);
    self->is_in_trip = true;
    if (!scope->failure) launch_trip(op, scope);
    return !scope->failure;
  }
  for (int i = 0; i < params->carried_count; i++)
    outputs[i] = sn__scope_adopt(scope, sn_tensor_retain(self->in[first_carried_input(params) + i]));
  for (int i = 0; i < pile_count(op); i++) outputs[params->carried_count + i] = result_of_pile(op, scope, i);
  dispose(op);
  return !scope->failure;
}

const sn__op_class sn__loop_class = {.name = "loop",
                                     .flags = SN__OP_DEFERS | SN__OP_EXPANDS_QUICKLY,
                                     .optional_inputs = SN__BIT(SN__LOOP_LIMIT) | SN__BIT(SN__LOOP_CONDITION),
                                     .state_size = sizeof(loop),
                                     .expand = expand,
                                     .dispose = dispose};
