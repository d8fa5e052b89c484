/* The microkernels and their driver, on raw pointers. The values are small whole numbers, so sums are exact
 * in any order. */
#include "kernels/gemm/gemm.h"
#include "memory/shape.h"
#include "tests/support/test.h"

#include <stdlib.h>
#include <string.h>

#define EACH_ISA                                    \
  for (sn__isa isa = 0; isa < SN__ISA_COUNT; isa++) \
    if (sn__isa_available(isa))

enum { MARGIN = 3, UNTOUCHED = 12345, MAX_TAPS = 9 };

/* With no slack, so that a sanitizer sees any access past the end. */
static float *whole_numbers(int64_t count) {
  float *data = malloc((size_t)sn__max(count, 1) * sizeof(float));
  ck_assert_ptr_nonnull(data);
  for (int64_t i = 0; i < count; i++) data[i] = (float)random_int(-4, 4);
  return data;
}

typedef struct trial {
  int64_t rows, columns, tap_depth, taps;
  bool transposed_b, row_table, biased, residual, accumulates, clamps;
} trial;

static trial random_trial(int64_t rows, int64_t columns, int64_t tap_depth, int64_t taps) {
  const int64_t bits = random_int(0, 63);
  return (trial){rows,     columns,  tap_depth, taps,      bits & 1,
                 bits & 2, bits & 4, bits & 8,  bits & 16, bits & 32};
}

static float naive_element(const trial *t, const sn__gemm_task *task, const sn__gemm_source *b, int64_t i,
                           int64_t j) {
  const sn__epilogue *e = &task->epilogue;
  const float *row = task->a.data + (t->row_table ? task->a.row_offsets[i] : i * task->a.stride);
  float sum = e->bias ? e->bias[j] : 0;
  if (e->residual && (!e->residual_columns || j < e->residual_columns))
    sum += e->residual[i * e->residual_stride + j];
  for (int64_t tap = 0; tap < t->taps; tap++)
    for (int64_t k = 0; k < t->tap_depth; k++)
      sum += row[(t->taps > 1 ? task->a.tap_offsets[tap] : 0) + k] *
             b->data[(tap * t->tap_depth + k) * b->depth_stride + j * b->column_stride];
  return !t->clamps ? sum : sum < -9 ? -9 : sum > 20 ? 20 : sum;
}

static void check(sn__isa isa, trial t) {
  const int64_t depth = t.taps * t.tap_depth, a_stride = depth + MARGIN, c_stride = t.columns + MARGIN;
  const sn__gemm_layout layout = sn__gemm_layout_for(isa, depth, t.columns);
  float *a = whole_numbers(t.rows * a_stride - MARGIN), *b = whole_numbers(depth * t.columns);
  float *packed = whole_numbers(sn__gemm_packed_count(&layout)), *c = whole_numbers(t.rows * c_stride);
  float *bias = whole_numbers(t.columns), *residual = whole_numbers(t.rows * t.columns),
        *want = whole_numbers(t.rows * c_stride);
  int64_t *row_offsets = test_alloc((size_t)t.rows * sizeof(int64_t)), tap_offsets[MAX_TAPS];
  for (int64_t i = 0; i < t.rows; i++) row_offsets[i] = random_int(0, t.rows - 1) * a_stride;

  const sn__gemm_source whole = {b, t.transposed_b ? 1 : t.columns, t.transposed_b ? depth : 1};
  for (int64_t tap = 0; tap < t.taps; tap++) {
    tap_offsets[tap] = random_int(0, depth - t.tap_depth);
    const sn__gemm_source part = {b + tap * t.tap_depth * whole.depth_stride, whole.depth_stride,
                                  whole.column_stride, tap * t.tap_depth, t.tap_depth};
    sn__gemm_pack(&layout, packed, &part, 0, t.columns);
  }
  sn__gemm_task task = {
      .layout = &layout,
      .packed = packed,
      .rows = t.rows,
      .c = c,
      .c_stride = c_stride,
      .a = {a, a_stride, t.row_table ? row_offsets : NULL, t.taps > 1 ? tap_offsets : NULL, t.taps}};
  task.epilogue = (sn__epilogue){t.biased ? bias : NULL,
                                 t.accumulates ? c
                                 : t.residual  ? residual
                                               : NULL,
                                 t.accumulates ? c_stride : t.columns,
                                 {t.clamps ? SN_UNARY_CLIP : SN_UNARY_IDENTITY, -9, 20}};
  if (!random_int(0, 3)) task.epilogue.residual_columns = random_int(1, t.columns);
  for (int64_t i = 0; i < t.rows * c_stride; i++) {
    if (i % c_stride >= t.columns)
      want[i] = c[i] = UNTOUCHED;
    else
      want[i] = naive_element(&t, &task, &whole, i / c_stride, i % c_stride);
  }

  task.end = random_int(0, t.columns / layout.panel) * layout.panel;
  sn__gemm(&task);
  task.begin = task.end;
  task.end = t.columns;
  sn__gemm(&task);
  for (int64_t i = 0; i < t.rows * c_stride; i++)
    if (c[i] != want[i])
      ck_abort_msg("%s, %d x %d taps of %d x %d: [%d][%d] is %g, not %g", sn__isa_name(isa), (int)t.rows,
                   (int)t.taps, (int)t.tap_depth, (int)t.columns, (int)(i / c_stride), (int)(i % c_stride),
                   c[i], want[i]);
  float *const all[] = {a, b, packed, c, bias, residual, want};
  for (size_t i = 0; i < COUNT_OF(all); i++) free(all[i]);
}

