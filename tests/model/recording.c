/* Recordings, and custom ops in host code, recordings and ONNX nodes. */
#include "tests/model/jobs.h"

#include <string.h>

static sn_scope *begin_with_input(sn_tensor **x) {
  sn_scope *scope = sn_recording_begin(test_runtime(), NULL);
  *x = sn_recording_input(scope, "x", SN_F32, SN_SHAPE(-1));
  return scope;
}

static sn_model *end_with_output(sn_scope *scope, sn_tensor *y) {
  sn_error error;
  sn_recording_output(scope, "y", y);
  sn_model *model = sn_recording_end(scope, &error);
  ck_assert_msg(model, "%s", error.message);
  return model;
}

static sn_tensor *run(sn_model *model, array values) {
  sn_tensor *x = put(values), *y;
  sn_model_run(test_scope(), model, &x, 1, &y, 1, NULL);
  return y;
}

#define FLOATS(...) ARRAY(SN_F32, SN_SHAPE(COUNT_OF(((double[]){__VA_ARGS__}))), __VA_ARGS__)

TEST(a_recorded_chain_is_fused_and_runs_at_any_size) {
  sn_tensor *x;
  sn_scope *s = begin_with_input(&x);
  sn_model *model = end_with_output(s, sn_neg(s, sn_relu(s, sn_mul(s, x, sn_scalar(s, SN_F32, 2)))));
  ck_assert(sn_model_find_input(model, "x") == 0 && sn_model_input(model, 0)->shape.dims[0] == -1);
  sn_trace_start(test_runtime(), NULL, NULL);
  expect_equal(run(model, FLOATS(1, -2)), FLOATS(-2, 0));
  ck_assert_int_eq(traced_jobs("op"), 3); /* the run, the chain and the result */
  expect_equal(run(model, FLOATS(3, 4, -5)), FLOATS(-6, -8, 0));
  sn_model_release(model);
}

static void double_all(sn_job *job, size_t tile, void *user) {
  float *values = sn_job_data(job, 0);
  (void)tile, (void)user;
  for (int64_t i = 0; i < sn_shape_count(sn_tensor_shape(sn_job_tensor(job, 0))); i++) values[i] *= 2;
}

static void count_cleanup(void *count) {
  ++*(_Atomic int *)count;
}

TEST(a_recording_keeps_state_in_a_tensor_from_outside) {
  _Atomic int cleanups = 0;
  sn_tensor *total = sn_tensor_create(test_runtime(), SN_F32, SN_SHAPE(1), NULL, NULL, NULL), *x;
  sn_scope *s = begin_with_input(&x);
  sn_tensor *before = sn_neg(s, total);
  sn_add(sn_into(s, total), total, x);
  sn_job_submit(s, double_all, (void *)&cleanups, &(sn_use){total, SN_READ_WRITE}, 1,
                SN_OPTIONS(sn_job_options, .cleanup = count_cleanup));
  sn_model *model = end_with_output(s, sn_add(s, before, total));
  sn_tensor *first = run(model, FLOATS(1)), *second = run(model, FLOATS(10));
  expect_equal(total, FLOATS(24));
  expect_equal(first, FLOATS(2));
  expect_equal(second, FLOATS(22));
  ck_assert_int_eq(cleanups, 0);
  sn_model_release(model);
  sn_tensor_release(total);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  ck_assert_int_eq(cleanups, 1);
}

TEST(a_job_writes_to_a_result_afresh_in_each_run_even_after_a_size_that_depends_on_data) {
  sn_tensor *x;
  sn_scope *s = begin_with_input(&x);
  sn_tensor *ones = sn_fill(s, SN_F32, SN_SHAPE(1), 1);
  sn_tensor *places = sn_cast(s, sn_reshape(s, sn_non_zero(s, x), SN_SHAPE(-1)), SN_F32);
  sn_job_submit(s, double_all, NULL, &(sn_use){places, SN_READ_WRITE}, 1, NULL);
  sn_tensor *early = sn_add(s, places, ones);
  sn_job_submit(s, double_all, NULL, &(sn_use){ones, SN_READ_WRITE}, 1, NULL);
  sn_model *model = end_with_output(s, sn_mul(s, early, ones));
  expect_equal(run(model, FLOATS(0, 5, 0, 5)), FLOATS(6, 14));
  expect_equal(run(model, FLOATS(5)), FLOATS(2));
  sn_model_release(model);
}

