/* A model drops a weight once it is packed, so each pack must give it back exactly. */
#include "kernels/dispatch/dispatch.h"
#include "kernels/ops/quantised/product.h"
#include "kernels/ops/quantised/quantise.h"
#include "tests/reference/quantised.h"
#include "tests/support/fixture.h"

#include <math.h>
#include <string.h>

static void check_round_trip(const sn__op *pack, array original) {
  const size_t bytes = (size_t)original.count * sn_dtype_size(original.dtype);
  const void *source = array_bytes(original);
  void *packed = test_alloc((size_t)pack->out[0].count * sn_dtype_size(pack->out[0].dtype));
  void *again = memset(test_alloc(bytes), 0x5a, bytes);
  pack->cls->run(&(sn__tile){.op = pack, .in = &source, .out = &packed, .end = pack->stages[0].units});
  for (int64_t unit = pack->stages[0].units; unit-- > 0;)
    pack->cls->unpack(&(sn__tile){
        .op = pack, .in = (const void *[]){packed}, .out = &again, .begin = unit, .end = unit + 1});
  ck_assert_mem_eq(again, source, bytes);
}

/* Plans an op on constants, and checks the packs of the inputs that `packed` names. */
static void check_packs(const sn__op_class *cls, const void *params, size_t params_size, const array *inputs,
                        int count, uint32_t packed) {
  sn__op *op = sn__op_new(test_runtime(), cls, params, params_size, count, 1, "");
  for (int i = 0; i < count; i++)
    if (inputs[i].data) sn__op_describe_input(op, i, put_constant(inputs[i]));
  ck_assert(sn__op_plan(op));
  for (int i = 0; i < count; i++)
    if (packed & SN__BIT(i)) check_round_trip(op->in[i].pack, inputs[i]);
  sn__op_release(op);
}

TEST_EACH_ISA(matrices_unpack_with_their_outliers) {
  for (int round = 0; round < 8; round++) {
    const sn__matmul_integer_params params = {.transpose_b = round & 1};
    const int64_t depth = round & 4 ? 48 : 13, columns = 150;
    const array b = random_codes(round & 2 ? SN_U8 : SN_I8, params.transpose_b ? SN_SHAPE(2, columns, depth)
                                                                               : SN_SHAPE(2, depth, columns));
    const double centre = b.dtype == SN_U8 ? 128 : 0;
    for (int64_t i = 0; i < b.count * 3 / 4; i++)
      if (i % 101) b.data[i] = centre + trunc((b.data[i] - centre) / (i < b.count / 2 ? 4 : 2));
    const array inputs[SN__INTEGER_INPUTS] = {random_codes(SN_U8, SN_SHAPE(1, depth)), b};
    check_packs(&sn__matmul_integer_class, &params, sizeof params, inputs, SN__INTEGER_INPUTS,
                SN__BIT(SN__INTEGER_B));
  }
}

enum { CODES_AND_SCALES = SN__BIT(SN__BLOCKS_CODES) | SN__BIT(SN__BLOCKS_SCALES) };

TEST_EACH_ISA(packed_blocks_unpack_with_their_padding) {
  for (int bits = 2; bits <= 8; bits *= 2) {
    const sn__dense_blocks_params params = {.bits = bits};
    const array inputs[SN__BLOCKS_INPUTS] = {array_zeros(SN_F32, SN_SHAPE(40)),
                                             random_codes(SN_U8, SN_SHAPE(19, 3, 2 * bits)),
                                             array_random(SN_F32, SN_SHAPE(19, 3), -1, 1)};
    check_packs(&sn__dense_blocks_class, &params, sizeof params, inputs, SN__BLOCKS_INPUTS, CODES_AND_SCALES);
  }
}

static array narrow_codes(bool is_signed, int bits, sn_shape shape) {
  const double low = is_signed ? -(1 << (bits - 1)) : 0;
  return array_random(is_signed ? SN_I8 : SN_U8, shape, low, low + (1 << bits) - 1);
}

TEST_EACH_ISA(matrices_in_blocks_unpack) {
  for (int round = 0; round < 12; round++) {
    const bool outputs_first = round & 1, has_blocks = round % 3;
    const sn__dense_blocks_params params = {.form = outputs_first ? SN__BLOCKS_OUTPUTS_FIRST
                                                                  : SN__BLOCKS_INPUTS_FIRST,
                                            .block_size = has_blocks ? 16 : 0,
                                            .bits = 2 << (round / 4)};
    const int64_t depth = random_int(0, 1) ? 40 : 37;
    const array inputs[SN__BLOCKS_INPUTS] = {
        array_zeros(SN_F32, SN_SHAPE(depth)),
        narrow_codes(round & 2, params.bits, outputs_first ? SN_SHAPE(19, depth) : SN_SHAPE(depth, 19)),
        array_random(SN_F32, SN_SHAPE(has_blocks ? 3 * 19 : 1), -1, 1)};
    check_packs(&sn__dense_blocks_class, &params, sizeof params, inputs, SN__BLOCKS_INPUTS, CODES_AND_SCALES);
  }
}

TEST(a_gathers_nibbles_unpack) {
  for (int is_signed = 0; is_signed < 2; is_signed++) {
    const sn__gather_codes_params params = {.coding = {.bits = 4}};
    const array inputs[SN__GATHER_CODES_INPUTS] = {narrow_codes(is_signed, 4, SN_SHAPE(91, 93)),
                                                   ARRAY(SN_F32, SN_SCALAR, 1), NO_ARRAY,
                                                   ARRAY(SN_I64, SN_SCALAR, 0)};
    check_packs(&sn__gather_codes_class, &params, sizeof params, inputs, SN__GATHER_CODES_INPUTS,
                SN__BIT(SN__QUANTISE_X));
  }
}
