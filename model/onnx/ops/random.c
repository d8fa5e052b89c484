#include "kernels/ops/random/random.h"
#include "kernels/simd/half.h"
#include "model/onnx/ops/attributes.h"

#include <math.h>

/* The node's own stream. A `seed` attribute picks another, and the run's key still moves it on. */
static sn__random_source seeded_source(const sn__import *node, uint64_t seed) {
  /* An odd factor keeps seeds apart, and spreads them away from the small numbers of other nodes. */
  return (sn__random_source){.stream = node->random_stream ^ seed * 0x9e3779b97f4a7c15U};
}

static sn__random_source source_of(sn__import *node) {
  return seeded_source(node, sn__f32_bits(sn__attr_float(node, "seed", 0)));
}

static void draw(sn__import *node, sn_dtype default_type, sn_shape shape) {
  bool normal = node->row->code == SN_RANDOM_NORMAL;
  sn__random_params params = {.source = source_of(node),
                              .op = (sn_random_op)node->row->code,
                              .dtype = sn__attr_dtype(node, "dtype", default_type),
                              .shape = shape,
                              .a = sn__attr_float(node, normal ? "mean" : "low", 0),
                              .b = sn__attr_float(node, normal ? "scale" : "high", 1)};
  node->out[0] =
      sn__submit(node->scope, &sn__random_class, &params, sizeof params, SN__INPUTS(node->random_key));
}

static void import_random(sn__import *node) {
  sn_shape shape = {0};
  sn__attr_require(node, "shape");
  shape.rank = sn__attr_ints(node, "shape", shape.dims, SN_MAX_RANK);
  draw(node, SN_F32, shape);
}

static void import_random_like(sn__import *node) {
  draw(node, sn_tensor_dtype(node->in[0]), sn_tensor_shape(node->in[0]));
}

static void import_bernoulli(sn__import *node) {
  sn__random_params params = {.source = source_of(node),
                              .op = SN_RANDOM_BERNOULLI,
                              .dtype = sn__attr_dtype(node, "dtype", SN_DTYPE_NONE)};
  node->out[0] = sn__submit(node->scope, &sn__random_class, &params, sizeof params,
                            SN__INPUTS(node->random_key, node->in[0], NULL));
}

static void import_multinomial(sn__import *node) {
  sn__multinomial_params params = {.source = source_of(node),
                                   .samples = sn__attr_int(node, "sample_size", 1),
                                   .dtype = sn__attr_dtype(node, "dtype", SN_I32)};
  node->out[0] = sn__submit(node->scope, &sn__multinomial_class, &params, sizeof params,
                            SN__INPUTS(node->random_key, node->in[0]));
}

/* At inference nothing is dropped, whatever the ratio. Before opset 10 the mask has the data's type. */
static void import_idle_dropout(sn__import *node) {
  sn_tensor *x = node->in[0];
  node->out[0] = x;
  if (!sn__import_wants(node, 1)) return;
  /* Nothing equals NaN, so this is true throughout, and needs no size. */
  sn_tensor *mask = sn_binary_scalar(node->scope, SN_BINARY_NOT_EQUAL, x, NAN);
  node->out[1] = node->opset < 10 ? sn_cast(node->scope, mask, sn_tensor_dtype(x)) : mask;
}

static void import_dropout(sn__import *node) {
  int64_t training = 0;
  sn__input_ints(node, 2, &training, 1);
  if (!training) {
    import_idle_dropout(node);
    return;
  }
  sn__dropout_params params = {.source = seeded_source(node, (uint64_t)sn__attr_int(node, "seed", 0)),
                               .ratio = 0.5};
  sn__input_reals(node, 1, &params.ratio, 1);
  sn__submit_many(node->scope, &sn__dropout_class, &params, sizeof params,
                  SN__INPUTS(node->random_key, node->in[0]), node->out, sn__import_wants(node, 1) ? 2 : 1);
}

const sn__onnx_op sn__onnx_random_ops[] = {
    {"Bernoulli", 15, 1, 1, import_bernoulli, "dtype=type seed", .random = true},
    {"Dropout", 7, 1, 1, import_idle_dropout, "ratio"},
    {"Dropout", 12, 1, 3, import_dropout, "seed", SN__BIT(1) | SN__BIT(2), .random = true},
    {"Multinomial", 7, 1, 1, import_multinomial, "dtype=type sample_size seed", .random = true},
    {"RandomNormal", 1, 0, 0, import_random, "dtype=type mean scale seed shape", .code = SN_RANDOM_NORMAL,
     .random = true},
    {"RandomNormalLike", 1, 1, 1, import_random_like, "dtype=type mean scale seed", .code = SN_RANDOM_NORMAL,
     .random = true},
    {"RandomUniform", 1, 0, 0, import_random, "dtype=type high low seed shape", .code = SN_RANDOM_UNIFORM,
     .random = true},
    {"RandomUniformLike", 1, 1, 1, import_random_like, "dtype=type high low seed", .code = SN_RANDOM_UNIFORM,
     .random = true},
    {0},
};
