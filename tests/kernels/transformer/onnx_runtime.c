/* ONNX Runtime's operators. */
#include "tests/kernels/transformer/operands.h"
#include "tests/reference/conv.h"
#include "tests/reference/elementwise.h"
#include "tests/reference/linear.h"
#include "tests/reference/norm.h"
#include "tests/reference/quantised.h"

#define GROUP_INPUTS "past_k,past_v,last,total,cos,sin"

/* Four query heads and two of keys and values, of 16 features. */
typedef struct decoder_step {
  array q, k, v, past_k, past_v, cos, sin;
} decoder_step;

static decoder_step random_step(sn_dtype dtype, int64_t batch, int64_t past, int64_t tokens) {
  const sn_shape fresh = SN_SHAPE(batch, 2, tokens, 16), old = SN_SHAPE(batch, 2, past, 16);
  const sn_shape table = SN_SHAPE(past + tokens, 6);
  decoder_step s;
  s.q = array_random(dtype, SN_SHAPE(batch, 4, tokens, 16), -1, 1);
  s.k = array_random(dtype, fresh, -1, 1);
  s.v = array_random(dtype, fresh, -1, 1);
  s.past_k = array_random(dtype, old, -1, 1);
  s.past_v = array_random(dtype, old, -1, 1);
  s.cos = array_random(dtype, table, -1, 1);
  s.sin = array_random(dtype, table, -1, 1);
  return s;
}

static onnx_graph *with_step(const decoder_step *s, array last_places, int64_t total) {
  onnx_graph *g = onnx_begin(21);
  onnx_input(g, "q", joined_heads(s->q));
  onnx_input(g, "k", joined_heads(s->k));
  onnx_input(g, "v", joined_heads(s->v));
  onnx_input(g, "qkv", joined_heads(joined(s->q, joined(s->k, s->v, 1), 1)));
  onnx_input(g, "past_k", s->past_k);
  onnx_input(g, "past_v", s->past_v);
  onnx_input(g, "last", last_places);
  onnx_input(g, "total", ARRAY(SN_I32, SN_SCALAR, (double)total));
  onnx_constant(g, "cos", s->cos);
  onnx_constant(g, "sin", s->sin);
  return g;
}

static void check_step(sn_dtype dtype, int64_t past, int64_t tokens, bool is_packed) {
  const decoder_step s = random_step(dtype, 2, past, tokens);
  const double last = (double)(past + tokens - 1), error = dtype == SN_F32 ? 1e-5 : 3e-3;
  onnx_graph *g = with_step(&s, ARRAY(SN_I32, SN_SHAPE(2), last, last), past + tokens);
  onnx_node(g, "com.microsoft.GroupQueryAttention", is_packed ? "qkv,,," GROUP_INPUTS : "q,k,v," GROUP_INPUTS,
            "y,keys,values", "num_heads=4 kv_num_heads=2 do_rotary=1 local_window_size=7");
  sn_tensor **y = onnx_run(g, "y,keys,values");
  const array positions = positions_from(past, tokens), values = joined(s.past_v, s.v, 2);
  const array keys = joined(s.past_k, reference_rotary(s.k, s.cos, s.sin, positions, false), 2);
  const attention_rules rules = {.offset = past, .reach_back = 7, .reach_on = 1};
  const array want =
      reference_attention(reference_rotary(s.q, s.cos, s.sin, positions, false), keys, values, rules);
  expect_close(y[0], joined_heads(want), error, error);
  expect_close(y[1], keys, 1e-6, 1e-6);
  expect_equal(y[2], values);
  test_end_scope();
}

TEST_EACH_ISA(group_query_attention_rotates_appends_and_attends) {
  for (int round = 0; round < 4; round++) {
    const sn_dtype dtype = round < 2 ? SN_F32 : SN_F16;
    check_step(dtype, 0, 21, round % 2);
    check_step(dtype, 9, 3, round % 2);
    check_step(dtype, 1100, 1, round % 2);
  }
}

