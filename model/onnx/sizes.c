#include "model/onnx/sizes.h"
#include "model/onnx/import.h"
#include "model/onnx/translate.h"

/* A value has at most the pads of every axis, and a term a few operations. Anything larger is left to ops. */
enum { MOST_ELEMENTS = 2 * SN_MAX_RANK, LONGEST_TERM = 15, MOST_CODES = MOST_ELEMENTS * LONGEST_TERM };

typedef enum term_kind { NUMBER, SIZE, ADD, SUBTRACT, MULTIPLY, DIVIDE } term_kind;

typedef struct sn__term {
  term_kind kind;
  int length;          /* with all of its operands' */
  int64_t number;      /* or the axis of a size */
  sn_tensor *measured; /* for a size */
  int64_t left, right;
} term;

/* The op that evaluates terms */

typedef struct code {
  int64_t number;
  int kind, input;
} code;

/* The codes are in postfix order, and leave the elements on the stack. */
typedef struct scalar_program {
  sn_shape shape;
  int64_t code_count;
  code codes[MOST_CODES];
} scalar_program;

/* Like the ops on i64, it wraps around. */
static int64_t apply(term_kind kind, int64_t a, int64_t b) {
  if (kind == DIVIDE && b != -1) return b == 0 ? 0 : a / b;
  const uint64_t x = (uint64_t)a, y = (uint64_t)b;
  return (int64_t)(kind == ADD ? x + y : kind == SUBTRACT ? x - y : x * y);
}

static bool expand_sizes(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const scalar_program *program = op->params;
  int64_t stack[MOST_ELEMENTS + LONGEST_TERM] = {0}, *top = stack;
  for (const code *next = program->codes; next < program->codes + program->code_count; next++) {
    if (next->kind == NUMBER || next->kind == SIZE) {
      *top++ = next->kind == NUMBER ? next->number : inputs[next->input]->shape.dims[next->number];
    } else {
      top--;
      top[-1] = apply((term_kind)next->kind, top[-1], top[0]);
    }
  }
  outputs[0] = sn_constant(scope, SN_I64, program->shape, stack);
  return outputs[0] != NULL;
}

typedef struct writer {
  scalar_program program;
  sn_tensor *inputs[MOST_CODES];
  int input_count;
} writer;

static void write_term(const sn__sizes *sizes, writer *out, int64_t number) {
  const term *source = &sizes->terms[number];
  code added = {.number = source->number, .kind = (int)source->kind};
  if (source->kind == SIZE) {
    while (added.input < out->input_count && out->inputs[added.input] != source->measured) added.input++;
    out->inputs[added.input] = source->measured;
    out->input_count = (int)sn__max(out->input_count, added.input + 1);
  } else if (source->kind != NUMBER) {
    write_term(sizes, out, source->left);
    write_term(sizes, out, source->right);
  }
  out->program.codes[out->program.code_count++] = added;
}

sn_tensor *sn__sized_tensor(sn__sizes *sizes, sn__sized *value) {
  static const sn__op_class sizes_class = {.name = "sizes", .expand = expand_sizes};
  const int64_t *numbers = value->tensor ? NULL : sn__constant_data(value->terms);
  if (!numbers) return value->tensor;
  writer out = {.program.shape = value->terms->shape};
  for (int64_t i = 0; i < value->terms->count; i++) write_term(sizes, &out, numbers[i]);
  const size_t size = offsetof(scalar_program, codes) + (size_t)out.program.code_count * sizeof(code);
  value->tensor =
      sn__submit(&sizes->graph->scope, &sizes_class, &out.program, size, out.inputs, out.input_count);
  return value->tensor;
}

/* Following nodes */

/* Returns the term's number, which is harmless after a failure. */
static int64_t add_term(sn__sizes *sizes, term added) {
  sn_scope *scope = &sizes->graph->scope;
  if (!sn__grow(sn__runtime_heap(scope->runtime), &sizes->terms, sizes->count, sizeof added)) {
    sn__scope_lacks_memory(scope);
    return 0;
  }
  sizes->terms[sizes->count] = added;
  return (int64_t)sizes->count++;
}

