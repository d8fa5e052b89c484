#include "tests/model/jobs.h"

#include <stdio.h>
#include <string.h>

static onnx_graph *with_input(int opset) {
  onnx_graph *g = onnx_begin(opset);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(2), -1, 2));
  return g;
}

static sn_error refusal_of(const void *bytes, size_t size) {
  sn_error error;
  ck_assert_ptr_null(sn_model_load_memory(test_runtime(), bytes, size, NULL, &error));
  return error;
}

TEST(everything_unsupported_is_listed_at_once) {
  onnx_graph *g = with_input(13);
  onnx_node(g, "Frob", "x", "a", "");
  onnx_node(g, "Relu", "a", "b", "sharpness=2");
  onnx_node(g, "Cast", "b", "c", "to=8");
  onnx_node(g, "DepthToSpace", "c", "d", "blocksize=1 mode='RDC'");
  onnx_node(g, "Gelu", "d", "y", "");
  size_t size;
  const void *bytes = onnx_bytes(g, "y", &size);
  sn_error error = refusal_of(bytes, size);
  static const char *const lacks[] = {"operator Frob", "attribute sharpness of Relu", "type string",
                                      "mode=\"RDC\"", "Gelu at opset 13"};
  for (size_t i = 0; i < COUNT_OF(lacks); i++)
    ck_assert_msg(strstr(error.message, lacks[i]), "%s", error.message);

  sn_model *model = load_graph(g, "y", SN_OPTIONS(sn_model_options, .allow_unsupported = true));
  ck_assert_uint_eq(sn_model_get_info(model)->unsupported_count, COUNT_OF(lacks));
  sn_tensor *x = put(array_ramp(SN_F32, SN_SHAPE(2))), *y;
  sn_model_run(test_scope(), model, &x, 1, &y, 1, NULL);
  expect_error(y, SN_ERROR_UNSUPPORTED, "Frob");
  sn_model_release(model);
}

TEST(a_broken_graph_is_refused_with_its_cause) {
  static const struct {
    int opset;
    const char *op, *inputs, *outputs, *attributes;
    sn_status code;
    const char *words;
  } cases[] = {
      {6, "Relu", "x", "y", "", SN_ERROR_UNSUPPORTED, "opset 6"},
      {30, "Relu", "x", "y", "", SN_ERROR_UNSUPPORTED, "opset 30"},
      {13, "Add", "x,y", "y", "", SN_ERROR_FORMAT, "cycle through \"y\""},
      {13, "Add", "x,ghost", "y", "", SN_ERROR_FORMAT, "\"ghost\""},
      {13, "Split", "x", "y,x", "", SN_ERROR_FORMAT, "\"x\" twice"},
      {13, "Add", "x", "y", "", SN_ERROR_FORMAT, "lacks its input 1"},
      {13, "Relu", "x,x", "y", "", SN_ERROR_FORMAT, "at most 1"},
      {13, "Softmax", "x", "y", "axis=0.5", SN_ERROR_FORMAT, "axis must be an integer"},
      {13, "Relu", "x", "z,y", "", SN_ERROR_UNSUPPORTED, "no output 1"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    onnx_graph *g = with_input(cases[i].opset);
    onnx_node(g, cases[i].op, cases[i].inputs, cases[i].outputs, cases[i].attributes);
    expect_error(onnx_run(g, "y")[0], cases[i].code, cases[i].words);
  }
}

TEST(a_file_cut_off_anywhere_is_called_truncated) {
  onnx_graph *g = with_input(13);
  add_conv(g, "x", "y", 1, 2, 1);
  size_t size;
  const void *bytes = onnx_bytes(g, "y", &size);
  /* Without its last field, which imports a domain that it does not use, the model is whole. */
  const size_t whole =
      (size_t)((const char *)memmem(bytes, size, "com.microsoft", 13) - (const char *)bytes) - 4;
  for (size_t kept = 1; kept < size; kept++)
    if (kept != whole) ck_assert_ptr_nonnull(strstr(refusal_of(bytes, kept).message, "truncated"));
  ck_assert_ptr_nonnull(strstr(refusal_of(bytes, 0).message, "empty"));
  ck_assert_ptr_nonnull(strstr(refusal_of("\x7f"
                                          "ELF",
                                          4)
                                   .message,
                               "not an ONNX model"));
}

static onnx_graph *nested_ifs(int depth) {
  onnx_graph *inner = onnx_begin(13);
  onnx_node(inner, "Neg", "x", "y", "");
  for (int level = 1; level <= depth; level++) {
    onnx_graph *outer = level == depth ? with_input(13) : onnx_begin(13), *other = onnx_begin(13);
    onnx_branch(outer, "then", inner, "y");
    onnx_branch(outer, "else", other, "x");
    onnx_node(outer, "If", "yes", "y", "then_branch=#then else_branch=#else");
    inner = outer;
  }
  onnx_input(inner, "yes", ARRAY(SN_BOOL, SN_SCALAR, 1));
  return inner;
}

TEST(branches_nest_to_the_limit_and_no_further) {
  expect_equal(onnx_run(nested_ifs(32), "y")[0], ARRAY(SN_F32, SN_SHAPE(2), 1, -2));
  expect_error(onnx_run(nested_ifs(33), "y")[0], SN_ERROR_LIMIT, "nested");
}

/* It is written backwards, so that sorting it walks its whole depth. */
TEST(a_chain_of_100000_nodes_loads_and_runs) {
  enum { NODES = 100000 };
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "v0", ARRAY(SN_I32, SN_SHAPE(1), 7));
  onnx_constant(g, "one", ARRAY(SN_I32, SN_SCALAR, 1));
  for (int i = NODES; i > 0; i--) {
    char inputs[32], output[16];
    snprintf(inputs, sizeof inputs, "v%d,one", i - 1);
    snprintf(output, sizeof output, "v%d", i);
    onnx_node(g, "Add", inputs, output, "");
  }
  expect_equal(onnx_run(g, "v100000")[0], ARRAY(SN_I32, SN_SHAPE(1), 7 + NODES));
}

