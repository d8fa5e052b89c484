/* A fence: the promise that some work will finish, and then how it went.
 *
 * Its status is SN_PENDING at first and changes once: to SN_OK, to SN_CANCELLED or to an error. A function
 * that makes a fence gives the caller a reference, and never returns NULL: when it fails, the fence has
 * failed too. See <sennet/queue.h> and <sennet/uv.h> to receive completions on an event loop. */
#ifndef SENNET_FENCE_H
#define SENNET_FENCE_H

#include <sennet/base.h>

SN_BEGIN_DECLS

SN_API sn_fence *sn_fence_retain(sn_fence *fence);

/* Drops a reference. The work goes on: releasing is not cancelling. */
SN_API void sn_fence_release(sn_fence *fence);

/* The status now. It takes no lock. */
SN_API sn_status sn_fence_poll(const sn_fence *fence);

/* Blocks until the fence is done and returns its status, or SN_PENDING when the time runs out. With
 * SN_FOREVER this thread may run the library's jobs meanwhile, in a worker's place. In a workerless runtime
 * every wait drives. A job or callback that would have to wait gets SN_ERROR_WOULD_BLOCK. */
SN_API sn_status sn_fence_wait(sn_fence *fence, uint64_t timeout_ns);

/* As sn_fence_wait, but this thread may run jobs whatever the time-out, and so overrun it by one tile. It is
 * for a host that blocks, and must look up now and then, as for a signal. Blocks. */
SN_API sn_status sn_fence_help(sn_fence *fence, uint64_t timeout_ns);

/* Why the fence failed, or "" if it has not. The text lives as long as the fence. */
SN_API const char *sn_fence_message(const sn_fence *fence);

/* Cancels the scope behind a fence, or the scopes behind a combined one. Queued jobs are skipped and running
 * ones stop between tiles, and what they would have written is marked as cancelled, in existing tensors too.
 * The fence is done when they have stopped, and when the jobs and pins that they waited for are over.
 * Cancelling a finished scope, or a snapshot of a tensor's fence, does nothing. */
SN_API void sn_fence_cancel(sn_fence *fence);

/* A fence that is done when all of `fences` are, with the first failure among them. They must belong to
 * one runtime. */
SN_API sn_fence *sn_fence_all(sn_fence *const *fences, size_t count);

/* Counts the finished and the known jobs of the scope behind a fence. Both only grow: a model's jobs become
 * known when its run starts. Any other fence counts as one job. Either pointer may be NULL. */
SN_API void sn_fence_progress(sn_fence *fence, uint64_t *finished, uint64_t *known);

/* Receives a finished fence, which is borrowed for the call. */
typedef void (*sn_done_fn)(sn_fence *fence, void *user);

/* Calls `callback` exactly once when the fence is done, on a worker or a driving thread, and never inside
 * this call. It has the priority of the fence's scope. It may submit work but not wait, and a wait on the
 * fence may return before it has run. The caller may release the fence at once. On any result but SN_OK,
 * there will be no call. A thread that destroys the runtime drives it too, and afterwards the result is
 * SN_CANCELLED. */
SN_API sn_status sn_fence_on_done(sn_fence *fence, sn_done_fn callback, void *user);

/* Something outside the runtime, such as a file read, a GPU's fence or a network reply, for scopes to wait
 * for with sn_scope_after. It counts as a job until it ends. Destroying the runtime cancels its fence. */
typedef struct sn_event sn_event;

typedef struct sn_event_options {
  size_t size;
  const char *label; /* names the event in the trace, by its first 31 bytes */
} sn_event_options;

/* Returns an event, or NULL. The caller must end it exactly once, from any thread, with one of the last two
 * functions below. That also frees the handle. */
SN_API sn_event *sn_event_create(sn_runtime *runtime, const sn_event_options *options, sn_error *error);

/* The event's fence, which the caller must release. Cancelling it does nothing. */
SN_API sn_fence *sn_event_fence(sn_event *event);

/* Ends the event with SN_OK, or with SN_ERROR_JOB and a message. Both accept NULL. */
SN_API void sn_event_complete(sn_event *event);
SN_API void sn_event_fail(sn_event *event, const char *message);

SN_END_DECLS
#endif
