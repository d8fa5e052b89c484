/* A tensor: a type and a shape over a range of a buffer.
 *
 * It never changes, except that the job which writes a pending tensor sets its type and shape, and then
 * `known`. A symbol is a tensor with no buffer, which stands for a value while ops are recorded. */
#ifndef SN_MEMORY_TENSOR_H
#define SN_MEMORY_TENSOR_H

#include "memory/buffer.h"
#include "memory/shape.h"

#include <sennet/tensor.h>

/* Answers for a tensor that does not hold its own elements: a symbol, or a weight that is kept elsewhere. */
typedef struct sn__keeper {
  const void *(*elements)(struct sn__keeper *keeper, const sn_tensor *tensor); /* for sn__constant_data */
  void (*shape_was_read)(struct sn__keeper *keeper, const sn_tensor *tensor);  /* may be NULL */
} sn__keeper;

struct sn_tensor {
  _Atomic bool known;
  bool born_pending;
  bool follows_pending; /* it was born pending, or could have been, had its inputs come later */
  sn_dtype dtype;
  sn__buffer *buffer;
  size_t offset; /* in bytes */
  int64_t count;
  sn_shape shape;
  sn__keeper *keeper;     /* NULL for nearly all that the host sees */
  int value;              /* a symbol's number in its graph */
  _Atomic int references; /* last, away from the fields that running threads read */
};

/* Each returns one reference, or NULL without memory. Shapes are valid. */

/* Over a new buffer, which gets its storage from its first writer. With no shape, it is pending. */
sn_tensor *sn__tensor_new(sn_runtime *runtime, sn_dtype dtype, const sn_shape *shape);

/* With no buffer. With no shape, it is pending. */
sn_tensor *sn__tensor_symbol(sn_runtime *runtime, sn_dtype dtype, const sn_shape *shape);

/* Shares the buffer of `base`, from `offset` of its elements on. */
sn_tensor *sn__tensor_view(sn_tensor *base, int64_t offset, const sn_shape *shape);

/* Has storage at once, for the caller to fill in before anyone else sees it. This one checks its type and
 * shape, and says why it failed. */
sn_tensor *sn__tensor_bound(sn_runtime *runtime, sn_dtype dtype, const sn_shape *shape, bool constant,
                            sn__failure **failure);

/* Reads the options of a tensor that will have storage of its own. */
bool sn__read_owned_options(sn_tensor_options *settings, const sn_tensor_options *options, sn_error *error);

/* Gives a pending tensor its type and shape. Only its writer may call this. */
void sn__tensor_resolve(sn_tensor *tensor, sn_dtype dtype, const sn_shape *shape);

static inline bool sn__tensor_is_known(const sn_tensor *tensor) {
  return atomic_load_explicit(&tensor->known, memory_order_acquire);
}

static inline bool sn__tensor_is_constant(const sn_tensor *tensor) {
  return tensor->buffer && atomic_load_explicit(&tensor->buffer->constant, memory_order_relaxed);
}

static inline size_t sn__tensor_bytes(const sn_tensor *tensor) {
  return (size_t)tensor->count * sn_dtype_size(tensor->dtype);
}

static inline void *sn__tensor_data(const sn_tensor *tensor) {
  return tensor->buffer->data + tensor->offset;
}

/* The elements of a tensor that the caller may read, made dense if need be. NULL without memory. */
const void *sn__tensor_read(sn_tensor *tensor);

/* The elements of a finished constant, and NULL for any other tensor, or for none. */
const void *sn__constant_data(sn_tensor *tensor);

/* Fills in the scheduler's access for a use of the tensor. */
static inline void sn__tensor_access(sn__access *to, const sn_tensor *tensor, sn_access access) {
  unsigned char mode = (access & SN_READ ? SN__READS : 0) | (access & SN_WRITE ? SN__WRITES : 0);
  if (access == SN_WRITE && (tensor->born_pending || sn__tensor_bytes(tensor) == tensor->buffer->bytes))
    mode |= SN__COVERS;
  to->resource = &tensor->buffer->order;
  to->mode = mode;
}

#endif
