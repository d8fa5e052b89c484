/* Finds, reads and converts a model's inputs. */
#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sn_tensor *cast(sn_runtime *runtime, sn_tensor *x, sn_dtype dtype, sn_error *error) {
  sn_scope *scope = sn_scope_begin(runtime, SN_OPTIONS(sn_scope_options, .label = "convert"));
  sn_tensor *y = sn_tensor_retain(sn_cast(scope, x, dtype));
  if (finish(scope, error)) return y;
  sn_tensor_release(y);
  return NULL;
}

/* A float may round, but not overflow. Anything else must be the same number. */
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

/* Takes over the reference to `given`. */
static sn_tensor *convert(sn_runtime *runtime, sn_tensor *given, const sn_port *port, sn_error *error) {
  if (!given || !port->dtype || sn_tensor_dtype(given) == port->dtype) return given;
  sn_tensor *converted = cast(runtime, given, port->dtype, error);
  if (converted && !loses_nothing(runtime, given, converted, port, error)) {
    sn_tensor_release(converted);
    converted = NULL;
  }
  sn_tensor_release(given);
  return converted;
}

static sn_tensor *parse_input(sn_runtime *runtime, const char *data, size_t size, const sn_port *port,
                              const arguments *args, sn_error *error) {
  if (is_npy(data, size)) return parse_npy(runtime, data, size, error);
  if (is_image(data, size)) {
    image picture = {0};
    sn_tensor *tensor = decode_image(data, size, &picture, error)
                            ? image_for_port(runtime, &picture, port, args, error)
                            : NULL;
    free(picture.rgba);
    return tensor;
  }
  /* A TensorProto has no signature, but it begins with its sizes or its type. */
  if (size == 0 || data[0] == 0x08 || data[0] == 0x0a || data[0] == 0x10)
    return sn_tensor_parse_onnx(runtime, data, size, NULL, error);
  if (strncmp(data, "version https://git-lfs", 23) == 0)
    fail(error, "it is a Git LFS pointer; fetch the file itself with `git lfs pull`");
  else
    fail(error, "it is %snot a .npy, .pb, PNG or JPEG file",
         strncmp(data, "PK", 2) == 0 ? "a zip or .npz archive, " : "");
  return NULL;
}

sn_tensor *read_input(sn_runtime *runtime, const char *path, const sn_port *port, const arguments *args,
                      sn_error *error) {
  size_t size;
  char *data = read_file(path, &size, error);
  if (!data) return NULL;
  sn_tensor *tensor = convert(runtime, parse_input(runtime, data, size, port, args, error), port, error);
  free(data);
  if (!tensor) blame(error, path);
  return tensor;
}

static text input_names(const sn_model *model) {
  text list = {"none"};
  size_t length = 0;
  for (size_t i = 0; i < sn_model_input_count(model) && length < sizeof list.text; i++)
    length += (size_t)snprintf(list.text + length, sizeof list.text - length, "%s%s", i ? ", " : "",
                               sn_model_input(model, i)->name);
  return list;
}

/* Files each NAME=VALUE under its input. Names and paths may both hold an equals sign. */
static bool assign(const sn_model *model, word_list words, const char **values, sn_error *error) {
  size_t count = sn_model_input_count(model);
  for (size_t k = 0; k < words.count; k++) {
    const char *word = words.items[k], *value = NULL;
    size_t index = 0;
    for (size_t i = 0; i < count; i++) {
      const char *name = sn_model_input(model, i)->name, *rest = word + strlen(name);
      if (strncmp(word, name, strlen(name)) != 0 || *rest != '=' || (value && rest < value)) continue;
      index = i;
      value = rest + 1;
    }
    bool has_name = strchr(word, '=') && access(word, F_OK) != 0;
    if (!value && has_name)
      return fail(error, "the model has no input \"%.*s\"; its inputs are: %s", (int)strcspn(word, "="), word,
                  input_names(model).text);
    if (!value && count != 1)
      return fail(error, "say which input %s is for, as NAME=%s; the inputs are: %s", word, word,
                  input_names(model).text);
    if (values[index]) return fail(error, "input \"%s\" is given twice", sn_model_input(model, index)->name);
    values[index] = value ? value : word;
  }
  return true;
}

/* Floats lie in [0, 1). Integers are 1, which suits indices, masks and lengths alike. */
static sn_tensor *random_input(sn_runtime *runtime, const sn_port *port, sn_error *error) {
  sn_shape shape = port->shape;
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] < 0) shape.dims[axis] = 1;
  if (sn_shape_count(shape) < 0) {
    fail(error, "input \"%s\" is %s; give its shape with --shape", port->name, describe_port(port).text);
    return NULL;
  }
  size_t count = (size_t)sn_shape_count(shape);
  float *values = allocate(count, sizeof *values);
  unsigned short state[3] = {1, 2, 3};
  for (size_t i = 0; i < count; i++)
    values[i] = !port->dtype || is_float(port->dtype) ? (float)erand48(state) : 1;
  sn_tensor *tensor = sn_tensor_create(runtime, SN_F32, shape, values, NULL, error);
  free(values);
  return convert(runtime, tensor, port, error);
}

bool gather_inputs(sn_runtime *runtime, const sn_model *model, const arguments *args, bool random,
                   tensor_list inputs, sn_error *error) {
  const char **paths = allocate(2 * inputs.count, sizeof *paths), **shapes = paths + inputs.count;
  bool gathered = assign(model, args->inputs, paths, error) && assign(model, args->shapes, shapes, error);
  for (size_t i = 0; gathered && i < inputs.count; i++) {
    sn_port port = *sn_model_input(model, i);
    if (shapes[i]) parse_shape(shapes[i], &port.shape);
    if (paths[i])
      inputs.items[i] = read_input(runtime, paths[i], &port, args, error);
    else if (random)
      inputs.items[i] = random_input(runtime, &port, error);
    else
      fail(error, "input \"%s\", %s, is missing; give it with -i %s=FILE", port.name,
           describe_port(&port).text, port.name);
    gathered = inputs.items[i] != NULL;
  }
  free((void *)paths);
  return gathered;
}
