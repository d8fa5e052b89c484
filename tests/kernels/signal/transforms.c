#include "tests/reference/signal.h"
#include "tests/support/ledger.h"
#include "tests/support/test.h"

#include <math.h>

/* For samples within [-1, 1], whose bins are about sqrt(n) in size. */
static void expect_spectrum(sn_tensor *got, array want, int64_t n, bool inverse) {
  double size = inverse ? 1 / sqrt((double)n) : sqrt((double)n);
  expect_close(got, want, 0, (want.dtype == SN_F64 ? 2e-14 : 3e-6) * size);
}

static void check_dft(sn_dtype dtype, sn_shape shape, int axis, sn_dft_options options) {
  array x = array_random(dtype, shape, -1, 1);
  options.size = sizeof options;
  expect_spectrum(sn_dft(test_scope(), put(x), axis, &options), reference_dft(x, axis, &options),
                  options.length, options.inverse);
  test_end_scope();
}

/* Forward and inverse, with one side and both, from real and complex numbers. */
static void check_every_form(sn_dtype dtype, int64_t signals, int64_t n) {
  for (int form = 0; form < 8; form++) {
    sn_dft_options options = {.length = n, .inverse = form & 1, .one_sided = form & 2};
    int64_t samples = options.inverse && options.one_sided ? n / 2 + 1 : n;
    check_dft(dtype, SN_SHAPE(signals, samples, form & 4 ? 2 : 1), 1, options);
  }
}

TEST_EACH_ISA(dft_matches_for_every_short_length) {
  for (int64_t n = 1; n <= 50; n++) check_every_form(n % 3 ? SN_F32 : SN_F64, n < 20 ? 19 : 2, n);
}

TEST(dft_matches_for_large_radices_and_larger_primes) {
  static const int64_t lengths[] = {127, 131, 2 * 131, 2 * 7 * 13};
  for (size_t i = 0; i < COUNT_OF(lengths); i++) check_every_form(i % 2 ? SN_F32 : SN_F64, 2, lengths[i]);
}

TEST_EACH_ISA(dft_takes_any_axis_and_cuts_or_pads_it) {
  static const sn_dtype types[] = {SN_F32, SN_F32, SN_F64, SN_F16, SN_BF16};
  for (int round = 0; round < 80; round++) {
    sn_shape shape = random_shape(1, 3, round % 8 ? 1 : 0, 9);
    int axis = (int)random_int(0, shape.rank - 1);
    shape.dims[shape.rank++] = random_int(1, 2);
    int64_t n = round % 20 ? random_int(1, 14) : 137;
    check_dft(types[round % 5], shape, axis,
              (sn_dft_options){.length = n, .inverse = random_int(0, 1), .one_sided = random_int(0, 1)});
  }
}

/* A few impulses have a spectrum that is quick to write down, and that shows any misplaced sample or bin. */
TEST(dft_of_a_long_signal_matches_and_inverts) {
  static const int64_t lengths[] = {4096, 8192, 3 * 5 * 7 * 11 * 8, 127 * 127, 4099, 2 * 4099};
  for (size_t i = 0; i < COUNT_OF(lengths); i++) {
    int64_t n = lengths[i], bins = n / 2 + 1;
    sn_dtype dtype = i % 2 ? SN_F32 : SN_F64;
    array x = array_zeros(dtype, SN_SHAPE(2, n, 1)), want = array_zeros(dtype, SN_SHAPE(2, bins, 2));
    for (int impulse = 0; impulse < 8; impulse++) {
      int64_t row = impulse % 2, j = random_int(0, n - 1);
      x.data[row * n + j] += 1;
      for (int64_t k = 0; k < bins; k++) {
        double angle = -2 * M_PI * (double)(j * k % n) / (double)n;
        want.data[2 * (row * bins + k)] += cos(angle);
        want.data[2 * (row * bins + k) + 1] += sin(angle);
      }
    }
    sn_tensor *y = sn_dft(test_scope(), put(x), -2, SN_OPTIONS(sn_dft_options, .one_sided = true));
    expect_spectrum(y, want, 4, false);
    sn_dft_options back = {.size = sizeof back, .length = n, .inverse = true, .one_sided = true};
    expect_spectrum(sn_dft(test_scope(), y, 1, &back), x, 1, true);
    test_end_scope();
  }
}

TEST_EACH_ISA(stft_matches_with_and_without_a_window) {
  for (int round = 0; round < 40; round++) {
    int64_t n = round % 20 ? random_int(1, 48) : 131, step = random_int(1, n + 2);
    sn_dtype dtype = round % 4 ? SN_F32 : SN_F64;
    sn_shape shape =
        SN_SHAPE(random_int(1, 3), n + random_int(0, (n < 100 ? 20 : 2) * step), random_int(1, 2));
    array x = array_random(dtype, shape, -1, 1);
    array window = round % 3 ? array_random(dtype, SN_SHAPE(n), 0, 1) : NO_ARRAY;
    sn_stft_options options = {.size = sizeof options, .two_sided = random_int(0, 1)};
    sn_tensor *y = sn_stft(test_scope(), round % 7 ? put(x) : put_pending(x), put(window),
                           window.data && round % 2 ? 0 : n, step, &options);
    expect_spectrum(y, reference_stft(x, window, n, step, options.two_sided), n, false);
    test_end_scope();
  }
}

