/* Times a chain of small ops on 2 threads: submitted one by one, as a recording, and from an ONNX file.
 *
 *   chain CHAIN.onnx
 *
 * make_models.py writes the file. Each figure is the median of interleaved rounds. */
#include "tools/bench/bench.h"

#include <stdio.h>
#include <uv.h>

enum { THREADS = 2, OPS = 50, WIDTH = 64, ROUNDS = 9, RUNS = 5000 };

static sn_tensor *submit_ops(sn_scope *scope, sn_tensor *x) {
  sn_tensor *y = x;
  for (int op = 0; op < OPS; op += 2) y = sn_relu(scope, sn_add(scope, y, x));
  return y;
}

static sn_model *record(sn_runtime *runtime) {
  sn_scope *scope = sn_recording_begin(runtime, NULL);
  sn_tensor *x = sn_recording_input(scope, "x", SN_F32, SN_SHAPE(WIDTH));
  sn_recording_output(scope, "y", submit_ops(scope, x));
  sn_error error;
  sn_model *model = sn_recording_end(scope, &error);
  if (!model) fail("%s", error.message);
  return model;
}

/* Without a model, the ops are submitted one by one. */
static double run_us(sn_runtime *runtime, sn_model *model, sn_tensor *x) {
  const uint64_t start = uv_hrtime();
  for (int run = 0; run < RUNS; run++) {
    sn_scope *scope = sn_scope_begin(runtime, NULL);
    sn_tensor *y;
    if (model)
      sn_model_run(scope, model, &x, 1, &y, 1, NULL);
    else
      submit_ops(scope, x);
    finish(scope);
  }
  return ns_since(start) / 1e3 / RUNS;
}

int main(int argc, char **argv) {
  if (argc != 2) fail("usage: chain CHAIN.onnx");
  sn_runtime *runtime = create_runtime(SN_OPTIONS(sn_runtime_options, .threads = THREADS));
  sn_model *recorded = record(runtime), *loaded = load_model(runtime, argv[1]);
  sn_tensor *x = sn_tensor_create(runtime, SN_F32, SN_SHAPE(WIDTH), NULL, NULL, NULL);
  double ops_us[ROUNDS], recorded_us[ROUNDS], loaded_us[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    ops_us[round] = run_us(runtime, NULL, x);
    recorded_us[round] = run_us(runtime, recorded, x);
    loaded_us[round] = run_us(runtime, loaded, x);
  }
  print_machine(runtime, NULL);
  print_head("µs for a run | One by one | Recorded | From an ONNX file");
  printf("| %d ops on %d floats | %.1f | %.1f | %.1f |\n", OPS, WIDTH, median(ops_us, ROUNDS),
         median(recorded_us, ROUNDS), median(loaded_us, ROUNDS));
  sn_tensor_release(x);
  sn_model_release(recorded);
  sn_model_release(loaded);
  sn_runtime_destroy(runtime);
  return 0;
}
