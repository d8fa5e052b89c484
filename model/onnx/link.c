/* Turns a graph's names into numbers, and puts its nodes in order. Names are sorted, not hashed, so that no
 * file can make this slow. */
#include "model/onnx/reader.h"

#include <stdlib.h>
#include <string.h>

/* Where a name is written. Of those with the same text, the one that sorts first gives the value. */
typedef struct mention {
  sn__onnx_name *name;
  enum { CONSTANT, INPUT, RESULT, USE } role;
  int node; /* that has it as a result */
} mention;

typedef struct linker {
  sn__reader *reader;
  sn__onnx_graph *graph;
  sn__heap *heap;
  mention *mentions;
  size_t mention_count;
  int *producers;        /* for each value: a node, or one of the two below */
  const sn_port **ports; /* for each value that is a weight and is listed as an input */
  sn__onnx_name *outer;
  int outer_count;
} linker;

enum { NO_NODE = -1, IS_CONSTANT = -2 };

static void *scratch(linker *self, size_t count, size_t item_size) {
  void *block = sn__calloc(self->heap, count, item_size);
  if (!block) sn__failure_keep_first(&self->reader->failure, &sn__out_of_memory);
  return block;
}

/* What a node's branches take from outside, the node takes as inputs. */
static void add_branch_inputs(sn__reader *reader, sn__onnx_node *node) {
  for (int i = 0; i < node->attribute_count; i++) {
    const sn__onnx_graph *branch = node->attributes[i].graph;
    if (!branch) continue;
    const sn__onnx_name *outer = branch->inputs + branch->own_input_count;
    int outer_count = branch->input_count - branch->own_input_count, count = node->input_count + outer_count;
    if (count > SN__MAX_OPERANDS)
      sn__reader_fail(reader, SN_ERROR_LIMIT, "the branches of node \"%s\" use more than %d values",
                      node->name, SN__MAX_OPERANDS);
    sn__onnx_name *inputs = sn__reader_alloc(reader, (size_t)count, sizeof *inputs);
    if (!inputs) return;
    memcpy(inputs, node->inputs, (size_t)node->input_count * sizeof *inputs);
    for (int k = 0; k < outer_count; k++) inputs[node->input_count + k].text = outer[k].text;
    node->attributes[i].first_input = node->input_count;
    node->inputs = inputs;
    node->input_count = count;
  }
}

static void note(linker *self, sn__onnx_name *names, int count, int role, int node) {
  for (int i = 0; i < count; i++) {
    names[i].value = -1;
    if (self->mentions && names[i].text[0])
      self->mentions[self->mention_count] = (mention){.name = &names[i], .role = role, .node = node};
    self->mention_count += names[i].text[0] != '\0';
  }
}

/* Counts the mentions, and lists them if there is room. */
static void note_all(linker *self) {
  sn__onnx_graph *graph = self->graph;
  self->mention_count = 0;
  for (int i = 0; i < graph->constant_count; i++)
    note(self, &graph->constants[i].name, 1, CONSTANT, IS_CONSTANT);
  note(self, graph->inputs, graph->input_count, INPUT, NO_NODE);
  note(self, graph->outputs, graph->output_count, USE, NO_NODE);
  for (int i = 0; i < graph->node_count; i++) {
    note(self, graph->nodes[i].inputs, graph->nodes[i].input_count, USE, NO_NODE);
    note(self, graph->nodes[i].outputs, graph->nodes[i].output_count, RESULT, i);
  }
}

static int compare_mentions(const void *a, const void *b) {
  const mention *x = a, *y = b;
  int order = strcmp(x->name->text, y->name->text);
  return order ? order : (int)x->role - (int)y->role;
}

static void number_values(linker *self, bool is_branch) {
  const mention *first = NULL;
  for (size_t i = 0; i < self->mention_count; i++) {
    const mention *current = &self->mentions[i];
    const char *text = current->name->text;
    if (!first || strcmp(first->name->text, text) != 0) {
      first = current;
      first->name->value = self->graph->value_count++;
      self->producers[first->name->value] = first->node;
      if (first->role != USE) continue;
      if (!is_branch)
        sn__reader_fail(self->reader, SN_ERROR_FORMAT, "the graph uses \"%s\", which nothing defines", text);
      self->outer[self->outer_count++] = *first->name;
    } else if (current->role == RESULT || (current->role == INPUT && first->role != CONSTANT)) {
      sn__reader_fail(self->reader, SN_ERROR_FORMAT, "the graph defines \"%s\" twice", text);
    }
    current->name->value = first->name->value;
  }
}

/* A weight that is also listed as an input is a weight with a port. What a branch uses from outside is an
 * input. */
