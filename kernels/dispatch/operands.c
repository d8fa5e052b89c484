/* Where an op's operands lie, which for a cache is known only when its job starts. */
#include "kernels/dispatch/dispatch.h"

static sn__buffer *buffer_of(const sn__access *access) {
  return SN__CONTAINER(access->resource, sn__buffer, order);
}

static size_t slab_bytes(const sn__operand *operand) {
  const int64_t elements = sn__shape_product(&operand->shape, operand->slab_axis, operand->shape.rank);
  return (size_t)elements * sn_dtype_size(operand->dtype);
}

static bool is_whole(const sn__operand *operand, const sn__buffer *buffer) {
  return operand->count > 0 && (size_t)operand->count * sn_dtype_size(operand->dtype) == buffer->bytes;
}

static bool lies_in_slabs(const sn__operand *operand, const sn__buffer *buffer) {
  return operand->takes_slabs && buffer->slabs.storage && is_whole(operand, buffer) &&
         buffer->slabs.length == slab_bytes(operand);
}

static sn__buffer *input_buffer(const sn__op *op, const sn__access *accesses, int index) {
  if (op->in[index].dtype == SN_DTYPE_NONE) return NULL;
  for (int i = 0; i < index; i++) accesses += op->in[i].dtype != SN_DTYPE_NONE;
  return buffer_of(accesses);
}

/* A result that cannot have slabs, for lack of memory too, is simply dense. */
static void give_slabs(const sn__op *op, const sn__operand *result, sn__buffer *buffer,
                       const sn__access *accesses, const sn__place *places) {
  if (buffer->data || buffer->slabs.storage || buffer->lasting || !is_whole(result, buffer)) return;
  const sn__buffer *past = input_buffer(op, accesses, result->extended_input);
  const size_t length = slab_bytes(result), count = buffer->bytes / length;
  const bool may_extend =
      past && lies_in_slabs(&op->in[result->extended_input], past) && past->slabs.count == count &&
      (!op->cls->only_appends || op->cls->only_appends(op, (const void *const *)&places[0].data));
  if (!may_extend || !sn__slabs_extend(&buffer->slabs, &past->slabs, length))
    sn__slabs_create(&buffer->slabs, &op->runtime->storage, count, length);
}

sn__failure *sn__place_operands(const sn__op *op, const sn__access *accesses, sn__place *places,
                                int64_t *strides) {
  const sn__access *access = accesses;
  for (int i = 0; i < op->input_count + op->output_count; i++) {
    const sn__operand *operand = &op->in[i];
    if (operand->dtype == SN_DTYPE_NONE) continue;
    sn__buffer *buffer = buffer_of(access++);
    const bool is_input = i < op->input_count, had_slabs = buffer->slabs.storage;
    if (operand->is_extension) give_slabs(op, operand, buffer, accesses, places);
    const bool is_spaced = (is_input || !had_slabs) && lies_in_slabs(operand, buffer);
    if (operand->takes_slabs)
      strides[i] =
          (int64_t)((is_spaced ? buffer->slabs.stride : slab_bytes(operand)) / sn_dtype_size(operand->dtype));
    if (is_spaced) {
      places[i].data = buffer->slabs.data;
      continue;
    }
    sn__failure *failure = is_input ? sn__buffer_make_dense(buffer) : sn__buffer_bind(buffer, false);
    if (failure) return failure;
    places[i].data = buffer->data + places[i].offset;
  }
  return NULL;
}
