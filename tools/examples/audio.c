/* Streams sound through a recurrent model as an audio callback must: on its own thread, with no allocation.
 *
 *   audio tools/examples/smoother.onnx
 *
 * It fails if a sample differs from the same filter in plain C, or if the runtime calls its allocator once it
 * is warm. make_smoother.py describes the model. */
#include <math.h>
#include <sennet/sennet.h>
#include <stdio.h>
#include <stdlib.h>

enum { RATE = 48000, BLOCK = 128, UNITS = 8, WARM_UP_BLOCKS = 2, BLOCKS = RATE / BLOCK };

typedef struct stream {
  sn_runtime *runtime;
  sn_model *model;
  sn_tensor *state;
} stream;

/* With no workers and one thread that drives, these need no atomics. */
typedef struct counts {
  size_t allocations, releases;
} counts;

static void *allocate(size_t bytes, size_t alignment, void *user) {
  void *block = aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  ((counts *)user)->allocations += block != NULL;
  return block;
}

static void release(void *block, size_t bytes, size_t alignment, void *user) {
  (void)bytes;
  (void)alignment;
  ((counts *)user)->releases++;
  free(block);
}

/* The audio callback. The model reads the state and writes the next one over it. */
static bool process(const stream *st, const float *in, float *out, sn_error *error) {
  sn_scope *s = sn_scope_begin(st->runtime, NULL);
  sn_tensor *inputs[] = {sn_upload(s, SN_F32, SN_SHAPE(BLOCK, 1, 1), in), st->state};
  sn_tensor *into[] = {NULL, st->state}, *outputs[2];
  sn_model_run(s, st->model, inputs, 2, outputs, 2, SN_OPTIONS(sn_run_options, .into = into));
  sn_download(s, outputs[0], out, BLOCK * sizeof *out);
  sn_fence *done = sn_scope_end(s);

  sn_runtime_drive(st->runtime, SN_FOREVER);
  sn_status status = sn_fence_poll(done);
  if (status != SN_OK) snprintf(error->message, sizeof error->message, "%s", sn_fence_message(done));
  sn_fence_release(done);
  return status == SN_OK;
}

/* Silence leaves this model's state at zero, so it can warm the runtime up. */
static bool warm_up(const stream *st, sn_error *error) {
  float silence[BLOCK] = {0}, out[BLOCK];
  for (int i = 0; i < WARM_UP_BLOCKS; i++)
    if (!process(st, silence, out, error)) return false;
  return true;
}

static double expected_sample(double *units, double in) {
  double sum = 0;
  for (int i = 0; i < UNITS; i++) {
    double memory = 1 - 1.0 / (2 << i);
    units[i] = tanh((1 - memory) * in + memory * units[i]);
    sum += units[i];
  }
  return sum / UNITS;
}

static bool play(const stream *st, const counts *used, sn_error *error) {
  const counts warm = *used;
  double units[UNITS] = {0};
  int wrong = 0;
  for (int block = 0; block < BLOCKS; block++) {
    float in[BLOCK], out[BLOCK];
    for (int i = 0; i < BLOCK; i++) in[i] = (float)sin(2 * M_PI * 440 * (block * BLOCK + i) / RATE);
    if (!process(st, in, out, error)) return false;
    for (int i = 0; i < BLOCK; i++) wrong += !(fabs(out[i] - expected_sample(units, in[i])) < 1e-5);
  }
  size_t calls = used->allocations - warm.allocations + used->releases - warm.releases;
  printf("Loading and warming up took %zu allocations.\n", warm.allocations);
  printf("Then %d blocks of %d samples made %zu calls to the allocator, and %d samples were wrong.\n", BLOCKS,
         BLOCK, calls, wrong);
  return warm.allocations > 0 && calls == 0 && wrong == 0;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: audio MODEL, where the model is tools/examples/smoother.onnx\n");
    return 2;
  }
  counts used = {0};
  const sn_allocator allocator = {sizeof allocator, allocate, release, &used};
  sn_error error = {SN_OK};
  stream st = {
      sn_runtime_create(SN_OPTIONS(sn_runtime_options, .workerless = true, .allocator = &allocator), &error)};
  if (st.runtime) st.model = sn_model_load(st.runtime, argv[1], NULL, &error);
  if (st.model) st.state = sn_tensor_create(st.runtime, SN_F32, SN_SHAPE(1, 1, UNITS), NULL, NULL, &error);
  bool ok = st.state && warm_up(&st, &error) && play(&st, &used, &error);
  if (error.message[0]) fprintf(stderr, "audio: %s\n", error.message);

  sn_tensor_release(st.state);
  sn_model_release(st.model);
  sn_runtime_destroy(st.runtime);
  size_t leaked = used.allocations - used.releases;
  if (leaked) fprintf(stderr, "audio: %zu blocks were never released\n", leaked);
  return ok && !leaked ? 0 : 1;
}
