#include "tests/kernels/index/cases.h"

#include <math.h>

/* Mostly the op's identity, where many updates to one place would otherwise overflow or round. */
static array random_updates(sn_dtype dtype, sn_shape shape, sn_scatter_op op) {
  array updates = random_values(dtype, shape);
  if (op != SN_SCATTER_ADD && op != SN_SCATTER_MUL) return updates;
  for (int64_t i = 0; i < updates.count; i++) updates.data[i] = op == SN_SCATTER_MUL;
  for (int i = 0; i < 4 && updates.count; i++)
    updates.data[random_int(0, updates.count - 1)] = dtype == SN_BOOL ? op == SN_SCATTER_ADD : 2;
  return updates;
}

static array random_data(sn_scatter_op op) {
  sn_dtype dtype = random_type();
  sn_shape shape = filled_shape(1, 5, 3000);
  bool grows = op == SN_SCATTER_ADD || op == SN_SCATTER_MUL;
  array x = random_values(dtype, shape);
  for (int64_t i = 0; i < x.count && grows; i++) x.data[i] = fmod(floor(x.data[i]), 7);
  return x;
}

TEST_EACH_ISA(element_scatters_match_the_reference) {
  for (int round = 0; round < 200; round++) {
    sn_scatter_op op = (sn_scatter_op)(round % 5);
    array x = random_data(op);
    int axis = (int)random_int(0, x.shape.rank - 1);
    array indices = random_element_indices(x.shape, axis),
          updates = random_updates(x.dtype, indices.shape, op);
    expect_equal(sn_scatter_elements(test_scope(), put(x), put(indices), put_somehow(updates),
                                     either_end(axis, x.shape.rank), op),
                 naive_scatter_elements(x, indices, updates, axis, op));
    test_end_scope();
  }
}

TEST_EACH_ISA(tuple_scatters_match_the_reference) {
  for (int round = 0; round < 200; round++) {
    sn_scatter_op op = (sn_scatter_op)(round % 5);
    array x = random_data(op), indices = random_tuples(x.shape, 0, 5000);
    array updates = random_updates(x.dtype, naive_gather_nd(x, indices, 0).shape, op);
    expect_equal(sn_scatter_nd(test_scope(), put_somehow(x), put(indices), put(updates), op),
                 naive_scatter_nd(x, indices, updates, op));
    test_end_scope();
  }
}

TEST(updates_apply_in_order_across_bands_and_pieces) {
  array x = array_zeros(SN_F32, SN_SHAPE(3, 1100));
  array indices = random_indices(SN_SHAPE(3, 90000), &x.shape.dims[1], 1),
        updates = array_ramp(SN_F32, indices.shape);
  array rows = random_indices(SN_SHAPE(500, 1), x.shape.dims, 1),
        wide = array_ramp(SN_F32, SN_SHAPE(500, 1100));
  for (sn_scatter_op op = SN_SCATTER_SET; op <= SN_SCATTER_ADD; op++) {
    double rtol = op == SN_SCATTER_ADD ? 1e-5 : 0;
    expect_close(sn_scatter_elements(test_scope(), put(x), put(indices), put(updates), 1, op),
                 naive_scatter_elements(x, indices, updates, 1, op), rtol, 0);
    expect_close(sn_scatter_nd(test_scope(), put(x), put(rows), put(wide), op),
                 naive_scatter_nd(x, rows, wide, op), rtol, 0);
  }
}

static sn_tensor *sum_into_a_few_places(void) {
  array x = array_zeros(SN_F32, SN_SHAPE(40, 7)),
        indices = random_indices(SN_SHAPE(40, 2000), &x.shape.dims[1], 1);
  return sn_scatter_elements(test_scope(), put(x), put(indices),
                             put(array_random(SN_F32, indices.shape, -1, 1)), 1, SN_SCATTER_ADD);
}

TEST(a_scatter_gives_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(sum_into_a_few_places);
}

/* Applies each update to the element of x that is beside it. */
static sn_tensor *pairwise(array x, array updates, sn_scatter_op op) {
  return sn_scatter_elements(test_scope(), put(x), put(array_ramp(SN_I64, x.shape)), put(updates), 0, op);
}