TEST(each_sequence_of_a_batch_continues_from_its_own_length) {
  const decoder_step s = random_step(SN_F32, 2, 8, 1);
  const array last = ARRAY(SN_I32, SN_SHAPE(2), 5, 2), lengths = ARRAY(SN_I32, SN_SHAPE(2), 6, 3);
  onnx_graph *g = with_step(&s, last, 6);
  onnx_node(g, "com.microsoft.GroupQueryAttention", "q,k,v,past_k,past_v,last,total", "y,keys,values",
            "num_heads=4 kv_num_heads=2 smooth_softmax=1");
  sn_tensor **y = onnx_run(g, "y,keys");
  const array keys = reference_cache_write(s.past_k, s.k, last, 2),
              values = reference_cache_write(s.past_v, s.v, last, 2);
  const attention_rules rules = {.lengths = lengths, .sinks = ARRAY(SN_F32, SN_SHAPE(1), 0)};
  expect_close(y[0], joined_heads(reference_attention(s.q, keys, values, rules)), 1e-5, 1e-5);
  for (int64_t i = 0; i < keys.count; i++) {
    int64_t at[SN_MAX_RANK];
    array_coordinates(&keys.shape, i, at);
    if ((double)at[2] >= lengths.data[at[0]]) keys.data[i] = 0;
  }
  expect_equal(y[1], keys);
}

static sn_tensor *step_with(double last, int64_t total, const char *inputs) {
  const decoder_step s = random_step(SN_F32, 1, 4, 2);
  onnx_graph *g = with_step(&s, ARRAY(SN_I32, SN_SHAPE(1), last), total);
  onnx_node(g, "com.microsoft.GroupQueryAttention", inputs, "y,keys,values",
            "num_heads=4 kv_num_heads=2 do_rotary=1");
  return onnx_run(g, "y")[0];
}

TEST(group_query_attention_checks_its_lengths) {
  expect_error(step_with(6, 7, "q,k,v," GROUP_INPUTS), SN_ERROR_RANGE, "a length of 7, with 4 past tokens");
  expect_error(step_with(5, 5, "q,k,v," GROUP_INPUTS), SN_ERROR_RANGE, "room for 5");
  expect_error(step_with(-5, 6, "q,k,v," GROUP_INPUTS), SN_ERROR_RANGE, "a length of -4");
  expect_error(step_with(5, 1, "q,k,v," GROUP_INPUTS), SN_ERROR_SHAPE, "the total length is 1");
  expect_error(step_with(5, 6, "q,k,," GROUP_INPUTS), SN_ERROR_SHAPE, "v must have 3 axes");
  expect_error(step_with(5, 6, "q,k,v,past_k,past_v,last,total"), SN_ERROR_FORMAT, "needs cos_cache");
  expect_error(step_with(5, 6, "q,k,v," GROUP_INPUTS ",,,,cos"), SN_ERROR_UNSUPPORTED, "k_scale");
}

static array plus(array a, array b) {
  return reference_binary(SN_BINARY_ADD, a, b);
}

/* The heads, of 4 features, of [batch, tokens, features]. */
static array heads_of(array x) {
  return array_transpose(naive_reshape(x, SN_SHAPE(x.shape.dims[0], x.shape.dims[1], x.shape.dims[2] / 4, 4)),
                         SN_AXES(0, 2, 1, 3));
}

