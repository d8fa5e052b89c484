/* Makes a binding: it finds or compiles a program, replays it on the real sizes, runs the passes that need
 * those, and has jobs make the weights that are missing. */
#include "model/binding.h"
#include "model/model.h"
#include "model/replay.h"

/* A part has one program for each combination of ranks and branches, which is seldom more than two. */
enum { MOST_PROGRAMS = 8 };

/* Weights are made in waves of this much, after which their originals can go. More would raise the peak of
 * memory, and less would leave threads idle between waves. */
enum { WAVE_BYTES = 8 << 20 };

/* A sweep reads every weight's record, so it waits for a wave or for this many bindings. */
enum { BINDINGS_PER_SWEEP = 32 };

typedef enum stage { CHOOSING, REPLAYING, REWRITING, MAKING, BOUND } stage;

struct sn__binder {
  sn__part *part;
  uint64_t serial;
  stage stage;
  uint64_t misfits[MOST_PROGRAMS]; /* the serials of the last programs that did not fit */
  size_t misfit_count;
  sn__graph graph; /* open while replaying and rewriting */
  sn__replay replay;
  sn__pass_cursor passes;
  sn__binding *binding;
  size_t next_step;    /* whose weights to make */
  size_t first_handle; /* of the binding's, the first that the last wave made */
};

void sn__binding_release(sn__binding *binding) {
  if (!binding || !sn__release(&binding->references)) return;
  sn__steps_free(&binding->steps);
  for (size_t i = 0; i < binding->handle_count; i++) sn_tensor_release(binding->handles[i]);
  for (int i = 0; i < binding->input_count; i++) sn_tensor_release(binding->inputs[i].value);
  sn__free((void *)binding->handles);
  sn__free(binding);
}

sn__binder *sn__binder_new(sn__part *part) {
  sn__binder *self = sn__calloc(sn__runtime_heap(part->model->runtime), 1, sizeof *self);
  if (self) self->part = part;
  return self;
}

static sn__failure *close_graph(sn__binder *self) {
  if (!self->replay.program) return NULL;
  sn__failure *failure = sn__graph_close(&self->graph);
  sn__replay_end(&self->replay);
  return failure;
}

void sn__binder_free(sn__binder *self) {
  if (!self) return;
  sn__failure_release(close_graph(self));
  sn__binding_release(self->binding);
  sn__free(self);
}

/* Choosing a program */

static bool has_misfitted(const sn__binder *self, const sn__program *program) {
  for (size_t i = 0; i < MOST_PROGRAMS; i++)
    if (self->misfits[i] == program->serial) return true;
  return false;
}

static void put_first(sn__part *part, sn__program *program) {
  sn__list_insert_after(&part->programs, NULL, &program->link);
  size_t count = 0;
  SN__LIST_EACH(link, &part->programs) {
    if (++count <= MOST_PROGRAMS) continue;
    sn__list_remove(&part->programs, link);
    sn__program_release(SN__CONTAINER(link, sn__program, link));
  }
}

/* A compilation that another run began may serve this one too. If it fails, that is the other's affair. */
static void compile(sn__binder *self, sn_scope *scope, sn_tensor *const *inputs, int *budget) {
  sn__part *part = self->part;
  sn__compiled result;
  if (!part->compiler) part->compiler = sn__compiler_new(part, inputs, self->serial);
  if (!part->compiler) {
    sn__scope_lacks_memory(scope);
    return;
  }
  if (!sn__compiler_advance(part->compiler, budget, &result)) return;
  sn__compiler_free(part->compiler);
  part->compiler = NULL;
  if (result.program)
    put_first(part, result.program);
  else if (result.binder == self->serial)
    sn__scope_fail(scope, result.failure);
  else
    sn__failure_release(result.failure);
}

static void choose(sn__binder *self, sn_scope *scope, sn_tensor *const *inputs, int *budget) {
  sn__part *part = self->part;
  SN__LIST_EACH(link, &part->programs) {
    sn__program *program = SN__CONTAINER(link, sn__program, link);
    if (has_misfitted(self, program) || !sn__program_takes(program, part, inputs)) continue;
    sn__list_remove(&part->programs, link);
    put_first(part, program);
    sn__graph_open(&self->graph, &part->model->weights);
    self->graph.is_subgraph = part->key.graph != part->model->document.main;
    sn__replay_begin(&self->replay, program, &self->graph, inputs);
    self->passes = (sn__pass_cursor){.round = program->binding_round, .skipped = part->model->skipped_passes};
    self->stage = REPLAYING;
    return;
  }
  compile(self, scope, inputs, budget);
}

