/* The packed weights of every op that has them: in 16 bits, whatever the size of x, and back again. */
#include "kernels/dispatch/dispatch.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/linear/linear.h"
#include "kernels/ops/recurrent/recurrent.h"
#include "tests/support/test.h"

#include <string.h>

enum { MOST_INPUTS = 8, W = 1 };

/* An op on x and one or two weights. `x` has -1 for the size that may vary. */
typedef struct use {
  const sn__op_class *cls;
  union {
    sn__matmul_params matmul;
    sn__conv_params conv;
    sn__recurrent_params recurrent;
  } params;
  size_t params_size;
  int input_count;
  sn_shape x, weights[2];
  bool narrows;
} use;

static use product(sn_shape x, sn_shape w, bool transposed, bool narrows) {
  return (use){&sn__matmul_class,
               {.matmul = {.transpose_b = transposed, .alpha = 1}},
               sizeof(sn__matmul_params),
               SN__MATMUL_INPUTS,
               x,
               {w},
               narrows};
}

static use convolution(const sn__op_class *cls, sn_shape x, sn_shape w, int64_t groups, int64_t stride,
                       bool narrows) {
  const sn__conv_params params = {.window = {.strides = {stride}, .auto_pad = SN_AUTO_PAD_SAME_UPPER},
                                  .groups = groups};
  return (use){cls, {.conv = params}, sizeof params, SN__CONV_INPUTS, x, {w}, narrows};
}

static use recurrence(sn_recurrent_op op, int64_t gates, int64_t hidden, bool narrows) {
  const sn__recurrent_params params = {.op = op, .direction = SN_DIRECTION_BOTH};
  return (use){&sn__recurrent_class,
               {.recurrent = params},
               sizeof params,
               SN__RECURRENT_INPUT_COUNT,
               SN_SHAPE(2, -1, 21),
               {SN_SHAPE(2, gates * hidden, 21), SN_SHAPE(2, gates * hidden, hidden)},
               narrows};
}

enum { USES = 16 };

static use use_at(int index) {
  const use uses[USES] = {
      product(SN_SHAPE(-1, 70), SN_SHAPE(70, 803), false, true),
      product(SN_SHAPE(-1, 801), SN_SHAPE(261, 801), true, true),
      product(SN_SHAPE(2, -1, 65), SN_SHAPE(2, 65, 256), false, true),
      product(SN_SHAPE(-1, 5), SN_SHAPE(5, 3), false, false),
      convolution(&sn__conv_class, SN_SHAPE(1, 2 * 35, -1), SN_SHAPE(2 * 250, 35, 2), 2, 1, true),
      convolution(&sn__conv_class, SN_SHAPE(1, 9, -1), SN_SHAPE(11, 9, 3), 1, 2, false),
      convolution(&sn__conv_class, SN_SHAPE(1, 19, -1), SN_SHAPE(2 * 19, 1, 5), 19, 1, false),
      convolution(&sn__conv_transpose_class, SN_SHAPE(1, 70, -1), SN_SHAPE(70, 127, 5), 1, 2, true),
      convolution(&sn__conv_transpose_class, SN_SHAPE(1, 70, -1), SN_SHAPE(70, 127, 4), 1, 2, true),
      convolution(&sn__conv_class, SN_SHAPE(1, 70, -1), SN_SHAPE(123, 70, 7), 1, 1, true),
      convolution(&sn__conv_transpose_class, SN_SHAPE(1, 6, -1), SN_SHAPE(6, 9, 3), 2, 1, false),
      convolution(&sn__conv_transpose_class, SN_SHAPE(1, 19, -1), SN_SHAPE(19, 1, 3), 19, 2, false),
      convolution(&sn__conv_class, SN_SHAPE(1, 32, -1), SN_SHAPE(32, 8, 3), 4, 1, false),
      recurrence(SN_RECURRENT_LSTM, 4, 131, true),
      recurrence(SN_RECURRENT_GRU, 3, 150, true),
      recurrence(SN_RECURRENT_RNN, 1, 5, false)};
  return uses[index];
}

static sn_shape x_of(const use *u, int64_t size) {
  sn_shape x = u->x;
  for (int i = 0; i < x.rank; i++)
    if (x.dims[i] < 0) x.dims[i] = size;
  return x;
}

