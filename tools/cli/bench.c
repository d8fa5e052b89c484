/* sennet bench. */
#include "inputs.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { WARM_UP_RUNS = 3, PROFILED_RUNS = 20 };

typedef struct bench {
  sn_runtime *runtime;
  sn_model *model;
  tensor_list inputs;
  word_list output_names;
  sn_run_options options;
  bool shows_progress;
} bench;

typedef struct figures {
  double median_ms, p99_ms, runs_per_s, submit_us;
} figures;

static int compare_doubles(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double percentile(double *samples, long count, long percent) {
  qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
  return samples[(count * percent + 99) / 100 - 1];
}

/* The runs of one measurement, which its chains claim in turn. */
typedef struct series {
  const bench *bench;
  long runs;
  _Atomic long claimed;
  _Atomic bool failed;
  sn_error *error; /* the first chain to fail sets it */
  double *latencies, *submissions;
} series;

/* Runs that follow one another. There are as many chains as runs in flight. */
typedef struct chain {
  series *series;
  tensor_list outputs;
  long run;
  double start_ms;
} chain;

/* Submits the next run, or returns NULL if none is left. */
static sn_fence *submit_next(chain *self) {
  series *all = self->series;
  if (all->failed) return NULL;
  self->run = all->claimed++;
  if (self->run >= all->runs) return NULL;
  const bench *owner = all->bench;
  self->start_ms = now_ms();
  sn_fence *done =
      submit_inference(owner->runtime, owner->model, owner->inputs, self->outputs, &owner->options);
  all->submissions[self->run] = (now_ms() - self->start_ms) * 1e3;
  return done;
}

static void note_failure(series *all, const sn_error *cause) {
  if (!atomic_exchange(&all->failed, true)) *all->error = *cause;
}

/* An inference is over when its outputs can be read. */
static void finish_run(chain *self, sn_fence *done) {
  sn_error cause;
  bool readable = await(done, &cause);
  for (size_t i = 0; readable && i < self->outputs.count; i++) {
    sn_pin *pin = sn_tensor_pin(self->outputs.items[i], SN_READ, 0, &cause);
    readable = pin != NULL;
    sn_pin_release(pin);
  }
  self->series->latencies[self->run] = now_ms() - self->start_ms;
  if (!readable) note_failure(self->series, &cause);
}

/* Each completion submits the next run, so that no thread is woken to compete with the workers. */
static void continue_chain(sn_fence *previous, void *user) {
  chain *self = user;
  if (previous) finish_run(self, sn_fence_retain(previous));
  sn_fence *done = submit_next(self);
  sn_status status = done ? sn_fence_on_done(done, continue_chain, self) : SN_OK;
  if (status != SN_OK) note_failure(self->series, &(sn_error){status, "out of memory"});
  sn_fence_release(done);
}

static void show_runs(progress *counter, const series *all) {
  long claimed = all->claimed;
  show_progress(counter, (size_t)(claimed < all->runs ? claimed : all->runs), (size_t)all->runs);
}

static bool measure(const bench *self, long runs, long in_flight, figures *result, sn_error *error) {
  if (in_flight > runs) in_flight = runs;
  series all = {
      .bench = self, .runs = runs, .error = error, .latencies = allocate(2 * (size_t)runs, sizeof(double))};
  all.submissions = all.latencies + runs;
  chain *chains = allocate((size_t)in_flight, sizeof *chains);
  for (long i = 0; i < in_flight; i++)
    chains[i] = (chain){.series = &all, .outputs = make_tensor_list(self->output_names.count)};
  progress counter = start_progress(self->shows_progress);
  double start = now_ms();
  if (in_flight == 1) {
    for (sn_fence *done = submit_next(chains); done; done = submit_next(chains)) {
      finish_run(chains, done);
      show_runs(&counter, &all);
    }
  } else {
    for (long i = 0; i < in_flight; i++) continue_chain(NULL, &chains[i]);
    while (sn_runtime_wait(self->runtime, PROGRESS_MS * UINT64_C(1000000)) == SN_PENDING)
      show_runs(&counter, &all);
  }
  result->runs_per_s = (double)runs * 1e3 / (now_ms() - start);
  hide_progress(&counter);
  result->median_ms = percentile(all.latencies, runs, 50);
  result->p99_ms = percentile(all.latencies, runs, 99);
  result->submit_us = percentile(all.submissions, runs, 50);
  for (long i = 0; i < in_flight; i++) free_tensor_list(chains[i].outputs);
  free(chains);
  free(all.latencies);
  return !all.failed;
}

static void print_inputs(const bench *self, bool json) {
  for (size_t i = 0; i < self->inputs.count; i++) {
    sn_port used = port_of(sn_model_input(self->model, i)->name, self->inputs.items[i]);
    if (json) {
      fputs(i ? ", {" : "{", stdout);
      print_json_port(&used);
      putchar('}');
    } else {
      printf("input        %s: %s\n", used.name, describe_port(&used).text);
    }
  }
}

static void print_figures(const bench *self, const figures *timed, double load_ms, double first_run_ms,
                          long runs, long in_flight, bool json) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  double peak_mb = (double)usage.ru_maxrss / 1024;
  if (json) {
    printf("{\"load_ms\": %.3f, \"first_run_ms\": %.3f, \"median_ms\": %.6f, \"p99_ms\": %.6f, "
           "\"runs_per_s\": %.6g, "
           "\"submit_us\": %.3f, \"peak_rss_mb\": %.1f, \"inputs\": [",
           load_ms, first_run_ms, timed->median_ms, timed->p99_ms, timed->runs_per_s, timed->submit_us,
           peak_mb);
    print_inputs(self, true);
    puts("]}");
    return;
  }
  print_inputs(self, false);
  printf("load         %.1f ms\nfirst run    %.1f ms\nmedian       %.3f ms\np99          %.3f ms\n", load_ms,
         first_run_ms, timed->median_ms, timed->p99_ms);
  printf("throughput   %.1f runs/s, over %ld runs with %ld in flight\nsubmission   %.1f us\npeak memory  "
         "%.0f MB\n",
         timed->runs_per_s, runs, in_flight, timed->submit_us, peak_mb);
}

