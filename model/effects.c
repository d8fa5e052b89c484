#include "model/effects.h"
#include "kernels/dispatch/cast.h"

static bool plan_snapshot(sn__op *op) {
  return sn__copy_class.plan(op);
}

static void run_snapshot(const sn__tile *tile) {
  sn__copy_class.run(tile);
}

const sn__op_class sn__snapshot_class = {
    .name = "copy", .flags = SN__OP_UNFOLDED, .plan = plan_snapshot, .run = run_snapshot};

static bool expand_alias(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  (void)op, (void)scope;
  outputs[0] = inputs[0];
  return true;
}

const sn__op_class sn__alias_class = {.name = "alias", .flags = SN__OP_ANY_SIZE, .expand = expand_alias};

static bool plan_nothing(sn__op *op) {
  (void)op;
  return true;
}

static sn_access access_of_store(const sn__op *op, int input) {
  (void)op;
  return input == 0 ? SN_WRITE : SN_READ;
}

static void launch_store(const sn__op *op, sn_scope *scope, sn_tensor *const *inputs) {
  sn_tensor *destination = inputs[0];
  (void)op;
  sn__dispatch(scope, &sn__copy_class, NULL, 0, &inputs[1], 1, &destination, 1);
}

const sn__op_class sn__store_class = {.name = "into",
                                      .flags = SN__OP_IS_KEPT,
                                      .plan = plan_nothing,
                                      .launch = launch_store,
                                      .access = access_of_store};

static sn_access access_of_job(const sn__op *op, int input) {
  return (sn_access)((const sn__job_params *)op->params)->accesses[input];
}

static void launch_job(const sn__op *op, sn_scope *scope, sn_tensor *const *inputs) {
  const sn__job_params *params = op->params;
  const size_t count = (size_t)op->input_count;
  sn_use few[SN__SHORT_LIST] = {{0}};
  sn_use *uses =
      count <= SN__SHORT_LIST ? few : sn__calloc(sn__runtime_heap(scope->runtime), count, sizeof *uses);
  if (!uses) {
    sn__scope_lacks_memory(scope);
    return;
  }
  for (size_t i = 0; i < count; i++) uses[i] = (sn_use){inputs[i], (sn_access)params->accesses[i]};
  sn_job_submit(
      scope, params->run, params->user, uses, count,
      SN_OPTIONS(sn_job_options, .name = params->name, .tiles = params->tiles, .cost_ns = params->cost_ns));
  if (uses != few) sn__free(uses);
}

const sn__op_class sn__job_class = {.name = "job",
                                    .flags = SN__OP_IS_KEPT,
                                    .plan = plan_nothing,
                                    .launch = launch_job,
                                    .access = access_of_job};