/* Constants of f32, which are marked as a model marks them. Many are among f16's denormals. */
static void put_weights(const use *u, sn_dtype fits, bool marked, sn_tensor **inputs) {
  random_seed(7);
  for (int i = 0; i < 2 && u->weights[i].rank; i++) {
    array w = array_random(SN_F32, u->weights[i], -0.1, 0.1);
    for (int64_t j = 0; j < w.count; j++) w.data[j] = round_to_type(fits, w.data[j] * (j % 5 ? 1 : 1e-4));
    w.data[0] = fits == SN_F16 ? -0.0 : 0x1p-130;
    inputs[W + i] = put_constant(w);
    if (marked && fits != SN_F32) inputs[W + i]->buffer->fits = fits;
  }
}

static sn__op *planned(const use *u, sn_tensor **inputs, int64_t size) {
  inputs[0] = put(array_zeros(SN_F32, x_of(u, size)));
  sn__op *op = sn__op_new(test_runtime(), u->cls, &u->params, u->params_size, u->input_count, 1, NULL);
  for (int i = 0; i < u->input_count; i++)
    if (inputs[i]) sn__op_describe_input(op, i, inputs[i]);
  ck_assert(sn__op_plan(op));
  return op;
}

static void expect_round_trip(sn__op *op, int index, sn_tensor *weights) {
  const sn__op *pack = op->in[index].pack;
  ck_assert(pack && pack->cls->unpack);
  sn_tensor *packed = sn__submit(test_scope(), pack->cls, pack->params, pack->params_size, &weights, 1);
  const size_t bytes = (size_t)weights->count * sizeof(float);
  const void *in = get_bytes(packed);
  void *out = memset(test_alloc(bytes), 0xff, bytes);
  sn__tile tile = {.op = pack, .in = &in, .out = &out, .scratch = test_alloc((size_t)pack->scratch_bytes)};
  for (tile.end = pack->stages[0].units; tile.end > 0; tile.end = tile.begin) {
    tile.begin = sn__max(tile.end - 2, 0);
    pack->cls->unpack(&tile);
  }
  ck_assert(memcmp(out, get_bytes(weights), bytes) == 0);
}

static const sn_dtype types[] = {SN_F32, SN_F16, SN_BF16};

TEST_EACH_ISA(unpacking_gives_back_every_bit) {
  for (int round = 0; round < 3 * USES; round++) {
    const use u = use_at(round / 3);
    sn_tensor *inputs[MOST_INPUTS] = {0};
    put_weights(&u, types[round % 3], true, inputs);
    sn__op *op = planned(&u, inputs, 3);
    for (int i = W; inputs[i]; i++) expect_round_trip(op, i, inputs[i]);
    sn__op_release(op);
    test_end_scope();
  }
}

TEST_EACH_ISA(large_weights_have_one_form_of_about_half_their_size) {
  for (int index = 0; index < USES; index++) {
    const use u = use_at(index);
    sn_tensor *inputs[MOST_INPUTS] = {0};
    put_weights(&u, SN_BF16, true, inputs);
    sn__op *small = planned(&u, inputs, 1), *large = planned(&u, inputs, 600);
    for (int i = W; inputs[i]; i++) {
      const sn__op *a = small->in[i].pack, *b = large->in[i].pack;
      ck_assert(a->cls == b->cls && memcmp(a->params, b->params, a->params_size) == 0);
      if (u.narrows) ck_assert_int_lt(a->out[0].count, inputs[i]->count * 2 / 3);
    }
    sn__op_release(small);
    sn__op_release(large);
    test_end_scope();
  }
}

static sn_tensor *result_of(const use *u, sn_tensor *x, sn_dtype fits, bool marked) {
  sn_tensor *inputs[MOST_INPUTS] = {x};
  put_weights(u, fits, marked, inputs);
  return sn__submit(test_scope(), u->cls, &u->params, u->params_size, inputs, u->input_count);
}

TEST_EACH_ISA(weights_in_16_bits_change_no_bit_of_the_result) {
  static const int64_t sizes[] = {1, 2, 3, 9, 31};
  for (int round = 0; round < USES * 5; round++) {
    const use u = use_at(round / 5);
    if (!u.narrows) continue;
    const sn_dtype fits = round % 2 ? SN_F16 : SN_BF16;
    sn_tensor *x = put(array_random(SN_F32, x_of(&u, sizes[round % 5]), -1, 1));
    expect_equal(result_of(&u, x, fits, true), get(result_of(&u, x, fits, false)));
    test_end_scope();
  }
}
