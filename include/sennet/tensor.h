/* Tensors, and how data gets into and out of them.
 *
 * A tensor is a type and a shape over a pinned buffer, whose storage never moves. The buffer has two fences.
 * A job that reads it waits for the read fence: its last write. A job that writes it waits for the reuse
 * fence: that write, and every read since. So results are those of running jobs one by one as submitted.
 *
 * A function that takes a runtime returns a tensor that the caller must release. A function that takes a
 * scope returns one that the scope owns. */
#ifndef SENNET_TENSOR_H
#define SENNET_TENSOR_H

#include <sennet/shape.h>

SN_BEGIN_DECLS

typedef enum sn_access {
  SN_READ = 1,
  SN_WRITE = 2, /* writes every element and reads none; on a whole buffer, it clears an earlier failure */
  SN_READ_WRITE = 3
} sn_access;

typedef struct sn_tensor_options {
  size_t size;
  /* Makes the tensor constant from the start. See sn_tensor_make_constant. */
  bool constant;
  /* Wrapped memory only: writes are refused. Imported memory is never written in any case. */
  bool read_only;
  /* Wrapped or imported memory only: called exactly once after its last use, on a worker or a driving thread,
   * and it may not wait. It may come after the fences are done, so keep `user` valid until it does. After the
   * runtime is destroyed, it is called by the thread that drops the last reference. */
  void (*release)(void *data, void *user);
  void *user;
} sn_tensor_options;

/* A long-lived tensor that holds a copy of `data`, or zeros if that is NULL. The options of wrapped memory
 * are refused. */
SN_API sn_tensor *sn_tensor_create(sn_runtime *runtime, sn_dtype dtype, sn_shape shape, const void *data,
                                   const sn_tensor_options *options, sn_error *error);

/* A tensor over the host's own memory, aligned to its element type, with no copy. The memory must stay valid
 * until the release callback runs. The host may touch it under a pin, or when the tensor's fences are done.
 * If this fails, the callback is not called. */
SN_API sn_tensor *sn_tensor_wrap(sn_runtime *runtime, sn_dtype dtype, sn_shape shape, void *data,
                                 const sn_tensor_options *options, sn_error *error);

/* A view of `shape` that starts `offset` elements into `tensor`, and shares its storage and fences. The
 * tensor's shape must be known. The caller must release the view. */
SN_API sn_tensor *sn_tensor_view(sn_tensor *tensor, int64_t offset, sn_shape shape, sn_error *error);

SN_API sn_tensor *sn_tensor_retain(sn_tensor *tensor);

/* Drops a reference. After the last one, the storage is freed as soon as the jobs that use it are done. */
SN_API void sn_tensor_release(sn_tensor *tensor);

/* The type and shape of a model's output, and of a result whose size depends on data, are pending until the
 * job that writes it is done. So are those of any op on a pending tensor. Until then the type is
 * SN_DTYPE_NONE and the rank is -1. They are set once. An op that does not fit them fails the scope's fence
 * either way: as a bad call if they were set by then, and otherwise as a failed job. */
SN_API sn_dtype sn_tensor_dtype(const sn_tensor *tensor);
SN_API sn_shape sn_tensor_shape(const sn_tensor *tensor);

/* SN_PENDING while a write is unfinished. Then SN_OK, or the failure that the last write left. */
SN_API sn_status sn_tensor_status(sn_tensor *tensor, sn_error *error);

/* Refuses all later writes to the tensor's buffer, for good. Ops widen and pack a constant once, not on each
 * use, so mark weights, and before their first use. */
SN_API void sn_tensor_make_constant(sn_tensor *tensor);

/* Snapshots of the two fences, which the caller must release. The read fence carries the failure of the write
 * behind it. The reuse fence only says that the memory is no longer in use, and always succeeds. */
SN_API sn_fence *sn_tensor_read_fence(sn_tensor *tensor);
SN_API sn_fence *sn_tensor_reuse_fence(sn_tensor *tensor);

/* The host's turn at a tensor's memory. It takes its place in the fence order like a job, so later jobs that
 * conflict with it wait until it is released. */
typedef struct sn_pin sn_pin;

/* Blocks until the tensor may be accessed, and returns a pin that the caller must release. It holds a
 * reference to the tensor. Returns NULL with SN_ERROR_TIMEOUT when the time runs out, or with the tensor's
 * failure when asked to read a failed one. A time-out of 0 never blocks, and a pin that times out changes
 * nothing. A job or callback that would have to wait gets SN_ERROR_WOULD_BLOCK. Pins conflict as jobs do,
 * even two on one thread. In a workerless runtime, a pin that waits drives. */
SN_API sn_pin *sn_tensor_pin(sn_tensor *tensor, sn_access access, uint64_t timeout_ns, sn_error *error);

/* Receives a pin that it must release, at any time; or NULL, and why. `error` is borrowed for the call. */
typedef void (*sn_pin_fn)(sn_pin *pin, const sn_error *error, void *user);

/* Takes the pin's place in the order now, and calls `granted` exactly once when its turn comes, as
 * sn_fence_on_done calls its callback. On any result but SN_OK, there will be no call. */
SN_API sn_status sn_tensor_pin_async(sn_tensor *tensor, sn_access access, sn_pin_fn granted, void *user,
                                     sn_error *error);

/* The tensor's elements, valid until the pin is released. NULL for a NULL pin. */
SN_API void *sn_pin_data(const sn_pin *pin);

/* Names the pin in the trace, by the label's first 31 bytes. Accepts NULL. */
SN_API void sn_pin_set_label(sn_pin *pin, const char *label);

/* Ends the host's turn. Any thread may release a pin. */
SN_API void sn_pin_release(sn_pin *pin);

/* Releases a pin that could not write what it was to, and marks the tensor as failed, with SN_ERROR_JOB and
 * this message. The jobs that read it are then skipped. A read pin is only released. */
SN_API void sn_pin_fail(sn_pin *pin, const char *message);

/* A tensor that holds a copy of `data`, taken before the call returns. With sn_into, the copy reaches an
 * existing tensor when the jobs that use that are done. */
SN_API sn_tensor *sn_upload(sn_scope *scope, sn_dtype dtype, sn_shape shape, const void *data);

/* As sn_upload, and the tensor is constant. */
SN_API sn_tensor *sn_constant(sn_scope *scope, sn_dtype dtype, sn_shape shape, const void *data);

/* A constant of rank 0: `value`, converted as sn_cast would. */
SN_API sn_tensor *sn_scalar(sn_scope *scope, sn_dtype dtype, double value);

/* Gathers strided host memory, such as a camera frame with a row pitch, in a job. `byte_strides` has one
 * entry per axis, of any sign. `data` is not copied here: it must stay valid and unchanged until the options'
 * release callback runs, or with none, until the scope's fence is done. The fence waits for the callback. If
 * this returns NULL, the callback is not called. */
SN_API sn_tensor *sn_import(sn_scope *scope, sn_dtype dtype, sn_shape shape, const void *data,
                            const int64_t *byte_strides, const sn_tensor_options *options);

/* Copies a tensor to `destination` in a job, which fails if the tensor is larger than `capacity` bytes. The
 * memory must stay valid until the scope's fence is done, even after a cancellation or a bad call. */
SN_API sn_status sn_download(sn_scope *scope, sn_tensor *tensor, void *destination, size_t capacity);

SN_END_DECLS
#endif
