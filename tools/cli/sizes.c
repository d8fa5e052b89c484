/* Carries a model's named sizes, such as "batch", from --dim, --shape and the given inputs to the others. */
#include "inputs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Some exporters call every open size "?", which does not make them equal. */
static const char *name_of_axis(const sn_port *port, int axis) {
  const char *name = port->dim_names[axis];
  return port->shape.dims[axis] < 0 && name && strcmp(name, "?") != 0 ? name : "";
}

/* The first axis of a port that has this name, or -1. */
static int find_axis(const sn_port *port, const char *name, size_t length) {
  for (int axis = 0; length > 0 && axis < port->shape.rank; axis++)
    if (strlen(name_of_axis(port, axis)) == length && memcmp(name_of_axis(port, axis), name, length) == 0)
      return axis;
  return -1;
}

/* What the last --dim for this name says, or -1. */
static int64_t size_from_dims(const sizing *self, const char *name, size_t length) {
  int64_t size = -1;
  named_size dim;
  for (size_t i = 0; i < self->dims.count; i++)
    for (const char *rest = self->dims.items[i]; next_named_size(&rest, &dim);)
      if (dim.length == length && memcmp(dim.name, name, length) == 0) size = dim.size;
  return size;
}

/* From --dim, or else from the first input that has this name and a known shape; or -1. */
static int64_t find_size(const sizing *self, const char *name, size_t length, tensor_list given) {
  int64_t size = size_from_dims(self, name, length);
  for (size_t i = 0; size < 0 && i < sn_model_input_count(self->model); i++) {
    const sn_port *port = sn_model_input(self->model, i);
    sn_shape known = i < given.count && given.items[i] ? sn_tensor_shape(given.items[i]) : self->shapes[i];
    int axis = known.rank == port->shape.rank ? find_axis(port, name, length) : -1;
    if (axis >= 0) size = known.dims[axis];
  }
  return size;
}

/* A decoder's mask is as long as "past_length + length". A term that nothing has set is 1. */
static int64_t sum_terms(const sizing *self, const char *name, tensor_list given) {
  int64_t sum = 0;
  for (const char *term = name;; term += strcspn(term, "+") + 1) {
    term += strspn(term, " ");
    size_t length = strcspn(term, "+");
    while (length > 0 && term[length - 1] == ' ') length--;
    bool is_number = length > 0 && strspn(term, "0123456789") == length && strchr(name, '+');
    int64_t size = is_number ? strtoll(term, NULL, 10) : find_size(self, term, length, given);
    if (__builtin_add_overflow(sum, size < 0 ? 1 : size, &sum)) return INT64_MAX;
    if (!strchr(term, '+')) return sum;
  }
}

static sn_shape known_shape(const sizing *self, size_t index, tensor_list given) {
  if (self->shapes[index].rank >= 0) return self->shapes[index];
  const sn_port *port = sn_model_input(self->model, index);
  sn_shape shape = port->shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    const char *name = name_of_axis(port, axis);
    if (name[0]) shape.dims[axis] = find_size(self, name, strlen(name), given);
  }
  return shape;
}

sn_port stated_port(const sizing *self, size_t index) {
  sn_port port = *sn_model_input(self->model, index);
  port.shape = known_shape(self, index, (tensor_list){0});
  return port;
}

sn_shape usual_shape(const sizing *self, size_t index, tensor_list given) {
  sn_shape shape = known_shape(self, index, given);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] < 0)
      shape.dims[axis] = sum_terms(self, name_of_axis(sn_model_input(self->model, index), axis), given);
  return shape;
}

bool agrees_with_dims(const sizing *self, size_t index, sn_shape shape, sn_error *error) {
  const sn_port *port = sn_model_input(self->model, index);
  for (int axis = 0; shape.rank == port->shape.rank && axis < shape.rank; axis++) {
    const char *name = name_of_axis(port, axis);
    int64_t size = size_from_dims(self, name, strlen(name));
    if (size >= 0 && size != shape.dims[axis])
      return fail(error, "input \"%s\" is given with %s=%" PRId64 ", and --dim says %" PRId64, port->name,
                  name, shape.dims[axis], size);
  }
  return true;
}

static bool is_first_use(const sn_model *model, size_t index, int axis) {
  const char *name = name_of_axis(sn_model_input(model, index), axis);
  for (size_t i = 0; i < index; i++)
    if (find_axis(sn_model_input(model, i), name, strlen(name)) >= 0) return false;
  return find_axis(sn_model_input(model, index), name, strlen(name)) == axis;
}

static bool check_dim(const sn_model *model, named_size dim, sn_error *error) {
  text names = {""};
  for (size_t i = 0; i < sn_model_input_count(model); i++) {
    const sn_port *port = sn_model_input(model, i);
    if (find_axis(port, dim.name, dim.length) >= 0) return true;
    for (int axis = 0; axis < port->shape.rank; axis++)
      if (is_first_use(model, i, axis)) add_name(&names, name_of_axis(port, axis));
  }
  return fail(error, "no input has a size named \"%.*s\"; the named sizes are: %s", (int)dim.length, dim.name,
              names.text[0] ? names.text : "none");
}

static bool read_shape(sizing *self, const char *word, sn_error *error) {
  size_t index, count = sn_model_input_count(self->model);
  if (!split_name(self->model, &word, &index, error)) return false;
  if (index == count && count != 1)
    return fail(error, "say which input %s is for, as NAME=%s; the inputs are: %s", word, word,
                port_names(self->model, sn_model_input).text);
  if (index == count) index = 0;
  if (self->shapes[index].rank >= 0)
    return fail(error, "input \"%s\" is given twice", sn_model_input(self->model, index)->name);
  if (!parse_shape(word, &self->shapes[index]))
    return fail(error, "\"%s\" is not a shape such as 1x3x224x224", word);
  return agrees_with_dims(self, index, self->shapes[index], error);
}

bool read_sizes(const sn_model *model, const arguments *args, sizing *self, sn_error *error) {
  size_t count = sn_model_input_count(model);
  *self = (sizing){.model = model, .dims = args->dims, .shapes = allocate(count, sizeof *self->shapes)};
  for (size_t i = 0; i < count; i++) self->shapes[i].rank = -1;
  named_size dim;
  for (size_t i = 0; i < args->dims.count; i++)
    for (const char *rest = args->dims.items[i]; next_named_size(&rest, &dim);)
      if (!check_dim(model, dim, error)) return false;
  for (size_t i = 0; i < args->shapes.count; i++)
    if (!read_shape(self, args->shapes.items[i], error)) return false;
  return true;
}
