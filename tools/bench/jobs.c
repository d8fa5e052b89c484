/* The cost of a job that does next to nothing, on 2 threads, beside OpenMP's `task depend`.
 *
 * Chain: every job writes one buffer. Stencil: of 64 buffers, job i writes buffer 7i mod 64 and reads its two
 * neighbours. Each figure is the median of interleaved rounds, from the first submission until all is done.
 * taskflow.cpp prints two more rows for this table. */
#include "tools/bench/bench.h"

#include <stdio.h>
#include <uv.h>

#ifdef __clang__
#define COMPILER __VERSION__
#else
#define COMPILER "GCC " __VERSION__
#endif

enum { THREADS = 2, BUFFERS = 64, ROUNDS = 9, JOBS = 100000, RECORDED_JOBS = 1000 };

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

static double time_host_jobs(bool stencil) {
  uint64_t start = uv_hrtime();
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  submit_jobs(scope, JOBS, stencil);
  finish(scope);
  return ns_since(start) / JOBS;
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
    long at = written(job, stencil), reach = stencil ? 1 : 0;
    sn_add(sn_into(scope, buffers[at]), buffers[(at + reach) % BUFFERS],
           buffers[(at + BUFFERS - reach) % BUFFERS]);
  }
  finish(scope);
  return ns_since(start) / JOBS;
}

static void run_recording(sn_model *model) {
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  sn_model_run(scope, model, NULL, 0, NULL, 0, NULL);
  finish(scope);
}

static double time_recorded_jobs(bool stencil) {
  sn_scope *recording = sn_recording_begin(runtime, NULL);
  submit_jobs(recording, RECORDED_JOBS, stencil);
  sn_model *model = sn_recording_end(recording, NULL);
  run_recording(model); /* the first run plans */
  uint64_t start = uv_hrtime();
  for (long run = 0; run < JOBS / RECORDED_JOBS; run++) run_recording(model);
  double ns = ns_since(start) / JOBS;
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
  double ns = ns_since(start) / JOBS;
  uv_sleep(50); /* until its threads have stopped spinning */
  return ns;
}

static const struct kind {
  const char *title;
  double (*time)(bool stencil); /* in nanoseconds for each job */
} kinds[] = {{"A host job", time_host_jobs},
             {"The same with the trace on", time_traced_jobs},
             {"A tiny library op", time_library_ops},
             {"A host job in a recording of 1,000", time_recorded_jobs},
             {"OpenMP", time_openmp}};

int main(void) {
  runtime = create_runtime(SN_OPTIONS(sn_runtime_options, .threads = THREADS));
  for (int i = 0; i < BUFFERS; i++)
    buffers[i] = sn_tensor_create(runtime, SN_F32, SN_SCALAR, NULL, NULL, NULL);
  double chain[COUNT_OF(kinds)][ROUNDS], stencil[COUNT_OF(kinds)][ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
      chain[i][round] = kinds[i].time(false);
      stencil[i][round] = kinds[i].time(true);
    }
  }
  print_machine(runtime, "the OpenMP of " COMPILER);
  print_head("ns for each job | Chain | Stencil");
  for (size_t i = 0; i < COUNT_OF(kinds); i++)
    printf("| %s | %.0f | %.0f |\n", kinds[i].title, median(chain[i], ROUNDS), median(stencil[i], ROUNDS));
  for (int i = 0; i < BUFFERS; i++) sn_tensor_release(buffers[i]);
  sn_runtime_destroy(runtime);
  return 0;
}
