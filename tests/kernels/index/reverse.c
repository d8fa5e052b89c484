#include "tests/support/test.h"

TEST(reverse_sequence_turns_the_start_of_each_sequence) {
  for (int round = 0; round < 40; round++) {
    sn_shape shape = round < 2 ? SN_SHAPE(3, 2, 5000) : random_shape(2, 3, round % 8 ? 1 : 0, 20);
    int time_axis = round % 2;
    array x = array_random(round % 3 ? SN_F32 : SN_U8, shape, 0, 200), want = array_zeros(x.dtype, shape);
    array lengths = array_zeros(round % 5 ? SN_I64 : SN_I32, SN_SHAPE(shape.dims[!time_axis]));
    for (int64_t i = 0; i < lengths.count; i++)
      lengths.data[i] = (double)random_int(0, shape.dims[time_axis]);
    for (int64_t i = 0; i < x.count; i++) {
      int64_t at[SN_MAX_RANK];
      array_coordinates(&shape, i, at);
      int64_t length = (int64_t)lengths.data[at[!time_axis]];
      if (at[time_axis] < length) at[time_axis] = length - 1 - at[time_axis];
      want.data[i] = x.data[array_index(&shape, at)];
    }
    expect_equal(sn_reverse_sequence(test_scope(), put(x), put(lengths), time_axis), want);
    test_end_scope();
  }
}

TEST(reverse_sequence_refuses_bad_lengths) {
  array x = array_zeros(SN_F32, SN_SHAPE(3, 2));
  expect_error(sn_reverse_sequence(test_scope(), put(x), put(ARRAY(SN_I64, SN_SHAPE(2), 1, 4)), 0),
               SN_ERROR_RANGE, "length 4");
  expect_error(sn_reverse_sequence(test_scope(), put(x), put(ARRAY(SN_I64, SN_SHAPE(2), 1, 1)), 1),
               SN_ERROR_SHAPE, "one length");
}
