/* A custom op is an op class like any other, whose steps call the host's. */
#include "model/custom.h"
#include "kernels/dispatch/dispatch.h"
#include "model/onnx/document.h"

/* Hosts estimate in nanoseconds, and dispatch in cycles of a core of about 3 GHz. */
#define CYCLES_PER_NS 3.0

struct sn_op {
  sn__registered registered;
  sn_runtime *runtime;
  sn_op_class definition;
  sn__op_class cls;
  sn__onnx_op row;
  char names[]; /* the op's, and then its domain */
};

/* The parameters are this, and then each attribute's header, name and values, all padded to 8 bytes. */
typedef struct custom_params {
  const sn_op *custom;
} custom_params;

typedef struct attribute_header {
  uint64_t kind, count, name_bytes, value_bytes;
} attribute_header;

static sn__op *op_of(const sn_plan *plan) {
  return (sn__op *)(void *)plan;
}

static const sn__tile *tile_of(const sn_work *work) {
  return (const sn__tile *)(const void *)work;
}

static const sn_op_class *definition_of(const sn__op *op) {
  return &((const custom_params *)op->params)->custom->definition;
}

static bool plan_custom(sn__op *op) {
  definition_of(op)->plan((sn_plan *)(void *)op, definition_of(op)->user);
  if (op->stage_count == 0) sn__op_stage(op, 1, SN__SMALL_JOB_CYCLES);
  for (int i = 0; i < op->output_count; i++) {
    if (op->out[i].given == SN_DTYPE_NONE)
      sn__reject(op, SN_ERROR_ARGUMENT, "its plan did not call sn_plan_output for result %d", i);
    else if (op->stages[0].units == 0 && sn_shape_count(op->out[i].shape) > 0)
      sn__reject(op, SN_ERROR_ARGUMENT, "its plan declares no unit of work, so nothing would write result %d",
                 i);
  }
  return !op->failure;
}

static void run_custom(const sn__tile *tile) {
  const sn_op_class *definition = definition_of(tile->op);
  definition->run((const sn_work *)(const void *)tile, tile->begin, tile->end, definition->user);
}

/* Calling */

static size_t padded(size_t bytes) {
  return (bytes + 7) / 8 * 8;
}

/* Returns the attribute's size, and writes it if there is a place, which is zeroed. */
static size_t write_attribute(char *to, const sn_attribute *attribute) {
  attribute_header header = {.kind = SN__ATTRIBUTE_INTS,
                             .count = attribute->ints ? attribute->count : 0,
                             .name_bytes = padded(strlen(attribute->name) + 1)};
  const void *values = attribute->ints;
  size_t bytes = header.count * sizeof(int64_t);
  if (attribute->floats) {
    header.kind = SN__ATTRIBUTE_FLOATS;
    header.count = attribute->count;
    values = attribute->floats;
    bytes = attribute->count * sizeof(float);
  } else if (attribute->text) {
    header.kind = SN__ATTRIBUTE_STRING;
    header.count = 1;
    values = attribute->text;
    bytes = strlen(attribute->text) + 1;
  }
  header.value_bytes = padded(bytes);
  if (to) {
    memcpy(to, &header, sizeof header);
    memcpy(to + sizeof header, attribute->name, strlen(attribute->name) + 1);
    if (bytes > 0) memcpy(to + sizeof header + header.name_bytes, values, bytes);
  }
  return sizeof header + header.name_bytes + header.value_bytes;
}

static const char *fault_of_attribute(const sn_attribute *list, size_t index) {
  const sn_attribute *own = &list[index];
  const int kinds = !!own->ints + !!own->floats + !!own->text;
  if (!own->name || own->count > INT32_MAX) return "an attribute has no name, or too many values";
  if (kinds > 1) return "an attribute has more than one of ints, floats and text";
  if (!own->text && (kinds == 0) != (own->count == 0))
    return "an attribute has values but no count, or a count but no values";
  for (size_t i = 0; i < index; i++)
    if (strcmp(list[i].name, own->name) == 0) return "two attributes have one name";
  return NULL;
}

static bool check_call(sn_scope *scope, const sn_op *op, bool has_lists, const sn_op_options *settings) {
  const char *fault = NULL;
  if (!has_lists) fault = "the list of inputs or outputs is NULL, or too long, or there is no output";
  if (settings->attribute_count > SN__MAX_ATTRIBUTES ||
      (settings->attribute_count > 0 && !settings->attributes))
    fault = "the list of attributes is NULL, or too long";
  for (size_t i = 0; !fault && i < settings->attribute_count; i++)
    fault = fault_of_attribute(settings->attributes, i);
  if (!op || op->runtime != scope->runtime) fault = "the op is NULL, or belongs to another runtime";
  if (fault) sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s: %s", op ? op->cls.name : "op", fault);
  return !fault;
}

