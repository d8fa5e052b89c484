/* The op that joins a depthwise convolution to its 1x1 neighbours, and the pass that submits it. */
#include "kernels/ops/conv/separable.h"
#include "tests/kernels/conv/layer.h"
#include "tests/reference/pool.h"
#include "tests/support/onnx.h"

#include <string.h>

typedef struct chain {
  sn__separable_params params;
  sn_tensor *in[SN__SEPARABLE_INPUTS];
  array values;     /* the reference's result so far */
  sn_tensor *apart; /* that of the steps as ops of their own */
} chain;

static void add_step(chain *c, sn__separable_step step, layer l, bool first) {
  l.x = c->values;
  layer_complete(&l);
  if (step != SN__PROJECT) l.residual = NO_ARRAY;
  c->values = reference_conv_epilogue(reference_conv(l.x, l.w, l.window, l.options), l.bias, l.residual,
                                      l.slope, l.options.activation);
  c->params.activations[step] = l.options.activation;
  if (step == SN__DEPTHWISE) c->params.window = l.window;
  sn_tensor **in = c->in + step * SN__CONV_INPUTS;
  in[SN__CONV_X] = first ? c->apart : NULL;
  in[SN__CONV_W] = put_constant(l.w);
  in[SN__CONV_BIAS] = put(l.bias);
  in[SN__CONV_RESIDUAL] = l.residual.data ? put(reference_in_layout(l.residual, SN_NHWC)) : NULL;
  in[SN__CONV_SLOPE] = put(l.slope);
  c->apart = sn_conv(test_scope(), c->apart, in[SN__CONV_W], in[SN__CONV_BIAS], &l.window,
                     SN_OPTIONS(sn_conv_options, .input_layout = SN_NHWC, .output_layout = SN_NHWC,
                                .groups = l.options.groups, .residual = in[SN__CONV_RESIDUAL],
                                .activation = l.options.activation, .slope = in[SN__CONV_SLOPE]));
}

TEST_EACH_ISA(joined_steps_match_the_reference_and_keep_their_bits) {
  for (int round = 0; round < 30; round++) {
    const bool expands = round % 3 != 0, projects = round % 3 != 1;
    chain c = {.values = array_random(
                   SN_F32,
                   SN_SHAPE(random_int(1, 2), random_int(2, 12), random_int(9, 24), random_int(9, 40)), -1,
                   1)};
    c.apart = put(reference_in_layout(c.values, SN_NHWC));
    if (expands)
      add_step(&c, SN__EXPAND, layer_of(false, c.values.shape, random_int(2, 36), SN_SHAPE(1, 1), 1), true);
    const int64_t wide = c.values.shape.dims[1];
    layer depthwise = layer_of(false, c.values.shape, wide, random_shape(2, 2, 1, 5), wide);
    for (int i = 0; i < 2; i++) {
      depthwise.window.strides[i] = random_int(1, 2);
      depthwise.window.dilations[i] = random_int(1, 2);
      depthwise.window.pads_begin[i] = random_int(0, 3);
      depthwise.window.pads_end[i] = random_int(0, 3);
    }
    add_step(&c, SN__DEPTHWISE, depthwise, !expands);
    if (projects)
      add_step(&c, SN__PROJECT, layer_of(false, c.values.shape, random_int(1, 20), SN_SHAPE(1, 1), 1), false);
    sn_tensor *joined = sn__submit(test_scope(), &sn__separable_class, &c.params, sizeof c.params, c.in,
                                   SN__SEPARABLE_INPUTS);
    expect_close(joined, reference_in_layout(c.values, SN_NHWC), 1e-5, 2e-5);
    expect_equal(joined, get(c.apart));
    ck_assert_int_eq(test_end_scope(), SN_OK);
  }
}

typedef struct search {
  const char *name;
  bool found;
} search;

static void find_job(const sn_trace_slice *slice, void *user) {
  search *s = user;
  if (strcmp(slice->name, s->name) == 0) s->found = true;
}