TEST(a_recording_runs_other_models) {
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", FLOATS(0));
  onnx_node(g, "Concat", "x,x", "y", "axis=0");
  sn_model *inner = load_graph(g, "y", NULL);
  sn_tensor *x, *twice;
  sn_scope *s = begin_with_input(&x);
  sn_model_run(s, inner, &x, 1, &twice, 1, NULL);
  sn_model *model = end_with_output(s, sn_neg(s, twice));
  sn_model_release(inner);
  expect_equal(run(model, FLOATS(1, 2)), FLOATS(-1, -2, -1, -2));
  sn_model_release(model);
}

static void expect_refusal(sn_scope *scope, const char *words) {
  sn_error error;
  ck_assert_ptr_null(sn_recording_end(scope, &error));
  ck_assert_msg(strstr(error.message, words), "%s", error.message);
}

TEST(what_makes_no_sense_in_a_recording_is_refused) {
  float host[1];
  sn_error error;
  sn_tensor *x, *other;
  sn_scope *s = begin_with_input(&x), *second = begin_with_input(&other);
  ck_assert(!sn_tensor_pin(x, SN_READ, 0, &error) && strstr(error.message, "recording"));
  sn_neg(second, x);
  expect_refusal(second, "another recording");
  sn_download(s, x, host, sizeof host);
  expect_refusal(s, "download cannot be recorded");
  s = begin_with_input(&x);
  sn_neg(sn_into(s, x), x);
  expect_refusal(s, "write to its input");
  expect_error(sn_recording_input(test_scope(), "x", SN_F32, SN_SCALAR), SN_ERROR_ARGUMENT,
               "sn_recording_begin");
}

TEST(a_shape_that_is_not_known_is_refused_with_where_it_came_from) {
  const char *const why = "-1, which is what sn_tensor_shape gives for a pending tensor";
  sn_tensor *x;
  sn_scope *s = begin_with_input(&x);
  const sn_shape unknown = sn_tensor_shape(x);
  sn_recording_input(s, "like x", SN_F32, unknown);
  expect_refusal(s, why);
  s = begin_with_input(&x);
  sn_upload(s, SN_F32, unknown, NULL);
  expect_refusal(s, why);

  s = begin_with_input(&x);
  sn_model *model = end_with_output(s, sn_add(s, x, sn_fill(s, SN_F32, unknown, 1)));
  expect_error(run(model, FLOATS(1)), SN_ERROR_SHAPE, why);
  sn_model_prepare(test_scope(), model, &unknown, 1, NULL);
  expect_error(NULL, SN_ERROR_SHAPE, why);
  sn_model_release(model);

  sn_error error;
  ck_assert(!sn_tensor_view(put(FLOATS(1)), 0, unknown, &error) && strstr(error.message, why));
  expect_error(sn_reshape(test_scope(), put(FLOATS(1)), unknown), SN_ERROR_SHAPE, why);
}

/* Custom ops */

static void plan_scale(sn_plan *plan, void *user) {
  const sn_attribute factor = sn_plan_attribute(plan, "factor");
  (void)user;
  if (!factor.floats) sn_plan_fail(plan, SN_ERROR_ARGUMENT, "it needs a factor");
  *(float *)sn_plan_state(plan) = factor.floats ? factor.floats[0] : 0;
  sn_plan_output(plan, 0, sn_plan_dtype(plan, 0), sn_plan_shape(plan, 0));
  sn_plan_work(plan, sn_shape_count(sn_plan_shape(plan, 0)), 5000);
}

