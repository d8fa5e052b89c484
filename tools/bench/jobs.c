/* The cost of a job that does next to nothing, on 2 threads, beside OpenMP's `task depend`.
 *
 *   jobs [CHAIN.onnx]
 *
 * Chain: every job writes one buffer. Stencil: of 64 buffers, job i writes buffer 7i mod 64 and reads its two
 * neighbours. Each figure is the median of interleaved rounds, from the first submission until all is done.
 * CHAIN.onnx, from make_models.py, is timed beside the same ops from host code and from a recording. */
#include <sennet/sennet.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

enum { THREADS = 2, BUFFERS = 64, ROUNDS = 9, JOBS = 100000, RECORDED_JOBS = 1000 };
enum { CHAIN_OPS = 50, CHAIN_WIDTH = 64, CHAIN_RUNS = 5000 };

static sn_runtime *runtime;
static sn_tensor *buffers[BUFFERS];

static long written(long job, bool stencil) {
  return stencil ? 7 * job % BUFFERS : 0;
}

static void do_nothing(sn_job *job, size_t tile, void *user) {
  (void)job;
  (void)tile;
  (void)user;
}

static void submit_jobs(sn_scope *scope, long count, bool stencil) {
  for (long job = 0; job < count; job++) {
    long at = written(job, stencil);
    sn_use uses[] = {{buffers[at], SN_READ_WRITE},
                     {buffers[(at + 1) % BUFFERS], SN_READ},
                     {buffers[(at + BUFFERS - 1) % BUFFERS], SN_READ}};
    sn_job_submit(scope, do_nothing, NULL, uses, stencil ? 3 : 1, SN_OPTIONS(sn_job_options, .cost_ns = 1));
  }
}

static void finish(sn_scope *scope) {
  sn_fence *done = sn_scope_end(scope);
  if (sn_fence_wait(done, SN_FOREVER) != SN_OK) {
    fprintf(stderr, "jobs: %s\n", sn_fence_message(done));
    exit(EXIT_FAILURE);
  }
  sn_fence_release(done);
}

static double ns_each(uint64_t start, long count) {
  return (double)(uv_hrtime() - start) / (double)count;
}

static double time_host_jobs(bool stencil) {
  uint64_t start = uv_hrtime();
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  submit_jobs(scope, JOBS, stencil);
  finish(scope);
  return ns_each(start, JOBS);
}

static double time_traced_jobs(bool stencil) {
  sn_trace_start(runtime, NULL, NULL);
  double ns = time_host_jobs(stencil);
  sn_trace_stop(runtime);
  return ns;
}

static double time_library_ops(bool stencil) {
  uint64_t start = uv_hrtime();
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  for (long job = 0; job < JOBS; job++) {
    long at = written(job, stencil);
    sn_add(sn_into(scope, buffers[at]), buffers[(at + stencil) % BUFFERS],
           buffers[(at + BUFFERS - stencil) % BUFFERS]);
  }
  finish(scope);
  return ns_each(start, JOBS);
}

static double time_recorded_jobs(bool stencil) {
  sn_scope *recording = sn_recording_begin(runtime, NULL);
  submit_jobs(recording, RECORDED_JOBS, stencil);
  sn_model *model = sn_recording_end(recording, NULL);
  uint64_t start = 0;
  for (long run = -1; run < JOBS / RECORDED_JOBS; run++) {
    if (run == 0) start = uv_hrtime();
    sn_scope *scope = sn_scope_begin(runtime, NULL);
    sn_model_run(scope, model, NULL, 0, NULL, 0, NULL);
    finish(scope);
  }
  double ns = ns_each(start, JOBS);
  sn_model_release(model);
  return ns;
}

