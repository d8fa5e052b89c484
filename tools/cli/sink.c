/* Writes outputs as .npy files in a folder, or as the members of one .npz archive. */
#include "outputs.h"

#include <stdlib.h>

bool open_sink(const runner *owner, sink *self, sn_error *error) {
  const char *path = owner->args->output;
  *self = (sink){.runner = owner};
  if (path && !path[0]) return fail(error, "the output folder's name is empty");
  if (path && has_suffix(path, ".npy") && !is_folder(path))
    fprintf(stderr, "sennet: %s will be a folder; for one file, end its name in .npz\n", path);
  if (!path || !has_suffix(path, ".npz") || is_folder(path)) return true;
  FILE *file = stage_file(&self->staging, path, error);
  self->archive = file ? start_npz(file, error) : NULL;
  return self->archive != NULL;
}

void close_sink(sink *self) {
  if (self->archive) finish_npz(self->archive);
  discard_files(&self->staging);
}

static bool add_to_archive(sink *self, const char *key, const char *name, const npy_file *array,
                           sn_error *error) {
  char *member = key ? format_text("%s/%s", key, name) : format_text("%s", name);
  bool written = add_to_npz(self->archive, member, array) || cannot_write(self->runner->args->output, error);
  free(member);
  return written;
}

/* Closes the file. */
static bool write_npy(FILE *file, const npy_file *array) {
  bool written = fwrite(array->header, 1, array->header_size, file) == array->header_size &&
                 fwrite(array->elements, 1, array->elements_size, file) == array->elements_size;
  return fclose(file) == 0 && written;
}

static bool add_to_folder(sink *self, const char *key, size_t number, const npy_file *array,
                          sn_error *error) {
  char *path = format_text("%s/%s%soutput_%zu.npy", self->runner->args->output, key ? key : "",
                           key ? "." : "", number);
  FILE *file = stage_file(&self->staging, path, error);
  bool written = file && (write_npy(file, array) || cannot_write(path, error));
  free(path);
  return written;
}

/* A file's number is the output's place in the model, whichever others are selected. */
static bool add_output(sink *self, const char *key, size_t index, sn_tensor *tensor, sn_error *error) {
  const runner *owner = self->runner;
  const char *name = owner->names.items[index];
  size_t number = owner->args->selected.count ? (size_t)sn_model_find_output(owner->model, name) : index;
  sn_dtype dtype = sn_tensor_dtype(tensor) == SN_BF16 ? SN_F32 : sn_tensor_dtype(tensor);
  void *elements = read_as(owner->runtime, tensor, dtype, error);
  if (!elements) return false;
  npy_file array = make_npy(dtype, sn_tensor_shape(tensor), elements);
  bool written = self->archive ? add_to_archive(self, key, name, &array, error)
                               : add_to_folder(self, key, number, &array, error);
  free(elements);
  return written;
}

bool add_outputs(sink *self, const char *key, tensor_list outputs, sn_error *error) {
  for (size_t i = 0; self->runner->args->output && i < outputs.count; i++)
    if (!add_output(self, key, i, outputs.items[i], error)) return false;
  return true;
}

bool commit_outputs(sink *self, sn_error *error) {
  bool whole = !self->archive || finish_npz(self->archive) || cannot_write(self->runner->args->output, error);
  self->archive = NULL;
  return whole && commit_files(&self->staging, error);
}
