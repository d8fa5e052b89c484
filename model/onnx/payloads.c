#include "model/onnx/payloads.h"
#include "kernels/dispatch/cast.h"
#include "model/onnx/file.h"

#include <unistd.h>

/* A piece is still in the second cache when its values are looked at. */
enum { PIECE_BYTES = 256 << 10 };

static const sn_dtype halves[] = {SN_BF16, SN_F16};

bool sn__payloads_add(sn__payloads *payloads, const sn__payload *payload) {
  sn__heap *heap = sn__runtime_heap(payload->tensor->buffer->runtime);
  if (!sn__grow(heap, &payloads->items, payloads->count, sizeof *payload)) return false;
  sn__payload *added = &payloads->items[payloads->count++];
  *added = *payload;
  added->first_piece = payloads->piece_count;
  payloads->piece_count += sn__ceil_div((int64_t)sn__tensor_bytes(payload->tensor), PIECE_BYTES);
  return true;
}

static sn__payload *payload_with(const sn__payloads *payloads, int64_t piece) {
  size_t low = 0, high = payloads->count;
  while (high - low > 1) {
    const size_t middle = low + (high - low) / 2;
    if (payloads->items[middle].first_piece <= piece)
      low = middle;
    else
      high = middle;
  }
  return &payloads->items[low];
}

static const char *fetch(const sn__payloads *payloads, const sn__payload *payload, size_t at, void *to,
                         size_t size) {
  if (payload->memory) {
    memcpy(to, (const char *)payload->memory + at, size);
    return NULL;
  }
  if (!payload->path) return sn__file_read(payloads->file, payload->offset + at, to, size);
  int file; /* a model may have more files than the process may have open */
  uint64_t file_size;
  const char *fault = sn__file_open(payload->path, &file, &file_size);
  if (fault) return fault;
  fault = sn__file_read(file, payload->offset + at, to, size);
  close(file);
  return fault;
}

sn__failure *sn__payload_fetch(const sn__payloads *payloads, const sn__payload *payload, size_t at,
                               size_t size) {
  const sn_tensor *tensor = payload->tensor;
  const char *fault = fetch(payloads, payload, at, (char *)sn__tensor_data(tensor) + at, size);
  if (!fault) return NULL;
  return sn__failure_new(sn__runtime_heap(tensor->buffer->runtime), SN_ERROR_IO,
                         "cannot read tensor \"%s\" from %s: %s", payload->name,
                         payload->path ? payload->location : "the file", fault);
}

static void check_fit(sn__payload *payload, const float *values, int64_t count) {
  for (size_t i = 0; i < sizeof halves / sizeof halves[0]; i++)
    if (!(payload->misfits & SN__TYPE(halves[i])) && !sn__fits_half(values, count, halves[i]))
      atomic_fetch_or(&payload->misfits, SN__TYPE(halves[i]));
}

sn__failure *sn__payloads_read(sn__payloads *payloads, int64_t begin, int64_t end) {
  for (int64_t piece = begin; piece < end; piece++) {
    sn__payload *payload = payload_with(payloads, piece);
    const sn_tensor *tensor = payload->tensor;
    const size_t at = (size_t)(piece - payload->first_piece) * PIECE_BYTES;
    const size_t size = (size_t)sn__min(PIECE_BYTES, (int64_t)(sn__tensor_bytes(tensor) - at));
    sn__failure *failure = sn__payload_fetch(payloads, payload, at, size);
    if (failure) return failure;
    if (tensor->dtype == SN_F32)
      check_fit(payload, (const float *)sn__tensor_data(tensor) + at / sizeof(float),
                (int64_t)(size / sizeof(float)));
  }
  return NULL;
}

void sn__payloads_finish(const sn__payloads *payloads) {
  for (const sn__payload *payload = payloads->items; payload && payload < payloads->items + payloads->count;
       payload++) {
    sn_dtype fits = SN_DTYPE_NONE;
    for (size_t i = 0; i < sizeof halves / sizeof halves[0] && !fits && payload->tensor->dtype == SN_F32; i++)
      if (!(payload->misfits & SN__TYPE(halves[i]))) fits = halves[i];
    payload->tensor->buffer->fits = fits;
    payload->handle->buffer->fits = fits;
  }
}

void sn__payloads_free(sn__payloads *payloads) {
  if (payloads->has_file) close(payloads->file);
  sn__free(payloads->items);
  *payloads = (sn__payloads){0};
}
