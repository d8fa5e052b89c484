/* What a host sees of a runtime with 2 threads.
 *
 *   host SMALL.onnx LARGE.onnx TINY.onnx [MEASURE...]
 *
 * SMALL should take about a millisecond and LARGE some tens. TINY runs a million times, with its open sizes
 * changing. The others' open sizes are 1, and all inputs are zeros. The whole table takes about three
 * minutes, most of it for "urgent". `measures`, at the end, has the names that choose rows. */
#include "memory/runtime.h"
#include "tools/bench/bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <uv.h>

enum { THREADS = 2, MOST_PORTS = 16, MOST_IN_FLIGHT = 64, WARM_UP_RUNS = 3 };
#define US 1e3
#define MS 1e6
#define SECOND 1e9
#define MB 1048576.0

typedef struct paths {
  const char *small, *large, *tiny;
} paths;

/* A model that is ready to run. */
typedef struct network {
  char name[64];
  sn_runtime *runtime;
  sn_model *model;
  sn_tensor *inputs[MOST_PORTS];
  double first_result_ns; /* from the start of its loading */
} network;

static void make_inputs(network *net, int64_t open_size) {
  for (size_t i = 0; i < sn_model_input_count(net->model); i++) {
    const sn_port *port = sn_model_input(net->model, i);
    sn_shape shape = port->shape;
    for (int axis = 0; axis < shape.rank; axis++)
      if (shape.dims[axis] < 0) shape.dims[axis] = open_size;
    sn_tensor_release(net->inputs[i]);
    net->inputs[i] = sn_tensor_create(net->runtime, port->dtype, shape, NULL, NULL, NULL);
  }
}

static sn_fence *submit(const network *net, sn_priority priority) {
  sn_tensor *outputs[MOST_PORTS];
  sn_scope *scope = sn_scope_begin(net->runtime, SN_OPTIONS(sn_scope_options, .priority = priority));
  sn_model_run(scope, net->model, net->inputs, sn_model_input_count(net->model), outputs,
               sn_model_output_count(net->model), NULL);
  return sn_scope_end(scope);
}

static double time_run(const network *net, sn_priority priority) {
  const uint64_t start = uv_hrtime();
  await(submit(net, priority));
  return ns_since(start);
}

static network load(sn_runtime *runtime, const char *path) {
  const uint64_t start = uv_hrtime();
  network net = {.runtime = runtime, .model = load_model(runtime, path)};
  if (sn_model_input_count(net.model) > MOST_PORTS || sn_model_output_count(net.model) > MOST_PORTS)
    fail("%s has more than %d inputs or outputs", path, MOST_PORTS);
  make_inputs(&net, 1);
  await(submit(&net, SN_PRIORITY_NORMAL));
  net.first_result_ns = ns_since(start);
  for (int i = 1; i < WARM_UP_RUNS; i++) await(submit(&net, SN_PRIORITY_NORMAL));
  const char *file = basename(path);
  snprintf(net.name, sizeof net.name, "%.*s", (int)strcspn(file, "."), file);
  return net;
}

static void unload(network *net) {
  for (int i = 0; i < MOST_PORTS; i++) sn_tensor_release(net->inputs[i]);
  sn_model_release(net->model);
}

static void pause_ns(double ns) {
  if (ns > 0) nanosleep(&(struct timespec){(time_t)(ns / SECOND), (long)ns % (long)SECOND}, NULL);
}

static double resident_mb(void) {
  size_t bytes = 0;
  uv_resident_set_memory(&bytes);
  return (double)bytes / MB;
}

/* There are more sizes than the model keeps plans for. */
static void soak(sn_runtime *runtime, const paths *models) {
  enum { EARLY_RUNS = 1000, RUNS = 1000000, SIZES = 20 };
  network net = load(runtime, models->tiny);
  unsigned short seed[3] = {1, 2, 3};
  double early_mb = 0;
  for (long run = 1; run <= RUNS; run++) {
    make_inputs(&net, 1 + nrand48(seed) % SIZES);
    await(submit(&net, SN_PRIORITY_NORMAL));
    if (run == EARLY_RUNS) early_mb = resident_mb();
  }
  printf("| %s, with sizes that keep changing | %.2f MB resident after a thousand runs, and %.2f MB after a "
         "million |\n",
         net.name, early_mb, resident_mb());
  unload(&net);
}

static void first_result(sn_runtime *runtime, const paths *models) {
  network net = load(runtime, models->large);
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("| %s's first result, with its loading | %.0f ms, and the whole process peaks at %.0f MB |\n",
         net.name, net.first_result_ns / MS, (double)usage.ru_maxrss / 1024);
  unload(&net);
}