TEST(multi_head_attention_takes_biases_and_each_form_of_key_mask) {
  const array q = uniform(SN_SHAPE(2, 3, 8)), k = uniform(SN_SHAPE(2, 4, 8)), bias = uniform(SN_SHAPE(24));
  const array lengths = ARRAY(SN_I32, SN_SHAPE(2), 0, 2), term = uniform(SN_SHAPE(1, 2, 3, 4));
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "q", q);
  onnx_input(g, "k", k);
  onnx_input(g, "lengths", lengths);
  onnx_input(g, "flags", ARRAY(SN_I32, SN_SHAPE(2, 4), 1, 1, 1, 1, 1, 1, 0, 0));
  onnx_constant(g, "bias", bias);
  onnx_constant(g, "term", term);
  onnx_node(g, "com.microsoft.MultiHeadAttention", "q,k,k,bias,lengths,term", "y", "num_heads=2");
  onnx_node(g, "com.microsoft.MultiHeadAttention", "q,k,k,bias,flags,term", "z", "num_heads=2");
  const attention_rules rules = {.masks = {term}, .lengths = ARRAY(SN_I32, SN_SHAPE(2), 4, 2)};
  const array want = reference_attention(heads_of(plus(q, part_of(bias, 0, 0, 8))),
                                         heads_of(plus(k, part_of(bias, 0, 8, 16))),
                                         heads_of(plus(k, part_of(bias, 0, 16, 24))), rules);
  sn_tensor **y = onnx_run(g, "y,z");
  for (int i = 0; i < 2; i++) expect_close(y[i], joined_heads(want), 1e-5, 1e-5);
}

TEST_EACH_ISA(the_last_query_of_unidirectional_attention_sees_every_key) {
  enum { KEYS = 150 };
  const array k = uniform(SN_SHAPE(1, KEYS, 8));
  for (int64_t queries = 1; queries < 70; queries += 2 * queries) {
    const array q = uniform(SN_SHAPE(1, queries, 8)), seen = array_zeros(SN_BOOL, SN_SHAPE(queries, KEYS));
    for (int64_t i = 0; i < seen.count; i++) seen.data[i] = i % KEYS <= i / KEYS || i / KEYS == queries - 1;
    onnx_graph *g = onnx_begin(17);
    onnx_input(g, "q", q);
    onnx_input(g, "k", k);
    onnx_node(g, "com.microsoft.MultiHeadAttention", "q,k,k", "y", "num_heads=2 unidirectional=1");
    const attention_rules rules = {.masks = {seen}};
    expect_close(onnx_run(g, "y")[0],
                 joined_heads(reference_attention(heads_of(q), heads_of(k), heads_of(k), rules)), 1e-5, 1e-5);
  }
}

TEST(multi_head_attention_unpacks_its_operands) {
  const array packed = uniform(SN_SHAPE(2, 3, 2, 3, 4));
  array parts[3];
  for (int i = 0; i < 3; i++)
    parts[i] = heads_of(naive_reshape(part_of(packed, 3, i, i + 1), SN_SHAPE(2, 3, 8)));
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "qkv", packed);
  onnx_input(g, "q", joined_heads(parts[0]));
  onnx_input(g, "kv", part_of(packed, 3, 1, 3));
  onnx_node(g, "com.microsoft.MultiHeadAttention", "qkv", "y", "num_heads=2");
  onnx_node(g, "com.microsoft.MultiHeadAttention", "q,kv", "z", "num_heads=2");
  sn_tensor **y = onnx_run(g, "y,z");
  for (int i = 0; i < 2; i++)
    expect_close(y[i], joined_heads(reference_attention(parts[0], parts[1], parts[2], (attention_rules){0})),
                 1e-5, 1e-5);
}

TEST(attention_with_weights_projects_and_stacks_its_present) {
  const array x = uniform(SN_SHAPE(1, 3, 5)), w = array_random(SN_F32, SN_SHAPE(5, 24), -0.5, 0.5),
              bias = uniform(SN_SHAPE(24));
  const array past = uniform(SN_SHAPE(2, 2, 2, 4));
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", x);
  onnx_input(g, "past", naive_reshape(past, SN_SHAPE(2, 1, 2, 2, 4)));
  onnx_input(g, "range", ARRAY(SN_I32, SN_SHAPE(2), 4, 1));
  onnx_constant(g, "w", w);
  onnx_constant(g, "bias", bias);
  onnx_node(g, "com.microsoft.Attention", "x,w,bias,range,past", "y,present", "num_heads=2 unidirectional=1");
  const array all = heads_of(plus(reference_matmul(x, w, false, false, 1), bias));
  const array keys = joined(part_of(past, 0, 0, 1), part_of(all, 1, 2, 4), 2);
  const array values = joined(part_of(past, 0, 1, 2), part_of(all, 1, 4, 6), 2);
  const attention_rules rules = {
      .masks = {ARRAY(SN_BOOL, SN_SHAPE(5), 0, 1, 1, 1, 0)}, .offset = 2, .reach_on = 1};
  sn_tensor **y = onnx_run(g, "y,present");
  expect_close(y[0], joined_heads(reference_attention(part_of(all, 1, 0, 2), keys, values, rules)), 1e-5,
               1e-5);
  expect_close(y[1], naive_reshape(joined(keys, values, 0), SN_SHAPE(2, 1, 2, 5, 4)), 1e-5, 1e-5);
}

