/* The public face of the trace, whose ring is the scheduler's. */
#include "memory/runtime.h"
#include "scheduler/fence.h"

uint64_t sn_trace_clock(void) {
  return uv_hrtime();
}

uint64_t sn_trace_origin(sn_runtime *runtime) {
  return runtime ? sn__trace_origin(&runtime->pool.trace) : 0;
}

void sn_trace_span(sn_runtime *runtime, const char *name, uint64_t start_ns) {
  if (runtime && sn__trace_is_on(&runtime->pool.trace)) sn__trace_span(&runtime->pool.trace, name, start_ns);
}

sn_status sn_trace_start(sn_runtime *runtime, const sn_trace_options *options, sn_error *error) {
  return runtime ? sn__trace_start(&runtime->pool.trace, options, error) : sn__no_runtime(error);
}

void sn_trace_stop(sn_runtime *runtime) {
  if (runtime) runtime->pool.trace.on = false;
}

uint64_t sn_trace_dropped(sn_runtime *runtime) {
  return runtime ? sn__trace_dropped(&runtime->pool.trace) : 0;
}

sn_status sn_trace_save(sn_runtime *runtime, const char *path, sn_error *error) {
  return runtime ? sn__trace_save_json(&runtime->pool.trace, path, error) : sn__no_runtime(error);
}

sn_status sn_trace_save_graph(sn_runtime *runtime, const sn_fence *scope_fence, const char *path,
                              sn_error *error) {
  if (!runtime) return sn__no_runtime(error);
  if (!scope_fence || scope_fence->pool != &runtime->pool || !scope_fence->group)
    return sn__error(error, SN_ERROR_ARGUMENT, "the fence is not that of one of this runtime's scopes");
  return sn__trace_save_graph(&runtime->pool.trace, scope_fence->group, path, error);
}

sn_status sn_trace_visit(sn_runtime *runtime, void (*visit)(const sn_trace_slice *slice, void *user),
                         void *user) {
  return runtime && visit ? sn__trace_visit(&runtime->pool.trace, visit, user) : SN_ERROR_ARGUMENT;
}
