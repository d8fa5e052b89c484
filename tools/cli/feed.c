/* Makes each run's inputs. Files come first and then lists of numbers, since they set the named sizes that
 * lone numbers and random inputs follow. */
#include "inputs.h"

#include <stdlib.h>

static source *unnamed_source(const feed *self) {
  return &self->sources[self->shared.count];
}

/* Whether no word names this input. */
static bool is_free(const feed *self, size_t index) {
  return !self->sources[index].literal && self->sources[index].path_count == 0;
}

/* The input for a word that names none: the only one that is left. */
static bool find_free_input(const feed *self, size_t *index, sn_error *error) {
  size_t count = 0;
  for (size_t i = 0; i < self->shared.count; i++) {
    if (!is_free(self, i)) continue;
    *index = i;
    count++;
  }
  if (count == 1) return true;
  return fail(error, "%s; the inputs are: %s",
              count ? "say which input it is for, with NAME=" : "no input is left for it",
              port_names(self->model, sn_model_input).text);
}

static bool place_at(const feed *self, const contents *file, size_t index, tensor_list inputs,
                     sn_error *error) {
  sn_port port = stated_port(&self->sizes, index);
  inputs.items[index] = contents_for_port(self->runtime, file, &port, self->args, error);
  return inputs.items[index] != NULL;
}

/* An archive gives the free inputs that its arrays are named after. */
static bool place_unnamed(const feed *self, const contents *file, tensor_list inputs, sn_error *error) {
  bool matched = false;
  for (size_t i = 0; i < inputs.count; i++) {
    if (!find_member(&file->arrays, sn_model_input(self->model, i)->name)) continue;
    matched = true;
    if (is_free(self, i) && !place_at(self, file, i, inputs, error)) return false;
  }
  if (matched) return true;
  if (file->arrays.count > 1)
    return fail(error, "its arrays are %s, and the model's inputs are %s", member_names(&file->arrays).text,
                port_names(self->model, sn_model_input).text);
  size_t index = 0;
  return find_free_input(self, &index, error) && place_at(self, file, index, inputs, error);
}

static bool place_file(const feed *self, const source *from, const contents *file, tensor_list inputs,
                       sn_error *error) {
  if (from == unnamed_source(self)) return place_unnamed(self, file, inputs, error);
  return place_at(self, file, (size_t)(from - self->sources), inputs, error);
}

static bool share_file(const feed *self, const source *from, sn_error *error) {
  contents file;
  bool shared = load_contents(from->paths[0], self->args, &file, error) &&
                (place_file(self, from, &file, self->shared, error) || blame(error, file.path));
  free_contents(&file);
  return shared;
}

static bool place_unnamed_literal(const feed *self, sn_error *error) {
  const char *literal = unnamed_source(self)->literal;
  size_t index = 0;
  if (!literal) return true;
  if (!find_free_input(self, &index, error)) return blame(error, literal);
  self->sources[index].literal = literal;
  return true;
}

bool open_feed(sn_runtime *runtime, const sn_model *model, const arguments *args, feed *self,
               sn_error *error) {
  size_t count = sn_model_input_count(model);
  *self = (feed){.runtime = runtime,
                 .model = model,
                 .args = args,
                 .sources = allocate(count + 1, sizeof *self->sources),
                 .shared = make_tensor_list(count)};
  if (!find_sources(model, args, self->sources, error) || !read_sizes(model, args, &self->sizes, error) ||
      !place_unnamed_literal(self, error))
    return false;
  for (const source *from = self->sources; from <= unnamed_source(self); from++) {
    if (from->many && self->many)
      return fail(error, "only one input can take many files; put each run's inputs in an .npz of its own");
    if (from->many) self->many = from;
    if (!from->many && from->path_count > 0 && !share_file(self, from, error)) return false;
  }
  return true;
}

void close_feed(feed *self) {
  for (size_t i = 0; self->sources && i <= self->shared.count; i++) free_source(&self->sources[i]);
  free(self->sources);
  free(self->sizes.shapes);
  free_tensor_list(self->shared);
}

/* Floats lie in [0, 1). Integers are 1, which suits indices, masks and lengths alike. */
static sn_tensor *random_input(sn_runtime *runtime, const sn_port *port, sn_shape shape, sn_error *error) {
  if (sn_shape_count(shape) < 0) {
    fail(error, "input \"%s\" is %s, %s", port->name, describe_port(port).text,
         shape.rank < 0 ? "so give its shape with --shape" : "which is past the limit on elements");
    return NULL;
  }
  size_t count = (size_t)sn_shape_count(shape);
  float *values = allocate(count, sizeof *values);
  unsigned short state[3] = {1, 2, 3};
  for (size_t i = 0; i < count; i++)
    values[i] = !port->dtype || is_float(port->dtype) ? (float)erand48(state) : 1;
  sn_tensor *tensor = sn_tensor_create(runtime, SN_F32, shape, values, NULL, error);
  free(values);
  return convert_for_port(runtime, tensor, port, error);
}

static bool make_input(const feed *self, size_t index, left_out policy, tensor_list inputs, sn_error *error) {
  const char *literal = self->sources[index].literal;
  sn_port port = stated_port(&self->sizes, index);
  sn_shape usual = usual_shape(&self->sizes, index, inputs);
  if (literal)
    inputs.items[index] = literal_for_port(self->runtime, literal, &port, usual, error);
  else if (policy == LEFT_OUT_IS_RANDOM)
    inputs.items[index] = random_input(self->runtime, &port, usual, error);
  else
    fail(error, "input \"%s\", %s, is missing; give it with -i %s=FILE", port.name, describe_port(&port).text,
         port.name);
  return inputs.items[index] != NULL;
}

static bool make_the_rest(const feed *self, left_out policy, tensor_list inputs, sn_error *error) {
  for (size_t i = 0; i < inputs.count; i++) {
    const char *literal = self->sources[i].literal;
    if (literal && !is_lone_number(literal) && !make_input(self, i, policy, inputs, error)) return false;
  }
  for (size_t i = 0; i < inputs.count; i++) {
    if (!inputs.items[i] && !make_input(self, i, policy, inputs, error)) return false;
    if (!agrees_with_dims(&self->sizes, i, sn_tensor_shape(inputs.items[i]), error)) return false;
  }
  return true;
}

bool fill_inputs(const feed *self, const contents *file, left_out policy, tensor_list inputs,
                 sn_error *error) {
  for (size_t i = 0; i < inputs.count; i++) inputs.items[i] = sn_tensor_retain(self->shared.items[i]);
  if (file && !place_file(self, self->many, file, inputs, error)) return false;
  return make_the_rest(self, policy, inputs, error);
}