/* Inputs that a program refuses may yet be right for the model. Compiling with them tells. */
static void give_up_program(sn__binder *self, sn_scope *scope) {
  const bool was_own = self->replay.program->binder == self->serial;
  self->misfits[self->misfit_count++ % MOST_PROGRAMS] = self->replay.program->serial;
  self->stage = CHOOSING;
  sn__failure *failure = close_graph(self);
  if (was_own || failure->code == SN_ERROR_OUT_OF_MEMORY)
    sn__scope_fail(scope, failure);
  else
    sn__failure_release(failure);
}

/* From the graph to the binding */

static bool hold(sn__binding *binding, sn_scope *scope, sn_tensor *handle) {
  if (!sn__grow(sn__runtime_heap(scope->runtime), (void *)&binding->handles, binding->handle_count,
                sizeof(sn_tensor *)))
    return sn__scope_lacks_memory(scope);
  binding->handles[binding->handle_count++] = sn_tensor_retain(handle);
  return true;
}

static void list_binding(sn__binder *self, sn_scope *scope, sn_tensor *const *inputs) {
  sn__graph *graph = &self->graph;
  const int count = self->part->key.input_count;
  sn__binding *binding = sn__calloc(sn__runtime_heap(scope->runtime), 1,
                                    sizeof *binding + (size_t)count * sizeof(sn__input_key));
  if (!binding) {
    sn__scope_lacks_memory(scope);
    return;
  }
  self->binding = binding;
  binding->references = 1;
  binding->input_count = count;
  for (int i = 0; i < count; i++) {
    sn_tensor *value = self->replay.inputs[i]->buffer ? self->replay.inputs[i] : NULL;
    binding->inputs[i] = (sn__input_key){
        .dtype = inputs[i]->dtype, .shape = inputs[i]->shape, .value = sn_tensor_retain(value)};
  }
  sn__steps_list(&binding->steps, graph, self->replay.inputs, count);
  for (size_t i = 0; i < graph->scope.tensor_count && !scope->failure; i++) {
    sn_tensor *x = graph->scope.tensors[i];
    if (x->buffer && x->keeper) hold(binding, scope, x);
  }
  self->first_handle = binding->handle_count;
  sn__failure *failure = close_graph(self);
  if (failure) sn__scope_fail(scope, failure);
  self->stage = MAKING;
}

/* Making the weights */

/* The handle of a constant as `run` is to see it, or NULL. */
static sn_tensor *form_for(sn__weights *store, sn_scope *scope, sn__op *op, int index, sn_tensor *handle) {
  const sn__operand *operand = &op->in[index];
  bool done = true;
  if (operand->dtype != operand->given) {
    sn__op *widen = sn__cast_op(op, &operand->shape, operand->given, operand->dtype);
    done = widen ? sn__weights_derive(store, scope, widen, (sn_tensor *[]){handle}, &handle, false)
                 : sn__scope_lacks_memory(scope);
    sn__op_release(widen);
  }
  if (done && operand->pack)
    done = sn__weights_derive(store, scope, operand->pack, (sn_tensor *[]){handle}, &handle, false);
  return done ? handle : NULL;
}

/* Puts the elements in the handle's place. `op` is NULL unless the use is an input of a planned op. */
static bool make_use(sn__binder *self, sn__maker *maker, sn__use *use, sn__op *op, int index) {
  sn__weights *store = &self->part->model->weights;
  if (!use->constant || use->is_bound) return true;
  sn_tensor *handle =
      op && op->view_offset < 0 ? form_for(store, maker->scope, op, index, use->constant) : use->constant;
  sn_tensor *data = handle ? sn__weight_make(sn__weight_of(handle), maker) : NULL;
  if (!data || (data != handle && !hold(self->binding, maker->scope, handle))) return false;
  sn_tensor_retain(data);
  sn_tensor_release(use->constant);
  use->constant = data;
  use->is_bound = true;
  return true;
}