sn_status sn_op_call(sn_scope *scope, const sn_op *op, sn_tensor *const *inputs, size_t input_count,
                     sn_tensor **outputs, size_t output_count, const sn_op_options *options) {
  sn_scope *base = sn__scope_usable(scope);
  sn_op_options settings;
  const bool has_lists = (inputs || input_count == 0) && input_count <= SN__MAX_OPERANDS && outputs &&
                         output_count > 0 && output_count <= SN__MAX_OPERANDS;
  size_t size = sizeof(custom_params);
  char *params = NULL;
  if (base && sn__scope_options(base, "op", &settings, sizeof settings, options) &&
      check_call(base, op, has_lists, &settings)) {
    for (size_t i = 0; i < settings.attribute_count; i++)
      size += write_attribute(NULL, &settings.attributes[i]);
    params = sn__calloc(sn__runtime_heap(base->runtime), 1, size);
    if (!params) sn__scope_lacks_memory(base);
  }
  if (!params) {
    for (size_t i = 0; has_lists && i < output_count; i++) outputs[i] = NULL;
    return sn_scope_status(scope, NULL);
  }
  memcpy(params, &(custom_params){.custom = op}, sizeof(custom_params));
  for (size_t i = 0, at = sizeof(custom_params); i < settings.attribute_count; i++)
    at += write_attribute(params + at, &settings.attributes[i]);
  sn__submit_many(scope, &op->cls, params, size, inputs, (int)input_count, outputs, (int)output_count);
  sn__free(params);
  return sn_scope_status(scope, NULL);
}

static void import_custom(sn__import *node) {
  sn_attribute attributes[SN__MAX_ATTRIBUTES];
  for (int i = 0; i < node->node->attribute_count; i++) {
    const sn__onnx_attribute *given = &node->node->attributes[i];
    attributes[i] = (sn_attribute){.name = given->name,
                                   .count = given->count,
                                   .ints = given->ints,
                                   .floats = given->floats,
                                   .text = given->strings ? given->strings[0] : NULL};
    if (given->count == 0) attributes[i] = (sn_attribute){.name = given->name};
    if (!given->ints && !given->floats && given->kind != SN__ATTRIBUTE_STRING)
      sn__import_reject(node, SN_ERROR_UNSUPPORTED, "attribute %s is neither numbers nor one text",
                        given->name);
  }
  sn_op_call(node->scope, SN__CONTAINER(node->row, sn_op, row), node->in, (size_t)node->input_count,
             node->out, (size_t)node->output_count,
             SN_OPTIONS(sn_op_options, .attribute_count = (size_t)node->node->attribute_count,
                        .attributes = attributes));
}

/* Registering */

static const sn__onnx_op *find_row(const sn__registered *list, const char *domain, const char *name) {
  for (; list; list = list->next) {
    const sn__onnx_op *row = &SN__CONTAINER(list, sn_op, registered)->row;
    if (row->domain && strcmp(row->domain, domain) == 0 && strcmp(row->name, name) == 0) return row;
  }
  return NULL;
}

const sn__onnx_op *sn__custom_row(sn_runtime *runtime, const char *domain, const char *name) {
  return find_row(runtime->registered, domain, name);
}

static sn_op *op_new(sn_runtime *runtime, const sn_op_class *definition) {
  const size_t name_bytes = strlen(definition->name) + 1,
               domain_bytes = definition->domain ? strlen(definition->domain) + 1 : 0;
  sn_op *op = sn__calloc(sn__runtime_heap(runtime), 1, sizeof *op + name_bytes + domain_bytes);
  if (!op) return NULL;
  op->runtime = runtime;
  op->definition = *definition;
  op->cls = (sn__op_class){.name = memcpy(op->names, definition->name, name_bytes),
                           .flags = definition->computes_in_f32 ? SN__OP_WIDENS : 0,
                           .optional_inputs = UINT32_MAX,
                           .value_inputs = definition->value_inputs,
                           .state_size = definition->state_size,
                           .plan = plan_custom,
                           .run = run_custom};
  op->row = (sn__onnx_op){.name = op->names, .max_inputs = SN__MAX_OPERANDS, .import = import_custom};
  if (definition->domain) op->row.domain = memcpy(op->names + name_bytes, definition->domain, domain_bytes);
  return op;
}

