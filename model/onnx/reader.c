/* What every step of reading needs: failures, memory that the document owns, and fields. */
#include "model/onnx/reader.h"
#include "kernels/dispatch/dispatch.h"

#include <stdio.h>
#include <string.h>

typedef struct sn__onnx_chunk {
  struct sn__onnx_chunk *next;
  size_t used, capacity;
  _Alignas(8) char bytes[];
} chunk;

/* With its headers, a chunk fits the heap's class of 32 KB. */
enum { CHUNK_BYTES = 32000 };

/* Each is compared with all before it, so a file must not be able to make the list long. */
enum { MOST_UNSUPPORTED = 4096 };

static sn__heap *heap_of(const sn__reader *reader) {
  return sn__runtime_heap(reader->document->runtime);
}

void sn__reader_fail(sn__reader *reader, sn_status code, const char *format, ...) {
  if (reader->failure) return;
  va_list arguments;
  va_start(arguments, format);
  reader->failure = sn__failure_vnew(heap_of(reader), code, NULL, format, arguments);
  va_end(arguments);
}

void sn__reader_lacks(sn__reader *reader, const char *format, ...) {
  sn__onnx_document *document = reader->document;
  size_t count = document->info.unsupported_count;
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (reader->failure || count == MOST_UNSUPPORTED) return;
  for (size_t i = 0; i < count; i++)
    if (strcmp(document->unsupported[i], text) == 0) return;
  if (!sn__grow(heap_of(reader), &document->unsupported, count, sizeof(char *))) {
    reader->failure = &sn__out_of_memory;
    return;
  }
  const unsigned char *begin = (const unsigned char *)text;
  document->unsupported[count] = sn__reader_string(reader, (sn__bytes){begin, begin + strlen(text)});
  document->info.unsupported = document->unsupported;
  document->info.unsupported_count++;
}

void *sn__reader_alloc(sn__reader *reader, size_t count, size_t item_size) {
  sn__onnx_document *document = reader->document;
  if (count > (SN__MAX_STRUCTURE_BYTES - document->structure_bytes) / item_size)
    sn__reader_fail(reader, SN_ERROR_LIMIT,
                    "the graph is too large: the limit is 1 GiB, without its weights");
  if (reader->failure) return NULL;
  size_t bytes = (count * item_size + 7) / 8 * 8;
  chunk *current = document->chunks;
  if (!current || current->capacity - current->used < bytes) {
    size_t capacity = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
    current = sn__calloc(heap_of(reader), 1, sizeof *current + capacity);
    if (!current) {
      reader->failure = &sn__out_of_memory;
      return NULL;
    }
    current->next = document->chunks;
    current->capacity = capacity;
    document->chunks = current;
  }
  document->structure_bytes += bytes;
  current->used += bytes;
  return current->bytes + current->used - bytes;
}

const char *sn__reader_string(sn__reader *reader, sn__bytes bytes) {
  size_t size = sn__bytes_size(bytes);
  char *copy = size ? sn__reader_alloc(reader, size + 1, 1) : NULL;
  return copy ? memcpy(copy, bytes.begin, size) : "";
}

static bool is_ok(sn__reader *reader, sn__wire_result result) {
  if (result > SN__WIRE_END)
    sn__reader_fail(reader, SN_ERROR_FORMAT, "the file is %s",
                    result == SN__WIRE_TRUNCATED ? "truncated or damaged" : "damaged");
  return result == SN__WIRE_OK;
}

bool sn__reader_field(sn__reader *reader, sn__bytes *rest, sn__field *field) {
  return !reader->failure && is_ok(reader, sn__wire_field(rest, field));
}

bool sn__reader_number(sn__reader *reader, sn__bytes *rest, sn__wire_type type, uint64_t *value) {
  return !reader->failure && is_ok(reader, sn__wire_number(rest, type, value));
}

sn__field sn__reader_find(sn__reader *reader, sn__bytes message, uint64_t number) {
  sn__field found = {0};
  for (sn__field field; sn__reader_field(reader, &message, &field);)
    if (field.number == number) found = field;
  return found;
}

size_t sn__reader_count(sn__reader *reader, sn__bytes message, uint64_t number) {
  size_t count = 0;
  for (sn__field field; sn__reader_field(reader, &message, &field);) count += field.number == number;
  return count;
}

size_t sn__reader_count_numbers(sn__reader *reader, sn__bytes message, uint64_t number, sn__wire_type type) {
  size_t count = 0;
  for (sn__field field; sn__reader_field(reader, &message, &field);)
    for (uint64_t value; field.number == number && sn__reader_number(reader, &field.bytes, type, &value);)
      count++;
  return count;
}

bool sn__onnx_keep(sn__onnx_document *document, sn_tensor *tensor) {
  if (!sn__grow(sn__runtime_heap(document->runtime), (void *)&document->tensors, document->tensor_count,
                sizeof(sn_tensor *)))
    return false;
  document->tensors[document->tensor_count++] = sn_tensor_retain(tensor);
  return true;
}

void sn__onnx_free(sn__onnx_document *document) {
  for (int i = 0; document->main && i < document->main->node_count; i++)
    sn__op_release(document->main->nodes[i].op);
  for (size_t i = 0; i < document->tensor_count; i++) sn_tensor_release(document->tensors[i]);
  sn__free(document->tensors);
  sn__free((void *)document->unsupported);
  for (chunk *current = document->chunks, *next; current; current = next) {
    next = current->next;
    sn__free(current);
  }
  *document = (sn__onnx_document){.runtime = document->runtime};
}
