/* The attention pass. rewritten_jobs also compares each graph's results with those that no pass touched. */
#include "tests/kernels/transformer/operands.h"
#include "tests/model/jobs.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static void add_integers(onnx_graph *g, const char *name, sn_shape values) {
  const array list = array_zeros(SN_I64, SN_SHAPE(values.rank));
  for (int i = 0; i < values.rank; i++) list.data[i] = (double)values.dims[i];
  onnx_constant(g, name, list);
}

/* The shape is that of an input, so it follows from open sizes, as it does in an exported model. */
static void add_shaping(onnx_graph *g, const char *op, const char *x, const char *y, sn_shape shape) {
  char like[32], name[32], inputs[64];
  snprintf(like, sizeof like, "%s.like", y);
  snprintf(name, sizeof name, "%s.shape", y);
  snprintf(inputs, sizeof inputs, "%s,%s", x, name);
  onnx_input(g, like, array_zeros(SN_F32, shape));
  onnx_node(g, "Shape", like, name, "");
  onnx_node(g, op, inputs, y, "");
}

/* Inputs q, k and v, where k is already transposed. */
static onnx_graph *with_operands(sn_shape q, sn_shape k, sn_shape v) {
  onnx_graph *g = onnx_begin(23);
  onnx_input(g, "q", uniform(q));
  onnx_input(g, "k", uniform(k));
  onnx_input(g, "v", uniform(v));
  return g;
}

static onnx_graph *with_scores(void) {
  onnx_graph *g = with_operands(SN_SHAPE(2, 3, 5, 4), SN_SHAPE(2, 3, 4, 6), SN_SHAPE(2, 3, 6, 7));
  onnx_node(g, "MatMul", "q,k", "scores", "");
  return g;
}

/* Ends the graph with the softmax of `scores`, times v. */
static const char *jobs_after(onnx_graph *g, const char *scores) {
  onnx_node(g, "Softmax", scores, "p", "");
  onnx_node(g, "MatMul", "p,v", "y", "");
  return rewritten_jobs(g, "y");
}

TEST(the_guard_against_nan_is_taken_in) {
  onnx_graph *g = with_scores();
  onnx_input(g, "mask", ARRAY(SN_F32, SN_SHAPE(5, 1), 0, -INFINITY, NAN, INFINITY, 1));
  add_scalar(g, "zero", 0);
  onnx_node(g, "Add", "scores,mask", "masked", "");
  onnx_node(g, "Softmax", "masked", "p", "");
  onnx_node(g, "IsNaN", "p", "is_nan", "");
  onnx_node(g, "Where", "is_nan,zero,p", "guarded", "");
  onnx_node(g, "MatMul", "guarded,v", "y", "");
  ck_assert_str_eq(rewritten_jobs(g, "y"), "attention");
}

TEST(two_masks_are_taken_in_and_a_third_is_too_many) {
  for (int count = 2; count <= 3; count++) {
    onnx_graph *g = with_scores();
    onnx_input(g, "bias", uniform(SN_SHAPE(3, 5, 6)));
    onnx_input(g, "padding", uniform(SN_SHAPE(2, 1, 1, 6)));
    onnx_node(g, "Add", "bias,scores", "one", "");
    onnx_node(g, "Add", "one,padding", "two", "");
    onnx_node(g, "Add", "two,bias", "three", "");
    ck_assert_int_eq(strcmp(jobs_after(g, count == 2 ? "two" : "three"), "attention") == 0, count == 2);
  }
}

TEST_EACH_ISA(a_where_hides_on_either_side_with_any_fill) {
  const double fills[] = {-INFINITY, -1e9, 0.5};
  for (size_t i = 0; i < 2 * COUNT_OF(fills); i++) {
    onnx_graph *g = with_scores();
    const array mask = coin_flips(SN_SHAPE(2, 1, 5, 6));
    for (int key = 0; key < 12; key++) mask.data[key] = key < 6;
    onnx_input(g, "mask", mask);
    add_scalar(g, "fill", fills[i / 2]);
    add_scalar(g, "root", 2);
    onnx_node(g, "Where", i % 2 ? "mask,fill,scores" : "mask,scores,fill", "masked", "");
    onnx_node(g, "Div", "masked,root", "scaled", "");
    ck_assert_str_eq(jobs_after(g, "scaled"), "attention");
  }
}

