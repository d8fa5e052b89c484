/* ONNX's own operators. */
#include "tests/kernels/transformer/operands.h"
#include "tests/reference/conv.h"
#include "tests/reference/elementwise.h"
#include "tests/reference/linear.h"

#include <math.h>
#include <stdio.h>

static onnx_graph *with_qkv(int opset, array q, array k, array v) {
  onnx_graph *g = onnx_begin(opset);
  onnx_input(g, "q", q);
  onnx_input(g, "k", k);
  onnx_input(g, "v", v);
  return g;
}

TEST(causal_attention_starts_after_the_past_in_either_layout) {
  const array q = uniform(SN_SHAPE(2, 4, 3, 8)), k = uniform(SN_SHAPE(2, 2, 5, 8)),
              v = uniform(SN_SHAPE(2, 2, 5, 6));
  const array past_k = uniform(SN_SHAPE(2, 2, 4, 8)), past_v = uniform(SN_SHAPE(2, 2, 4, 6));
  const array keys = joined(past_k, k, 2), values = joined(past_v, v, 2);
  const array want = reference_attention(q, keys, values, (attention_rules){.offset = 4, .reach_on = 1});
  for (int rank = 3; rank <= 4; rank++) {
    onnx_graph *g =
        rank == 3 ? with_qkv(23, joined_heads(q), joined_heads(k), joined_heads(v)) : with_qkv(23, q, k, v);
    onnx_input(g, "past_k", past_k);
    onnx_input(g, "past_v", past_v);
    onnx_node(g, "Attention", "q,k,v,,past_k,past_v", "y,keys,values",
              "is_causal=1 q_num_heads=4 kv_num_heads=2");
    sn_tensor **y = onnx_run(g, "y,keys,values");
    expect_close(y[0], rank == 3 ? joined_heads(want) : want, 1e-5, 1e-5);
    expect_equal(y[1], keys);
    expect_equal(y[2], values);
  }
}

TEST(attention_takes_windows_lengths_and_a_short_mask) {
  const array q = uniform(SN_SHAPE(2, 2, 4, 8)), k = uniform(SN_SHAPE(2, 2, 9, 8)),
              mask = coin_flips(SN_SHAPE(4, 7));
  const attention_rules rules = {.masks = {joined(mask, array_zeros(SN_BOOL, SN_SHAPE(4, 2)), 1)},
                                 .lengths = ARRAY(SN_I64, SN_SHAPE(2), 9, 2),
                                 .queries_last = true,
                                 .reach_back = 3,
                                 .reach_on = 2,
                                 .softcap = 2,
                                 .zeroes_hidden_rows = true};
  onnx_graph *g = with_qkv(25, q, k, k);
  onnx_input(g, "mask", mask);
  onnx_input(g, "lengths", rules.lengths);
  onnx_node(g, "Attention", "q,k,v,mask,,,lengths", "y,,,weights",
            "left_window_size=2 right_window_size=1 softcap=2.0 qk_matmul_output_mode=3");
  onnx_node(g, "Attention", "q,k,v,mask,,,lengths", "z,,,scores", "scale=0.5 softcap=2.0");
  sn_tensor **y = onnx_run(g, "y,weights,scores");
  expect_close(y[0], reference_attention(q, k, k, rules), 1e-5, 1e-5);
  expect_close(y[1], reference_attention_weights(q, k, rules), 1e-5, 1e-6);
  expect_close(y[2], reference_matmul(q, k, false, true, 0.5), 1e-5, 1e-5);
}

TEST(attention_refuses_what_is_incomplete) {
  const array x = uniform(SN_SHAPE(1, 2, 6));
  const struct {
    const char *inputs, *attributes, *words;
    sn_status code;
  } cases[] = {
      {"q,k,v", "q_num_heads=2", "kv_num_heads should be 1 or more", SN_ERROR_ARGUMENT},
      {"q,k,v", "q_num_heads=4 kv_num_heads=4", "6 features of q do not make 4 heads", SN_ERROR_SHAPE},
      {"q,k,v,,k", "q_num_heads=2 kv_num_heads=2", "both past_key and past_value", SN_ERROR_ARGUMENT},
      {"q,k,v,,k,v", "q_num_heads=2 kv_num_heads=2", "the past key is 1x2x6", SN_ERROR_SHAPE}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    onnx_graph *g = with_qkv(23, x, x, x);
    onnx_node(g, "Attention", cases[i].inputs, "y", cases[i].attributes);
    expect_error(onnx_run(g, "y")[0], cases[i].code, cases[i].words);
  }
}