TEST(every_tile_and_remainder_is_exact) {
  EACH_ISA for (int64_t rows = 1; rows <= 17; rows++) for (int64_t columns = 1; columns <= 100; columns++)
      check(isa, random_trial(rows, columns, random_int(0, 6), random_int(1, 3)));
}

TEST(sums_continue_over_blocks_of_depth) {
  EACH_ISA for (int round = 0; round < 8; round++) {
    check(isa, random_trial(random_int(1, 9), random_int(1, 140), random_int(380, 900), random_int(1, 2)));
    check(isa, random_trial(random_int(1, 9), random_int(1, 140), random_int(40, 200), MAX_TAPS));
  }
}

TEST(many_rows_are_cut_into_blocks) {
  EACH_ISA {
    for (int round = 0; round < 4; round++)
      check(isa, random_trial(random_int(49, 200), random_int(1, 70), 5, random_int(1, 3)));
    check(isa, random_trial(150, 260, 65, 1));
  }
}

TEST(few_rows_span_several_panels) {
  EACH_ISA for (int round = 0; round < 60; round++)
      check(isa, random_trial(1 + round % 3, random_int(30, 700), random_int(1, round % 4 ? 9 : 500),
                              random_int(1, 2)));
}

TEST(the_epilogue_alone_keeps_to_its_columns) {
  enum { ROWS = 3, STRIDE = 45, BEGIN = 2 };
  EACH_ISA for (int64_t end = BEGIN; end <= STRIDE; end++) {
    float *c = whole_numbers(ROWS * STRIDE), *operands = whole_numbers((ROWS + 2) * STRIDE),
          before[ROWS * STRIDE];
    const sn__epilogue e = {operands,
                            operands + 2 * STRIDE,
                            STRIDE,
                            {end % 2 ? SN_UNARY_RELU : SN_UNARY_IDENTITY},
                            end % 2 ? NULL : operands + STRIDE,
                            .residual_columns = end % 3 ? STRIDE : 21};
    memcpy(before, c, sizeof before);
    sn__epilogue_apply(isa, &e, c, STRIDE, ROWS, BEGIN, end);
    for (int i = 0; i < ROWS * STRIDE; i++) {
      const int j = i % STRIDE;
      const float sum = before[i] + e.bias[j] + (j < e.residual_columns ? e.residual[i] : 0),
                  slope = e.slope ? e.slope[j] : 0;
      if (c[i] != (j < BEGIN || j >= end ? before[i] : sum < 0 ? sum * slope : sum))
        ck_abort_msg("element %d is %g", i, c[i]);
    }
    free(c);
    free(operands);
  }
}
