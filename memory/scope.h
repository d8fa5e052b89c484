/* Scopes: where jobs are submitted, and who owns the tensors that ops return. One thread at a time.
 *
 * There are three kinds. The host's has a group and a fence. A nursery takes the children of a running job. A
 * recording one makes no jobs: it hands each op to its recorder. */
#ifndef SN_MEMORY_SCOPE_H
#define SN_MEMORY_SCOPE_H

#include "memory/tensor.h"

#include <sennet/job.h>
#include <sennet/scope.h>

/* Takes a scope's ops in place of the pool. The scope owns what `take` puts in `outputs`. */
struct sn__op;
typedef struct sn__recorder {
  bool (*take)(sn_scope *scope, struct sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs);
  const void *(*peek)(const sn_scope *scope, sn_tensor *tensor);
  /* For a recording of the host's. The arguments have been checked. */
  void (*take_job)(sn_scope *scope, sn_job_fn run, void *user, const sn_use *uses, size_t use_count,
                   const sn_job_options *settings);
} sn__recorder;

struct sn_scope {
  /* A stand-in from sn_into has only these three. */
  sn_scope *base; /* itself, unless it is a stand-in */
  sn_tensor *into;
  sn_scope *next_stand_in;

  sn_runtime *runtime;
  sn__group *group;
  sn__job *parent;
  int priority;
  sn_fence *fence;              /* the host's kind */
  bool is_nursery, is_for_host; /* a host job's children are checked, and the library's trusted */
  sn__recorder *recorder;       /* the recording kind */
  const char *node;             /* the model's node that ops now come from, or NULL */
  sn__failure *failure;
  sn_tensor **tensors;
  size_t tensor_count;
};

/* A scope on the caller's stack that makes jobs of the runtime's own, or that records. */
void sn__scope_open(sn_scope *scope, sn_runtime *runtime);

/* A scope on the caller's stack for the children of a job that this thread is running, which must give its
 * `lent_orders` to sn__free when it retires. Without memory, it has already failed. */
void sn__scope_open_nursery(sn_scope *scope, sn_runtime *runtime, sn__job *parent);

/* Drops the tensors of either, and returns its failure, if any, for the caller to release. */
sn__failure *sn__scope_close(sn_scope *scope);

/* The scope behind a handle, or NULL if that is NULL or has failed. */
static inline sn_scope *sn__scope_usable(sn_scope *scope) {
  return scope && !scope->base->failure ? scope->base : NULL;
}

/* Takes over a failure, unless the scope has one already. Returns NULL. */
sn_tensor *sn__scope_fail(sn_scope *scope, sn__failure *failure);

/* Fails the scope for lack of memory, and returns false. */
static inline bool sn__scope_lacks_memory(sn_scope *scope) {
  sn__scope_fail(scope, &sn__out_of_memory);
  return false;
}

/* Hands a reference to the scope, and returns the tensor. NULL stands for a lack of memory. */
sn_tensor *sn__scope_adopt(sn_scope *scope, sn_tensor *tensor);

/* Checks that the scope's jobs may use a tensor so. A child has its parent's right to write, even to what has
 * since become constant. The message calls the tensor "`who`: `what`". */
bool sn__scope_check_use(sn_scope *scope, sn_tensor *tensor, sn_access access, const char *who,
                         const char *what);

/* The same, with the usual case inline. */
static inline bool sn__scope_may_use(sn_scope *scope, sn_tensor *tensor, sn_access access, const char *who,
                                     const char *what) {
  const sn__buffer *buffer = tensor ? tensor->buffer : NULL;
  const bool is_plain = buffer && buffer->runtime == scope->runtime && !scope->is_for_host &&
                        (access == SN_READ || !sn__buffer_refuses_writes(buffer));
  return is_plain || sn__scope_check_use(scope, tensor, access, who, what);
}

/* Whether a nursery's parent reads a tensor's buffer, writes it, both or neither. 0 in any other scope. */
unsigned sn__scope_parent_mode(const sn_scope *scope, const sn_tensor *tensor);

/* A tensor's elements, if they can be read now: those of a finished constant, or of what a nursery's parent
 * reads and no child has written. */
const void *sn__scope_peek(const sn_scope *scope, sn_tensor *tensor);

static inline void sn__scope_submit(sn_scope *scope, sn__job *job) {
  job->group = scope->group;
  job->parent = scope->parent;
  if (scope->fence) job->flags |= SN__JOB_OF_SCOPE;
  atomic_init(&job->priority, (unsigned char)scope->priority);
  sn__submit_job(&scope->runtime->pool, job);
}

#endif