TEST(rotary_embedding_and_tensor_scatter_import) {
  const array x = uniform(SN_SHAPE(2, 3, 4, 8)), cos = uniform(SN_SHAPE(9, 3)), sin = uniform(cos.shape);
  const array positions = array_random(SN_I64, SN_SHAPE(2, 4), 0, 8),
              starts = ARRAY(SN_I64, SN_SHAPE(2), 1, 5);
  const array past = uniform(SN_SHAPE(2, 3, 6, 8));
  onnx_graph *g = onnx_begin(24);
  onnx_input(g, "x", x);
  onnx_input(g, "flat", joined_heads(x));
  onnx_input(g, "positions", positions);
  onnx_input(g, "past", past);
  onnx_input(g, "starts", starts);
  onnx_constant(g, "cos", cos);
  onnx_constant(g, "sin", sin);
  onnx_node(g, "RotaryEmbedding", "flat,cos,sin,positions", "y",
            "num_heads=3 rotary_embedding_dim=6 interleaved=1");
  onnx_node(g, "TensorScatter", "past,x,starts", "present", "mode='circular'");
  sn_tensor **y = onnx_run(g, "y,present");
  expect_close(y[0], joined_heads(reference_rotary(x, cos, sin, positions, true)), 1e-6, 1e-6);
  expect_equal(y[1], reference_cache_write(past, x, starts, 2));
}

static void check_linear_attention(int rule, int64_t q_heads, int64_t v_heads, int64_t tokens,
                                   int64_t depth) {
  static const char *const rules[] = {"linear", "gated", "delta", "gated_delta"};
  const int64_t width = random_int(1, 70);
  const array q = uniform(SN_SHAPE(1, q_heads, tokens, depth)),
              v = uniform(SN_SHAPE(1, v_heads, tokens, width));
  const array k = array_random(SN_F32, SN_SHAPE(1, 2, tokens, depth), -0.1, 0.1);
  const array decay = array_random(SN_F32, SN_SHAPE(1, v_heads, tokens, random_int(0, 1) ? depth : 1), -1, 0);
  const array beta = array_random(SN_F32, SN_SHAPE(1, random_int(0, 1) ? v_heads : 1, tokens, 1), 0, 1);
  const array past = uniform(SN_SHAPE(1, v_heads, depth, width));
  onnx_graph *g = with_qkv(29, joined_heads(q), joined_heads(k), joined_heads(v));
  onnx_input(g, "past", past);
  onnx_input(g, "decay", joined_heads(decay));
  onnx_input(g, "beta", joined_heads(beta));
  char inputs[64], attributes[128];
  snprintf(inputs, sizeof inputs, "q,k,v,past,%s,%s", rule & 1 ? "decay" : "", rule & 2 ? "beta" : "");
  snprintf(attributes, sizeof attributes, "q_num_heads=%d kv_num_heads=2 v_num_heads=%d update_rule='%s'",
           (int)q_heads, v_heads == 2 ? 0 : (int)v_heads, rules[rule]);
  onnx_node(g, "LinearAttention", inputs, tokens == 3 ? "y,state,states" : "y,state", attributes);
  sn_tensor **y = onnx_run(g, tokens == 3 ? "y,state,states" : "y,state");
  const array state = array_from(SN_F32, past.shape, past.data, (size_t)past.count);
  const array want = reference_linear_attention(q, k, v, rule & 1 ? decay : NO_ARRAY,
                                                rule & 2 ? beta : NO_ARRAY, state, 1 / sqrt((double)depth));
  expect_close(y[0], joined_heads(want), 1e-4, 1e-4);
  expect_close(y[1], state, 1e-4, 1e-4);
  if (tokens == 3)
    expect_close(sn_squeeze(test_scope(), sn_slice(test_scope(), y[2], 1, 2, 3), SN_AXES(1)), state, 1e-4,
                 1e-4);
  test_end_scope();
}

TEST_EACH_ISA(linear_attention_follows_each_rule) {
  for (int round = 0; round < 24; round++)
    check_linear_attention(round % 4, round % 3 == 1 ? 4 : 2, round % 3 == 2 ? 6 : 2, round % 5,
                           random_int(1, 19));
}

TEST(linear_attention_carries_its_state_through_a_long_prompt) {
  check_linear_attention(3, 2, 2, 400, 130);
}