TEST(a_scale_after_an_added_term_scales_it_too) {
  onnx_graph *g = with_scores();
  onnx_constant(g, "bias", uniform(SN_SHAPE(5, 6)));
  add_scalar(g, "root", 2);
  onnx_node(g, "Add", "scores,bias", "sum", "");
  onnx_node(g, "Div", "sum,root", "scaled", "");
  ck_assert_str_eq(jobs_after(g, "scaled"), "attention");
}

TEST(a_softcap_is_taken_in) {
  onnx_graph *g = with_scores();
  onnx_input(g, "mask", uniform(SN_SHAPE(6)));
  add_scalar(g, "scale", 0.75);
  add_scalar(g, "cap", 3);
  onnx_node(g, "Mul", "scores,scale", "a", "");
  onnx_node(g, "Div", "a,cap", "b", "");
  onnx_node(g, "Tanh", "b", "c", "");
  onnx_node(g, "Mul", "c,cap", "d", "");
  onnx_node(g, "Add", "d,mask", "e", "");
  ck_assert_str_eq(jobs_after(g, "e"), "attention");
}

static const char *jobs_with_scales(double magnitude, double factor) {
  onnx_graph *g = onnx_begin(23);
  onnx_input(g, "q", array_random(SN_F32, SN_SHAPE(1, 2, 5, 4), -magnitude, magnitude));
  onnx_input(g, "k", array_random(SN_F32, SN_SHAPE(1, 2, 4, 6), -magnitude, magnitude));
  onnx_input(g, "v", uniform(SN_SHAPE(1, 2, 6, 3)));
  add_scalar(g, "factor", factor);
  onnx_node(g, "Mul", "q,factor", "scaled_q", "");
  onnx_node(g, "Mul", "factor,k", "scaled_k", "");
  onnx_node(g, "MatMul", "scaled_q,scaled_k", "scores", "");
  return jobs_after(g, "scores");
}

TEST(scales_merge_only_where_that_cannot_overflow_or_underflow) {
  ck_assert_str_eq(jobs_with_scales(2, 0.5), "attention");
  ck_assert_str_eq(jobs_with_scales(1e25, 1e-25), "mul mul attention");
  ck_assert_str_eq(jobs_with_scales(1e-25, 1e25), "mul mul attention");
}

/* Two heads, each repeated for three queries. */
static void add_repeated_heads(onnx_graph *g, const char *x, const char *y, int64_t batch, int64_t keys) {
  char spaced[32], copies[32];
  snprintf(spaced, sizeof spaced, "%s.spaced", x);
  snprintf(copies, sizeof copies, "%s.copies", x);
  add_shaping(g, "Reshape", x, spaced, SN_SHAPE(batch, 2, 1, keys, 4));
  add_shaping(g, "Expand", spaced, copies, SN_SHAPE(batch, 2, 3, keys, 4));
  add_shaping(g, "Reshape", copies, y, SN_SHAPE(batch, 6, keys, 4));
}

TEST(repeated_heads_are_read_once_whatever_sizes_are_one) {
  for (int round = 0; round < 8; round++) {
    const int64_t batch = round & 1 ? 2 : 1, queries = round & 2 ? 5 : 1, keys = round & 4 ? 7 : 1;
    const sn_shape cache = SN_SHAPE(batch, 2, keys, 4);
    onnx_graph *g = with_operands(SN_SHAPE(batch, 6, queries, 4), cache, cache);
    add_repeated_heads(g, "k", "keys", batch, keys);
    add_repeated_heads(g, "v", "values", batch, keys);
    add_shaping(g, "Reshape", "keys", "flat", SN_SHAPE(batch * 6, keys, 4));
    onnx_node(g, "Transpose", "flat", "flipped", "perm=[0,2,1]");
    add_shaping(g, "Reshape", "flipped", "columns", SN_SHAPE(batch, 6, 4, keys));
    onnx_node(g, "MatMul", "q,columns", "scores", "");
    onnx_node(g, "Softmax", "scores", "p", "");
    onnx_node(g, "MatMul", "p,values", "spelt", "");
    onnx_node(g, "Attention", "q,keys,values", "whole", "is_causal=1");
    ck_assert_str_eq(rewritten_jobs(g, "spelt"), "attention");
    ck_assert_str_eq(rewritten_jobs(g, "whole"), "attention");
  }
}

