/* Knows a file by its contents, and hands it to the reader of its kind. */
#include "files.h"
#include "inputs.h"

#include <stdlib.h>
#include <string.h>

/* A TensorProto has no signature, but it begins with its sizes or its type. */
static bool is_tensor_proto(const char *data, size_t size) {
  return size == 0 || data[0] == 0x08 || data[0] == 0x0a || data[0] == 0x10;
}

static bool identify(contents *file, sn_error *error) {
  static bool (*const tests[])(const char *data, size_t size) = {
      [NPY_FILE] = is_npy,     [PROTO_FILE] = is_tensor_proto, [NPZ_FILE] = is_zip,
      [IMAGE_FILE] = is_image, [SOUND_FILE] = is_sound,
  };
  for (file->kind = NPY_FILE; file->kind <= SOUND_FILE; file->kind++)
    if (tests[file->kind](file->data, file->size)) return true;
  if (strncmp(file->data, "version https://git-lfs", 23) == 0)
    return fail(error, "it is a Git LFS pointer; fetch the file itself with `git lfs pull`");
  return fail(error, "it is not a .npy, .npz, .pb, PNG, JPEG, WAV or FLAC file");
}

static bool decode(contents *file, const arguments *args, sn_error *error) {
  bool decoded;
  switch (file->kind) {
  case NPZ_FILE: decoded = decode_npz(file->data, file->size, &file->arrays, error); break;
  case IMAGE_FILE: decoded = decode_image(file->data, file->size, &file->picture, error); break;
  case SOUND_FILE: decoded = decode_sound(file->data, file->size, args->rate, &file->wave, error); break;
  default: return true;
  }
  free(file->data);
  file->data = NULL;
  return decoded;
}

bool load_contents(const char *path, const arguments *args, contents *file, sn_error *error) {
  *file = (contents){.path = path};
  file->data = read_file(path, &file->size, error);
  if (!file->data) return false;
  return (identify(file, error) && decode(file, args, error)) || blame(error, path);
}

void free_contents(contents *file) {
  for (size_t i = 0; i < file->arrays.count; i++) {
    free(file->arrays.members[i].name);
    free(file->arrays.members[i].data);
  }
  free(file->arrays.members);
  free(file->data);
  free(file->picture.rgba);
  free(file->wave.samples);
  *file = (contents){0};
}

const npz_member *find_member(const npz *arrays, const char *name) {
  for (size_t i = 0; i < arrays->count; i++)
    if (strcmp(arrays->members[i].name, name) == 0) return &arrays->members[i];
  return NULL;
}

text member_names(const npz *arrays) {
  text list = {""};
  for (size_t i = 0; i < arrays->count; i++) add_name(&list, arrays->members[i].name);
  return list;
}

static sn_tensor *parse_member(sn_runtime *runtime, const npz *arrays, const char *name, sn_error *error) {
  if (arrays->count == 1) name = arrays->members[0].name;
  const npz_member *member = find_member(arrays, name);
  if (!member) {
    fail(error, "it has no array \"%s\"; its arrays are: %s", name, member_names(arrays).text);
    return NULL;
  }
  sn_tensor *tensor = NULL;
  if (is_npy(member->data, member->size))
    tensor = parse_npy(runtime, member->data, member->size, error);
  else
    fail(error, "it is not a .npy file");
  if (!tensor) blame(error, member->name);
  return tensor;
}

sn_tensor *contents_for_port(sn_runtime *runtime, const contents *file, const sn_port *port,
                             const arguments *args, sn_error *error) {
  sn_tensor *tensor = NULL;
  switch (file->kind) {
  case NPY_FILE: tensor = parse_npy(runtime, file->data, file->size, error); break;
  case PROTO_FILE: tensor = sn_tensor_parse_onnx(runtime, file->data, file->size, NULL, error); break;
  case NPZ_FILE: tensor = parse_member(runtime, &file->arrays, port->name, error); break;
  case IMAGE_FILE: tensor = image_for_port(runtime, &file->picture, port, args, error); break;
  case SOUND_FILE: tensor = sound_for_port(runtime, &file->wave, port, error); break;
  }
  return convert_for_port(runtime, tensor, port, error);
}