TEST(a_causal_convolution_continues_from_its_state) {
  const array x = uniform(SN_SHAPE(2, 3, 2)), w = uniform(SN_SHAPE(3, 1, 3)),
              past = uniform(SN_SHAPE(2, 3, 4));
  onnx_graph *g = onnx_begin(29);
  onnx_input(g, "x", x);
  onnx_input(g, "past", past);
  onnx_constant(g, "w", w);
  onnx_node(g, "CausalConvWithState", "x,w,,past", "y,state", "dilation=2 activation='silu'");
  onnx_node(g, "CausalConvWithState", "x,w", "z,first_state", "dilation=2");
  sn_tensor **y = onnx_run(g, "y,state,z");
  const sn_window window = {.dilations = {2}};
  const sn_conv_options options = {.groups = 3};
  const array all = joined(past, x, 2), padded = joined(array_zeros(SN_F32, past.shape), x, 2);
  expect_close(y[0], reference_unary(SN_UNARY_SWISH, reference_conv(all, w, window, options), 1, 0), 1e-5,
               1e-5);
  expect_equal(y[1], part_of(all, 2, 2, 6));
  expect_close(y[2], reference_conv(padded, w, window, options), 1e-5, 1e-5);
}

static sn_tensor *grouped_product(array x, array weights, array choices, array bias, bool transposes) {
  onnx_graph *g = onnx_begin(29);
  onnx_input(g, "x", x);
  onnx_input(g, "choices", choices);
  onnx_constant(g, "w", transposes ? array_transpose(weights, SN_AXES(0, 2, 1)) : weights);
  onnx_constant(g, "bias", bias);
  onnx_node(g, "GroupedMatMul", "x,w,choices,bias", "y", transposes ? "transB=1" : "");
  return onnx_run(g, "y")[0];
}

TEST_EACH_ISA(each_row_meets_the_experts_that_it_chose) {
  for (int round = 0; round < 12; round++) {
    const sn_dtype dtype = round == 5 ? SN_F64 : SN_F32;
    const int64_t rows = round % 4 ? random_int(0, 5) : 90, depth = random_int(0, 30),
                  columns = random_int(1, 200);
    const array x = array_random(dtype, SN_SHAPE(rows, depth), -1, 1);
    const array weights = array_random(dtype, SN_SHAPE(3, depth, columns), -1, 1);
    const array bias = array_random(dtype, SN_SHAPE(3, columns), -1, 1),
                choices = array_random(SN_I32, SN_SHAPE(rows, 2), 0, 2);
    const array all = reference_matmul(x, weights, false, false, 1),
                want = array_zeros(dtype, SN_SHAPE(rows, 2, columns));
    for (int64_t i = 0; i < want.count; i++) {
      const int64_t place = i / columns, column = i % columns, expert = (int64_t)choices.data[place];
      want.data[i] =
          all.data[(expert * rows + place / 2) * columns + column] + bias.data[expert * columns + column];
    }
    expect_close(grouped_product(x, weights, choices, bias, round % 3 == 0), want, 1e-5, 1e-5);
  }
  expect_error(grouped_product(uniform(SN_SHAPE(1, 2)), uniform(SN_SHAPE(3, 2, 2)),
                               ARRAY(SN_I64, SN_SHAPE(1, 1), 3), uniform(SN_SHAPE(3, 2)), false),
               SN_ERROR_RANGE, "3 is not one of the 3 experts");
}

TEST(gated_units_multiply_by_an_activation) {
  const array a = uniform(SN_SHAPE(3, 5)), b = uniform(a.shape);
  onnx_graph *g = onnx_begin(29);
  onnx_input(g, "a", a);
  onnx_input(g, "b", b);
  onnx_node(g, "SwiGLU", "a,b", "swish", "alpha=0.5");
  onnx_node(g, "GeGLU", "a,b", "exact", "");
  onnx_node(g, "GeGLU", "a,b", "tanh", "approximate='tanh'");
  sn_tensor **y = onnx_run(g, "swish,exact,tanh");
  const sn_unary_op gates[] = {SN_UNARY_SWISH, SN_UNARY_GELU, SN_UNARY_GELU_TANH};
  for (size_t i = 0; i < COUNT_OF(gates); i++)
    expect_close(y[i], reference_binary(SN_BINARY_MUL, reference_unary(gates[i], a, 0.5, 0), b), 1e-5, 2e-6);
}
