/* What the verbs all do with tensors and inferences. */
#include "cli.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

tensor_list make_tensor_list(size_t count) {
  return (tensor_list){allocate(count, sizeof(sn_tensor *)), count};
}

void free_tensor_list(tensor_list list) {
  for (size_t i = 0; i < list.count; i++) sn_tensor_release(list.items[i]);
  free(list.items);
}

sn_port port_of(const char *name, const sn_tensor *tensor) {
  return (sn_port){.name = name, .dtype = sn_tensor_dtype(tensor), .shape = sn_tensor_shape(tensor)};
}

void print_port(FILE *file, const sn_port *port) {
  const sn_shape *shape = &port->shape;
  fprintf(file, "%s ", port->dtype ? sn_dtype_name(port->dtype) : "?");
  if (shape->rank <= 0) fputs(shape->rank == 0 ? "scalar" : "of any shape", file);
  for (int axis = 0; axis < shape->rank; axis++) {
    const char *name = port->dim_names[axis];
    if (axis > 0) fputc('x', file);
    if (shape->dims[axis] >= 0)
      fprintf(file, "%" PRId64, shape->dims[axis]);
    else
      fprintf(file, "<%s>", name && name[0] ? name : "?");
  }
}

text describe_port(const sn_port *port) {
  text out = {""};
  FILE *file = fmemopen(out.text, sizeof out.text - 1, "w");
  if (!file) return out;
  print_port(file, port);
  fclose(file);
  return out;
}

text describe_tensor(const sn_tensor *tensor) {
  sn_port port = port_of("", tensor);
  return describe_port(&port);
}

text port_names(const sn_model *model, port_getter port_at) {
  if (!port_at(model, 0)) return (text){"none"};
  text list = {""};
  for (size_t i = 0; port_at(model, i); i++) add_name(&list, port_at(model, i)->name);
  return list;
}

bool is_float(sn_dtype dtype) {
  return dtype == SN_F32 || dtype == SN_F16 || dtype == SN_BF16 || dtype == SN_F64;
}

sn_scope *begin_urgent(sn_runtime *runtime, const char *label) {
  return sn_scope_begin(runtime, SN_OPTIONS(sn_scope_options, .label = label, .priority = SN_PRIORITY_HIGH));
}

bool await(sn_fence *fence, sn_error *error) {
  bool done = sn_fence_wait(fence, SN_FOREVER) == SN_OK || fail(error, "%s", sn_fence_message(fence));
  sn_fence_release(fence);
  return done;
}

bool finish(sn_scope *scope, sn_error *error) {
  return await(sn_scope_end(scope), error);
}

sn_tensor *finish_with(sn_scope *scope, sn_tensor *result, sn_error *error) {
  sn_tensor_retain(result);
  if (finish(scope, error)) return result;
  sn_tensor_release(result);
  return NULL;
}

void *read_as(sn_runtime *runtime, sn_tensor *tensor, sn_dtype dtype, sn_error *error) {
  size_t count = (size_t)sn_shape_count(sn_tensor_shape(tensor)), size = sn_dtype_size(dtype);
  void *elements = allocate(count, size);
  sn_scope *scope = begin_urgent(runtime, "read");
  sn_download(scope, dtype == sn_tensor_dtype(tensor) ? tensor : sn_cast(scope, tensor, dtype), elements,
              count * size);
  if (finish(scope, error)) return elements;
  free(elements);
  return NULL;
}

static bool loses_nothing(sn_runtime *runtime, sn_tensor *given, sn_tensor *converted, const sn_port *port,
                          sn_error *error) {
  double *before = read_as(runtime, given, SN_F64, error),
         *after = read_as(runtime, converted, SN_F64, error);
  bool kept = before && after;
  for (int64_t i = 0, count = sn_shape_count(sn_tensor_shape(given)); kept && i < count; i++)
    if (is_float(port->dtype) ? isfinite(before[i]) && !isfinite(after[i]) : before[i] != after[i])
      kept = fail(error, "input \"%s\" is %s, which cannot hold element %lld, %.17g", port->name,
                  sn_dtype_name(port->dtype), (long long)i, before[i]);
  free(before);
  free(after);
  return kept;
}

sn_tensor *convert_for_port(sn_runtime *runtime, sn_tensor *given, const sn_port *port, sn_error *error) {
  if (!given || !port->dtype || sn_tensor_dtype(given) == port->dtype) return given;
  sn_scope *scope = begin_urgent(runtime, "convert");
  sn_tensor *converted = finish_with(scope, sn_cast(scope, given, port->dtype), error);
  if (converted && !loses_nothing(runtime, given, converted, port, error)) {
    sn_tensor_release(converted);
    converted = NULL;
  }
  sn_tensor_release(given);
  return converted;
}

static bool select_output(const sn_model *model, const char *name, word_list *names, sn_error *error) {
  int index = sn_model_find_output(model, name);
  if (index < 0)
    return fail(error, "the model has no output \"%s\"; its outputs are: %s", name,
                port_names(model, sn_model_output).text);
  for (size_t i = 0; i < names->count; i++)
    if (strcmp(names->items[i], name) == 0) return true;
  names->items[names->count++] = sn_model_output(model, (size_t)index)->name;
  return true;
}

/* A word is one name, which may hold a comma, or else names between commas. */
static bool select_word(const sn_model *model, const char *word, word_list *names, sn_error *error) {
  if (sn_model_find_output(model, word) >= 0) return select_output(model, word, names, error);
  char *copy = format_text("%s", word);
  bool found = true;
  for (char *rest = copy; found && rest;) {
    const char *name = strsep(&rest, ",");
    found = select_output(model, name + strspn(name, " "), names, error);
  }
  free(copy);
  return found;
}

bool select_outputs(const sn_model *model, const arguments *args, word_list *names, sn_error *error) {
  size_t count = sn_model_output_count(model);
  *names = (word_list){.items = allocate(count, sizeof *names->items)};
  for (size_t i = 0; args->selected.count == 0 && i < count; i++)
    names->items[names->count++] = sn_model_output(model, i)->name;
  for (size_t i = 0; i < args->selected.count; i++)
    if (!select_word(model, args->selected.items[i], names, error)) return false;
  return true;
}

sn_run_options run_options(const arguments *args, word_list output_names) {
  return *SN_OPTIONS(sn_run_options, .seed = (uint64_t)args->seed,
                     .output_names = args->selected.count ? output_names.items : NULL);
}

sn_fence *submit_inference(sn_runtime *runtime, sn_model *model, tensor_list inputs, tensor_list outputs,
                           const sn_run_options *options) {
  for (size_t i = 0; i < outputs.count; i++) sn_tensor_release(outputs.items[i]);
  sn_scope *scope = sn_scope_begin(runtime, SN_OPTIONS(sn_scope_options, .label = "inference"));
  sn_model_run(scope, model, inputs.items, inputs.count, outputs.items, outputs.count, options);
  for (size_t i = 0; i < outputs.count; i++) sn_tensor_retain(outputs.items[i]);
  return sn_scope_end(scope);
}
