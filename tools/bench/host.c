/* What a host sees of a runtime with 2 threads. Inputs have their declared shapes, with 1 for an open size.
 *
 *   host frames MODEL             CPU time at 60 Hz, and when idle
 *   host urgent MODEL BACKGROUND  an urgent model's latency, alone and while another fills the pool
 *   host cancel MODEL             the time from cancelling a running inference until its fence is done
 *   host memory MODEL             peak storage with 2 and with 64 inferences in flight
 *   host locks MODEL              how often a run takes the pool's lock, with 2 threads and with 16
 *   host soak MODEL               memory over a million runs, whose open sizes keep changing */
#include "memory/runtime.h"

#include <sennet/sennet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <uv.h>

enum { MOST_PORTS = 16, MOST_IN_FLIGHT = 64 };
#define MS 1e6
#define MB 1048576.0

typedef struct network {
  sn_runtime *runtime;
  sn_model *model;
  sn_tensor *inputs[MOST_PORTS];
} network;

static void require(bool holds, const char *otherwise) {
  if (holds) return;
  fprintf(stderr, "host: %s\n", otherwise);
  exit(EXIT_FAILURE);
}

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

static void await(sn_fence *fence) {
  sn_status status = sn_fence_wait(fence, SN_FOREVER);
  require(status == SN_OK || status == SN_CANCELLED, sn_fence_message(fence));
  sn_fence_release(fence);
}

static double time_run(const network *net, sn_priority priority) {
  uint64_t start = uv_hrtime();
  await(submit(net, priority));
  return (double)(uv_hrtime() - start);
}

static network load(sn_runtime *runtime, const char *path) {
  sn_error error;
  network net = {runtime, sn_model_load(runtime, path, NULL, &error)};
  require(net.model, error.message);
  require(sn_model_input_count(net.model) <= MOST_PORTS && sn_model_output_count(net.model) <= MOST_PORTS,
          "too many ports");
  make_inputs(&net, 1);
  for (int i = 0; i < 3; i++) time_run(&net, SN_PRIORITY_NORMAL);
  return net;
}