TEST(quantised_attention_projects_codes_with_a_scale_for_each_column) {
  const array x = random_codes(SN_U8, SN_SHAPE(2, 3, 5)), w = random_codes(SN_I8, SN_SHAPE(5, 24));
  const array x_scale = ARRAY(SN_F32, SN_SCALAR, 0.0078125), x_zero = ARRAY(SN_U8, SN_SCALAR, 120);
  const array w_scale = array_random(SN_F32, SN_SHAPE(24), 0.002, 0.004), bias = uniform(SN_SHAPE(24));
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", x);
  onnx_input(g, "x_scale", x_scale);
  onnx_input(g, "x_zero", x_zero);
  onnx_input(g, "lengths", ARRAY(SN_I32, SN_SHAPE(2), 2, 2));
  onnx_constant(g, "w", w);
  onnx_constant(g, "w_scale", w_scale);
  onnx_constant(g, "bias", bias);
  onnx_node(g, "com.microsoft.QAttention", "x,w,bias,x_scale,w_scale,lengths,x_zero", "y", "num_heads=2");
  const array product = reference_matmul(reference_centred(x, x_zero, x_scale),
                                         reference_centred(w, NO_ARRAY, w_scale), false, false, 1);
  const array all =
      heads_of(plus(array_from(SN_F32, product.shape, product.data, (size_t)product.count), bias));
  const attention_rules rules = {.masks = {ARRAY(SN_BOOL, SN_SHAPE(3), 1, 1, 0)}};
  const array want =
      reference_attention(part_of(all, 1, 0, 2), part_of(all, 1, 2, 4), part_of(all, 1, 4, 6), rules);
  expect_close(onnx_run(g, "y")[0], joined_heads(want), 1e-5, 1e-5);
}

TEST(its_rotary_embedding_takes_the_positions_second_and_infers_the_heads) {
  const array x = uniform(SN_SHAPE(2, 3, 4, 8)), cos = uniform(SN_SHAPE(9, 4)), sin = uniform(cos.shape);
  onnx_graph *g = onnx_begin(17);
  onnx_input(g, "x", joined_heads(x));
  onnx_input(g, "first", ARRAY(SN_I64, SN_SHAPE(1), 2));
  onnx_constant(g, "cos", cos);
  onnx_constant(g, "sin", sin);
  onnx_node(g, "com.microsoft.RotaryEmbedding", "x,first,cos,sin", "y", "");
  expect_close(onnx_run(g, "y")[0], joined_heads(reference_rotary(x, cos, sin, positions_from(2, 4), false)),
               1e-6, 1e-6);
}