TEST_EACH_ISA(stft_keeps_a_nan_to_its_frames_and_real_bins_real) {
  array x = array_random(SN_F32, SN_SHAPE(1, 200), -1, 1);
  x.data[27] = NAN;
  array y = get(sn_stft(test_scope(), put(x), NULL, 20, 10, NULL));
  for (int64_t frame = 0; frame < 19; frame++) {
    const double *bins = y.data + frame * 22;
    for (int k = 0; k < 11; k++) ck_assert_int_eq(isnan(bins[2 * k]) != 0, frame == 1 || frame == 2);
    ck_assert(bins[1] == 0 && bins[21] == 0);
  }
}

TEST_EACH_ISA(short_frames_of_a_constant_keep_the_spectrum_of_the_rounded_window) {
  array x = array_zeros(SN_F32, SN_SHAPE(1, 20, 1)),
        window = get(sn_hann_window(test_scope(), SN_F32, 20, true));
  for (int64_t i = 0; i < x.count; i++) x.data[i] = 0.3F;
  expect_close(sn_stft(test_scope(), put(x), put(window), 0, 5, NULL),
               reference_stft(x, window, 20, 5, false), 1e-6, 1e-14);
}

static sn_tensor *long_and_short_transforms(void) {
  sn_tensor *x = put(array_random(SN_F32, SN_SHAPE(2, 9001), -1, 1));
  sn_tensor *frames = sn_stft(test_scope(), x, NULL, 400, 160, NULL);
  return sn_dft(test_scope(), sn_reshape(test_scope(), frames, SN_SHAPE(2, -1, 2)), 1,
                SN_OPTIONS(sn_dft_options, .length = 9001));
}

TEST(transforms_have_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(long_and_short_transforms);
}

static void filter_block(sn_runtime *runtime, int64_t frame_length) {
  static float samples[6000];
  sn_scope *s = sn_scope_begin(runtime, NULL);
  sn_tensor *window = sn_hann_window(s, SN_F32, frame_length, true);
  sn_tensor *bins = sn_stft(s, sn_upload(s, SN_F32, SN_SHAPE(1, 6000), samples), window, 0, 3000, NULL);
  sn_dft(s, bins, 2, SN_OPTIONS(sn_dft_options, .inverse = true, .one_sided = true));
  sn_mel_weights(s, SN_F32, 80, frame_length, 16000, 0, 8000);
  sn_fence *done = sn_scope_end(s);
  sn_runtime_drive(runtime, SN_FOREVER);
  ck_assert_int_eq(sn_fence_poll(done), SN_OK);
  sn_fence_release(done);
}

TEST(a_warm_workerless_runtime_transforms_without_allocating) {
  static const int64_t lengths[] = {400, 401, 4099};
  ledger counts = {0};
  sn_allocator hooks = ledger_hooks(&counts);
  sn_runtime *runtime =
      sn_runtime_create(SN_OPTIONS(sn_runtime_options, .workerless = true, .allocator = &hooks), NULL);
  for (size_t i = 0; i < COUNT_OF(lengths); i++) {
    for (int block = 0; block < 2; block++) filter_block(runtime, lengths[i]);
    long warm = counts.requests;
    for (int block = 0; block < 2; block++) filter_block(runtime, lengths[i]);
    ck_assert_int_eq(counts.requests, warm);
  }
  sn_runtime_destroy(runtime);
}

TEST(transforms_refuse_what_is_no_signal) {
  array x = array_zeros(SN_F32, SN_SHAPE(2, 8, 1));
  expect_error(sn_dft(test_scope(), put(array_zeros(SN_F32, SN_SHAPE(8, 3))), 0, NULL), SN_ERROR_SHAPE,
               "1 or 2");
  expect_error(sn_dft(test_scope(), put(array_zeros(SN_I32, x.shape)), 1, NULL), SN_ERROR_TYPE, "i32");
  expect_error(sn_dft(test_scope(), put(x), -1, NULL), SN_ERROR_ARGUMENT, "last axis");
  expect_error(sn_dft(test_scope(), put(x), 1, SN_OPTIONS(sn_dft_options, .length = INT64_MAX)),
               SN_ERROR_LIMIT, "length");
  expect_error(sn_stft(test_scope(), put(x), NULL, 9, 1, NULL), SN_ERROR_SHAPE, "too few");
  expect_error(sn_stft(test_scope(), put(x), NULL, 4, 0, NULL), SN_ERROR_ARGUMENT, "step");
  expect_error(sn_stft(test_scope(), put(x), put(array_zeros(SN_F32, SN_SHAPE(3))), 4, 1, NULL),
               SN_ERROR_SHAPE, "window");
}
