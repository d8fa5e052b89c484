/* The integer microkernel and its packing, on raw pointers. */
#include "kernels/ops/quantised/panels.h"
#include "memory/runtime.h"
#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 13, MOST_TAPS = 3, C_STRIDE = SN__IGEMM_WIDEST_PANEL + 16, UNTOUCHED = 0x5a5a5a5a };

static uint8_t *extreme_bytes(int64_t count) {
  static const uint8_t ends[] = {0, 127, 128, 255};
  uint8_t *bytes = test_alloc((size_t)count + 1);
  for (int64_t i = 0; i < count; i++) {
    const int64_t choice = random_int(0, 511);
    bytes[i] = choice < 256 ? (uint8_t)choice : ends[choice % 4];
  }
  return bytes;
}

static int signed_code(const sn__panels *panels, uint8_t code) {
  return panels->is_signed ? (int8_t)code : code - 128;
}

/* B as [tap][depth][column]. For small codes, the second of a pair is moved just far enough. */
static uint8_t *weights(const sn__panels *p) {
  const int64_t count = p->taps * p->depth * p->columns;
  uint8_t *b = extreme_bytes(count);
  for (int64_t i = 0; p->is_small && i < count; i++) {
    if (i / p->columns % p->depth % 2 == 0) continue;
    while (!sn__is_small_pair(signed_code(p, b[i - p->columns]), signed_code(p, b[i])))
      b[i] = (uint8_t)(signed_code(p, b[i]) > 0 ? b[i] - 1 : b[i] + 1);
  }
  return b;
}

static void check_panel(const sn__panels *p, int64_t rows, bool uses_tables) {
  const sn__igemm_kernels *kernels = sn__panels_kernels(p);
  const int64_t depth = sn__panels_depth(p), stride = MOST_TAPS * depth + 5;
  const bool a_is_signed = random_int(0, 1);
  const uint8_t *a = extreme_bytes(rows * stride), *b = weights(p);
  void *staged = test_alloc((size_t)(rows * stride * kernels->a_bytes));
  kernels->stage(staged, a, rows * stride, a_is_signed);
  void *packed = test_alloc((size_t)sn__panels_bytes(p));
  const sn__code_strides strides = {.tap = p->depth * p->columns, .depth = p->columns, .column = 1};
  sn__panel_pack(p, packed, b, strides, 0);
  const sn__panel panel = sn__panel_at(p, packed, 0);

  int64_t row_offsets[MOST_ROWS], tap_offsets[MOST_TAPS] = {0};
  for (int64_t i = 0; i < rows; i++) row_offsets[i] = (uses_tables ? random_int(0, rows - 1) : i) * stride;
  for (int64_t t = 0; uses_tables && t < p->taps; t++) tap_offsets[t] = random_int(0, stride - depth);
  int32_t initial[C_STRIDE], c[MOST_ROWS + 1][C_STRIDE];
  memset(c, UNTOUCHED & 0xff, sizeof c);
  for (int j = 0; j < C_STRIDE; j++) initial[j] = uses_tables ? INT32_MAX - j : 0;
  kernels->multiply(&(sn__igemm_block){
      .rows = rows,
      .columns = p->columns,
      .depth = depth,
      .a = {staged, stride, uses_tables ? row_offsets : NULL, uses_tables ? tap_offsets : NULL, p->taps},
      .b = panel.codes,
      .initial = uses_tables ? initial : NULL,
      .c = c[0],
      .c_stride = C_STRIDE});

  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0; j < p->columns; j++) {
      uint32_t want = (uint32_t)initial[j];
      int32_t column_sum = 0;
      for (int64_t k = 0; k < p->taps * p->depth; k++) {
        const uint8_t code =
            a[row_offsets[i] + tap_offsets[k / p->depth] + k % p->depth] ^ (a_is_signed ? 128 : 0);
        want += (uint32_t)((code - kernels->a_shift) * signed_code(p, b[k * p->columns + j]));
        column_sum += signed_code(p, b[k * p->columns + j]);
      }
      if ((uint32_t)c[i][j] != want || panel.sums[j] != column_sum)
        ck_abort_msg("set %d, small %d: [%d][%d] of %d x %d is %d, not %d", p->isa, p->is_small, (int)i,
                     (int)j, (int)rows, (int)p->columns, c[i][j], (int32_t)want);
    }
  }
  ck_assert(c[rows][0] == UNTOUCHED && c[0][sn__round_up(p->columns, kernels->lanes)] == UNTOUCHED);
  uint8_t *again = test_alloc((size_t)(p->taps * strides.tap) + 1);
  sn__panel_unpack(p, packed, again, strides, 0);
  ck_assert_mem_eq(again, b, (size_t)(p->taps * strides.tap));
}

static void check_every_tile(sn__integer_isa isa, bool is_small) {
  const sn__igemm_kernels *kernels = sn__igemm_kernels_for(isa);
  for (int64_t rows = 1; rows <= MOST_ROWS; rows++) {
    for (int64_t whole = kernels->lanes; whole <= kernels->panel; whole += kernels->lanes) {
      for (int uses_tables = 0; uses_tables < 2; uses_tables++) {
        const sn__panels panels = {.taps = uses_tables ? random_int(1, MOST_TAPS) : 1,
                                   .depth = random_int(0, 21),
                                   .columns = whole - (uses_tables ? 0 : random_int(0, kernels->lanes - 1)),
                                   .isa = (int32_t)isa,
                                   .is_signed = (int16_t)random_int(0, 1),
                                   .is_small = is_small};
        check_panel(&panels, rows, uses_tables);
      }
    }
  }
}

TEST(every_tile_is_exact_for_the_extreme_codes) {
  for (int isa = 0; isa < SN__INTEGER_ISA_COUNT; isa++) {
    if (!sn__integer_isa_available((sn__integer_isa)isa)) continue;
    check_every_tile((sn__integer_isa)isa, false);
    if (sn__igemm_kernels_for((sn__integer_isa)isa)->for_small_codes)
      check_every_tile((sn__integer_isa)isa, true);
  }
}

static int integer_isa_named(const char *base, const char *suffix) {
  char name[32];
  snprintf(name, sizeof name, "%s%s", base, suffix);
  sn_runtime *runtime = sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 1, .isa = name), NULL);
  if (!runtime) return -1;
  const int isa = runtime->integer_isa;
  sn_runtime_destroy(runtime);
  return isa;
}

/* A run under an emulator sets SENNET_TEST_DOTS to the number of sets with dot products that it is there for.
 */
TEST(a_suffix_turns_dot_products_on_or_off) {
  int found = 0;
  for (sn__isa isa = 0; isa < SN__ISA_COUNT; isa++) {
    if (!sn__isa_available(isa)) continue;
    const int extended = (int)sn__isa_with_dots(isa);
    found += extended != (int)isa;
    ck_assert_int_eq(integer_isa_named(sn__isa_name(isa), "-dot"), isa);
    ck_assert_int_eq(integer_isa_named(sn__isa_name(isa), "+dot"), extended == (int)isa ? -1 : extended);
    ck_assert_int_eq(integer_isa_named(sn__isa_name(isa), ""), extended);
    ck_assert_int_eq(integer_isa_named(sn__isa_name(isa), "+other"), -1);
  }
  const char *expected = getenv("SENNET_TEST_DOTS");
  if (expected) ck_assert_int_eq(found, strtol(expected, NULL, 10));
}
