/* Holds each node against the import tables, so that everything that Sennet lacks is known at load. */
#include "model/custom.h"
#include "model/onnx/reader.h"
#include "model/onnx/sizes.h"

#include <stdlib.h>
#include <string.h>

static const sn__onnx_op *const tables[] = {
    sn__onnx_core_ops,      sn__onnx_elementwise_ops,
    sn__onnx_movement_ops,  sn__onnx_conv_ops,
    sn__onnx_linear_ops,    sn__onnx_pool_ops,
    sn__onnx_index_ops,     sn__onnx_reduce_ops,
    sn__onnx_norm_ops,      sn__onnx_resample_ops,
    sn__onnx_select_ops,    sn__onnx_recurrent_ops,
    sn__onnx_random_ops,    sn__onnx_transformer_ops,
    sn__onnx_quantised_ops, sn__onnx_int8_ops,
    sn__onnx_signal_ops,    sn__onnx_composite_ops,
    sn__onnx_branch_ops,    sn__onnx_loop_ops,
    sn__onnx_sequence_ops,  NULL,
};

/* The newest row that is not past `opset`, or failing that the oldest. */
static const sn__onnx_op *find_row(const char *domain, const char *name, int opset) {
  const sn__onnx_op *best = NULL;
  for (const sn__onnx_op *const *table = tables; *table && !best; table++) {
    for (const sn__onnx_op *row = *table; row->name; row++) {
      if (row->name[0] != name[0] || strcmp(row->name, name) != 0) continue;
      if (strcmp(row->domain ? row->domain : "", domain) != 0) continue;
      if (!best ||
          (best->since > opset ? row->since < best->since : row->since <= opset && row->since > best->since))
        best = row;
    }
  }
  return best;
}

static bool is_standard_domain(const char *domain) {
  return !domain[0] || strcmp(domain, "ai.onnx") == 0;
}

static const sn__onnx_op *custom_row(const sn__onnx_node *node) {
  return sn__custom_row(node->document->runtime, is_standard_domain(node->domain) ? "" : node->domain,
                        node->op_type);
}

bool sn__has_operator(const sn__onnx_node *node) {
  return find_row(is_standard_domain(node->domain) ? "" : node->domain, node->op_type, node->opset) ||
         custom_row(node);
}

/* What follows an attribute's name in a row's list, or NULL if it is not there. */
static const char *find_rule(const char *rules, const char *name) {
  size_t length = strlen(name);
  while (rules && *rules) {
    if (strcspn(rules, "= ") == length && memcmp(rules, name, length) == 0) return rules + length;
    rules += strcspn(rules, " ");
    rules += strspn(rules, " ");
  }
  return NULL;
}

static void check_attribute(sn__reader *reader, const sn__onnx_node *node,
                            const sn__onnx_attribute *attribute) {
  const char *rule = find_rule(node->row->attributes, attribute->name);
  if (strncmp(attribute->name, "__", 2) == 0) return; /* an exporter's own note */
  if (!rule) {
    sn__reader_lacks(reader, "attribute %.60s of %s", attribute->name, node->op_type);
  } else if (strncmp(rule, "=type", 5) == 0 && (rule[5] == ' ' || !rule[5])) {
    if (attribute->kind == SN__ATTRIBUTE_INT && !sn__onnx_dtype(attribute->ints[0]))
      sn__reader_lacks(reader, "type %s", sn__onnx_type_name(attribute->ints[0]));
  } else if (rule[0] == '=' && attribute->strings) {
    for (size_t i = 0; i < attribute->count; i++)
      if (sn__choice_index(rule + 1, attribute->strings[i]) < 0)
        sn__reader_lacks(reader, "%s=\"%.60s\" of %s", attribute->name, attribute->strings[i], node->op_type);
  }
}

static void check_inputs(sn__reader *reader, const sn__onnx_node *node) {
  const sn__onnx_op *row = node->row;
  const bool needs_all = row->max_inputs == SN__ONNX_VARIADIC && !row->has_subgraphs;
  for (int i = 0; i < row->min_inputs || (needs_all && i < node->own_input_count); i++)
    if (i >= node->own_input_count || node->inputs[i].value < 0)
      sn__reader_fail(reader, SN_ERROR_FORMAT, "%s node \"%s\" lacks its input %d", node->op_type, node->name,
                      i);
  if (node->own_input_count > row->max_inputs)
    sn__reader_fail(reader, SN_ERROR_FORMAT, "%s node \"%s\" has %d inputs, and takes at most %d",
                    node->op_type, node->name, node->own_input_count, row->max_inputs);
}