static int64_t add_number(sn__sizes *sizes, int64_t number) {
  return add_term(sizes, (term){.kind = NUMBER, .length = 1, .number = number});
}

/* A value's terms, which for a constant are new numbers. NULL if it can have none. */
static sn_tensor *terms_of(sn__sizes *sizes, const sn__sized *value) {
  sn_tensor *x = value->tensor;
  if (value->terms || !x || !x->buffer || x->dtype != SN_I64 || x->count > MOST_ELEMENTS) return value->terms;
  const int64_t *elements = sn__constant_data(x);
  int64_t numbers[MOST_ELEMENTS] = {0};
  for (int64_t i = 0; elements && i < x->count; i++) numbers[i] = add_number(sizes, elements[i]);
  return elements ? sn_constant(&sizes->graph->scope, SN_I64, x->shape, numbers) : NULL;
}

static int64_t clamp_axis(int64_t axis, int rank) {
  return sn__min(sn__max(axis < 0 ? axis + rank : axis, 0), rank);
}

static sn_tensor *follow_shape(sn__sizes *sizes, const sn__onnx_node *node, const sn__sized *inputs) {
  sn__graph *graph = sizes->graph;
  sn_tensor *x = inputs[0].terms ? inputs[0].terms : inputs[0].tensor;
  if (!x || (!inputs[0].terms && (x->buffer || !graph->values[x->value].is_open))) return NULL;
  sn__import import = {.scope = &graph->scope, .row = node->row, .node = node};
  const int64_t start = clamp_axis(sn__attr_int(&import, "start", 0), x->shape.rank);
  const int64_t end = clamp_axis(sn__attr_int(&import, "end", x->shape.rank), x->shape.rank);
  int64_t numbers[SN_MAX_RANK] = {0};
  for (int64_t axis = start; axis < end; axis++) {
    const term size = {.kind = SIZE, .length = 1, .number = axis, .measured = x};
    numbers[axis - start] = x->buffer ? add_number(sizes, x->shape.dims[axis]) : add_term(sizes, size);
  }
  return sn_constant(&graph->scope, SN_I64, SN_SHAPE(sn__max(end - start, 0)), numbers);
}

/* The operator itself moves the terms' numbers, as it would the elements. `moved` of its inputs are data. */
static sn_tensor *follow_movement(sn__sizes *sizes, const sn__onnx_node *node, const sn__sized *inputs,
                                  int moved) {
  sn_tensor *in[SN__MOST_SIZE_OPERANDS + 1] = {0}, *result = NULL;
  for (int i = 0; i < node->input_count; i++) {
    in[i] = i < moved ? terms_of(sizes, &inputs[i]) : inputs[i].tensor;
    const bool is_left_out = i >= moved && !inputs[i].tensor && !inputs[i].terms;
    if (!is_left_out && (!in[i] || !in[i]->buffer)) return NULL;
  }
  if (!sn__import_node(&sizes->graph->scope, node, in, &result)) return NULL;
  return result->buffer && result->dtype == SN_I64 && result->count <= MOST_ELEMENTS ? result : NULL;
}

static int64_t combine(sn__sizes *sizes, term_kind kind, int64_t left, int64_t right) {
  const term a = sizes->terms[left], b = sizes->terms[right];
  if (kind == DIVIDE && (b.kind != NUMBER || b.number == 0)) return -1;
  if (a.kind == NUMBER && b.kind == NUMBER) return add_number(sizes, apply(kind, a.number, b.number));
  const int length = a.length + b.length + 1;
  return length > LONGEST_TERM
             ? -1
             : add_term(sizes, (term){.kind = kind, .length = length, .left = left, .right = right});
}

