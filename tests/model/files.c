/* What a file may hold besides nodes: functions, sparse and repeated weights, and external data. */
#include "tests/model/jobs.h"
#include "tests/support/folder.h"

#include <stdio.h>
#include <unistd.h>

static onnx_graph *begin_with_x(void) {
  onnx_graph *g = onnx_begin(18);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(2), -8, 8));
  return g;
}

TEST(nested_functions_pass_attributes_on_and_fall_back_on_their_own_defaults) {
  onnx_graph *g = begin_with_x(), *inner = onnx_begin(18), *outer = onnx_begin(18);
  onnx_node(inner, "LeakyRelu", "x", "y", "alpha=$slope");
  onnx_function(g, "Inner", inner, "x", "y", "slope=0.5");
  onnx_node(outer, "local.Inner", "y", "x", "slope=$gain");
  onnx_function(g, "Outer", outer, "y", "x", "");
  onnx_node(g, "local.Outer", "x", "given", "gain=0.25");
  onnx_node(g, "local.Outer", "x", "left_out", "");
  sn_tensor **y = onnx_run(g, "given,left_out");
  expect_equal(y[0], ARRAY(SN_F32, SN_SHAPE(2), -2, 8));
  expect_equal(y[1], ARRAY(SN_F32, SN_SHAPE(2), -4, 8));
}

TEST(a_function_that_calls_itself_is_refused) {
  onnx_graph *g = begin_with_x(), *body = onnx_begin(18);
  onnx_node(body, "local.Again", "x", "y", "");
  onnx_function(g, "Again", body, "x", "y", "");
  onnx_node(g, "local.Again", "x", "y", "");
  expect_error(onnx_run(g, "y")[0], SN_ERROR_LIMIT, "call themselves");
}

TEST(functions_that_double_at_each_level_are_refused_before_they_are_expanded) {
  onnx_graph *g = begin_with_x();
  char callee[32] = "Neg", name[16];
  for (int level = 0; level < 28; level++) {
    onnx_graph *body = onnx_begin(18);
    onnx_node(body, callee, "x", "half", "");
    onnx_node(body, callee, "half", "y", "");
    snprintf(name, sizeof name, "F%d", level);
    onnx_function(g, name, body, "x", "y", "");
    snprintf(callee, sizeof callee, "local.%s", name);
  }
  onnx_node(g, callee, "x", "y", "");
  expect_error(onnx_run(g, "y")[0], SN_ERROR_LIMIT, "expand past the limit");
}

static sn_tensor *sparse_with(array places) {
  onnx_graph *g = onnx_begin(18);
  onnx_sparse_constant(g, "w", SN_SHAPE(2, 2), ARRAY(SN_F32, SN_SHAPE(2), 5, 7), places);
  onnx_node(g, "Identity", "w", "y", "");
  return onnx_run(g, "y")[0];
}

TEST(a_sparse_weight_has_flat_indices_or_coordinates_within_its_shape) {
  const array want = ARRAY(SN_F32, SN_SHAPE(2, 2), 0, 5, 7, 0);
  expect_equal(sparse_with(ARRAY(SN_I64, SN_SHAPE(2), 1, 2)), want);
  expect_equal(sparse_with(ARRAY(SN_I64, SN_SHAPE(2, 2), 0, 1, 1, 0)), want);
  expect_error(sparse_with(ARRAY(SN_I64, SN_SHAPE(2), 1, 4)), SN_ERROR_FORMAT, "sparse");
}

TEST(the_last_of_a_repeated_weight_counts) {
  onnx_graph *g = begin_with_x();
  add_scalar(g, "w", 1);
  add_scalar(g, "w", 2);
  onnx_node(g, "Mul", "x,w", "y", "");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(2), -16, 16));
}

/* Lays a model out as Hugging Face's cache does, with its data in `blob`, and runs it. */
static sn_tensor *run_from_cache(const char *location, const char *blob) {
  onnx_graph *g = onnx_begin(18);
  onnx_external_bytes(g, "w", 2, location);
  onnx_node(g, "Identity", "w", "y", "");
  size_t size;
  const void *bytes = onnx_bytes(g, "y", &size);
  char target[64];
  snprintf(target, sizeof target, "../../../../%s", blob);
  folder_enter();
  folder_write(blob, "AB");
  folder_write("hub/blobs/0a/model", "");
  folder_write("hub/models--a--b/snapshots/1/README", "");
  FILE *file = fopen("hub/blobs/0a/model", "wb");
  ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
  ck_assert(symlink("../../../blobs/0a/model", "hub/models--a--b/snapshots/1/model.onnx") == 0);
  ck_assert(symlink(target, "hub/models--a--b/snapshots/1/data") == 0);
  sn_model *model = sn_model_load_async(test_scope(), "hub/models--a--b/snapshots/1/model.onnx", NULL);
  sn_tensor *y;
  sn_model_run(test_scope(), model, NULL, 0, &y, 1, NULL);
  sn_model_release(model);
  sn_runtime_wait(test_runtime(), SN_FOREVER);
  folder_leave();
  return y;
}

TEST(external_data_may_be_a_link_to_another_blob_of_the_cache) {
  expect_equal(run_from_cache("data", "hub/blobs/f3/data"), ARRAY(SN_U8, SN_SHAPE(2), 'A', 'B'));
}

TEST(external_data_may_not_be_a_link_out_of_the_cache) {
  expect_error(run_from_cache("data", "private/data"), SN_ERROR_IO, "outside the model's folder");
}

TEST(a_location_may_not_leave_the_folder_even_for_a_blob) {
  expect_error(run_from_cache("../../../blobs/f3/data", "hub/blobs/f3/data"), SN_ERROR_IO,
               "outside the model's folder");
}
