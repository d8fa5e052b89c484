#include "tests/support/test.h"

TEST(windows_are_periodic_or_symmetric) {
  sn_scope *s = test_scope();
  expect_close(sn_hann_window(s, SN_F32, 4, true), ARRAY(SN_F32, SN_SHAPE(4), 0, 0.5, 1, 0.5), 1e-7, 0);
  expect_close(sn_hamming_window(s, SN_F64, 5, false), ARRAY(SN_F64, SN_SHAPE(5), 0.08, 0.54, 1, 0.54, 0.08),
               1e-14, 0);
  expect_close(sn_blackman_window(s, SN_F16, 4, true), ARRAY(SN_F16, SN_SHAPE(4), 0, 0.34, 1, 0.34), 0, 0);
  expect_equal(sn_hann_window(s, SN_I32, 1, false), ARRAY(SN_I32, SN_SHAPE(1), 1));
  array wide = get(sn_blackman_window(s, SN_F64, 1001, false));
  for (int i = 0; i < 500; i++)
    ck_assert(wide.data[i] == wide.data[1000 - i] && wide.data[i] < wide.data[i + 1]);
  expect_error(sn_hann_window(s, SN_F32, -1, true), SN_ERROR_SHAPE, "-1");
}

/* The corners are at 0, 427, 1114 and 2220 Hz, which are bins 0, 0, 2 and 4. */
TEST(mel_weights_are_triangles_between_whole_bins) {
  expect_equal(sn_mel_weights(test_scope(), SN_F32, 2, 16, 8000, 0, 4000),
               ARRAY(SN_F32, SN_SHAPE(9, 2), 1, 0, 0.5, 0.5, 0, 1, 0, 0.5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
  expect_error(sn_mel_weights(test_scope(), SN_F32, 2, 16, 8000, 500, 100), SN_ERROR_ARGUMENT, "Hz");
  expect_error(sn_mel_weights(test_scope(), SN_F32, 2, 16, 8000, 0, 0), SN_ERROR_ARGUMENT, "0 to 0 Hz");
  expect_error(sn_mel_weights(test_scope(), SN_F32, 2, 16, 0, 0, 100), SN_ERROR_ARGUMENT, "sample rate");
}
