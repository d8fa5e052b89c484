/* The host's own parallel-for jobs. */
#include "memory/scope.h"
#include "scheduler/order.h"

#include <limits.h>
#include <sennet/job.h>

/* Below this, handing a job to another thread costs about as much as running it. */
enum { SMALL_JOB_NS = 4000 };

/* After so many jobs in a row with one function, the next is presumed to cost what they did. */
enum { REPEATS = 32 };

typedef struct host_job {
  sn__job job;
  sn_runtime *runtime;
  sn_job_fn run;
  void (*cleanup)(void *user);
  void *user;
  char name[32];
  sn__access accesses[]; /* and then as many tensors */
} host_job;

struct sn_job {
  host_job *self;
  sn__turn *turn;
  void *const *tensors;
  size_t tensor_count;
  sn_scope nursery; /* open once its base is set */
};

static host_job *host_job_of(const sn__job *job) {
  return SN__CONTAINER(job, host_job, job);
}

static void **tensors_of(host_job *self) {
  return (void **)&self->accesses[self->job.access_count];
}

/* A tensor lacks storage here only if its first writer failed. */
static sn__failure *prepare(sn__job *job) {
  host_job *self = host_job_of(job);
  for (int i = 0; i < job->access_count; i++) {
    if (!(self->accesses[i].mode & SN__WRITES)) continue;
    sn_tensor *tensor = tensors_of(self)[i];
    if (!sn__tensor_is_known(tensor))
      return sn__failure_new(sn__runtime_heap(self->runtime), SN_ERROR_SHAPE,
                             "job: use %d has no shape, since the job that was to write it failed", i);
    sn__failure *failure = sn__buffer_bind(tensor->buffer, true);
    if (failure) return failure;
  }
  return NULL;
}

static void call(sn__job *job, sn__turn *turn, sn_job_fn run, void *user, void *const *tensors, int count) {
  sn_job view;
  view.self = host_job_of(job);
  view.turn = turn;
  view.tensors = tensors;
  view.tensor_count = (size_t)count;
  view.nursery.base = NULL;
  run(&view, (size_t)turn->tile, user);
  if (view.nursery.base) sn__failure_keep_first(&turn->failure, sn__scope_close(&view.nursery));
}

static void run_tile(sn__job *job, sn__turn *turn) {
  host_job *self = host_job_of(job);
  call(job, turn, self->run, self->user, tensors_of(self), job->access_count);
}

static bool abridge(const sn__job *job, sn__brief *brief) {
  host_job *self = host_job_of(job);
  if (self->cleanup || job->access_count > SN__BRIEF_OPERANDS) return false;
  brief->function = (void (*)(void))self->run;
  brief->user = self->user;
  brief->count = (uint16_t)job->access_count;
  unsigned writes = 0;
  for (int i = 0; i < job->access_count; i++) {
    brief->operands[i] = tensors_of(self)[i];
    if (self->accesses[i].mode & SN__WRITES) writes |= 1U << i;
  }
  brief->writes = (uint16_t)writes;
  return true;
}

static bool is_clear(const sn__brief *brief) {
  for (int i = 0; i < brief->count; i++) {
    const sn_tensor *tensor = brief->operands[i];
    const bool writes = brief->writes >> i & 1;
    if (!sn__order_is_clear(&tensor->buffer->order, writes)) return false;
    if (writes && !(sn__tensor_is_known(tensor) && tensor->buffer->data)) return false;
  }
  return true;
}

static void run_brief(const sn__brief *brief, sn__turn *turn) {
  call(brief->job, turn, (sn_job_fn)brief->function, brief->user, brief->operands, brief->count);
}

static void describe(const sn__job *job, sn__slice *slice) {
  const char *name = host_job_of(job)->name;
  slice->category = "host";
  sn__copy_name(slice->name, sizeof slice->name, name[0] ? name : "job");
}

static void release_tensors(host_job *self) {
  for (int i = 0; i < self->job.access_count; i++) sn_tensor_release(tensors_of(self)[i]);
}

static void retire(sn__job *job) {
  host_job *self = host_job_of(job);
  if (self->cleanup) self->cleanup(self->user);
  release_tensors(self);
  sn__free(job->stand_ins);
  sn__free(self);
}

static bool check_job(sn_scope *scope, sn_job_fn run, const sn_use *uses, size_t use_count,
                      sn_job_options *settings, const sn_job_options *options) {
  sn__heap *heap = sn__runtime_heap(scope->runtime);
  sn_error error;
  const char *fault = NULL;
  if (!sn__read_options(settings, sizeof *settings, options, &error))
    return sn__scope_fail(scope, sn__failure_new(heap, error.code, "job: %s", error.message)) != NULL;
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

static unsigned char flags_for(sn_scope *scope, sn_job_fn run, const sn_job_options *settings) {
  unsigned flags = SN__JOB_RUNS_HOST | (settings->cleanup ? SN__JOB_RETIRES_HOST : 0);
  scope->repeats = run == scope->last_run ? scope->repeats + 1 : 0;
  scope->last_run = run;
  if (settings->tiles <= 1 && settings->cost_ns < SMALL_JOB_NS)
    flags |= settings->cost_ns ? SN__JOB_SMALL : scope->repeats >= REPEATS ? SN__JOB_REPEATS : 0;
  return (unsigned char)flags;
}

/* A record whose scheduler's fields are still as they start. */
static host_job *blank_job(sn_scope *scope, size_t use_count) {
  static const sn__shortcut shortcut = {abridge, is_clear, run_brief};
  static const sn__job_type type = {
      .prepare = prepare, .run = run_tile, .describe = describe, .retire = retire, .shortcut = &shortcut};
  host_job *self = scope->blank_job;
  scope->blank_job = NULL;
  if (self && (size_t)self->job.access_count == use_count) return self;
  sn__free(self);
  self = sn__alloc(sn__runtime_heap(scope->runtime),
                   sizeof *self + use_count * (sizeof(sn__access) + sizeof(sn_tensor *)));
  if (!self) return NULL;
  self->job = (sn__job){&type, .accesses = self->accesses, .access_count = (int)use_count};
  self->runtime = scope->runtime;
  return self;
}

sn_status sn_job_submit(sn_scope *scope, sn_job_fn run, void *user, const sn_use *uses, size_t use_count,
                        const sn_job_options *options) {
  sn_scope *base = sn__scope_usable(scope);
  sn_job_options settings;
  if (!base || !check_job(base, run, uses, use_count, &settings, options))
    return sn_scope_status(scope, NULL);
  host_job *self = blank_job(base, use_count);
  if (!self) {
    sn__scope_fail(base, &sn__out_of_memory);
    return SN_ERROR_OUT_OF_MEMORY;
  }
  self->job.tiles = (sn__tiles){settings.tiles ? (uint32_t)settings.tiles : 1, 1};
  self->job.flags = flags_for(base, run, &settings);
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
  sn__job *unused = NULL;
  sn__scope_submit_reusing(base, &self->job, &unused);
  if (unused) release_tensors(base->blank_job = host_job_of(unused));
  return SN_OK;
}

sn_tensor *sn_job_tensor(const sn_job *job, size_t index) {
  return job && index < job->tensor_count ? job->tensors[index] : NULL;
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