TEST(a_model_describes_itself) {
  onnx_graph *g = with_input(13);
  add_scalar(g, "k", 1);
  onnx_node(g, "Neg", "x", "a", "");
  onnx_node(g, "Add", "a,k", "b", "");
  onnx_node(g, "Neg", "b", "y", "");
  sn_model *model = load_graph(g, "a,y", NULL);
  const sn_model_info *info = sn_model_get_info(model);
  ck_assert(info->opset == 13 && info->weight_bytes == 4 && info->operator_count == 2);
  ck_assert_str_eq(info->operator_names[1], "Neg");
  ck_assert_uint_eq(info->operator_uses[1], 2);
  ck_assert(sn_model_input(model, 0)->dtype == SN_F32 && sn_model_input(model, 0)->shape.dims[0] == -1);
  ck_assert_ptr_null(sn_model_input(model, 1));
  ck_assert_int_eq(sn_model_find_output(model, "y"), 1);
  ck_assert_int_eq(sn_model_find_input(model, "y"), -1);
  sn_model_release(model);
}

TEST(a_model_can_be_run_before_it_has_loaded) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  onnx_graph *g = with_input(13);
  onnx_node(g, "Relu", "x", "y", "");
  size_t size;
  void *bytes = (void *)onnx_bytes(g, "y", &size);
  sn_model *model = sn_model_load_memory_async(test_scope(), bytes, size, NULL);
  memset(bytes, 0, size);
  sn_tensor *x = put(ARRAY(SN_F32, SN_SHAPE(2), -1, 2)), *y;
  ck_assert_int_eq(sn_model_run(test_scope(), model, &x, 1, &y, 1, NULL), SN_OK);
  ck_assert_ptr_null(sn_model_get_info(model));
  sn_model_release(model);
  expect_equal(y, ARRAY(SN_F32, SN_SHAPE(2), 0, 2));
}

TEST(runs_in_any_scope_fail_with_their_load) {
  sn_scope *loading = sn_scope_begin(test_runtime(), NULL);
  sn_model *model = sn_model_load_async(loading, "no such model.onnx", NULL);
  sn_fence_release(sn_scope_end(loading));
  sn_tensor *x = put(array_ramp(SN_F32, SN_SHAPE(2))), *y;
  sn_model_run(test_scope(), model, &x, 1, &y, 1, NULL);
  expect_error(y, SN_ERROR_IO, "no such model.onnx");
  sn_model_release(model);
}
