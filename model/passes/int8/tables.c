/* A function of one tensor of codes has only 256 results. The graph's own ops work them out, folded on a
 * constant that holds every code, so the table has the very bits that they would have given. */
#include "model/passes/int8/rewrites.h"

#include <string.h>

/* Enough for a gelu that is spelt out with a pair of quantisers after each step. */
enum { MOST_VALUES = 48, MOST_OPERANDS = 3 };

typedef struct term {
  sn_tensor *value;
  const sn__node *node; /* NULL for the source */
  int reads;            /* from within the expression */
  sn_tensor *results;   /* for each code */
} term;

/* Each term comes after those that it reads, so the source is first. */
typedef struct expression {
  sn__graph *graph;
  term terms[MOST_VALUES];
  int count;
} expression;

static term *find(expression *e, const sn_tensor *x) {
  for (int i = 0; i < e->count; i++)
    if (e->terms[i].value == x) return &e->terms[i];
  return NULL;
}

/* Whether `x` is one number that is known now. */
static bool is_fixed(const sn__graph *graph, const sn_tensor *x) {
  sn__quantiser quantiser;
  const sn_tensor *codes = sn__codes_of(graph, x, &quantiser);
  return x->count == 1 && (x->buffer || (codes && codes->buffer));
}

static bool can_tabulate(const sn__node *node) {
  sn__quantiser quantiser;
  return node && (sn__match_quantiser(node, &quantiser) ||
                  (node->op->cls->flags & SN__OP_ELEMENTWISE && node->op->input_count <= MOST_OPERANDS));
}

/* Adds `x` and all that it follows from. Codes are the source, unless an earlier table gave them. */
static bool gather(expression *e, sn_tensor *x, int depth) {
  if (!x || is_fixed(e->graph, x)) return true;
  term *known = find(e, x);
  if (known) known->reads++;
  if (known) return true;
  const sn__node *node = sn__producer(e->graph, x, NULL);
  if (sn__dtype_in(x->dtype, SN__CODE_TYPES) && (!node || node->op->cls != &sn__lookup_class)) {
    if (e->count > 0) return false;
    node = NULL;
  } else if (!can_tabulate(node) || depth == MOST_VALUES) {
    return false;
  }
  for (int i = 0; node && i < node->op->input_count; i++)
    if (!gather(e, node->in[i], depth + 1)) return false;
  if (e->count == MOST_VALUES || (node && e->count == 0)) return false;
  e->terms[e->count++] = (term){.value = x, .node = node, .reads = 1};
  return true;
}

static sn_tensor *evaluate(expression *e, const sn__node *node) {
  sn_tensor *in[MOST_OPERANDS] = {0};
  for (int i = 0; i < node->op->input_count; i++) {
    const term *operand = find(e, node->in[i]);
    in[i] = operand ? operand->results : sn__with_codes_folded(e->graph, node->in[i]);
  }
  if (node->op->cls == &sn__dequantise_class) return sn__dequantise_like(e->graph, node, in[SN__QUANTISE_X]);
  return sn__graph_resubmit(e->graph, node, NULL, in);
}

static bool tabulate(expression *e, const sn__node *quantise, sn__code_table *table) {
  uint8_t codes[sizeof table->entries];
  for (size_t i = 0; i < sizeof codes; i++) codes[i] = (uint8_t)i;
  e->terms[0].results =
      sn_constant(&e->graph->scope, e->terms[0].value->dtype, SN_SHAPE(sizeof codes), codes);
  for (int i = 1; i < e->count; i++) e->terms[i].results = evaluate(e, e->terms[i].node);
  sn_tensor *in[] = {e->terms[e->count - 1].results, quantise->in[SN__QUANTISE_SCALE],
                     quantise->in[SN__QUANTISE_ZERO]};
  sn_tensor *entries = sn__graph_resubmit(e->graph, quantise, NULL, in);
  const void *data = entries ? sn__constant_data(entries) : NULL;
  if (!data) return false;
  table->dtype = entries->dtype;
  memcpy(table->entries, data, sizeof table->entries);
  return true;
}

static bool changes_nothing(const sn__code_table *table, sn_dtype source) {
  for (size_t i = 0; i < sizeof table->entries; i++)
    if (table->entries[i] != i) return false;
  return table->dtype == source;
}

static bool has_other_readers(const expression *e) {
  for (int i = 0; i < e->count; i++)
    if (sn__uses(e->graph, e->terms[i].value) != e->terms[i].reads) return true;
  return false;
}

sn_tensor *sn__quantise_by_table(sn__graph *graph, const sn__node *quantise, sn_tensor *x) {
  expression e = {.graph = graph};
  sn__code_table table;
  if (!gather(&e, x, 0) || e.count == 0) return NULL;
  sn_tensor *source = e.terms[0].value;
  if (source->shape.rank != x->shape.rank || !tabulate(&e, quantise, &table)) return NULL;
  if (changes_nothing(&table, source->dtype)) return source;
  sn__int8_draft draft;
  if (has_other_readers(&e) || !sn__draft_conv(graph, source, &draft))
    return sn__submit(&graph->scope, &sn__lookup_class, &table, sizeof table, &source, 1);
  sn__code_table *own = &draft.params.table;
  for (size_t i = 0; i < sizeof own->entries; i++)
    own->entries[i] = table.entries[own->dtype ? own->entries[i] : i];
  own->dtype = table.dtype;
  return sn__submit_draft(graph, &draft);
}