static void settle_inputs(linker *self) {
  sn__onnx_graph *graph = self->graph;
  sn__onnx_name *inputs =
      sn__reader_alloc(self->reader, (size_t)graph->input_count + (size_t)self->outer_count, sizeof *inputs);
  sn_port *ports = sn__reader_alloc(self->reader, (size_t)graph->input_count, sizeof *ports);
  if (!inputs || !ports) return;
  int count = 0;
  for (int i = 0; i < graph->input_count; i++) {
    if (graph->inputs[i].value < 0) {
      sn__reader_fail(self->reader, SN_ERROR_FORMAT, "an input of the graph has no name");
      continue;
    }
    if (self->producers[graph->inputs[i].value] == IS_CONSTANT) {
      self->ports[graph->inputs[i].value] = &graph->input_ports[i];
      continue;
    }
    ports[count] = graph->input_ports[i];
    inputs[count++] = graph->inputs[i];
  }
  graph->own_input_count = count;
  for (int i = 0; i < self->outer_count; i++) inputs[count++] = self->outer[i];
  if (count > SN__MAX_OPERANDS)
    sn__reader_fail(self->reader, SN_ERROR_LIMIT, "there are %d inputs, and the limit is %d", count,
                    SN__MAX_OPERANDS);
  for (int i = 0; i < graph->output_count; i++)
    if (graph->outputs[i].value < 0)
      sn__reader_fail(self->reader, SN_ERROR_FORMAT, "an output of the graph has no name");
  for (int i = 0; i < graph->constant_count; i++)
    if (graph->constants[i].name.value >= 0)
      graph->constants[i].port = self->ports[graph->constants[i].name.value];
  graph->inputs = inputs;
  graph->input_ports = ports;
  graph->input_count = count;
}

/* A depth-first walk with its own stack, which leaves nodes that are already in order as they are. */
static void sort_nodes(linker *self) {
  sn__onnx_graph *graph = self->graph;
  struct visit {
    enum { NEW, OPEN, PLACED } state;
    int next_input, caller;
  } *visits = scratch(self, (size_t)graph->node_count, sizeof *visits);
  sn__onnx_node *sorted = scratch(self, (size_t)graph->node_count, sizeof *sorted);
  int placed = 0;
  for (int root = 0; visits && sorted && root < graph->node_count && !self->reader->failure; root++) {
    if (visits[root].state == NEW) visits[root] = (struct visit){.state = OPEN, .caller = NO_NODE};
    for (int at = root; at != NO_NODE && visits[at].state == OPEN && !self->reader->failure;) {
      const sn__onnx_node *node = &graph->nodes[at];
      if (visits[at].next_input == node->input_count) {
        sorted[placed++] = *node;
        visits[at].state = PLACED;
        at = visits[at].caller;
        continue;
      }
      const sn__onnx_name *input = &node->inputs[visits[at].next_input++];
      int producer = input->value < 0 ? NO_NODE : self->producers[input->value];
      if (producer < 0 || visits[producer].state == PLACED) continue;
      if (visits[producer].state == OPEN)
        sn__reader_fail(self->reader, SN_ERROR_FORMAT, "the graph has a cycle through \"%s\"", input->text);
      visits[producer] = (struct visit){.state = OPEN, .caller = at};
      at = producer;
    }
  }
  if (sorted && placed == graph->node_count) memcpy(graph->nodes, sorted, (size_t)placed * sizeof *sorted);
  sn__free(visits);
  sn__free(sorted);
}

void sn__link_graph(sn__reader *reader, sn__onnx_graph *graph, bool is_branch) {
  linker self = {.reader = reader, .graph = graph, .heap = sn__runtime_heap(reader->document->runtime)};
  for (int i = 0; i < graph->node_count; i++) add_branch_inputs(reader, &graph->nodes[i]);
  note_all(&self);
  self.mentions = scratch(&self, self.mention_count, sizeof *self.mentions);
  self.producers = scratch(&self, self.mention_count, sizeof *self.producers);
  self.outer = scratch(&self, self.mention_count, sizeof *self.outer);
  self.ports = scratch(&self, self.mention_count, sizeof(sn_port *));
  if (self.mentions && self.producers && self.outer && self.ports && !reader->failure) {
    note_all(&self);
    qsort(self.mentions, self.mention_count, sizeof *self.mentions, compare_mentions);
    number_values(&self, is_branch);
    settle_inputs(&self);
    sort_nodes(&self);
  }
  sn__free(self.mentions);
  sn__free(self.producers);
  sn__free(self.outer);
  sn__free((void *)self.ports);
}