/* Says whether all of the steps' weights are made, or have their jobs. */
static bool make_wave(sn__binder *self, sn__maker *maker, int *budget) {
  sn__steps *steps = &self->binding->steps;
  for (; self->next_step < steps->count; self->next_step++) {
    const sn__step *step = &steps->items[self->next_step];
    if (maker->bytes >= WAVE_BYTES || *budget <= 0) return false;
    *budget -= 1;
    for (int i = 0; i < step->op->input_count; i++)
      if (!make_use(self, maker, &step->in[i], step->op->planned ? step->op : NULL, i)) return false;
  }
  for (int i = 0; i < steps->output_count; i++)
    if (!make_use(self, maker, &steps->outputs[i], NULL, 0)) return false;
  return true;
}

static void retire_wait(sn__job *job) {
  sn__free(job);
}

/* It trails the other run's job, and so does not take on that one's failure. */
static void wait_for(sn_scope *scope, const sn_tensor *data) {
  static const sn__job_type type = {.retire = retire_wait};
  sn__job *job = sn__alloc(sn__runtime_heap(scope->runtime), sizeof *job + sizeof(sn__access));
  if (!job) {
    sn__scope_lacks_memory(scope);
    return;
  }
  *job = (sn__job){.type = &type, .accesses = (sn__access *)(void *)(job + 1), .access_count = 1};
  job->accesses[0] = (sn__access){.resource = &data->buffer->order, .mode = SN__TRAILS};
  sn__scope_submit(scope, job);
}

/* The last wave's jobs are done, or the scope would have failed. */
static void settle_wave(sn__binder *self) {
  sn_model *model = self->part->model;
  for (; self->first_handle < self->binding->handle_count; self->first_handle++) {
    sn__weight *weight = sn__weight_of(self->binding->handles[self->first_handle]);
    if (sn__weight_is_made(weight)) sn__weight_bequeath(weight);
  }
  if (!model->weights.has_grown && model->bindings_since_sweep < BINDINGS_PER_SWEEP) return;
  sn__weights_sweep(&model->weights);
  model->bindings_since_sweep = 0;
}

static void make(sn__binder *self, sn_scope *scope, int *budget) {
  sn_model *model = self->part->model;
  if (self->next_step > 0) settle_wave(self);
  sn__maker maker = {.scope = scope, .wave = ++model->weights.waves};
  sn__pool *outer = sn__batch_begin(&model->runtime->pool);
  const bool has_all = make_wave(self, &maker, budget);
  if (maker.awaited) wait_for(scope, maker.awaited);
  sn__batch_end(outer);
  if (!has_all || maker.has_jobs) {
    *budget = 0;
    return;
  }
  model->bindings_since_sweep++;
  settle_wave(self);
  self->stage = BOUND;
}

static void take_step(sn__binder *self, sn_scope *scope, sn_tensor *const *inputs, int *budget) {
  if (self->stage == CHOOSING) {
    choose(self, scope, inputs, budget);
  } else if (self->stage == MAKING) {
    make(self, scope, budget);
  } else {
    const bool is_replaying = self->stage == REPLAYING;
    const bool has_ended = is_replaying ? sn__replay_some(&self->replay, budget)
                                        : sn__run_passes(&self->graph, &self->passes, budget);
    if (sn__graph_failure(&self->graph))
      give_up_program(self, scope);
    else if (has_ended && is_replaying)
      self->stage = REWRITING;
    else if (has_ended)
      list_binding(self, scope, inputs);
  }
}

sn__binding *sn__binder_advance(sn__binder *self, sn_scope *scope, sn_tensor *const *inputs) {
  sn_model *model = self->part->model;
  sn__lock(&model->building_lock);
  sn__is_charging = true;
  if (self->serial == 0) self->serial = ++model->serials;
  for (int budget = SN__TURN_BUDGET; budget > 0 && self->stage != BOUND && !scope->failure;)
    take_step(self, scope, inputs, &budget);
  sn__is_charging = false;
  sn__unlock(&model->building_lock);
  sn__binding *binding = self->stage == BOUND ? self->binding : NULL;
  if (binding) self->binding = NULL;
  return binding;
}