static void check_node(sn__reader *reader, sn__onnx_node *node) {
  if (node->row) return; /* it calls a function */
  const int opset = node->opset;
  const bool is_standard = is_standard_domain(node->domain);
  bool opset_is_known = !is_standard || (opset >= SN__OLDEST_OPSET && opset <= SN__NEWEST_OPSET);
  node->row = find_row(is_standard ? "" : node->domain, node->op_type, opset);
  if (!node->row && custom_row(node)) {
    node->row = custom_row(node);
    return;
  }
  if (!opset_is_known)
    sn__reader_lacks(reader, "opset %d (it has %d to %d)", opset, SN__OLDEST_OPSET, SN__NEWEST_OPSET);
  if (!node->row) {
    sn__reader_lacks(reader, "operator %.60s%s%.60s", is_standard ? "" : node->domain, is_standard ? "" : ".",
                     node->op_type);
  } else if (is_standard && opset_is_known && node->row->since > opset) {
    sn__reader_lacks(reader, "operator %s at opset %d (it begins at %d)", node->op_type, opset,
                     node->row->since);
  } else if (opset_is_known) {
    node->random = node->row->random;
    check_inputs(reader, node);
    for (int i = 0; i < node->attribute_count; i++) check_attribute(reader, node, &node->attributes[i]);
  }
}

static void raise_role(sn__onnx_graph *graph, sn__onnx_name name, unsigned char role) {
  if (name.value >= 0 && role > graph->size_roles[name.value]) graph->size_roles[name.value] = role;
}

/* A branch or a function is taken into its caller's program, so what it reads, the caller does. */
static void take_roles_of_subgraph(sn__onnx_graph *graph, const sn__onnx_node *node,
                                   const sn__onnx_attribute *inner) {
  for (int i = 0; inner->graph && inner->graph->size_roles && i < inner->graph->input_count; i++) {
    const int own_count = inner->graph->own_input_count;
    if (i < own_count && i >= node->own_input_count) continue;
    raise_role(graph, node->inputs[i < own_count ? i : inner->first_input + i - own_count],
               inner->graph->size_roles[inner->graph->inputs[i].value]);
  }
}

static void find_size_roles(sn__onnx_graph *graph) {
  for (int n = graph->node_count - 1; n >= 0; n--) {
    const sn__onnx_node *node = &graph->nodes[n];
    const uint32_t read = node->row ? node->row->value_inputs : 0;
    const bool leads =
        sn__is_size_arithmetic(node) && node->output_count == 1 && graph->size_roles[node->outputs[0].value];
    const sn__size_role unread = leads ? SN__LEADS_TO_READ : SN__IS_DATA;
    for (int i = 0; i < node->own_input_count; i++)
      raise_role(graph, node->inputs[i], sn__mask_has(read, i) ? SN__IS_READ : unread);
    for (int i = 0; node->row && !node->row->import && i < node->attribute_count; i++)
      take_roles_of_subgraph(graph, node, &node->attributes[i]);
  }
}

static void check_graph(sn__reader *reader, sn__onnx_graph *graph, const char **op_types) {
  for (int i = 0; i < graph->node_count; i++) {
    sn__onnx_node *node = &graph->nodes[i];
    op_types[node->serial] = node->op_type;
    check_node(reader, node);
    for (int k = 0; k < node->attribute_count; k++) {
      sn__onnx_graph *branch = node->attributes[k].graph;
      if (!branch) continue;
      check_graph(reader, branch, op_types);
      node->random |= branch->random;
    }
    graph->random |= node->random;
  }
  graph->size_roles = sn__reader_alloc(reader, (size_t)graph->value_count + 1, 1);
  if (graph->size_roles) find_size_roles(graph);
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sn__check_support(sn__reader *reader) {
  sn__onnx_document *document = reader->document;
  size_t count = (size_t)document->node_count, kinds = 0;
  const char **names = sn__reader_alloc(reader, count, sizeof *names);
  size_t *uses = sn__reader_alloc(reader, count, sizeof *uses);
  if (!names || !uses) return;
  check_graph(reader, document->main, names);
  qsort(names, count, sizeof *names, compare_names);
  for (size_t i = 0; i < count; i++) {
    if (kinds == 0 || strcmp(names[kinds - 1], names[i]) != 0) names[kinds++] = names[i];
    uses[kinds - 1]++;
  }
  document->info.operator_count = kinds;
  document->info.operator_names = names;
  document->info.operator_uses = uses;
}
