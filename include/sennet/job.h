/* The host's own code as a job: a parallel for over tiles, ordered by the tensors that it names. */
#ifndef SENNET_JOB_H
#define SENNET_JOB_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

/* A job as one of its tiles sees it. Valid during that call, on that thread. */
typedef struct sn_job sn_job;

/* Runs one tile, on a worker or a driving thread, with denormals flushed to zero. Tiles run in any order and
 * at the same time. A tile may submit work but not wait. */
typedef void (*sn_job_fn)(sn_job *job, size_t tile, void *user);

typedef struct sn_use {
  sn_tensor *tensor;
  sn_access access;
} sn_use;

typedef struct sn_job_options {
  size_t size;
  const char *name; /* for the trace, which shows its first 31 bytes */
  size_t tiles;     /* below 2^31. 0 stands for 1, so do not submit a job that has nothing to do */
  /* Roughly how many nanoseconds the whole job takes, if known. It is a hint: jobs that are said to
   * be tiny may be run one after another, to save sharing them out. Only their tensors promise an order. */
  uint64_t cost_ns;
  /* Called exactly once when the job is over, whether it ran, failed or was cancelled, on a worker or a
   * driving thread. The scope's fence waits for it. It is not called if sn_job_submit fails. */
  void (*cleanup)(void *user);
} sn_job_options;

/* Submits a job that runs when the tensors in `uses` are ready for it, and holds a reference to each. A
 * tensor may be named twice. The job is skipped if one that it reads has failed. An error is also recorded in
 * the scope. What `user` points to is not copied. */
SN_API sn_status sn_job_submit(sn_scope *scope, sn_job_fn run, void *user, const sn_use *uses,
                               size_t use_count, const sn_job_options *options);

/* The tensor of uses[index], borrowed, and its elements. NULL if there is no such use. */
SN_API sn_tensor *sn_job_tensor(const sn_job *job, size_t index);
SN_API void *sn_job_data(const sn_job *job, size_t index);

/* Fails the job with SN_ERROR_JOB. Tiles that have not started are skipped, and what the job writes is
 * marked as failed. */
SN_API void sn_job_fail(sn_job *job, const char *message);

/* A scope for the job's children, which ends by itself when the tile returns. The job is done when they are,
 * and fails if one does. They start at once, take the job's place on its tensors, and are ordered only among
 * themselves. They may use the job's tensors as the job may, their own results, and finished constants.
 * sn_scope_end leaves it open, and returns a failed fence. */
SN_API sn_scope *sn_job_scope(sn_job *job);

SN_END_DECLS
#endif