const sn_op *sn_op_register(sn_runtime *runtime, const sn_op_class *definition, sn_error *error) {
  sn_op_class given;
  if (!sn__read_options(&given, sizeof given, definition, error)) return NULL;
  if (!runtime || !given.name || !given.plan || !given.run || given.state_size > INT32_MAX) {
    sn__error(error, SN_ERROR_ARGUMENT,
              "an op needs a runtime, a name, both of its steps, and a state below 2 GiB");
    return NULL;
  }
  sn_op *op = op_new(runtime, &given);
  if (!op) {
    sn__failure_report(&sn__out_of_memory, error);
    return NULL;
  }
  op->registered.next = runtime->registered;
  while (!given.domain || !find_row(op->registered.next, given.domain, given.name))
    if (atomic_compare_exchange_weak(&runtime->registered, &op->registered.next, &op->registered)) return op;
  sn__free(op);
  sn__error(error, SN_ERROR_ARGUMENT, "an op called \"%s\" is registered already in the domain \"%s\"",
            given.name, given.domain);
  return NULL;
}

/* Planning */

static const sn__operand *input_of(const sn_plan *plan, size_t input) {
  static const sn__operand none = {0};
  return input < sn_plan_input_count(plan) ? &op_of(plan)->in[input] : &none;
}

size_t sn_plan_input_count(const sn_plan *plan) {
  return (size_t)op_of(plan)->input_count;
}

size_t sn_plan_output_count(const sn_plan *plan) {
  return (size_t)op_of(plan)->output_count;
}

sn_dtype sn_plan_dtype(const sn_plan *plan, size_t input) {
  return input_of(plan, input)->given;
}

sn_shape sn_plan_shape(const sn_plan *plan, size_t input) {
  return input_of(plan, input)->given ? input_of(plan, input)->shape : (sn_shape){.rank = -1};
}

const void *sn_plan_values(const sn_plan *plan, size_t input) {
  return input_of(plan, input)->value;
}

sn_attribute sn_plan_attribute(const sn_plan *plan, const char *name) {
  const sn__op *op = op_of(plan);
  const char *at = (const char *)op->params + sizeof(custom_params),
             *end = (const char *)op->params + op->params_size;
  while (name && at < end) {
    const attribute_header *header = (const void *)at;
    const char *own_name = at + sizeof *header;
    const void *values = own_name + header->name_bytes;
    if (strcmp(own_name, name) == 0)
      return (sn_attribute){.name = own_name,
                            .count = header->count,
                            .ints = header->kind == SN__ATTRIBUTE_INTS ? values : NULL,
                            .floats = header->kind == SN__ATTRIBUTE_FLOATS ? values : NULL,
                            .text = header->kind == SN__ATTRIBUTE_STRING ? values : NULL};
    at = (const char *)values + header->value_bytes;
  }
  return (sn_attribute){0};
}

void *sn_plan_state(sn_plan *plan) {
  return op_of(plan)->state;
}

void sn_plan_output(sn_plan *plan, size_t output, sn_dtype dtype, sn_shape shape) {
  if (output < sn_plan_output_count(plan)) sn__op_output(op_of(plan), (int)output, dtype, shape);
}

void sn_plan_work(sn_plan *plan, int64_t units, double unit_ns) {
  if (units < 0 || op_of(plan)->stage_count > 0)
    sn__reject(op_of(plan), SN_ERROR_ARGUMENT, "its work is negative, or is declared twice");
  else
    sn__op_stage(op_of(plan), units, unit_ns * CYCLES_PER_NS);
}

void sn_plan_scratch(sn_plan *plan, size_t bytes) {
  op_of(plan)->scratch_bytes = (int64_t)(bytes < SN__LARGEST_BLOCK ? bytes : SN__LARGEST_BLOCK);
}

void sn_plan_fail(sn_plan *plan, sn_status code, const char *message) {
  sn__reject(op_of(plan), code > SN_CANCELLED ? code : SN_ERROR_ARGUMENT, "%s",
             message ? message : "the operands were refused");
}

/* Running */

const void *sn_work_input(const sn_work *work, size_t input) {
  return input < (size_t)tile_of(work)->op->input_count ? tile_of(work)->in[input] : NULL;
}

void *sn_work_output(const sn_work *work, size_t output) {
  return output < (size_t)tile_of(work)->op->output_count ? tile_of(work)->out[output] : NULL;
}

const void *sn_work_state(const sn_work *work) {
  return tile_of(work)->op->state;
}

void *sn_work_scratch(const sn_work *work) {
  return tile_of(work)->scratch;
}

void sn_work_fail(const sn_work *work, const char *message) {
  sn__tile_fail(tile_of(work), SN_ERROR_JOB, "%s", message ? message : "it failed");
}