/* The profile comes from further runs, one at a time, so that tracing does not slow the timed ones. */
static bool profile(const bench *self, const arguments *args, long runs, sn_error *error) {
  figures unused;
  if (runs > PROFILED_RUNS) runs = PROFILED_RUNS;
  sn_runtime_wait(self->runtime, SN_FOREVER);
  if (sn_trace_start(self->runtime, SN_OPTIONS(sn_trace_options, .capacity = 1 << 20), error) != SN_OK ||
      !measure(self, runs, 1, &unused, error))
    return false;
  sn_runtime_wait(self->runtime, SN_FOREVER);
  if (args->profile) print_profile(args->json ? stderr : stdout, self->runtime, runs, false);
  if (args->nodes) print_profile(args->json ? stderr : stdout, self->runtime, runs, true);
  return true;
}

/* A slow model still gets enough runs for a median, and a tiny one no more than about 100,000. */
static long runs_for_a_second(double run_ms) {
  enum { FEWEST_RUNS = 10 };
  const double overhead_ms = 0.01;
  return FEWEST_RUNS + (long)(1e3 / (run_ms + overhead_ms));
}

static bool run_bench(const bench *self, const arguments *args, double load_ms, sn_error *error) {
  figures first, warm, timed;
  if (!measure(self, 1, 1, &first, error) || !measure(self, WARM_UP_RUNS - 1, 1, &warm, error)) return false;
  long in_flight = args->in_flight ? args->in_flight : 1;
  long runs = args->runs ? args->runs : runs_for_a_second(warm.median_ms);
  if (!measure(self, runs, in_flight, &timed, error)) return false;
  print_figures(self, &timed, load_ms, first.median_ms, runs, in_flight, args->json);
  if (!save_trace(self->runtime, args, error)) return false;
  return (!args->profile && !args->nodes) || profile(self, args, runs, error);
}

static bool gather_inputs(const bench *self, const arguments *args, sn_error *error) {
  feed given;
  bool gathered = open_feed(self->runtime, self->model, args, &given, error);
  if (gathered && given.many)
    gathered = fail(error, "bench takes one file for each input; only run takes many");
  gathered = gathered && fill_inputs(&given, NULL, LEFT_OUT_IS_RANDOM, self->inputs, error);
  close_feed(&given);
  return gathered;
}

bool bench_verb(sn_runtime *runtime, const arguments *args, sn_error *error) {
  double start = now_ms();
  sn_model *model = load_model(runtime, args->paths.items[0], args, error);
  if (!model) return false;
  double load_ms = now_ms() - start;
  bench self = {.runtime = runtime,
                .model = model,
                .inputs = make_tensor_list(sn_model_input_count(model)),
                .shows_progress = !args->json};
  bool done = select_outputs(model, args, &self.output_names, error) && gather_inputs(&self, args, error);
  self.options = run_options(args, self.output_names);
  done = done && run_bench(&self, args, load_ms, error);
  free((void *)self.output_names.items);
  free_tensor_list(self.inputs);
  sn_model_release(model);
  return done;
}
