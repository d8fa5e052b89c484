/* A scope: one unit of work, such as a frame or a request.
 *
 * Every op is submitted to a scope, and starts as soon as its operands allow. The scope owns the tensors that
 * its ops return, until it ends; retain the ones to keep. Scopes depend on each other only through the
 * tensors that they share. A scope belongs to one thread at a time.
 *
 * A bad call returns NULL and records its cause in the scope. From then on every op in that scope returns
 * NULL, so a chain of ops needs one check, at its end. The jobs that were submitted before it still run. */
#ifndef SENNET_SCOPE_H
#define SENNET_SCOPE_H

#include <sennet/base.h>

SN_BEGIN_DECLS

/* Threads change to more urgent work between tiles, and whatever an urgent job waits for becomes as urgent.
 */
typedef enum sn_priority { SN_PRIORITY_LOW = -1, SN_PRIORITY_NORMAL = 0, SN_PRIORITY_HIGH = 1 } sn_priority;

typedef struct sn_scope_options {
  size_t size;
  const char *label; /* names the scope in the trace, by its first 31 bytes */
  sn_priority priority;
} sn_scope_options;

/* Begins a scope, which the caller must end. When the runtime's queue is full, the scope has already failed
 * with SN_ERROR_WOULD_BLOCK. When memory runs out it is NULL, which every function takes as a failed scope.
 */
SN_API sn_scope *sn_scope_begin(sn_runtime *runtime, const sn_scope_options *options);

/* Ends a scope and drops its references to its tensors. Returns a fence, which the caller must release. It is
 * done when all of the scope's jobs are, and carries the first error. */
SN_API sn_fence *sn_scope_end(sn_scope *scope);

/* SN_OK, or the error that a call recorded in the scope. Failures of jobs arrive through the fence. */
SN_API sn_status sn_scope_status(const sn_scope *scope, sn_error *error);

/* Makes the jobs that the scope submits from now on wait for a fence of the same runtime: an event's, another
 * scope's or any other. The call itself does not wait. If the fence fails, so do those jobs, what they would
 * have written, and the scope. The work behind the fence becomes as urgent as the scope. Cancelling the scope
 * ends the wait, and leaves that work alone. A scope for a job's children is refused. */
SN_API sn_status sn_scope_after(sn_scope *scope, sn_fence *fence);

/* Makes an op write into an existing tensor: sn_add(sn_into(s, total), total, x).
 *
 * Returns a stand-in for the scope, which lives as long as the scope does. An op that is given it writes its
 * first result to `destination`, whose type and shape must match, and returns `destination`. The destination
 * may overlap the op's inputs in any way. It stays a tensor of its own, so a view is copied to it, and it
 * does not become constant. To a function with no result, the stand-in is just the scope. */
SN_API sn_scope *sn_into(sn_scope *scope, sn_tensor *destination);

SN_END_DECLS
#endif
