/* Loops, scans, sequences and optionals. */
#include "tests/model/jobs.h"

#define INTEGER(value) ARRAY(SN_I64, SN_SCALAR, value)

/* A body that takes the trip's number, the condition and a total. */
static onnx_graph *body_with_total(void) {
  onnx_graph *body = onnx_begin(17);
  onnx_input(body, "i", INTEGER(0));
  onnx_input(body, "go", ARRAY(SN_BOOL, SN_SCALAR, 1));
  onnx_input(body, "total", INTEGER(0));
  return body;
}

static onnx_graph *counting_loop(double trips, const char *body_outputs, const char *outputs) {
  onnx_graph *g = onnx_begin(17), *body = body_with_total();
  onnx_input(g, "trips", INTEGER(trips));
  onnx_constant(g, "zero", INTEGER(0));
  onnx_node(body, "Add", "total,i", "next", "");
  onnx_branch(g, "body", body, body_outputs);
  onnx_node(g, "Loop", "trips,,zero", outputs, "body=#body");
  return g;
}

TEST(a_loop_carries_values_and_stacks_its_scan_outputs) {
  sn_tensor **results = onnx_run(counting_loop(4, "go,next,total", "sum,each"), "sum,each");
  expect_equal(results[0], INTEGER(6));
  expect_equal(results[1], ARRAY(SN_I64, SN_SHAPE(4), 0, 0, 1, 3));
  results = onnx_run(counting_loop(0, "go,next,total", "sum,each"), "sum,each");
  expect_equal(results[0], INTEGER(0));
  ck_assert_int_eq(get(results[1]).count, 0);
}

TEST(the_memory_of_a_loop_does_not_grow_with_its_trips) {
  enum { TRIPS = 20000 };
  sn_runtime_stats few = {sizeof few}, many = {sizeof many};
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  expect_equal(onnx_run(counting_loop(10, "go,next", "sum"), "sum")[0], INTEGER(45));
  sn_runtime_get_stats(test_runtime(), &few);
  expect_equal(onnx_run(counting_loop(TRIPS, "go,next", "sum"), "sum")[0],
               INTEGER(TRIPS * (TRIPS - 1.0) / 2));
  sn_runtime_get_stats(test_runtime(), &many);
  ck_assert_uint_lt(many.system_allocations, few.system_allocations + 30);
}

TEST(a_loop_without_end_gives_way_to_urgent_work_and_can_be_cancelled) {
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 1));
  sn_model *model = load_graph(counting_loop(0, "go,next", "sum"), "sum", NULL);
  sn_scope *scope = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = SN_PRIORITY_LOW));
  sn_tensor *trips = sn_scalar(scope, SN_I64, 1e18), *sum;
  sn_model_run(scope, model, &trips, 1, &sum, 1, NULL);
  sn_fence *endless = sn_scope_end(scope);
  for (uint64_t finished = 0; finished < 100;) sn_fence_progress(endless, &finished, NULL);
  expect_equal(sn_neg(test_scope(), put(INTEGER(1))), INTEGER(-1));
  sn_fence_cancel(endless);
  ck_assert_int_eq(sn_fence_wait(endless, SN_FOREVER), SN_CANCELLED);
  sn_fence_release(endless);
  sn_model_release(model);
}

TEST(loops_nest_in_each_other_and_around_branches_and_their_values_may_grow) {
  onnx_graph *g = onnx_begin(17), *outer = onnx_begin(17), *inner = body_with_total();
  onnx_graph *yes = onnx_begin(17), *no = onnx_begin(17);
  onnx_input(g, "limit", INTEGER(6));
  onnx_constant(g, "two", INTEGER(2));
  onnx_constant(g, "true", ARRAY(SN_BOOL, SN_SCALAR, 1));
  onnx_constant(g, "none", array_zeros(SN_I64, SN_SHAPE(0)));
  onnx_constant(g, "axis", ARRAY(SN_I64, SN_SHAPE(1), 0));
  onnx_node(yes, "Add", "total,two", "more", "");
  onnx_branch(inner, "yes", yes, "more");
  onnx_branch(inner, "no", no, "total");
  onnx_node(inner, "Less", "i,two", "is_early", "");
  onnx_node(inner, "If", "is_early", "next", "then_branch=#yes else_branch=#no");
  onnx_input(outer, "n", INTEGER(0));
  onnx_input(outer, "on", ARRAY(SN_BOOL, SN_SCALAR, 1));
  onnx_input(outer, "list", array_zeros(SN_I64, SN_SHAPE(0)));
  onnx_branch(outer, "inner", inner, "go,next");
  onnx_node(outer, "Loop", "n,,n", "item", "body=#inner");
  onnx_node(outer, "Unsqueeze", "item,axis", "row", "");
  onnx_node(outer, "Concat", "list,row", "longer", "axis=0");
  onnx_node(outer, "Greater", "item,limit", "is_over", "");
  onnx_node(outer, "Not", "is_over", "goes_on", "");
  onnx_branch(g, "outer", outer, "goes_on,longer");
  onnx_node(g, "Loop", ",true,none", "items", "body=#outer");
  onnx_node(g, "Neg", "items", "y", "");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_I64, SN_SHAPE(4), 0, -3, -6, -7));
}

