#include "tests/reference/select.h"
#include "tests/support/test.h"

#include <math.h>

#define SUPPRESSION(...) SN_OPTIONS(sn_non_max_suppression_options, __VA_ARGS__)

/* Small whole numbers, so that areas are exact and no overlap is within rounding of a threshold in eighths
 * without being equal to it. Some boxes are flipped, and some have no area. */
static array random_boxes(sn_dtype dtype, int64_t images, int64_t count, sn_box_format format) {
  array boxes = array_zeros(dtype, SN_SHAPE(images, count, 4));
  for (int64_t i = 0; i < boxes.count; i++) {
    if (i % 4 < 2)
      boxes.data[i] = (double)random_int(-12, 12);
    else
      boxes.data[i] = (double)random_int(-2, 12) + (format == SN_BOX_CORNERS ? boxes.data[i - 2] : 0);
  }
  return boxes;
}

static array random_scores(sn_dtype dtype, sn_shape shape) {
  const double specials[] = {NAN, INFINITY, -INFINITY, 0.5, 0.5, 0.25};
  array scores = array_random(dtype, shape, -0.2, 1);
  for (int64_t i = 0; i < scores.count; i++)
    if (random_int(0, 7) == 0) scores.data[i] = specials[random_int(0, COUNT_OF(specials) - 1)];
  return scores;
}

TEST_EACH_ISA(non_max_suppression_matches_the_reference) {
  for (int round = 0; round < 150; round++) {
    sn_non_max_suppression_options o = {sizeof o, round % 3 ? 0 : random_int(1, 20),
                                        (sn_box_format)random_int(0, 1)};
    sn_shape shape = random_shape(3, 3, round % 10 ? 1 : 0, 3);
    shape.dims[2] *= random_int(1, 50);
    array boxes = random_boxes(round % 7 ? SN_F32 : SN_F16, shape.dims[0], shape.dims[2], o.box_format);
    array scores = random_scores(round % 5 ? SN_F32 : SN_BF16, shape);
    float iou = (float)random_int(0, 8) / 8, score = (float[]){-INFINITY, 0, 0.5F, 0.96875F}[round % 4];
    expect_equal(sn_non_max_suppression(test_scope(), put(boxes), put(scores), iou, score, &o),
                 naive_non_max_suppression(boxes, scores, iou, score, &o));
    test_end_scope();
  }
}

TEST(non_max_suppression_resumes_over_many_rounds) {
  enum { BOXES = 5000 };
  array boxes = array_zeros(SN_F32, SN_SHAPE(1, BOXES, 4)),
        scores = array_zeros(SN_F32, SN_SHAPE(1, 2, BOXES));
  /* Each place has two boxes, of which the first class prefers the earlier. The second class admits one box.
   */
  array want = array_zeros(SN_I64, SN_SHAPE(BOXES / 2 + 1, 3));
  for (int i = 0; i < BOXES; i++) {
    const int place = i % (BOXES / 2);
    for (int corner = 0; corner < 4; corner++) boxes.data[4 * i + corner] = 2 * place + (corner >= 2);
    scores.data[i] = BOXES - i;
    want.data[3 * place + 2] = place;
  }
  scores.data[BOXES + 7] = 1;
  want.data[want.count - 2] = 1;
  want.data[want.count - 1] = 7;
  expect_equal(sn_non_max_suppression(test_scope(), put(boxes), put(scores), 0.5F, 0, NULL), want);
}

TEST(a_class_of_many_boxes_is_ranked_in_parts) {
  enum { BOXES = 40000, EVERY = 97 };
  const array boxes = random_boxes(SN_F32, 1, BOXES, SN_BOX_CORNERS);
  const array few = random_scores(SN_F32, SN_SHAPE(2 * BOXES / EVERY)),
              scores = array_zeros(SN_F32, SN_SHAPE(1, 2, BOXES));
  for (int64_t i = 0; i < few.count; i++) scores.data[i * EVERY] = few.data[i];
  const sn_non_max_suppression_options o = {.size = sizeof o};
  expect_equal(sn_non_max_suppression(test_scope(), put(boxes), put(scores), 0.5F, 0, &o),
               naive_non_max_suppression(boxes, scores, 0.5F, 0, &o));
}

TEST_EACH_ISA(a_box_with_a_nan_overlaps_nothing) {
  array boxes = ARRAY(SN_F32, SN_SHAPE(1, 4, 4), NAN, 0, 2, 2, 0, 0, 2, 2, 0, 0, 2, NAN, 0, 0, 2, 2);
  sn_tensor *scores = put(ARRAY(SN_F32, SN_SHAPE(1, 1, 4), 4, 3, 2, 1));
  expect_equal(sn_non_max_suppression(test_scope(), put_pending(boxes), scores, 0.5F, 0, NULL),
               ARRAY(SN_I64, SN_SHAPE(3, 3), 0, 0, 0, 0, 0, 1, 0, 0, 2));
}

static sn_tensor *suppress(sn_shape boxes, sn_shape scores, float iou, float score,
                           const sn_non_max_suppression_options *o) {
  return sn_non_max_suppression(test_scope(), put(array_zeros(SN_F32, boxes)),
                                put(array_zeros(SN_F32, scores)), iou, score, o);
}

TEST(non_max_suppression_is_empty_where_nothing_is_selected) {
  array empty = array_zeros(SN_I64, SN_SHAPE(0, 3));
  expect_equal(suppress(SN_SHAPE(1, 2, 4), SN_SHAPE(1, 3, 2), 0.5F, 0, NULL), empty);
  expect_equal(suppress(SN_SHAPE(1, 0, 4), SN_SHAPE(1, (int64_t)1 << 40, 0), 0.5F, 0, NULL), empty);
}

TEST(non_max_suppression_refuses_what_makes_no_sense) {
  sn_shape boxes = SN_SHAPE(1, 2, 4), scores = SN_SHAPE(1, 3, 2);
  expect_error(suppress(SN_SHAPE(2, 4), scores, 0, 0, NULL), SN_ERROR_SHAPE, "boxes is 2x4");
  expect_error(suppress(boxes, SN_SHAPE(1, 2, 3), 0, 0, NULL), SN_ERROR_SHAPE, "1 x classes x 2");
  expect_error(suppress(boxes, scores, 1.5F, 0, NULL), SN_ERROR_ARGUMENT, "IoU threshold 1.5");
  expect_error(suppress(boxes, scores, 0, NAN, NULL), SN_ERROR_ARGUMENT, "score threshold");
  expect_error(suppress(boxes, scores, 0, 0, SUPPRESSION(.box_format = 2)), SN_ERROR_ARGUMENT, "box format");
  expect_error(suppress(boxes, scores, 0, 0, SUPPRESSION(.max_per_class = -1)), SN_ERROR_ARGUMENT,
               "negative");
}

static sn_tensor *suppress_many_classes(void) {
  sn_tensor *boxes = put(random_boxes(SN_F32, 2, 500, SN_BOX_CORNERS));
  return sn_non_max_suppression(test_scope(), boxes, put(random_scores(SN_F32, SN_SHAPE(2, 20, 500))), 0.4F,
                                0, NULL);
}

TEST(non_max_suppression_gives_the_same_bits_on_any_threads) {
  expect_same_bits_on_any_threads(suppress_many_classes);
}