static sn_tensor *follow_arithmetic(sn__sizes *sizes, term_kind kind, const sn__sized *inputs) {
  sn_tensor *a = terms_of(sizes, &inputs[0]), *b = terms_of(sizes, &inputs[1]);
  const int64_t *left = sn__constant_data(a), *right = sn__constant_data(b);
  if (!left || !right || sizes->graph->scope.failure) return NULL;
  const sn_tensor *whole = b->count == 1 && b->shape.rank <= a->shape.rank ? a : b;
  const bool broadcasts = whole == a || (a->count == 1 && a->shape.rank <= b->shape.rank);
  if (!broadcasts && !sn__shape_equal(&a->shape, &b->shape)) return NULL;
  int64_t numbers[MOST_ELEMENTS] = {0};
  for (int64_t i = 0; i < whole->count; i++) {
    numbers[i] = combine(sizes, kind, left[a->count > 1 ? i : 0], right[b->count > 1 ? i : 0]);
    if (numbers[i] < 0) return NULL;
  }
  return sn_constant(&sizes->graph->scope, SN_I64, whole->shape, numbers);
}

typedef enum treatment { MEASURES, MOVES_FIRST, MOVES_ALL, COMPUTES, IS_LEFT_TO_OPS } treatment;

static const struct rule {
  const char *op_type;
  treatment treatment;
  term_kind kind;
} rules[] = {
    {"Shape", MEASURES},         {"Cast", MOVES_FIRST},      {"Gather", MOVES_FIRST},
    {"Identity", MOVES_FIRST},   {"Reshape", MOVES_FIRST},   {"Slice", MOVES_FIRST},
    {"Squeeze", MOVES_FIRST},    {"Transpose", MOVES_FIRST}, {"Unsqueeze", MOVES_FIRST},
    {"Concat", MOVES_ALL},       {"Add", COMPUTES, ADD},     {"Sub", COMPUTES, SUBTRACT},
    {"Mul", COMPUTES, MULTIPLY}, {"Div", COMPUTES, DIVIDE},  {"Equal", IS_LEFT_TO_OPS},
    {"Greater", IS_LEFT_TO_OPS}, {"Less", IS_LEFT_TO_OPS},   {"Not", IS_LEFT_TO_OPS},
    {"Neg", IS_LEFT_TO_OPS},     {"Where", IS_LEFT_TO_OPS},
};

static const struct rule *rule_for(const sn__onnx_node *node) {
  if (!node->row || node->row->domain || node->row == &sn__onnx_call) return NULL;
  for (size_t i = 0; i < sizeof rules / sizeof rules[0]; i++)
    if (strcmp(rules[i].op_type, node->op_type) == 0) return &rules[i];
  return NULL;
}

bool sn__is_size_arithmetic(const sn__onnx_node *node) {
  const struct rule *rule = rule_for(node);
  return rule && rule->treatment != MEASURES;
}

static bool is_all_numbers(const sn__sizes *sizes, sn_tensor *terms) {
  const int64_t *numbers = sn__constant_data(terms);
  for (int64_t i = 0; numbers && i < terms->count; i++)
    if (sizes->terms[numbers[i]].kind != NUMBER) return false;
  return numbers != NULL;
}

bool sn__sizes_follow(sn__sizes *sizes, const sn__onnx_node *node, const sn__sized *inputs,
                      sn__sized *result) {
  const struct rule *rule = sizes->graph->has_open_sizes ? rule_for(node) : NULL;
  bool has_terms = false;
  for (int i = 0; i < node->input_count; i++) has_terms |= inputs[i].terms != NULL;
  if (!rule || rule->treatment == IS_LEFT_TO_OPS || (!has_terms && rule->treatment != MEASURES)) return false;
  sn_tensor *terms;
  if (rule->treatment == MEASURES)
    terms = follow_shape(sizes, node, inputs);
  else if (rule->treatment == COMPUTES)
    terms = follow_arithmetic(sizes, rule->kind, inputs);
  else
    terms = follow_movement(sizes, node, inputs, rule->treatment == MOVES_ALL ? node->input_count : 1);
  if (sizes->graph->scope.failure) return true; /* there is nothing to import */
  if (!terms) return false;
  *result = (sn__sized){.terms = terms};
  if (is_all_numbers(sizes, terms)) *result = (sn__sized){.tensor = sn__sized_tensor(sizes, result)};
  return true;
}

void sn__sizes_free(sn__sizes *sizes) {
  sn__free(sizes->terms);
}