TEST(a_scan_goes_along_any_axis_in_either_direction) {
  onnx_graph *g = onnx_begin(17), *body = onnx_begin(17);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(2, 3), 1, 2, 3, 10, 20, 30));
  onnx_constant(g, "zeros", array_zeros(SN_F32, SN_SHAPE(2)));
  onnx_input(body, "total", array_zeros(SN_F32, SN_SHAPE(2)));
  onnx_input(body, "column", array_zeros(SN_F32, SN_SHAPE(2)));
  onnx_node(body, "Add", "total,column", "next", "");
  onnx_branch(g, "body", body, "next,next");
  onnx_node(g, "Scan", "zeros,x", "sum,y",
            "body=#body num_scan_inputs=1 scan_input_axes=[1] scan_input_directions=[1] "
            "scan_output_axes=[-1] scan_output_directions=[1]");
  expect_equal(onnx_run(g, "y")[0], ARRAY(SN_F32, SN_SHAPE(2, 3), 6, 5, 3, 60, 50, 30));
}

static onnx_graph *with_sequence(void) {
  onnx_graph *g = onnx_begin(18);
  onnx_input(g, "x", ARRAY(SN_F32, SN_SHAPE(5), 1, 2, 3, 4, 5));
  onnx_constant(g, "one", INTEGER(1));
  onnx_constant(g, "two", INTEGER(2));
  onnx_node(g, "SplitToSequence", "x,two", "parts", "");
  return g;
}

TEST(a_sequence_can_be_split_edited_mapped_and_joined) {
  onnx_graph *g = with_sequence(), *body = onnx_begin(18);
  onnx_node(g, "SequenceAt", "parts,two", "last", "");
  onnx_node(g, "SequenceErase", "parts,one", "fewer", "");
  onnx_node(g, "SequenceInsert", "fewer,last,one", "more", "");
  onnx_node(g, "SequenceInsert", "more,x", "most", "");
  onnx_input(body, "element", array_zeros(SN_F32, SN_SHAPE(1)));
  onnx_node(body, "Neg", "element", "negated", "");
  onnx_branch(g, "body", body, "negated");
  onnx_node(g, "SequenceMap", "most", "mapped", "body=#body");
  onnx_node(g, "ConcatFromSequence", "mapped", "y", "axis=0");
  onnx_node(g, "SequenceLength", "mapped", "length", "");
  sn_tensor **results = onnx_run(g, "y,length");
  expect_equal(results[0], ARRAY(SN_F32, SN_SHAPE(9), -1, -2, -5, -5, -1, -2, -3, -4, -5));
  expect_equal(results[1], INTEGER(4));
}

TEST(a_position_out_of_range_and_a_tensor_for_a_sequence_are_refused) {
  onnx_graph *g = with_sequence();
  onnx_constant(g, "three", INTEGER(3));
  onnx_node(g, "SequenceAt", "parts,three", "past", "");
  onnx_node(g, "SequenceLength", "x", "length", "");
  expect_error(onnx_run(g, "past")[0], SN_ERROR_RANGE, "position 3");
  expect_error(onnx_run(g, "length")[0], SN_ERROR_TYPE, "not a sequence");
}

TEST(an_optional_has_its_element_or_none) {
  onnx_graph *g = with_sequence();
  onnx_node(g, "Optional", "x", "some", "");
  onnx_node(g, "Optional", "", "none", "");
  onnx_node(g, "OptionalHasElement", "none", "has", "");
  onnx_node(g, "OptionalGetElement", "some", "y", "");
  onnx_node(g, "OptionalGetElement", "none", "fails", "");
  sn_tensor **results = onnx_run(g, "has,y");
  expect_equal(results[0], ARRAY(SN_BOOL, SN_SCALAR, 0));
  expect_equal(results[1], ARRAY(SN_F32, SN_SHAPE(5), 1, 2, 3, 4, 5));
  expect_error(onnx_run(g, "fails")[0], SN_ERROR_ARGUMENT, "no element");
}
