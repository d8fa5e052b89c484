/* The elements of a document's large tensors, which are read after its structure, straight into place.
 *
 * They are cut into pieces, and any threads may read different pieces at once. */
#ifndef SN_MODEL_ONNX_PAYLOADS_H
#define SN_MODEL_ONNX_PAYLOADS_H

#include "memory/tensor.h"

typedef struct sn__payload {
  sn_tensor *tensor, *handle; /* borrowed from the model */
  const char *name;
  /* It comes from memory, or else from an external file, or else from the model's own. */
  const void *memory;
  const char *path, *location; /* where the file is, and how the model spells that */
  uint64_t offset;

  int64_t first_piece;
  _Atomic unsigned misfits; /* the half types that some value does not fit */
} sn__payload;

/* All zeros is an empty list. */
typedef struct sn__payloads {
  sn__payload *items;
  size_t count;
  int64_t piece_count;
  bool has_file;
  int file; /* the model's own */
} sn__payloads;

/* About what reading a piece into fresh pages takes. */
enum { SN__CYCLES_PER_PIECE = 400000 };

/* Reads some bytes of one that need not be listed. */
sn__failure *sn__payload_fetch(const sn__payloads *payloads, const sn__payload *payload, size_t at,
                               size_t size);

bool sn__payloads_add(sn__payloads *payloads, const sn__payload *payload);
sn__failure *sn__payloads_read(sn__payloads *payloads, int64_t begin, int64_t end);

/* Once all are read, notes on each tensor which half type holds its values. */
void sn__payloads_finish(const sn__payloads *payloads);

/* Leaves an empty list. */
void sn__payloads_free(sn__payloads *payloads);

#endif
