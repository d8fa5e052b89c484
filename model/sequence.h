/* Sequences and optionals, which exist only inside a model, as tensors. So they pass through branches, loops
 * and fences as any value does.
 *
 * A sequence is a tensor of bytes with 8 axes, all but the last of size 1. It holds its elements end to end,
 * each after a header with its type and shape. An optional is its value, or else such a tensor whose first
 * size is 0. A model can forge either, so whatever reads one checks it. */
#ifndef SN_MODEL_SEQUENCE_H
#define SN_MODEL_SEQUENCE_H

#include "kernels/dispatch/dispatch.h"

enum { SN__SEQUENCE_AXIS = SN_MAX_RANK - 1 };

typedef struct sn__sequence_element {
  sn_dtype dtype;
  sn_shape shape;
  size_t data_at; /* in the sequence */
} sn__sequence_element;

static inline sn_shape sn__sequence_shape(size_t bytes) {
  return SN_SHAPE(1, 1, 1, 1, 1, 1, 1, (int64_t)bytes);
}

static inline bool sn__is_sequence(const sn_tensor *x) {
  return x->dtype == SN_U8 && x->shape.rank == SN_MAX_RANK && x->count == x->shape.dims[SN__SEQUENCE_AXIS];
}

/* The bytes that an element takes in all. Framing writes its header, and returns where its data goes. */
size_t sn__sequence_bytes(sn_dtype dtype, const sn_shape *shape);
char *sn__sequence_frame(char *place, sn_dtype dtype, const sn_shape *shape);

/* These two read a finished tensor. The length is -1 for one that is no sequence. The second describes the
 * element at `*cursor` and moves that past it, or returns false. */
int64_t sn__sequence_length(sn_tensor *sequence);
bool sn__sequence_next(sn_tensor *sequence, size_t *cursor, sn__sequence_element *element);

/* Ops: a sequence of one element, and a copy of an element that has been described. */
sn_tensor *sn__sequence_of(sn_scope *scope, sn_tensor *x);
sn_tensor *sn__sequence_get(sn_scope *scope, sn_tensor *sequence, const sn__sequence_element *element);

#endif