static double submission_ns(const network *net) {
  enum { RUNS = 51 };
  double samples[RUNS];
  for (int i = 0; i < RUNS; i++) {
    const uint64_t start = uv_hrtime();
    sn_fence *done = submit(net, SN_PRIORITY_NORMAL);
    samples[i] = ns_since(start);
    await(done);
  }
  return median(samples, RUNS);
}

static void submission(sn_runtime *runtime, const paths *models) {
  network small = load(runtime, models->small), large = load(runtime, models->large);
  const double small_ns = submission_ns(&small), large_ns = submission_ns(&large);
  printf("| Submitting a model | %.1f µs for %s, and %.1f µs for %s |\n", small_ns / US, small.name,
         large_ns / US, large.name);
  unload(&small);
  unload(&large);
}

static double percent_of_a_core(clock_t cpu_start, uint64_t start) {
  return 100 * ((double)(clock() - cpu_start) / CLOCKS_PER_SEC) / (ns_since(start) / SECOND);
}

static void frames(sn_runtime *runtime, const paths *models) {
  enum { RATE = 60, FRAMES = 300 };
  network net = load(runtime, models->small);
  clock_t cpu_start = clock();
  uint64_t start = uv_hrtime();
  for (int frame = 1; frame <= FRAMES; frame++) {
    sn_fence *done = submit(&net, SN_PRIORITY_NORMAL);
    pause_ns(frame * SECOND / RATE - ns_since(start));
    await(done);
  }
  const double busy = percent_of_a_core(cpu_start, start);
  cpu_start = clock();
  start = uv_hrtime();
  pause_ns(SECOND);
  const double idle = percent_of_a_core(cpu_start, start);
  printf("| %s at %d Hz | %.1f%% of one core, and %.3f%% when idle |\n", net.name, RATE, busy, idle);
  unload(&net);
}

enum { URGENT_PAUSE_MS = 5, URGENT_BLOCK = 100, URGENT_RUNS = 10000 };

/* A block of urgent runs. Unless `background` is NULL, its runs keep the pool full. */
static void time_urgent_block(const network *net, const network *background, double *latencies) {
  enum { IN_FLIGHT = 2 * THREADS };
  sn_fence *flights[IN_FLIGHT] = {0};
  for (int i = 0; i < URGENT_BLOCK; i++) {
    for (int k = 0; background && k < IN_FLIGHT; k++) {
      if (sn_fence_poll(flights[k]) == SN_PENDING) continue;
      sn_fence_release(flights[k]);
      flights[k] = submit(background, SN_PRIORITY_NORMAL);
    }
    pause_ns(URGENT_PAUSE_MS * MS);
    latencies[i] = time_run(net, SN_PRIORITY_HIGH);
  }
  for (int k = 0; background && k < IN_FLIGHT; k++) await(flights[k]);
}

static void print_latencies(double *latencies) {
  printf("Median %.2f ms, p95 %.2f ms, p99 %.2f ms |\n", median(latencies, URGENT_RUNS) / MS,
         percentile(latencies, URGENT_RUNS, 95) / MS, percentile(latencies, URGENT_RUNS, 99) / MS);
}

/* The two settings take turns, so that both see the same machine. A shared one stalls in bursts, so it takes
 * this many runs for the p99 not to rest on one of them. */
static void urgent(sn_runtime *runtime, const paths *models) {
  static double alone[URGENT_RUNS], crowded[URGENT_RUNS];
  network net = load(runtime, models->small), background = load(runtime, models->large);
  for (int done = 0; done < URGENT_RUNS; done += URGENT_BLOCK) {
    time_urgent_block(&net, NULL, alone + done);
    time_urgent_block(&net, &background, crowded + done);
  }
  printf("| An urgent %s every %d ms, alone | ", net.name, URGENT_PAUSE_MS);
  print_latencies(alone);
  printf("| The same while %s fills the pool | ", background.name);
  print_latencies(crowded);
  unload(&net);
  unload(&background);
}

/* The tries are spread from 5% to 75% of the way through a run. */
static void cancel(sn_runtime *runtime, const paths *models) {
  enum { TRIES = 100 };
  network net = load(runtime, models->large);
  double latencies[TRIES], delays[TRIES];
  for (int i = 0; i < TRIES; i++) {
    latencies[i] = time_run(&net, SN_PRIORITY_NORMAL);
    sn_fence *done = submit(&net, SN_PRIORITY_NORMAL);
    pause_ns(latencies[i] * (0.05 + 0.7 * i / TRIES));
    const uint64_t start = uv_hrtime();
    sn_fence_cancel(done);
    await(done);
    delays[i] = ns_since(start);
  }
  const double latency = median(latencies, TRIES), delay = median(delays, TRIES);
  printf("| Cancelling a running %s | Done in a median of %.2f ms, which is %.1f%% of its latency; p95 "
         "%.1f%% |\n",
         net.name, delay / MS, 100 * delay / latency, 100 * percentile(delays, TRIES, 95) / latency);
  unload(&net);
}