TEST(heads_that_are_tiled_and_not_repeated_stay_so) {
  onnx_graph *g = with_operands(SN_SHAPE(1, 6, 5, 4), SN_SHAPE(1, 6, 7, 4), SN_SHAPE(1, 1, 2, 7, 4));
  add_shaping(g, "Expand", "v", "copies", SN_SHAPE(1, 3, 2, 7, 4));
  add_shaping(g, "Reshape", "copies", "values", SN_SHAPE(1, 6, 7, 4));
  onnx_node(g, "Attention", "q,k,values", "y", "");
  ck_assert_str_eq(rewritten_jobs(g, "y"), "expand attention");
}

TEST(products_of_three_axes_are_found_through_their_reshapes) {
  for (int round = 0; round < 8; round++) {
    const int64_t batch = round & 1 ? 2 : 1, tokens = round & 2 ? 5 : 1;
    onnx_graph *g = onnx_begin(13);
    onnx_input(g, "x", uniform(SN_SHAPE(batch, tokens, 12)));
    onnx_input(g, "mask", uniform(SN_SHAPE(batch, 1, tokens, tokens)));
    add_shaping(g, "Reshape", "x", "split", SN_SHAPE(batch, tokens, 3, 4));
    onnx_node(g, "Transpose", "split", "heads", "perm=[0,2,1,3]");
    add_shaping(g, "Reshape", "heads", "q", SN_SHAPE(batch * 3, tokens, 4));
    onnx_node(g, "Transpose", "q", "k", "perm=[0,2,1]");
    onnx_node(g, "MatMul", "q,k", "scores", "");
    add_shaping(g, "Reshape", "scores", "by_head", SN_SHAPE(batch, 3, tokens, tokens));
    onnx_node(g, "Add", "by_head,mask", "sum", "");
    add_shaping(g, "Reshape", "sum", "masked", SN_SHAPE(batch * 3, tokens, tokens));
    onnx_node(g, "Softmax", round & 4 ? "masked" : "scores", "p", "axis=2");
    onnx_node(g, "MatMul", "p,q", "mixed", "");
    add_shaping(g, "Reshape", "mixed", "apart", SN_SHAPE(batch, 3, tokens, 4));
    onnx_node(g, "Transpose", "apart", "y", "perm=[0,2,1,3]");
    ck_assert_str_eq(rewritten_jobs(g, "y"), "attention");
  }
}

TEST(a_mask_for_each_window_of_an_image_is_taken_in) {
  onnx_graph *g = with_operands(SN_SHAPE(8, 3, 5, 4), SN_SHAPE(8, 3, 4, 5), SN_SHAPE(8, 3, 5, 4));
  onnx_constant(g, "bias", uniform(SN_SHAPE(1, 3, 5, 5)));
  onnx_constant(g, "mask", uniform(SN_SHAPE(1, 4, 1, 5, 5)));
  onnx_node(g, "MatMul", "q,k", "scores", "");
  onnx_node(g, "Add", "scores,bias", "biased", "");
  add_shaping(g, "Reshape", "biased", "windows", SN_SHAPE(2, 4, 3, 5, 5));
  onnx_node(g, "Add", "windows,mask", "sum", "");
  add_shaping(g, "Reshape", "sum", "masked", SN_SHAPE(8, 3, 5, 5));
  ck_assert_str_eq(jobs_after(g, "masked"), "attention");
}

static sn_shape with_leading(sn_shape whole, int64_t rows, int64_t columns) {
  sn_shape shape = {0};
  for (int axis = (int)random_int(0, whole.rank > 1 && random_int(0, 3) == 0); axis < whole.rank; axis++)
    shape.dims[shape.rank++] = random_int(0, 3) ? whole.dims[axis] : 1;
  shape.dims[shape.rank++] = rows;
  shape.dims[shape.rank++] = columns;
  return shape;
}

