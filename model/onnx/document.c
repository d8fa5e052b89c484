/* Reads a whole file: a model, or a lone tensor. */
#include "model/onnx/file.h"
#include "model/onnx/reader.h"

#include <string.h>

/* The things that people take for a model. */
static const char *other_kind_of_file(const char *data, size_t size) {
  static const struct {
    const char *start, *kind;
  } signs[] = {
      {"version https://git-lfs", "a Git LFS pointer, not the model itself; fetch that with `git lfs pull`"},
      {"<", "an HTML or XML page, not an ONNX model"},
      {"{", "JSON, not an ONNX model"},
      {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint, not an ONNX model"},
      {"\x1f\x8b", "compressed with gzip, and not an ONNX model until it is unpacked"},
      {"\x93NUMPY", "a NumPy array, not an ONNX model"},
  };
  if (size == 0) return "empty";
  for (size_t i = 0; i < sizeof signs / sizeof signs[0]; i++)
    if (size >= strlen(signs[i].start) && memcmp(data, signs[i].start, strlen(signs[i].start)) == 0)
      return signs[i].kind;
  /* Every writer puts the IR version first. Without it, only a file that parses to its end gets a hearing. */
  sn__bytes rest = {(const unsigned char *)data, (const unsigned char *)data + size};
  sn__wire_result result = data[0] == 0x08 ? SN__WIRE_END : SN__WIRE_OK;
  for (sn__field field; result == SN__WIRE_OK;) result = sn__wire_field(&rest, &field);
  return result == SN__WIRE_END ? NULL : "not an ONNX model";
}

static void read_bytes(sn__reader *reader, sn__bytes file) {
  const char *kind =
      reader->failure ? NULL : other_kind_of_file((const char *)file.begin, sn__bytes_size(file));
  if (kind) sn__reader_fail(reader, SN_ERROR_FORMAT, "the file is %s", kind);
  if (!reader->failure) sn__read_model(reader, file);
  if (!reader->failure) sn__check_support(reader);
}

/* A file is read, not mapped, since a mapping turns a file that shrinks into a signal. */
sn__failure *sn__onnx_read(sn__onnx_document *document, const sn__onnx_source *source,
                           struct sn__weights *weights, sn__payloads *payloads) {
  sn__reader reader = {.document = document, .source = *source, .weights = weights, .payloads = payloads};
  const char *fault = source->path ? sn__file_open(source->path, &payloads->file, &reader.file_size) : NULL;
  payloads->has_file = source->path && !fault;
  if (fault) sn__reader_fail(&reader, SN_ERROR_IO, "%s", fault);
  if (source->size > SN__MAX_FILE_BYTES || reader.file_size > SN__MAX_FILE_BYTES)
    sn__reader_fail(&reader, SN_ERROR_LIMIT, "the file is past ONNX's limit of 2 GiB");
  if (reader.failure) return reader.failure;
  if (source->path) {
    const sn__bytes skimmed = sn__skim_file(&reader, payloads->file, reader.file_size);
    read_bytes(&reader, skimmed);
    sn__free((void *)skimmed.begin);
  } else {
    read_bytes(&reader, (sn__bytes){source->data, (const unsigned char *)source->data + source->size});
  }
  return reader.failure;
}

sn_tensor *sn_tensor_parse_onnx(sn_runtime *runtime, const void *data, size_t size,
                                const sn_tensor_options *options, sn_error *error) {
  sn_tensor_options settings;
  if (!sn__read_owned_options(&settings, options, error)) return NULL;
  if (!runtime || !data || size == 0) {
    sn__error(error, size ? SN_ERROR_ARGUMENT : SN_ERROR_FORMAT,
              size ? "the runtime or the data is NULL" : "the file is empty");
    return NULL;
  }
  sn__onnx_document document = {.runtime = runtime};
  sn__reader reader = {.document = &document};
  const char *name;
  sn_tensor *tensor = sn__read_tensor(&reader, (sn__bytes){data, (const unsigned char *)data + size},
                                      settings.constant, &name, NULL);
  if (document.unsupported)
    sn__reader_fail(&reader, SN_ERROR_UNSUPPORTED, "Sennet lacks %s", document.unsupported[0]);
  sn__failure_report(reader.failure, error);
  sn__failure_release(reader.failure);
  sn__onnx_free(&document);
  return tensor;
}