static void run_scale(const sn_work *work, int64_t begin, int64_t end, void *user) {
  const float *x = sn_work_input(work, 0);
  float *y = sn_work_output(work, 0);
  (void)user;
  for (int64_t i = begin; i < end; i++) {
    if (x[i] == 13) sn_work_fail(work, "unlucky");
    y[i] = x[i] * *(const float *)sn_work_state(work);
  }
}

static const sn_op *register_scale(void) {
  return sn_op_register(test_runtime(),
                        SN_OPTIONS(sn_op_class, .name = "Scale", .domain = "com.microsoft",
                                   .plan = plan_scale, .run = run_scale, .state_size = sizeof(float),
                                   .computes_in_f32 = true),
                        NULL);
}

static sn_tensor *tripled(sn_scope *scope, const sn_op *scale, sn_tensor *x) {
  const sn_attribute attributes[] = {{"mode", .text = "plain"}, {"factor", 1, .floats = (const float[]){3}}};
  sn_op_call(scope, scale, &x, 1, &x, 1,
             SN_OPTIONS(sn_op_options, .attribute_count = 2, .attributes = attributes));
  return x;
}

TEST(a_custom_op_gets_halves_pending_shapes_and_failures) {
  const sn_op *scale = register_scale();
  ck_assert_ptr_null(register_scale());
  sn_tensor *halves = put_pending(ARRAY(SN_F16, SN_SHAPE(3), 1, 2, 3)), *y;
  expect_equal(tripled(test_scope(), scale, halves), ARRAY(SN_F16, SN_SHAPE(3), 3, 6, 9));
  expect_error(tripled(test_scope(), scale, put(FLOATS(13))), SN_ERROR_JOB, "Scale: unlucky");
  sn_op_call(test_scope(), scale, (sn_tensor *[]){put(FLOATS(1))}, 1, &y, 1, NULL);
  expect_error(y, SN_ERROR_ARGUMENT, "needs a factor");
}

TEST(a_custom_op_serves_onnx_nodes_and_recordings) {
  const sn_op *scale = register_scale();
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", FLOATS(1, 2));
  onnx_node(g, "com.microsoft.Scale", "x", "y", "factor=0.5");
  expect_equal(onnx_run(g, "y")[0], FLOATS(0.5, 1));
  sn_tensor *x;
  sn_scope *s = begin_with_input(&x);
  sn_model *model = end_with_output(s, tripled(s, scale, x));
  expect_equal(run(model, FLOATS(1, 2)), FLOATS(3, 6));
  sn_model_release(model);
}

static void plan_positives(sn_plan *plan, void *user) {
  const float *x = sn_plan_values(plan, 0);
  int64_t *length = sn_plan_state(plan), kept = 0;
  (void)user;
  *length = sn_shape_count(sn_plan_shape(plan, 0));
  for (int64_t i = 0; i < *length; i++) kept += x[i] > 0;
  sn_plan_output(plan, 0, SN_F32, SN_SHAPE(kept));
}

static void run_positives(const sn_work *work, int64_t begin, int64_t end, void *user) {
  const float *x = sn_work_input(work, 0);
  float *y = sn_work_output(work, 0);
  (void)begin, (void)end, (void)user;
  for (int64_t i = 0; i < *(const int64_t *)sn_work_state(work); i++)
    if (x[i] > 0) *y++ = x[i];
}

TEST(the_size_of_a_custom_result_may_depend_on_data) {
  const sn_op *positives =
      sn_op_register(test_runtime(),
                     SN_OPTIONS(sn_op_class, .name = "positives", .plan = plan_positives,
                                .run = run_positives, .state_size = sizeof(int64_t), .value_inputs = 1),
                     NULL);
  sn_tensor *x, *kept;
  sn_scope *s = begin_with_input(&x);
  sn_op_call(s, positives, (sn_tensor *[]){sn_neg(s, x)}, 1, &kept, 1, NULL);
  sn_model *model = end_with_output(s, sn_neg(s, kept));
  expect_equal(run(model, FLOATS(-1, 2, -3)), FLOATS(-1, -3));
  expect_equal(run(model, FLOATS(1, -2, 3)), FLOATS(-2));
  sn_model_release(model);
}

