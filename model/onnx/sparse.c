/* Reads a SparseTensorProto as a dense constant. */
#include "model/onnx/reader.h"

#include <inttypes.h>

/* A few bytes can describe any size, so the dense form is held to what a file could hold. */
static sn_tensor *zeros(sn__reader *reader, const char *name, sn_dtype dtype, const sn_shape *shape) {
  const int64_t count = sn_shape_count(*shape);
  if (count < 0 || (uint64_t)count > SN__MAX_FILE_BYTES / sn_dtype_size(dtype))
    sn__reader_fail(reader, SN_ERROR_LIMIT,
                    "sparse tensor \"%s\" has an invalid shape, or is past 2 GiB when dense", name);
  sn_tensor *dense = reader->failure
                         ? NULL
                         : sn__tensor_bound(reader->document->runtime, dtype, shape, true, &reader->failure);
  if (dense) memset(sn__tensor_data(dense), 0, sn__tensor_bytes(dense));
  return dense;
}

/* An index is one number, or one for each axis. Returns -1 for one that is out of range. */
static int64_t place_of(const sn_tensor *indices, int64_t entry, const sn_tensor *dense) {
  const int64_t *numbers = sn__tensor_data(indices);
  if (indices->shape.rank == 1) return numbers[entry] < dense->count ? numbers[entry] : -1;
  int64_t place = 0;
  for (int axis = 0; axis < dense->shape.rank; axis++) {
    const int64_t index = numbers[entry * dense->shape.rank + axis];
    if (index < 0 || index >= dense->shape.dims[axis]) return -1;
    place = place * dense->shape.dims[axis] + index;
  }
  return place;
}

static void scatter(sn__reader *reader, const char *name, const sn_tensor *values, const sn_tensor *indices,
                    sn_tensor *dense) {
  const size_t size = sn_dtype_size(values->dtype);
  if (values->count == 0) return;
  if (!indices || indices->dtype != SN_I64 || indices->shape.rank < 1 ||
      indices->count != values->count * (indices->shape.rank == 1 ? 1 : dense->shape.rank)) {
    sn__reader_fail(reader, SN_ERROR_FORMAT, "the indices of sparse tensor \"%s\" do not match its values",
                    name);
    return;
  }
  for (int64_t i = 0; i < values->count && !reader->failure; i++) {
    const int64_t place = place_of(indices, i, dense);
    if (place < 0)
      sn__reader_fail(reader, SN_ERROR_FORMAT, "index %" PRId64 " of sparse tensor \"%s\" is out of range", i,
                      name);
    else
      memcpy((char *)sn__tensor_data(dense) + (size_t)place * size,
             (const char *)sn__tensor_data(values) + (size_t)i * size, size);
  }
}

sn_tensor *sn__read_sparse_tensor(sn__reader *reader, sn__bytes message, const char **name) {
  enum { VALUES = 1, INDICES = 2, DIMS = 3 };
  const char *unused;
  const sn_shape shape = sn__read_dims(reader, message, DIMS);
  const sn__field listed = sn__reader_find(reader, message, INDICES);
  sn_tensor *values =
      sn__read_tensor(reader, sn__reader_find(reader, message, VALUES).bytes, true, name, NULL);
  sn_tensor *indices = listed.number ? sn__read_tensor(reader, listed.bytes, true, &unused, NULL) : NULL;
  sn_tensor *dense = values ? zeros(reader, *name, values->dtype, &shape) : NULL;
  if (dense) scatter(reader, *name, values, indices, dense);
  sn_tensor_release(values);
  sn_tensor_release(indices);
  return dense;
}
