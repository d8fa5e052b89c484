/* The host's own parallel-for jobs. */
#include "memory/scope.h"
#include "scheduler/float_mode.h"

#include <limits.h>
#include <sennet/job.h>

/* Below this, handing a job to another thread costs about as much as running it. */
enum { SMALL_JOB_NS = 4000 };

typedef struct host_job {
  sn__job job;
  sn_runtime *runtime;
  sn_job_fn run;
  void (*cleanup)(void *user);
  void *user;
  char name[SN__LABEL_BYTES];
  sn__access accesses[]; /* and then as many tensors */
} host_job;

struct sn_job {
  host_job *self;
  sn__turn *turn;
  sn_scope nursery; /* open once its base is set */
};

static host_job *host_job_of(const sn__job *job) {
  return SN__CONTAINER(job, host_job, job);
}

static sn_tensor **tensors_of(host_job *self) {
  return (sn_tensor **)(void *)&self->accesses[self->job.access_count];
}

/* A tensor lacks storage here only if its first writer failed. */
static sn__failure *prepare(sn__job *job) {
  host_job *self = host_job_of(job);
  for (int i = 0; i < job->access_count; i++) {
    sn_tensor *tensor = tensors_of(self)[i];
    if (!sn__tensor_is_known(tensor))
      return sn__failure_new(sn__runtime_heap(self->runtime), SN_ERROR_SHAPE,
                             "job: use %d has no shape, since the job that was to write it failed", i);
    const bool writes = self->accesses[i].mode & SN__WRITES;
    sn__failure *failure =
        writes ? sn__buffer_bind(tensor->buffer, true) : sn__buffer_make_dense(tensor->buffer);
    if (failure) return failure;
  }
  return NULL;
}

static void run_tile(sn__job *job, sn__turn *turn) {
  host_job *self = host_job_of(job);
  sn_job view; /* not cleared, as most of it is a scope that few tiles open */
  view.self = self;
  view.turn = turn;
  view.nursery.base = NULL;
  const uint64_t float_mode = sn__swap_float_mode(SN__FLUSHING_FLOAT_MODE);
  self->run(&view, (size_t)turn->tile, self->user);
  sn__swap_float_mode(float_mode);
  if (view.nursery.base) sn__failure_keep_first(&turn->failure, sn__scope_close(&view.nursery));
}

static void describe(const sn__job *job, sn__slice *slice) {
  const char *name = host_job_of(job)->name;
  slice->category = "host";
  sn__copy_name(slice->name, sizeof slice->name, name[0] ? name : "job");
}

static void retire(sn__job *job) {
  host_job *self = host_job_of(job);
  if (self->cleanup) self->cleanup(self->user);
  for (int i = 0; i < job->access_count; i++) sn_tensor_release(tensors_of(self)[i]);
  sn__free(job->lent_orders);
  sn__free(self);
}

static bool check_job(sn_scope *scope, sn_job_fn run, const sn_use *uses, size_t use_count,
                      sn_job_options *settings, const sn_job_options *options) {
  sn__heap *heap = sn__runtime_heap(scope->runtime);
  sn_error error;
  const char *fault = NULL;
  if (!sn__read_options(settings, sizeof *settings, options, &error)) {
    sn__scope_fail(scope, sn__failure_new(heap, error.code, "job: %s", error.message));
    return false;
  }
  if (!run || (use_count > 0 && !uses)) fault = "the function or the list of uses is NULL";
  if (use_count > INT_MAX || settings->tiles > INT32_MAX)
    fault = "the numbers of uses and tiles must be below 2^31";
  for (size_t i = 0; !fault && i < use_count; i++) {
    if (uses[i].access < SN_READ || uses[i].access > SN_READ_WRITE)
      fault = "a use has no access";
    else if (!sn__scope_may_use(scope, uses[i].tensor, uses[i].access, "job", "a tensor that it uses"))
      return false;
  }
  if (fault) sn__scope_fail(scope, sn__failure_new(heap, SN_ERROR_ARGUMENT, "job: %s", fault));
  return !fault;
}

static unsigned short flags_for(const sn_job_options *settings) {
  const bool is_small = settings->cost_ns > 0 && settings->cost_ns < SMALL_JOB_NS && settings->tiles <= 1;
  return SN__JOB_RUNS_HOST | (settings->cleanup ? SN__JOB_RETIRES_HOST : 0) | (is_small ? SN__JOB_SMALL : 0);
}

sn_status sn_job_submit(sn_scope *scope, sn_job_fn run, void *user, const sn_use *uses, size_t use_count,
                        const sn_job_options *options) {
  static const sn__job_type type = {
      .prepare = prepare, .run = run_tile, .describe = describe, .retire = retire};
  sn_scope *base = sn__scope_usable(scope);
  sn_job_options settings;
  if (!base || !check_job(base, run, uses, use_count, &settings, options))
    return sn_scope_status(scope, NULL);
  if (base->recorder) {
    base->recorder->take_job(base, run, user, uses, use_count, &settings);
    return sn_scope_status(scope, NULL);
  }
  host_job *self = sn__alloc(sn__runtime_heap(base->runtime),
                             sizeof *self + use_count * (sizeof(sn__access) + sizeof(sn_tensor *)));
  if (!self) {
    sn__scope_fail(base, &sn__out_of_memory);
    return SN_ERROR_OUT_OF_MEMORY;
  }
  self->job = (sn__job){.type = &type,
                        .accesses = self->accesses,
                        .access_count = (int)use_count,
                        .tiles = {.count = settings.tiles ? (uint32_t)settings.tiles : 1, .most = 1},
                        .flags = flags_for(&settings)};
  self->runtime = base->runtime;
  self->run = run;
  self->cleanup = settings.cleanup;
  self->user = user;
  self->name[0] = '\0';
  if (settings.name) sn__copy_name(self->name, sizeof self->name, settings.name);
  for (size_t i = 0; i < use_count; i++) {
    sn__tensor_access(&self->accesses[i], uses[i].tensor, uses[i].access);
    sn__retain(&uses[i].tensor->references);
    tensors_of(self)[i] = uses[i].tensor;
  }
  sn__scope_submit(base, &self->job);
  return SN_OK;
}

sn_tensor *sn_job_tensor(const sn_job *job, size_t index) {
  return job && index < (size_t)job->self->job.access_count ? tensors_of(job->self)[index] : NULL;
}

void *sn_job_data(const sn_job *job, size_t index) {
  sn_tensor *tensor = sn_job_tensor(job, index);
  return tensor ? sn__tensor_data(tensor) : NULL;
}

void sn_job_fail(sn_job *job, const char *message) {
  if (!job) return;
  sn__heap *heap = sn__runtime_heap(job->self->runtime);
  sn__failure_keep_first(&job->turn->failure,
                         sn__failure_new(heap, SN_ERROR_JOB, "%s", message ? message : "a job failed"));
}

sn_scope *sn_job_scope(sn_job *job) {
  if (!job) return NULL;
  if (!job->nursery.base) {
    sn__scope_open_nursery(&job->nursery, job->self->runtime, &job->self->job);
    job->nursery.is_for_host = true;
  }
  return &job->nursery;
}