static void run_bare(sn_model *model) {
  sn_model_run(test_scope(), model, NULL, 0, NULL, 0, NULL);
  sn_model_release(model);
}

TEST(a_recorded_write_through_a_reshape_reaches_the_state) {
  sn_tensor *state = put(FLOATS(1, 2));
  sn_scope *s = sn_recording_begin(test_runtime(), NULL);
  sn_tensor *column = sn_reshape(s, state, SN_SHAPE(2, 1));
  sn_add(sn_into(s, column), column, column);
  sn_neg(sn_into(s, state), state);
  run_bare(sn_recording_end(s, NULL));
  expect_equal(state, FLOATS(-2, -4));
}

TEST(a_recording_that_overwrites_a_failed_tensor_mends_it) {
  sn_tensor *state = put(FLOATS(1, 2));
  sn_scope *s = sn_recording_begin(test_runtime(), NULL);
  sn_fill(sn_into(s, state), SN_F32, SN_SHAPE(2), 3);
  sn_add(sn_into(s, state), state, state);
  sn_pin_fail(sn_tensor_pin(state, SN_WRITE, SN_FOREVER, NULL), "lost");
  run_bare(sn_recording_end(s, NULL));
  expect_equal(state, FLOATS(6, 6));
}

static double draw(sn_model *model, uint64_t seed) {
  sn_tensor *y;
  sn_model_run(test_scope(), model, NULL, 0, &y, 1, SN_OPTIONS(sn_run_options, .seed = seed));
  return get(y).data[0];
}

TEST(recorded_random_ops_differ_from_each_other_and_from_run_to_run_unless_seeded) {
  sn_rng rng = {0};
  sn_scope *s = sn_recording_begin(test_runtime(), NULL);
  sn_tensor *first = sn_random_uniform(s, &rng, SN_F64, SN_SCALAR, 0, 1), *y;
  sn_model *inner = end_with_output(s, sn_sub(s, first, sn_random_uniform(s, &rng, SN_F64, SN_SCALAR, 0, 1)));
  s = sn_recording_begin(test_runtime(), NULL);
  sn_model_run(s, inner, NULL, 0, &y, 1, NULL);
  sn_model *outer = end_with_output(s, y);
  const double seeded = draw(inner, 7), unseeded = draw(inner, 0), nested = draw(outer, 0);
  ck_assert(seeded != 0 && seeded == draw(inner, 7));
  ck_assert(unseeded != draw(inner, 0) && nested != draw(outer, 0));
  sn_model_release(inner);
  sn_model_release(outer);
}

TEST(another_scope_cannot_write_to_a_recording_s_tensor) {
  sn_tensor *x;
  sn_scope *s = begin_with_input(&x);
  expect_error(sn_neg(sn_into(test_scope(), x), put(FLOATS(1))), SN_ERROR_ARGUMENT, "belongs to a recording");
  sn_model_release(end_with_output(s, x));
}

static void plan_idle(sn_plan *plan, void *user) {
  (void)user;
  sn_plan_output(plan, 0, SN_F32, SN_SHAPE(1));
  sn_plan_work(plan, 0, 1);
}

static sn_tensor *call_idle(const sn_attribute *attribute) {
  const sn_op *op = sn_op_register(
      test_runtime(), SN_OPTIONS(sn_op_class, .name = "idle", .plan = plan_idle, .run = run_scale), NULL);
  sn_tensor *y;
  sn_op_call(test_scope(), op, NULL, 0, &y, 1,
             SN_OPTIONS(sn_op_options, .attribute_count = attribute != NULL, .attributes = attribute));
  return y;
}

TEST(a_result_that_no_work_writes_and_values_without_a_count_are_refused) {
  expect_error(call_idle(NULL), SN_ERROR_ARGUMENT, "no unit of work");
  expect_error(call_idle(&(sn_attribute){"gain", .floats = &(float){2}}), SN_ERROR_ARGUMENT, "no count");
}
