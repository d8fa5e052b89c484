/* The model's own functions: finding one, and the attributes that a call gives it. */
#include "model/onnx/reader.h"

#include <stdlib.h>

enum { NODE_OP_TYPE = 4, NODE_ATTRIBUTE = 5, NODE_DOMAIN = 7, NODE_OVERLOAD = 8 };
enum {
  FUNCTION_NAME = 1,
  FUNCTION_NODE = 7,
  FUNCTION_DOMAIN = 10,
  FUNCTION_DEFAULT = 11,
  FUNCTION_OVERLOAD = 13
};
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_REFERENCE = 21 };

/* All calls together may read this much, which bounds what their constants take. */
#define MOST_EXPANDED_BYTES ((size_t)1 << 30)

static int compare_bytes(sn__bytes a, sn__bytes b) {
  const size_t size = sn__bytes_size(a);
  if (size != sn__bytes_size(b)) return size < sn__bytes_size(b) ? -1 : 1;
  return size ? memcmp(a.begin, b.begin, size) : 0;
}

static int compare_functions(const void *a, const void *b) {
  const sn__function *x = a, *y = b;
  int order = compare_bytes(x->name, y->name);
  if (order == 0) order = compare_bytes(x->domain, y->domain);
  return order ? order : compare_bytes(x->overload, y->overload);
}

void sn__list_functions(sn__reader *reader, sn__bytes file) {
  enum { FUNCTIONS = 25 };
  sn__function *functions =
      sn__reader_alloc(reader, sn__reader_count(reader, file, FUNCTIONS), sizeof *functions);
  for (sn__field field; functions && sn__reader_field(reader, &file, &field);) {
    if (field.number != FUNCTIONS) continue;
    functions[reader->function_count++] =
        (sn__function){.name = sn__reader_find(reader, field.bytes, FUNCTION_NAME).bytes,
                       .domain = sn__reader_find(reader, field.bytes, FUNCTION_DOMAIN).bytes,
                       .overload = sn__reader_find(reader, field.bytes, FUNCTION_OVERLOAD).bytes,
                       .message = field.bytes};
  }
  if (functions) qsort(functions, reader->function_count, sizeof *functions, compare_functions);
  reader->functions = functions;
}

static sn__function *function_of(sn__reader *reader, sn__bytes node) {
  if (reader->function_count == 0) return NULL;
  const sn__function key = {.name = sn__reader_find(reader, node, NODE_OP_TYPE).bytes,
                            .domain = sn__reader_find(reader, node, NODE_DOMAIN).bytes,
                            .overload = sn__reader_find(reader, node, NODE_OVERLOAD).bytes};
  return bsearch(&key, reader->functions, reader->function_count, sizeof key, compare_functions);
}

/* Counts the nodes that a call comes to, once for each function, so that a few lines which double at each
 * level are refused before they are expanded. Calls inside subgraphs count only when they are. */
static size_t count_nodes(sn__reader *reader, sn__function *function, int depth) {
  if (depth > SN__MAX_NESTING)
    sn__reader_fail(reader, SN_ERROR_LIMIT, "functions call themselves, or are nested past the limit of %d",
                    SN__MAX_NESTING);
  sn__bytes rest = function->message;
  size_t count = 1;
  for (sn__field field;
       function->node_count == 0 && count <= SN__MAX_NODES && sn__reader_field(reader, &rest, &field);) {
    if (field.number != FUNCTION_NODE) continue;
    sn__function *callee = function_of(reader, field.bytes);
    count += callee ? count_nodes(reader, callee, depth + 1) : 1;
  }
  if (function->node_count == 0) function->node_count = count;
  return function->node_count;
}

const sn__function *sn__function_for(sn__reader *reader, sn__bytes node) {
  sn__function *function = function_of(reader, node);
  if (!function) return NULL;
  if ((size_t)reader->document->node_count + count_nodes(reader, function, 0) > SN__MAX_NODES)
    sn__reader_fail(reader, SN_ERROR_LIMIT, "the model's functions expand past the limit of %d nodes",
                    SN__MAX_NODES);
  reader->expanded_bytes += sn__bytes_size(function->message);
  if (reader->expanded_bytes > MOST_EXPANDED_BYTES)
    sn__reader_fail(reader, SN_ERROR_LIMIT, "the model's functions expand past the limit of 1 GiB");
  return reader->failure ? NULL : function;
}

static sn__field find_attribute(sn__reader *reader, sn__bytes message, uint64_t number, sn__bytes name) {
  for (sn__field field; sn__reader_field(reader, &message, &field);)
    if (field.number == number &&
        compare_bytes(sn__reader_find(reader, field.bytes, ATTRIBUTE_NAME).bytes, name) == 0)
      return field;
  return (sn__field){0};
}

bool sn__resolve_attribute(sn__reader *reader, sn__bytes *attribute, const sn__function_call **call) {
  const sn__bytes name = sn__reader_find(reader, *attribute, ATTRIBUTE_REFERENCE).bytes;
  const sn__function_call *own = *call;
  if (!own || sn__bytes_size(name) == 0) return true;
  const sn__field given = find_attribute(reader, own->node, NODE_ATTRIBUTE, name);
  *attribute = given.bytes;
  *call = own->outer;
  reader->expanded_bytes += sn__bytes_size(given.bytes);
  if (given.number && sn__resolve_attribute(reader, attribute, call)) return true;
  const sn__field fallback = find_attribute(reader, own->function->message, FUNCTION_DEFAULT, name);
  *attribute = fallback.bytes;
  *call = NULL;
  return fallback.number != 0;
}
