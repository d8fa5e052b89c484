#include "tests/kernels/transformer/operands.h"

static array numbers(sn_dtype dtype, sn_shape shape) {
  return array_random(dtype, shape, 0, 100);
}

TEST(appending_is_a_concat) {
  const sn_dtype types[] = {SN_F32, SN_I64, SN_F16, SN_U8};
  for (int round = 0; round < 60; round++) {
    sn_shape shape = random_shape(1, 4, round % 8 != 0, 4);
    const int axis = (int)random_int(0, shape.rank - 1);
    if (round % 20 == 1) shape.dims[axis] = 40000 / sn_shape_count(shape) * shape.dims[axis];
    array want = numbers(types[round % COUNT_OF(types)], shape);
    sn_tensor *cache = put(want);
    for (int step = 0; step < 3; step++) {
      shape.dims[axis] = random_int(0, 3);
      const array tokens = numbers(want.dtype, shape);
      cache = sn_cache_append(test_scope(), cache, put(tokens), step % 2 ? axis : axis - shape.rank);
      want = joined(want, tokens, axis);
    }
    expect_equal(cache, want);
    test_end_scope();
  }
}

TEST(two_branches_of_a_cache_leave_it_and_each_other_alone) {
  const sn_shape token = SN_SHAPE(2, 2, 1, 16);
  const array first = uniform(SN_SHAPE(2, 2, 5, 16)), second = uniform(token),
              stem = joined(first, second, 2);
  const array tips[] = {uniform(token), uniform(token)}, q = uniform(token);
  sn_tensor *shared = sn_cache_append(test_scope(), put(first), put(second), 2), *branches[2];
  for (int i = 0; i < 2; i++) branches[i] = sn_cache_append(test_scope(), shared, put(tips[i]), 2);
  for (int i = 0; i < 2; i++) {
    const array want = joined(stem, tips[i], 2);
    expect_close(sn_causal_attention(test_scope(), put(q), branches[i], branches[i], NULL),
                 reference_attention(q, want, want, (attention_rules){0}), 1e-5, 1e-5);
    expect_equal(branches[i], want);
  }
  expect_equal(shared, stem);
}

TEST(writing_into_a_cache_matches_the_reference) {
  for (int round = 0; round < 60; round++) {
    sn_shape shape = round % 20 ? random_shape(2, 4, 1, 5) : SN_SHAPE(2, 3, 9000);
    const int axis = (int)random_int(1, shape.rank - 1);
    const bool wraps = round % 3 == 0;
    const array past = numbers(round % 2 ? SN_F16 : SN_I64, shape);
    const int64_t room = shape.dims[axis];
    shape.dims[axis] = random_int(0, room);
    const array tokens = numbers(past.dtype, shape);
    const int64_t last = wraps ? 3 * room : room - shape.dims[axis];
    const array starts =
        round % 7 ? array_random(SN_I64, SN_SHAPE(shape.dims[0]), 0, (double)last) : NO_ARRAY;
    expect_equal(sn_cache_write(test_scope(), put(past), put(tokens), put(starts), axis, wraps),
                 reference_cache_write(past, tokens, starts, axis));
    test_end_scope();
  }
}

static sn_tensor *write_at(sn_shape tokens, double start, int axis) {
  return sn_cache_write(test_scope(), put(uniform(SN_SHAPE(1, 4, 2))), put(uniform(tokens)),
                        put(ARRAY(SN_I64, SN_SHAPE(1), start)), axis, false);
}

TEST(caches_name_what_does_not_fit) {
  expect_error(write_at(SN_SHAPE(1, 2, 2), 3, 1), SN_ERROR_RANGE,
               "2 tokens from 3 on do not fit in a cache of 4");
  expect_error(write_at(SN_SHAPE(1, 2, 2), -1, 1), SN_ERROR_RANGE, "from -1 on");
  expect_error(write_at(SN_SHAPE(1, 5, 2), 0, 1), SN_ERROR_SHAPE, "5 tokens do not fit");
  expect_error(write_at(SN_SHAPE(1, 4, 2), 0, 0), SN_ERROR_ARGUMENT, "axis 0 is the batch");
  expect_error(write_at(SN_SHAPE(1, 2, 3), 0, 1), SN_ERROR_SHAPE, "may differ only along axis 1");
  expect_error(sn_cache_append(test_scope(), put(uniform(SN_SHAPE(2))), put(numbers(SN_F16, SN_SHAPE(2))), 0),
               SN_ERROR_TYPE, "cache_append: tokens is f16, but past is f32");
}
