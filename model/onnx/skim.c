/* Copies a model's file into memory without its large weights. In place of each goes a field of our own,
 * which says where in the file it is. Whatever does not parse is copied far enough for the reader to say so.
 */
#include "model/onnx/file.h"
#include "model/onnx/reader.h"
#include "model/weights.h"

/* A message's length is known only at its end, so it is written as a varint of a fixed width. */
enum { WINDOW_BYTES = 32 << 10, LONGEST_HEADER = 32, LENGTH_BYTES = 5, WIDE_VARINT_BYTES = 10 };

/* A subgraph lies three messages deeper than its parent: a node, an attribute and itself. */
enum { DEEPEST_MESSAGE = 4 * SN__MAX_NESTING };

typedef enum message_kind { OTHER, MODEL, FUNCTION, GRAPH, NODE, ATTRIBUTE, TENSOR, PAYLOAD } message_kind;

/* The ways from a model to a tensor's raw_data. */
static const struct {
  message_kind parent;
  uint64_t number;
  message_kind child;
} paths[] = {{MODEL, 7, GRAPH},      {MODEL, 25, FUNCTION}, {FUNCTION, 7, NODE},
             {GRAPH, 1, NODE},       {GRAPH, 5, TENSOR},    {NODE, 5, ATTRIBUTE},
             {ATTRIBUTE, 5, TENSOR}, {ATTRIBUTE, 6, GRAPH}, {TENSOR, 9, PAYLOAD}};

typedef struct skimmer {
  sn__reader *reader;
  int file;
  uint64_t file_size, window_start, window_end;
  unsigned char window[WINDOW_BYTES];
  unsigned char *copy;
  size_t size, capacity;
} skimmer;

static void read_file(skimmer *self, uint64_t at, void *to, size_t size) {
  const char *fault = self->reader->failure ? NULL : sn__file_read(self->file, at, to, size);
  if (fault) sn__reader_fail(self->reader, SN_ERROR_IO, "%s", fault);
}

/* The bytes from `at`: at least a header's worth, unless the message ends first. */
static sn__bytes look_at(skimmer *self, uint64_t at, uint64_t end) {
  if (at < self->window_start ||
      (at + LONGEST_HEADER > self->window_end && self->window_end < self->file_size) ||
      at >= self->window_end) {
    self->window_start = at;
    self->window_end = at + WINDOW_BYTES < self->file_size ? at + WINDOW_BYTES : self->file_size;
    read_file(self, at, self->window, (size_t)(self->window_end - at));
  }
  const uint64_t last = end < self->window_end ? end : self->window_end;
  return (sn__bytes){self->window + (at - self->window_start), self->window + (last - self->window_start)};
}

static unsigned char *extend(skimmer *self, size_t size) {
  if (self->size + size > self->capacity && !self->reader->failure) {
    const size_t capacity = self->size + size + self->size / 2 + WINDOW_BYTES;
    unsigned char *larger = sn__alloc(sn__runtime_heap(self->reader->document->runtime), capacity);
    if (larger && self->copy) memcpy(larger, self->copy, self->size);
    if (!larger) self->reader->failure = &sn__out_of_memory;
    sn__free(self->copy);
    self->copy = larger;
    self->capacity = capacity;
  }
  if (self->reader->failure) return NULL;
  self->size += size;
  return self->copy + self->size - size;
}

static void copy_range(skimmer *self, uint64_t at, uint64_t end) {
  unsigned char *to = extend(self, (size_t)(end - at));
  if (to && at >= self->window_start && end <= self->window_end)
    memcpy(to, self->window + (at - self->window_start), (size_t)(end - at));
  else if (to)
    read_file(self, at, to, (size_t)(end - at));
}

static void put_varint(unsigned char *to, uint64_t value, int width) {
  for (int i = 0; to && i < width; i++)
    to[i] = (unsigned char)(((value >> (7 * i)) & 0x7f) | (i + 1 < width ? 0x80 : 0));
}

static void add_number(skimmer *self, uint64_t number, uint64_t value) {
  put_varint(extend(self, LENGTH_BYTES), number << 3 | SN__VARINT, LENGTH_BYTES);
  put_varint(extend(self, WIDE_VARINT_BYTES), value, WIDE_VARINT_BYTES);
}

static message_kind child_of(message_kind parent, uint64_t number) {
  for (size_t i = 0; i < sizeof paths / sizeof paths[0]; i++)
    if (paths[i].parent == parent && paths[i].number == number) return paths[i].child;
  return OTHER;
}

typedef struct header {
  uint64_t tag, body, end; /* the last two are places in the file */
} header;

static bool read_header(skimmer *self, uint64_t at, uint64_t end, header *field) {
  const sn__bytes start = look_at(self, at, end);
  sn__bytes rest = start;
  uint64_t value;
  if (self->reader->failure || sn__wire_number(&rest, SN__VARINT, &field->tag) != SN__WIRE_OK) return false;
  const sn__wire_type type = (sn__wire_type)(field->tag & 7);
  if (field->tag >> 3 == 0 || (type > SN__DELIMITED && type != SN__FIXED32)) return false;
  if (sn__wire_number(&rest, type == SN__DELIMITED ? SN__VARINT : type, &value) != SN__WIRE_OK) return false;
  field->body = at + (uint64_t)(rest.begin - start.begin);
  field->end = field->body + (type == SN__DELIMITED ? value : 0);
  return type != SN__DELIMITED || value <= end - field->body;
}

static void skim_message(skimmer *self, message_kind kind, uint64_t at, uint64_t end, int depth) {
  for (header field; at < end && !self->reader->failure; at = field.end) {
    if (!read_header(self, at, end, &field)) {
      copy_range(self, at, end - at > LONGEST_HEADER ? at + LONGEST_HEADER : end);
      return;
    }
    const bool is_large = field.end - field.body > SN__LARGEST_SMALL_WEIGHT && depth < DEEPEST_MESSAGE;
    const message_kind child = is_large ? child_of(kind, field.tag >> 3) : OTHER;
    if (child == OTHER) {
      copy_range(self, at, field.end);
    } else if (child == PAYLOAD) {
      add_number(self, SN__SKIMMED_OFFSET, field.body);
      add_number(self, SN__SKIMMED_LENGTH, field.end - field.body);
    } else {
      put_varint(extend(self, 2), field.tag, 2);
      extend(self, LENGTH_BYTES);
      const size_t body = self->size;
      skim_message(self, child, field.body, field.end, depth + 1);
      if (!self->reader->failure)
        put_varint(self->copy + body - LENGTH_BYTES, self->size - body, LENGTH_BYTES);
    }
  }
}

sn__bytes sn__skim_file(sn__reader *reader, int file, uint64_t size) {
  skimmer *self = sn__calloc(sn__runtime_heap(reader->document->runtime), 1, sizeof *self);
  if (!self) {
    reader->failure = &sn__out_of_memory;
    return (sn__bytes){0};
  }
  self->reader = reader;
  self->file = file;
  self->file_size = size;
  skim_message(self, MODEL, 0, size, 0);
  const sn__bytes copy = {self->copy, self->copy ? self->copy + self->size : NULL};
  sn__free(self);
  return copy;
}