TEST(its_norms_give_their_sums_too) {
  const array x = uniform(SN_SHAPE(2, 3, 8)), skip = uniform(SN_SHAPE(3, 8));
  const array scale = uniform(SN_SHAPE(8)), offset = uniform(scale.shape), bias = uniform(scale.shape);
  const array sum = plus(plus(x, bias), skip);
  onnx_graph *g = onnx_begin(12);
  onnx_input(g, "x", x);
  onnx_input(g, "skip", skip);
  onnx_constant(g, "scale", scale);
  onnx_constant(g, "offset", offset);
  onnx_constant(g, "bias", bias);
  onnx_node(g, "com.microsoft.SkipLayerNormalization", "x,skip,scale,offset,bias", "a", "");
  onnx_node(g, "com.microsoft.SkipSimplifiedLayerNormalization", "x,skip,scale,bias", "b,,,sum",
            "epsilon=0.5");
  onnx_node(g, "SimplifiedLayerNormalization", "x,scale", "c", "");
  onnx_node(g, "LayerNormalization", "x,scale,offset", "d", "");
  sn_tensor **y = onnx_run(g, "a,b,sum,c,d");
  expect_close(y[0], reference_layer_norm(sum, scale, offset, -1, 1e-12, false), 1e-5, 1e-5);
  expect_close(y[1], reference_layer_norm(sum, scale, NO_ARRAY, -1, 0.5, true), 1e-5, 1e-5);
  expect_close(y[2], sum, 1e-6, 1e-6);
  expect_close(y[3], reference_layer_norm(x, scale, NO_ARRAY, -1, 1e-5, true), 1e-5, 1e-5);
  expect_close(y[4], reference_layer_norm(x, scale, offset, -1, 1e-5, false), 1e-5, 1e-5);
}

TEST(the_embedding_norm_adds_three_tables_and_counts_the_tokens) {
  const array words = uniform(SN_SHAPE(3, 8)), positions = uniform(SN_SHAPE(5, 8)),
              segments = uniform(SN_SHAPE(2, 8));
  const array scale = uniform(SN_SHAPE(8));
  onnx_graph *g = onnx_begin(12);
  onnx_input(g, "ids", ARRAY(SN_I32, SN_SHAPE(1, 3), 0, 1, 2));
  onnx_input(g, "parts", ARRAY(SN_I32, SN_SHAPE(1, 3), 1, 1, 1));
  onnx_input(g, "mask", ARRAY(SN_I32, SN_SHAPE(1, 3), 1, 1, 0));
  onnx_constant(g, "words", words);
  onnx_constant(g, "positions", positions);
  onnx_constant(g, "segments", segments);
  onnx_constant(g, "scale", scale);
  onnx_node(g, "com.microsoft.EmbedLayerNormalization", "ids,parts,words,positions,segments,scale,scale,mask",
            "y,count", "");
  const array sum = plus(plus(naive_reshape(words, SN_SHAPE(1, 3, 8)), part_of(positions, 0, 0, 3)),
                         part_of(segments, 0, 1, 2));
  sn_tensor **y = onnx_run(g, "y,count");
  expect_close(y[0], reference_layer_norm(sum, scale, scale, -1, 1e-12, false), 1e-5, 1e-5);
  expect_equal(y[1], ARRAY(SN_I32, SN_SHAPE(1), 2));
}

/* Adds constants of codes, their scale and their zero point, and returns the values. */
static array add_table(onnx_graph *g, const char *name, sn_shape shape) {
  const array codes = random_codes(SN_U8, shape), zero = random_codes(SN_U8, SN_SCALAR);
  const array scale = array_random(SN_F32, SN_SCALAR, 0.002, 0.01);
  onnx_constant(g, name, codes);
  onnx_constant(g, (char[]){name[0], 's', 0}, scale);
  onnx_constant(g, (char[]){name[0], 'z', 0}, zero);
  return reference_dequantise(codes, (coding){.scale = scale, .zero = zero});
}