static void pause_ns(double ns) {
  nanosleep(&(struct timespec){(time_t)(ns / 1e9), (long)ns % 1000000000}, NULL);
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double percentile(double *samples, int count, int percent) {
  qsort(samples, (size_t)count, sizeof *samples, compare);
  return samples[(count * percent + 99) / 100 - 1];
}

static void frames(network *net) {
  enum { FRAMES = 300 };
  clock_t cpu = clock();
  uint64_t start = uv_hrtime();
  for (int frame = 1; frame <= FRAMES; frame++) {
    sn_fence *done = submit(net, SN_PRIORITY_NORMAL);
    double left = (double)start + frame * 1e9 / 60 - (double)uv_hrtime();
    if (left > 0) pause_ns(left);
    await(done);
  }
  printf("at 60 Hz: %.1f%% of one core\n",
         100.0 * (double)(clock() - cpu) / CLOCKS_PER_SEC / (FRAMES / 60.0));
  cpu = clock();
  pause_ns(1e9);
  printf("idle: %.3f%% of one core\n", 100.0 * (double)(clock() - cpu) / CLOCKS_PER_SEC);
}

/* The two settings take turns, so that both see the same machine. A shared one stalls in bursts, so it takes
 * this many runs for the p99 not to rest on one of them. */
static void urgent(network *net, network *background) {
  enum { BLOCKS = 100, BLOCK = 100, IN_FLIGHT = 4 };
  static double latencies[2][BLOCKS * BLOCK];
  for (int block = 0; block < 2 * BLOCKS; block++) {
    int crowded = block % 2;
    sn_fence *flights[IN_FLIGHT] = {0};
    for (int i = 0; i < BLOCK; i++) {
      for (int k = 0; crowded && k < IN_FLIGHT; k++) {
        if (sn_fence_poll(flights[k]) == SN_PENDING) continue;
        sn_fence_release(flights[k]);
        flights[k] = submit(background, SN_PRIORITY_NORMAL);
      }
      pause_ns(5 * MS);
      latencies[crowded][block / 2 * BLOCK + i] = time_run(net, SN_PRIORITY_HIGH);
    }
    for (int k = 0; crowded && k < IN_FLIGHT; k++) await(flights[k]);
  }
  for (int crowded = 0; crowded < 2; crowded++)
    printf("%s: median %.3f ms, p95 %.3f ms, p99 %.3f ms\n", crowded ? "in a full pool" : "alone",
           percentile(latencies[crowded], BLOCKS * BLOCK, 50) / MS,
           percentile(latencies[crowded], BLOCKS * BLOCK, 95) / MS,
           percentile(latencies[crowded], BLOCKS * BLOCK, 99) / MS);
}

static void cancel(network *net) {
  enum { TRIES = 100 };
  double latencies[TRIES], delays[TRIES];
  for (int i = 0; i < TRIES; i++) {
    latencies[i] = time_run(net, SN_PRIORITY_NORMAL);
    sn_fence *done = submit(net, SN_PRIORITY_NORMAL);
    pause_ns(latencies[i] * (0.05 + 0.7 * i / TRIES));
    uint64_t start = uv_hrtime();
    sn_fence_cancel(done);
    await(done);
    delays[i] = (double)(uv_hrtime() - start);
  }
  double latency = percentile(latencies, TRIES, 50), median = percentile(delays, TRIES, 50),
         p95 = percentile(delays, TRIES, 95);
  printf("latency %.2f ms; cancelling: median %.3f ms (%.2f%%), p95 %.3f ms (%.2f%%)\n", latency / MS,
         median / MS, 100 * median / latency, p95 / MS, 100 * p95 / latency);
}

static sn_runtime_stats stats_of(sn_runtime *runtime) {
  sn_runtime_stats stats = {sizeof stats};
  sn_runtime_wait(runtime, SN_FOREVER);
  sn_runtime_get_stats(runtime, &stats);
  return stats;
}

/* After a trim, whatever the runs needed at their peak is in the cache. */
static void memory(network *net) {
  for (int in_flight = 2; in_flight <= MOST_IN_FLIGHT; in_flight *= MOST_IN_FLIGHT / 2) {
    sn_fence *flights[MOST_IN_FLIGHT];
    sn_runtime_trim(net->runtime);
    for (int i = 0; i < 2 * MOST_IN_FLIGHT + in_flight; i++) {
      if (i >= in_flight) await(flights[i % in_flight]);
      if (i < 2 * MOST_IN_FLIGHT) flights[i % in_flight] = submit(net, SN_PRIORITY_NORMAL);
    }
    sn_runtime_stats stats = stats_of(net->runtime);
    printf("%2d in flight: %.1f MB for the runs, beside %.1f MB of weights\n", in_flight,
           (double)stats.cached_bytes / MB, (double)stats.live_bytes / MB);
  }
}

/* There are more sizes than the model keeps plans for. */
static void soak(network *net) {
  enum { RUNS = 1000000, SIZES = 20 };
  unsigned short state[3] = {1, 2, 3};
  for (long run = 1, report = 1000; run <= RUNS; run++) {
    make_inputs(net, 1 + nrand48(state) % SIZES);
    await(submit(net, SN_PRIORITY_NORMAL));
    if (run < report) continue;
    size_t resident;
    sn_runtime_stats stats = stats_of(net->runtime);
    uv_resident_set_memory(&resident);
    printf("after %7ld runs: %.2f MB resident, %.2f MB of storage\n", run, (double)resident / MB,
           (double)(stats.live_bytes + stats.cached_bytes) / MB);
    report *= 10;
  }
}

static uint64_t lock_count(sn_runtime *runtime) {
  sn__pool_lock(&runtime->pool);
  const uint64_t count = runtime->pool.lock_count;
  sn__pool_unlock(&runtime->pool);
  return count;
}

static void locks(const char *path) {
  enum { RUNS = 21 };
  for (int threads = 2; threads <= 16; threads *= 8) {
    sn_runtime *runtime = sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = threads), NULL);
    network net = load(runtime, path);
    double counts[RUNS];
    for (int i = 0; i < RUNS; i++) {
      const uint64_t before = lock_count(runtime);
      time_run(&net, SN_PRIORITY_NORMAL);
      counts[i] = (double)(lock_count(runtime) - before);
    }
    printf("%d threads: %.0f takings of the lock in a run\n", threads, percentile(counts, RUNS, 50));
    sn_runtime_destroy(runtime);
  }
}

int main(int count, char **words) {
  static const struct {
    const char *name;
    void (*measure)(network *net);
  } measures[] = {{"frames", frames}, {"cancel", cancel}, {"memory", memory}, {"soak", soak}};
  require(count >= 3, "usage: host frames|urgent|cancel|memory|locks|soak MODEL [BACKGROUND]");
  if (strcmp(words[1], "locks") == 0) {
    locks(words[2]);
    return EXIT_SUCCESS;
  }
  sn_runtime *runtime = sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 2), NULL);
  network net = load(runtime, words[2]);
  if (count == 4 && strcmp(words[1], "urgent") == 0) {
    network background = load(runtime, words[3]);
    urgent(&net, &background);
    return EXIT_SUCCESS;
  }
  for (size_t i = 0; i < sizeof measures / sizeof measures[0]; i++) {
    if (strcmp(words[1], measures[i].name) != 0) continue;
    measures[i].measure(&net);
    return EXIT_SUCCESS;
  }
  require(false, "there is no such measure");
}
