#include "model/sequence.h"

typedef struct header {
  int32_t dtype, rank;
  int64_t dims[SN_MAX_RANK];
} header;

/* A copy is shared out by pages, and runs at about the pace of memory. */
enum { COPY_UNIT = 4096, BYTES_PER_CYCLE = 8 };

static size_t data_bytes(sn_dtype dtype, const sn_shape *shape) {
  return (size_t)sn_shape_count(*shape) * sn_dtype_size(dtype);
}

size_t sn__sequence_bytes(sn_dtype dtype, const sn_shape *shape) {
  return sizeof(header) + data_bytes(dtype, shape);
}

char *sn__sequence_frame(char *place, sn_dtype dtype, const sn_shape *shape) {
  header written = {.dtype = (int32_t)dtype, .rank = shape->rank};
  for (int axis = 0; axis < shape->rank; axis++) written.dims[axis] = shape->dims[axis];
  memcpy(place, &written, sizeof written);
  return place + sizeof written;
}

static const char *bytes_of(sn_tensor *sequence) {
  return sequence->keeper ? sn__constant_data(sequence) : sn__tensor_read(sequence);
}

bool sn__sequence_next(sn_tensor *sequence, size_t *cursor, sn__sequence_element *element) {
  const size_t left = (size_t)sequence->count - *cursor;
  const char *bytes = left >= sizeof(header) ? bytes_of(sequence) : NULL;
  header read;
  *element = (sn__sequence_element){.data_at = *cursor + sizeof read};
  if (!bytes) return false;
  memcpy(&read, bytes + *cursor, sizeof read);
  element->dtype = (sn_dtype)read.dtype;
  element->shape.rank = read.rank;
  memcpy(element->shape.dims, read.dims, sizeof read.dims);
  if (!sn_dtype_size(element->dtype) || sn_shape_count(element->shape) < 0) return false;
  const size_t size = sn__sequence_bytes(element->dtype, &element->shape);
  if (size > left) return false;
  *cursor += size;
  return true;
}

int64_t sn__sequence_length(sn_tensor *sequence) {
  size_t cursor = 0;
  int64_t length = 0;
  if (!sn__is_sequence(sequence)) return -1;
  for (sn__sequence_element element; sn__sequence_next(sequence, &cursor, &element);) length++;
  return cursor == (size_t)sequence->count ? length : -1;
}

/* Ops */

static void plan_copy(sn__op *op, size_t bytes) {
  sn__op_stage(op, sn__max(1, sn__ceil_div((int64_t)bytes, COPY_UNIT)),
               (double)sn__min((int64_t)bytes, COPY_UNIT) / BYTES_PER_CYCLE);
}

static void copy_units(const sn__tile *tile, char *to, const char *from, size_t bytes) {
  const int64_t begin = tile->begin * COPY_UNIT, end = sn__min(tile->end * COPY_UNIT, (int64_t)bytes);
  if (end > begin) memcpy(to + begin, from + begin, (size_t)(end - begin));
}

static bool plan_wrap(sn__op *op) {
  const sn__operand *x = &op->in[0];
  plan_copy(op, data_bytes(x->dtype, &x->shape));
  return sn__op_output(op, 0, SN_U8, sn__sequence_shape(sn__sequence_bytes(x->dtype, &x->shape)));
}

static void run_wrap(const sn__tile *tile) {
  const sn__operand *x = &tile->op->in[0];
  if (tile->begin == 0) sn__sequence_frame(tile->out[0], x->dtype, &x->shape);
  copy_units(tile, (char *)tile->out[0] + sizeof(header), tile->in[0], data_bytes(x->dtype, &x->shape));
}

sn_tensor *sn__sequence_of(sn_scope *scope, sn_tensor *x) {
  static const sn__op_class wrap_class = {.name = "sequence.wrap", .plan = plan_wrap, .run = run_wrap};
  return sn__submit(scope, &wrap_class, NULL, 0, SN__INPUTS(x));
}

static bool plan_get(sn__op *op) {
  const sn__sequence_element *element = op->params;
  plan_copy(op, data_bytes(element->dtype, &element->shape));
  return sn__op_output(op, 0, element->dtype, element->shape);
}

static void run_get(const sn__tile *tile) {
  const sn__sequence_element *element = tile->op->params;
  copy_units(tile, tile->out[0], (const char *)tile->in[0] + element->data_at,
             data_bytes(element->dtype, &element->shape));
}

sn_tensor *sn__sequence_get(sn_scope *scope, sn_tensor *sequence, const sn__sequence_element *element) {
  static const sn__op_class get_class = {.name = "sequence.get", .plan = plan_get, .run = run_get};
  return sn__submit(scope, &get_class, element, sizeof *element, SN__INPUTS(sequence));
}
