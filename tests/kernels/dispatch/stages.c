/* What dispatch promises to an op's `run`: stages in order, each unit once, and memory to work in. */
#include "kernels/dispatch/op.h"
#include "tests/support/gate.h"

#include <string.h>

typedef struct relay_params {
  int64_t units, stages, scratch_bytes;
} relay_params;

static bool plan_relay(sn__op *op) {
  const relay_params *params = op->params;
  op->scratch_bytes = params->scratch_bytes;
  op->workspace_bytes = 2 * params->units * (int64_t)sizeof(int32_t);
  sn__op_stage(op, params->units, 5000);
  sn__op_repeat_stage(op, params->stages);
  return sn__op_output(op, 0, SN_I32, SN_SHAPE(params->units));
}

/* Each unit adds one to what the unit opposite it left in the stage before. */
static void run_relay(const sn__tile *tile) {
  const relay_params *params = tile->op->params;
  int32_t *halves = tile->workspace, *to = halves + tile->stage % 2 * params->units;
  const int32_t *from = halves + (tile->stage + 1) % 2 * params->units;
  if (tile->stage == params->stages - 1) to = tile->out[0];
  if (((uintptr_t)tile->scratch | (uintptr_t)tile->workspace) % 64)
    sn__tile_fail(tile, SN_ERROR_RANGE, "unaligned");
  memset(tile->scratch, 1, (size_t)params->scratch_bytes);
  for (int64_t unit = tile->begin; unit < tile->end; unit++)
    to[unit] = (tile->stage ? from[params->units - 1 - unit] : 0) + *(const uint8_t *)tile->scratch;
  memset(tile->scratch, 0, (size_t)params->scratch_bytes);
}

static sn_tensor *relay(relay_params params) {
  static const sn__op_class relay_class = {.name = "relay", .plan = plan_relay, .run = run_relay};
  return sn__submit(test_scope(), &relay_class, &params, sizeof params, NULL, 0);
}

static void expect_relay(relay_params params) {
  array want = array_zeros(SN_I32, SN_SHAPE(params.units));
  for (int64_t i = 0; i < params.units; i++) want.data[i] = (double)params.stages;
  expect_equal(relay(params), want);
  ck_assert_int_eq(test_end_scope(), SN_OK);
}

TEST(stages_run_in_order_and_each_tile_has_scratch_of_its_own) {
  for (int threads = 1; threads <= 8; threads *= 2) {
    test_restart(SN_OPTIONS(sn_runtime_options, .threads = threads));
    for (int round = 0; round < 30; round++) {
      expect_relay(
          (relay_params){round < 3 ? round : random_int(1, 500), random_int(1, 9), random_int(1, 5000)});
      if (round % 8 == 0) sn_runtime_trim(test_runtime());
    }
  }
}

enum { CARRIED_UNITS = 300 };

static bool plan_carrying(sn__op *op) {
  op->scratch_bytes = sizeof(int64_t);
  sn__op_stage(op, CARRIED_UNITS, 100000);
  sn__op_repeat_stage(op, 3);
  return sn__op_output(op, 0, SN_I32, SN_SHAPE(CARRIED_UNITS));
}

/* Each unit leaves its number for the next, and notes whether the scratch came from the one before. */
static void run_carrying(const sn__tile *tile) {
  int64_t *last = tile->scratch;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t number = tile->stage * 2 * CARRIED_UNITS + unit;
    const bool carries = sn__scratch_carries_over(tile, unit);
    if (carries && *last != number - 1) sn__tile_fail(tile, SN_ERROR_RANGE, "another unit's scratch");
    ((int32_t *)tile->out[0])[unit] = carries;
    *last = number;
  }
}

TEST(scratch_carries_over_only_from_the_unit_before) {
  static const sn__op_class carrying_class = {.name = "carrying", .plan = plan_carrying, .run = run_carrying};
  for (int threads = 1; threads <= 4; threads++) {
    test_restart(SN_OPTIONS(sn_runtime_options, .threads = threads));
    const array carried = get(sn__submit(test_scope(), &carrying_class, NULL, 0, NULL, 0));
    ck_assert_int_eq(test_end_scope(), SN_OK);
    ck_assert(carried.data[0] == 0);
    for (int i = 1; threads == 1 && i < CARRIED_UNITS; i++) ck_assert(carried.data[i] == 1);
  }
}

TEST(scratch_and_workspace_count_against_the_memory_limit) {
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 1, .memory_limit = 10000));
  expect_error(relay((relay_params){100, 2, 9000}), SN_ERROR_OUT_OF_MEMORY, "9000 bytes");
  expect_error(relay((relay_params){1000, 2, 1}), SN_ERROR_OUT_OF_MEMORY, "8000 bytes");
  expect_relay((relay_params){100, 2, 4000});
}
