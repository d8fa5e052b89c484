#include "tests/support/stream.h"
#include "memory/runtime.h"

void submit_small(sn_scope *scope, sn_job_fn run, void *user, sn_tensor *tensor) {
  sn_job_submit(scope, run, user, &(sn_use){tensor, SN_READ_WRITE}, tensor != NULL,
                SN_OPTIONS(sn_job_options, .cost_ns = 1));
}

sn_scope *held_stream(int threads, gate *follower) {
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = threads));
  test_runtime()->pool.stream.is_eager = true;
  sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
  submit_small(scope, tile_passes_gate, follower, NULL);
  gate_await(follower, 1);
  return scope;
}
