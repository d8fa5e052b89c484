#include "model/program.h"
#include "model/model.h"
#include "model/onnx/translate.h"
#include "model/replay.h"

struct sn__compiler {
  sn__part *part;
  sn__program *program;
  sn__graph graph;
  sn__translator translator;
  bool is_translated;
  sn__pass_cursor passes;
  sn_tensor *tensors[]; /* the inputs, and then the outputs */
};

void sn__program_release(sn__program *program) {
  if (!program || !sn__release(&program->references)) return;
  sn__memo_release(program->memo);
  sn__steps_free(&program->steps);
  sn__free(program);
}

static sn__input_form form_of(const sn__part *part, int index, const sn_tensor *input) {
  return (sn__input_form){
      .dtype = input->dtype, .rank = input->shape.rank, .is_read = sn__part_reads(part, index, input)};
}

bool sn__program_takes(const sn__program *program, const sn__part *part, sn_tensor *const *inputs) {
  for (int i = 0; i < part->key.input_count; i++) {
    const sn__input_form form = form_of(part, i, inputs[i]), *own = &program->inputs[i];
    if (form.dtype != own->dtype || form.rank != own->rank || form.is_read != own->is_read) return false;
  }
  return true;
}

/* Only the main graph's inputs are held to what they declare. */
static bool has_open_sizes(const sn__part *part, int index) {
  const sn__onnx_graph *graph = part->key.graph;
  const int value = part->key.inputs[index];
  if (value == sn__random_key_value(graph)) return false;
  if (graph != part->model->document.main || index >= graph->input_count ||
      graph->inputs[index].value != value)
    return true;
  return sn_shape_count(graph->input_ports[index].shape) < 0;
}

static void declare_inputs(sn__compiler *self, sn_tensor *const *inputs) {
  sn__graph *graph = &self->graph;
  const int count = self->part->key.input_count;
  for (int i = 0; i < count; i++) {
    self->program->inputs[i] = form_of(self->part, i, inputs[i]);
    graph->has_open_sizes |= self->program->inputs[i].is_read || has_open_sizes(self->part, i);
  }
  for (int i = 0; i < count && !graph->scope.failure; i++) {
    sn_tensor *example = self->program->inputs[i].is_read ? sn__graph_handle(graph, inputs[i]) : NULL;
    self->tensors[i] = sn__graph_value(graph, inputs[i]->dtype, &inputs[i]->shape);
    if (!self->tensors[i]) return;
    graph->values[self->tensors[i]->value].is_open = has_open_sizes(self->part, i);
    graph->values[self->tensors[i]->value].example = example;
  }
}

sn__compiler *sn__compiler_new(sn__part *part, sn_tensor *const *inputs, uint64_t binder) {
  sn_model *model = part->model;
  sn__heap *heap = sn__runtime_heap(model->runtime);
  const size_t input_count = (size_t)part->key.input_count,
               count = input_count + (size_t)part->key.output_count;
  sn__compiler *self = sn__calloc(heap, 1, sizeof *self + count * sizeof(sn_tensor *));
  sn__program *program = sn__calloc(heap, 1, sizeof *program + input_count * sizeof(sn__input_form));
  if (!self || !program) {
    sn__free(self);
    sn__free(program);
    return NULL;
  }
  program->references = 1;
  program->serial = ++model->serials;
  program->binder = binder;
  self->part = part;
  self->program = program;
  self->passes = (sn__pass_cursor){.round = SN__OPEN_ROUND, .skipped = model->skipped_passes};
  sn__graph_open(&self->graph, &model->weights);
  self->graph.is_subgraph = part->key.graph != model->document.main;
  declare_inputs(self, inputs);
  sn__translator_begin(&self->translator, &self->graph, part, self->tensors, self->tensors + input_count);
  return self;
}

void sn__compiler_free(sn__compiler *self) {
  if (!self) return;
  sn__translator_end(&self->translator);
  sn__failure_release(sn__graph_close(&self->graph));
  sn__program_release(self->program);
  sn__free(self);
}

/* With no open size there is only one binding, which may as well run all the passes. */
static bool build(sn__compiler *self, int *budget) {
  sn__graph *graph = &self->graph;
  const sn__part_key *key = &self->part->key;
  if (!self->is_translated) {
    if (!sn__translate_some(&self->translator, budget)) return false;
    if (graph->scope.failure) return true;
    sn__graph_set_outputs(graph, self->tensors + key->input_count, key->output_count);
    self->is_translated = true;
  }
  if (graph->has_open_sizes && !sn__run_passes(graph, &self->passes, budget)) return false;
  self->program->has_open_sizes = graph->has_open_sizes;
  self->program->binding_round = graph->has_open_sizes ? self->passes.next_round : SN__FULL_ROUND;
  if (!graph->scope.failure) sn__steps_list(&self->program->steps, graph, self->tensors, key->input_count);
  return true;
}

bool sn__compiler_advance(sn__compiler *self, int *budget, sn__compiled *result) {
  const bool has_ended = build(self, budget);
  sn__failure *failure = sn__graph_failure(&self->graph);
  if (!has_ended && !failure) return false;
  *result = (sn__compiled){.binder = self->program->binder, .failure = sn__failure_retain(failure)};
  if (failure) return true;
  result->program = self->program;
  self->program = NULL;
  return true;
}