/* A block on an image of `side`, with these attributes for its three convolutions. */
static onnx_graph *block(int64_t side, const char *expand, const char *depthwise, const char *project) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", array_random(SN_F32, SN_SHAPE(1, 16, side, side), -1, 1));
  onnx_constant(g, "w0", array_random(SN_F32, SN_SHAPE(16, 16, 1, 1), -1, 1));
  onnx_constant(g, "w1", array_random(SN_F32, SN_SHAPE(96, 16, 1, 1), -1, 1));
  onnx_constant(g, "w2", array_random(SN_F32, SN_SHAPE(96, 1, 3, 3), -1, 1));
  onnx_constant(g, "w3", array_random(SN_F32, SN_SHAPE(64, 96, 1, 1), -1, 1));
  onnx_constant(g, "w4", array_random(SN_F32, SN_SHAPE(8, 64, 1, 1), -1, 1));
  onnx_node(g, "Conv", "x,w0", "in", "");
  onnx_node(g, "Conv", "in,w1", "e", expand);
  onnx_node(g, "Relu", "e", "wide", "");
  onnx_node(g, "Conv", "wide,w2", "filtered", depthwise);
  onnx_node(g, "Conv", "filtered,w3", "out", project);
  onnx_node(g, "Conv", "out,w4", "y", "");
  return g;
}

/* Whether a run has a job of this name. Either way, the first output is what it is without the pass. */
static bool has_job(onnx_graph *g, const char *outputs, const char *name) {
  const array apart = get(
      onnx_run_with(g, outputs, SN_OPTIONS(sn_model_options, .skip_passes = "separable,prologue"), NULL)[0]);
  ck_assert_int_eq(sn_trace_start(test_runtime(), NULL, NULL), SN_OK);
  expect_equal(onnx_run(g, outputs)[0], apart);
  ck_assert_int_eq(test_end_scope(), SN_OK);
  sn_trace_stop(test_runtime());
  search s = {name};
  ck_assert_int_eq(sn_trace_visit(test_runtime(), find_job, &s), SN_OK);
  return s.found;
}

static bool joins(onnx_graph *g, const char *outputs) {
  return has_job(g, outputs, "conv.separable");
}

#define DEPTHWISE "group=96 pads=[1,1,1,1]"
#define STRIDED "strides=[2,2]"
#define PADDED "pads=[0,1,0,0]"

TEST(the_pass_joins_either_neighbour_or_both) {
  ck_assert(joins(block(24, "", DEPTHWISE, ""), "y"));
  ck_assert(joins(block(24, "", DEPTHWISE " " STRIDED, ""), "y"));
  ck_assert(joins(block(24, PADDED, DEPTHWISE, ""), "y"));
  ck_assert(joins(block(24, "", DEPTHWISE, STRIDED), "y"));
}

TEST(the_pass_leaves_neighbours_with_strides_or_pads) {
  ck_assert(!joins(block(48, STRIDED, DEPTHWISE, PADDED), "y"));
  ck_assert(!joins(block(24, PADDED, DEPTHWISE, STRIDED), "y"));
}

TEST(the_pass_leaves_values_that_have_other_uses) {
  ck_assert(!joins(block(24, "", DEPTHWISE, ""), "y,wide,filtered"));
}

TEST(the_pass_leaves_planes_with_too_few_rows_to_share_out) {
  ck_assert(!joins(block(9, "", DEPTHWISE, ""), "y"));
}

/* Combines two images with factors that are pooled from `source`, and convolves them. */
static onnx_graph *excitation(const char *op, const char *operands, const char *source,
                              const char *attributes) {
  onnx_graph *g = onnx_begin(13);
  onnx_input(g, "x", array_random(SN_F32, SN_SHAPE(2, 16, 20, 21), -1, 1));
  onnx_input(g, "one", array_random(SN_F32, SN_SHAPE(1, 37, 2, 2), -1, 1));
  onnx_constant(g, "w0", array_random(SN_F32, SN_SHAPE(37, 16, 1, 1), -1, 1));
  onnx_constant(g, "w1", array_random(SN_F32, SN_SHAPE(24, 37, 1, 1), -1, 1));
  onnx_node(g, "Conv", "x,w0", "wide", "");
  onnx_node(g, "GlobalAveragePool", source, "factors", "");
  onnx_node(g, op, operands, "excited", "");
  onnx_node(g, "Conv", "excited,w1", "y", attributes);
  return g;
}

TEST_EACH_ISA(the_pass_folds_a_product_by_channel_into_the_next_1x1) {
  ck_assert(!has_job(excitation("Mul", "wide,factors", "wide", ""), "y", "mul"));
  ck_assert(!has_job(excitation("Mul", "factors,wide", "wide", ""), "y", "mul"));
  ck_assert(!has_job(excitation("Mul", "wide,factors", "one", ""), "y", "mul"));
}

TEST(the_pass_leaves_other_products) {
  ck_assert(has_job(excitation("Mul", "wide,factors", "wide", PADDED), "y", "mul"));
  ck_assert(has_job(excitation("Mul", "wide,factors", "wide", ""), "y,excited", "mul"));
  ck_assert(has_job(excitation("Add", "wide,factors", "wide", ""), "y", "add"));
}