TEST(the_quantised_embedding_norm_gives_each_table_its_own_scale) {
  onnx_graph *g = onnx_begin(12);
  onnx_input(g, "ids", ARRAY(SN_I32, SN_SHAPE(1, 3), 0, 1, 2));
  onnx_input(g, "parts", ARRAY(SN_I32, SN_SHAPE(1, 3), 1, 1, 1));
  const array words = add_table(g, "w", SN_SHAPE(3, 8)), positions = add_table(g, "p", SN_SHAPE(5, 8));
  const array segments = add_table(g, "s", SN_SHAPE(2, 8));
  const array gamma = add_table(g, "g", SN_SHAPE(8)), beta = add_table(g, "b", SN_SHAPE(8));
  onnx_node(g, "com.microsoft.QEmbedLayerNormalization", "ids,parts,w,p,s,g,b,,ws,ps,ss,gs,bs,wz,pz,sz,gz,bz",
            "y", "");
  const array sum = plus(plus(naive_reshape(words, SN_SHAPE(1, 3, 8)), part_of(positions, 0, 0, 3)),
                         part_of(segments, 0, 1, 2));
  expect_close(onnx_run(g, "y")[0], reference_layer_norm(sum, gamma, beta, -1, 1e-12, false), 1e-5, 1e-5);
  onnx_node(g, "com.microsoft.QEmbedLayerNormalization", "ids,parts,w,p,s,g,b,,ws", "short", "");
  expect_error(onnx_run(g, "short")[0], SN_ERROR_FORMAT, "needs one scale and one zero point");
}

TEST(its_gelus_import) {
  const array x = uniform(SN_SHAPE(3, 8)), bias = uniform(SN_SHAPE(8));
  onnx_graph *g = onnx_begin(12);
  onnx_input(g, "x", x);
  onnx_constant(g, "bias", bias);
  onnx_node(g, "com.microsoft.Gelu", "x", "a", "");
  onnx_node(g, "com.microsoft.BiasGelu", "x,bias", "b", "");
  onnx_node(g, "com.microsoft.FastGelu", "x,bias", "c", "");
  onnx_node(g, "com.microsoft.QuickGelu", "x", "d", "");
  sn_tensor **y = onnx_run(g, "a,b,c,d");
  expect_close(y[0], reference_unary(SN_UNARY_GELU, x, 0, 0), 1e-5, 1e-6);
  expect_close(y[1], reference_unary(SN_UNARY_GELU, plus(x, bias), 0, 0), 1e-5, 1e-6);
  expect_close(y[2], reference_unary(SN_UNARY_GELU_TANH, plus(x, bias), 0, 0), 1e-5, 1e-6);
  expect_close(y[3], reference_unary(SN_UNARY_SWISH, x, 1.702, 0), 1e-5, 1e-6);
}

TEST(its_fused_products_import) {
  const array image = uniform(SN_SHAPE(1, 3, 4, 4)), filters = uniform(SN_SHAPE(3, 3, 1, 1));
  const array a = uniform(SN_SHAPE(3, 5)), b = uniform(SN_SHAPE(4, 5)), batched = uniform(SN_SHAPE(5, 2, 3));
  onnx_graph *g = onnx_begin(12);
  onnx_input(g, "image", image);
  onnx_input(g, "a", a);
  onnx_input(g, "batched", batched);
  onnx_constant(g, "filters", filters);
  onnx_constant(g, "b", b);
  onnx_node(g, "com.microsoft.FusedConv", "image,filters,,image", "x",
            "activation='Clip' activation_params=[-1.0,2.0]");
  onnx_node(g, "com.microsoft.FusedGemm", "a,b", "y",
            "transB=1 activation='LeakyRelu' activation_alpha=0.25");
  onnx_node(g, "com.microsoft.FusedMatMul", "batched,b", "z", "transBatchA=1 transA=1 transB=1 alpha=0.5");
  sn_tensor **y = onnx_run(g, "x,y,z");
  const array sums = plus(reference_conv(image, filters, (sn_window){0}, (sn_conv_options){0}), image);
  expect_close(y[0], reference_unary(SN_UNARY_CLIP, sums, -1, 2), 1e-5, 1e-5);
  expect_close(y[1], reference_unary(SN_UNARY_LEAKY_RELU, reference_matmul(a, b, false, true, 1), 0.25, 0),
               1e-5, 1e-5);
  expect_close(y[2], reference_matmul(array_transpose(batched, SN_AXES(1, 2, 0)), b, false, true, 0.5), 1e-5,
               1e-5);
}