TEST(scatters_pass_nans_on_respect_signs_and_wrap) {
  sn_shape three = SN_SHAPE(3), one = SN_SHAPE(1);
  array x = ARRAY(SN_F32, three, NAN, 1, INFINITY), updates = ARRAY(SN_F32, three, 1, NAN, -INFINITY);
  expect_equal(pairwise(x, updates, SN_SCATTER_MIN), ARRAY(SN_F32, three, NAN, NAN, -INFINITY));
  expect_equal(pairwise(x, updates, SN_SCATTER_MAX), ARRAY(SN_F32, three, NAN, NAN, INFINITY));
  for (sn_dtype dtype = SN_I8; dtype <= SN_I64; dtype++) {
    expect_equal(pairwise(ARRAY(dtype, one, 1), ARRAY(dtype, one, -1), SN_SCATTER_MIN),
                 ARRAY(dtype, one, -1));
    expect_equal(pairwise(ARRAY(dtype, one, -1), ARRAY(dtype, one, 1), SN_SCATTER_MAX), ARRAY(dtype, one, 1));
  }
  expect_equal(pairwise(ARRAY(SN_U16, one, 65535), ARRAY(SN_U16, one, 65535), SN_SCATTER_MUL),
               ARRAY(SN_U16, one, 1));
  expect_equal(pairwise(ARRAY(SN_I32, one, INT32_MAX), ARRAY(SN_I32, one, 1), SN_SCATTER_ADD),
               ARRAY(SN_I32, one, INT32_MIN));
}

TEST(a_scatter_can_update_its_input) {
  sn_tensor *x = put(ARRAY(SN_F32, SN_SHAPE(3), 1, 2, 3)),
            *indices = put(ARRAY(SN_I64, SN_SHAPE(3), 2, 2, 0));
  sn_scatter_elements(sn_into(test_scope(), x), x, indices, x, 0, SN_SCATTER_ADD);
  expect_equal(x, ARRAY(SN_F32, SN_SHAPE(3), 4, 2, 6));
}

static sn_tensor *scatter_row(array x, double row, array updates, sn_scatter_op op) {
  return sn_scatter_nd(test_scope(), put(x), put(ARRAY(SN_I64, SN_SHAPE(1), row)), put(updates), op);
}

TEST(bad_scatters_are_explained) {
  array x = array_ramp(SN_F32, SN_SHAPE(2, 3)), row = array_ramp(SN_F32, SN_SHAPE(3));
  expect_error(scatter_row(x, 2, row, SN_SCATTER_SET), SN_ERROR_RANGE, "index 2 is out of range for axis 0");
  expect_error(scatter_row(array_zeros(SN_F32, SN_SHAPE(0, 3)), 0, row, SN_SCATTER_SET), SN_ERROR_RANGE,
               "x is empty");
  expect_error(scatter_row(x, 0, x, SN_SCATTER_SET), SN_ERROR_SHAPE, "updates should be 3, and is 2x3");
  expect_error(scatter_row(x, 0, array_ramp(SN_F16, row.shape), SN_SCATTER_ADD), SN_ERROR_TYPE,
               "updates is f16");
  expect_error(scatter_row(x, 0, row, (sn_scatter_op)6), SN_ERROR_ARGUMENT, "6 is not");
}

TEST(a_mean_includes_the_element_and_rounds_integers_down_without_overflow) {
  sn_scope *s = test_scope();
  sn_tensor *places = put(ARRAY(SN_I64, SN_SHAPE(3), 0, -1, 0));
  expect_equal(sn_scatter_elements(s, put(ARRAY(SN_F16, SN_SHAPE(3), 60000, 7, 1)), places,
                                   put(ARRAY(SN_F16, SN_SHAPE(3), 60000, 2, 30000)), 0, SN_SCATTER_MEAN),
               ARRAY(SN_F16, SN_SHAPE(3), 50000, 7, 1.5));
  expect_equal(sn_scatter_nd(s, put(ARRAY(SN_I64, SN_SHAPE(3), -0x1p63, 7, -1)),
                             sn_unsqueeze(s, places, SN_AXES(1)),
                             put(ARRAY(SN_I64, SN_SHAPE(3), -0x1p63, -2, -0x1p63)), SN_SCATTER_MEAN),
               ARRAY(SN_I64, SN_SHAPE(3), -0x1p63, 7, -2));
  sn_tensor *flags = put(array_zeros(SN_BOOL, SN_SHAPE(3)));
  expect_error(sn_scatter_elements(s, flags, places, flags, 0, SN_SCATTER_MEAN), SN_ERROR_TYPE, "bool");
}