/* After a trim, whatever the runs needed at their peak ends up in the cache. */
static double storage_mb(const network *net, int in_flight) {
  enum { RUNS = 2 * MOST_IN_FLIGHT };
  sn_fence *flights[MOST_IN_FLIGHT];
  sn_runtime_trim(net->runtime);
  for (int i = 0; i < RUNS + in_flight; i++) {
    if (i >= in_flight) await(flights[i % in_flight]);
    if (i < RUNS) flights[i % in_flight] = submit(net, SN_PRIORITY_NORMAL);
  }
  sn_runtime_stats stats = {.size = sizeof stats};
  sn_runtime_wait(net->runtime, SN_FOREVER);
  sn_runtime_get_stats(net->runtime, &stats);
  return (double)stats.cached_bytes / MB;
}

static void storage(sn_runtime *runtime, const paths *models) {
  network net = load(runtime, models->large);
  const double few = storage_mb(&net, THREADS), many = storage_mb(&net, MOST_IN_FLIGHT);
  printf("| %s's storage, beside its weights | %.1f MB with %d runs in flight, and %.1f MB with %d |\n",
         net.name, few, THREADS, many, MOST_IN_FLIGHT);
  unload(&net);
}

static uint64_t lock_count(sn_runtime *runtime) {
  sn__pool_lock(&runtime->pool);
  const uint64_t count = runtime->pool.lock_count;
  sn__pool_unlock(&runtime->pool);
  return count;
}

static double locks_in_a_run(const network *net) {
  enum { RUNS = 21 };
  double counts[RUNS];
  for (int i = 0; i < RUNS; i++) {
    const uint64_t before = lock_count(net->runtime);
    await(submit(net, SN_PRIORITY_NORMAL));
    counts[i] = (double)(lock_count(net->runtime) - before);
  }
  return median(counts, RUNS);
}

static void locks(sn_runtime *runtime, const paths *models) {
  enum { MANY_THREADS = 16 };
  sn_runtime *wide_runtime = create_runtime(SN_OPTIONS(sn_runtime_options, .threads = MANY_THREADS));
  network net = load(runtime, models->large), wide = load(wide_runtime, models->large);
  const double few = locks_in_a_run(&net), many = locks_in_a_run(&wide);
  printf("| Takings of the pool's lock in a run of %s | %.0f with %d threads, and %.0f with %d on the same "
         "cores |\n",
         net.name, few, THREADS, many, MANY_THREADS);
  unload(&net);
  unload(&wide);
  sn_runtime_destroy(wide_runtime);
}

/* The first two read the whole process's memory, so they come before anything larger. */
static const struct measure {
  const char *name;
  void (*print)(sn_runtime *runtime, const paths *models);
} measures[] = {{"soak", soak},     {"first", first_result}, {"submission", submission}, {"frames", frames},
                {"urgent", urgent}, {"cancel", cancel},      {"storage", storage},       {"locks", locks}};

static size_t find_measure(const char *name) {
  for (size_t i = 0; i < COUNT_OF(measures); i++)
    if (strcmp(measures[i].name, name) == 0) return i;
  fail("there is no measure \"%s\"", name);
}

int main(int argc, char **argv) {
  if (argc < 4)
    fail("usage: host SMALL.onnx LARGE.onnx TINY.onnx "
         "[soak|first|submission|frames|urgent|cancel|storage|locks]...");
  const paths models = {.small = argv[1], .large = argv[2], .tiny = argv[3]};
  bool named[COUNT_OF(measures)] = {false};
  for (int i = 4; i < argc; i++) named[find_measure(argv[i])] = true;
  sn_runtime *runtime = create_runtime(SN_OPTIONS(sn_runtime_options, .threads = THREADS));
  print_machine(runtime, NULL);
  print_head("Measure | Figure");
  for (size_t i = 0; i < COUNT_OF(measures); i++) {
    if (argc > 4 && !named[i]) continue;
    measures[i].print(runtime, &models);
    sn_runtime_trim(runtime);
  }
  sn_runtime_destroy(runtime);
  return 0;
}