TEST(any_broadcast_of_the_leading_axes_keeps_its_meaning) {
  enum { ROUNDS = 150 };
  int fused = 0;
  for (int round = 0; round < ROUNDS; round++) {
    const sn_shape leading = random_shape(1, 4, 1, 3);
    const sn_shape q = with_leading(leading, 2, 4), k = with_leading(leading, 4, 3),
                   v = with_leading(leading, 3, 2);
    onnx_graph *g = with_operands(q, k, v);
    onnx_input(g, "mask", uniform(with_leading(leading, random_int(1, 2), 3)));
    onnx_node(g, "MatMul", "q,k", "scores", "");
    onnx_node(g, "Add", "scores,mask", "masked", "");
    fused += strstr(jobs_after(g, "masked"), "attention") != NULL;
    test_end_scope();
  }
  ck_assert_int_gt(fused, ROUNDS / 3);
}

TEST(a_scale_that_follows_from_a_size_is_taken_in_with_the_transpose_behind_it) {
  onnx_graph *g = with_operands(SN_SHAPE(2, 3, 5, 4), SN_SHAPE(2, 3, 6, 4), SN_SHAPE(2, 3, 6, 7));
  onnx_node(g, "Shape", "q", "size", "start=-1");
  onnx_node(g, "Cast", "size", "features", "to=1");
  onnx_node(g, "Sqrt", "features", "root", "");
  onnx_node(g, "Reciprocal", "root", "scale", "");
  onnx_node(g, "Sqrt", "scale", "factor", "");
  onnx_node(g, "Transpose", "k", "turned", "perm=[0,1,3,2]");
  onnx_node(g, "Mul", "q,factor", "left", "");
  onnx_node(g, "Mul", "turned,factor", "right", "");
  onnx_node(g, "MatMul", "left,right", "scores", "");
  ck_assert_str_eq(jobs_after(g, "scores"), "attention");
}

TEST(a_cache_of_halves_is_not_converted) {
  onnx_graph *g = onnx_begin(23);
  onnx_input(g, "q", uniform(SN_SHAPE(1, 2, 1, 16)));
  onnx_input(g, "cache", array_random(SN_F16, SN_SHAPE(1, 2, 9, 16), -1, 1));
  onnx_node(g, "Cast", "cache", "v", "to=1");
  onnx_node(g, "Transpose", "v", "k", "perm=[0,1,3,2]");
  onnx_node(g, "MatMul", "q,k", "scores", "");
  ck_assert_str_eq(jobs_after(g, "scores"), "attention");
}

TEST(a_rotation_of_halves_is_one_job) {
  const char *const orders[] = {"minus,first", "first,minus"};
  for (size_t i = 0; i < COUNT_OF(orders); i++) {
    onnx_graph *g = onnx_begin(23);
    onnx_input(g, "x", uniform(SN_SHAPE(2, 3, 5, 8)));
    onnx_input(g, "cos", uniform(SN_SHAPE(2, 1, 5, 8)));
    onnx_input(g, "sin", uniform(SN_SHAPE(2, 1, 5, 8)));
    add_integers(g, "start", SN_SHAPE(0));
    add_integers(g, "middle", SN_SHAPE(4));
    add_integers(g, "end", SN_SHAPE(8));
    add_integers(g, "axis", SN_SHAPE(3));
    onnx_node(g, "Slice", "x,start,middle,axis", "first", "");
    onnx_node(g, "Slice", "x,middle,end,axis", "second", "");
    onnx_node(g, "Neg", "second", "minus", "");
    onnx_node(g, "Concat", orders[i], "swapped", "axis=-1");
    onnx_node(g, "Mul", "x,cos", "kept", "");
    onnx_node(g, "Mul", "swapped,sin", "turned", "");
    onnx_node(g, "Add", "kept,turned", "q", "");
    add_shaping(g, "Reshape", "cos", "k", SN_SHAPE(2, 1, 5, 8));
    onnx_node(g, "Attention", "q,k,k", "y", "");
    ck_assert_int_eq(strcmp(rewritten_jobs(g, "y"), "rotary_embedding attention") == 0, i == 0);
  }
}