static double time_openmp(bool stencil) {
  static char cells[BUFFERS];
  uint64_t start = uv_hrtime();
#pragma omp parallel num_threads(THREADS)
#pragma omp single
  for (long job = 0; job < JOBS; job++) {
    long at = written(job, stencil); /* NOLINT(clang-analyzer-deadcode.DeadStores): the pragmas read it */
    if (stencil) {
#pragma omp task depend(inout        \
                        : cells[at]) \
    depend(in                        \
           : cells[(at + 1) % BUFFERS], cells[(at + BUFFERS - 1) % BUFFERS])
      __asm__ volatile("" : : "r"(cells));
    } else {
#pragma omp task depend(inout : cells[at])
      __asm__ volatile("" : : "r"(cells));
    }
  }
  double ns = ns_each(start, JOBS);
  uv_sleep(50); /* until its threads have stopped spinning */
  return ns;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *samples) {
  qsort(samples, ROUNDS, sizeof *samples, compare);
  return samples[ROUNDS / 2];
}

static void compare_jobs(void) {
  static const struct {
    const char *name;
    double (*time)(bool stencil);
  } kinds[] = {{"host job", time_host_jobs},
               {"traced job", time_traced_jobs},
               {"library op", time_library_ops},
               {"recorded job", time_recorded_jobs},
               {"OpenMP task", time_openmp}};
  enum { KINDS = sizeof kinds / sizeof *kinds };
  double samples[KINDS][2][ROUNDS];
  for (int round = 0; round < ROUNDS; round++)
    for (int kind = 0; kind < KINDS; kind++)
      for (int stencil = 0; stencil < 2; stencil++) samples[kind][stencil][round] = kinds[kind].time(stencil);
  printf("%-14s %8s %8s\n", "ns for each", "chain", "stencil");
  for (int kind = 0; kind < KINDS; kind++)
    printf("%-14s %8.0f %8.0f\n", kinds[kind].name, median(samples[kind][0]), median(samples[kind][1]));
}

static sn_tensor *chain_of_ops(sn_scope *scope, sn_tensor *x) {
  sn_tensor *y = x;
  for (int op = 0; op < CHAIN_OPS; op += 2) y = sn_relu(scope, sn_add(scope, y, x));
  return y;
}

/* Without a model, the ops are submitted one by one. */
static double time_chain(sn_model *model, sn_tensor *x) {
  uint64_t start = uv_hrtime();
  for (int run = 0; run < CHAIN_RUNS; run++) {
    sn_scope *scope = sn_scope_begin(runtime, NULL);
    sn_tensor *y;
    if (model)
      sn_model_run(scope, model, &x, 1, &y, 1, NULL);
    else
      chain_of_ops(scope, x);
    finish(scope);
  }
  return ns_each(start, CHAIN_RUNS);
}

static bool compare_chains(const char *path) {
  sn_scope *s = sn_recording_begin(runtime, NULL);
  sn_recording_output(s, "y", chain_of_ops(s, sn_recording_input(s, "x", SN_F32, SN_SHAPE(CHAIN_WIDTH))));
  sn_error error;
  sn_model *models[] = {NULL, sn_recording_end(s, NULL), sn_model_load(runtime, path, NULL, &error)};
  if (!models[2]) {
    fprintf(stderr, "jobs: %s\n", error.message);
    return false;
  }
  sn_tensor *x = sn_tensor_create(runtime, SN_F32, SN_SHAPE(CHAIN_WIDTH), NULL, NULL, NULL);
  double samples[3][ROUNDS];
  for (int round = 0; round < ROUNDS; round++)
    for (int i = 0; i < 3; i++) samples[i][round] = time_chain(models[i], x) / 1000;
  printf("\nus for %d ops: %.1f one by one, %.1f recorded, %.1f from ONNX\n", CHAIN_OPS, median(samples[0]),
         median(samples[1]), median(samples[2]));
  for (int i = 0; i < 3; i++) sn_model_release(models[i]);
  sn_tensor_release(x);
  return true;
}

int main(int count, char **words) {
  runtime = sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = THREADS), NULL);
  for (int i = 0; i < BUFFERS; i++)
    buffers[i] = sn_tensor_create(runtime, SN_F32, SN_SCALAR, NULL, NULL, NULL);
  compare_jobs();
  bool ok = count < 2 || compare_chains(words[1]);
  for (int i = 0; i < BUFFERS; i++) sn_tensor_release(buffers[i]);
  sn_runtime_destroy(runtime);
  return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
