#include "kernels/ops/quantised/matrix.h"

#include <string.h>

enum {
  /* An outlier costs each row about what small codes save over this much depth of a panel. */
  DEPTH_PER_OUTLIER = 12,
  /* Tiny codes save less again, and pay only with this many times fewer outliers. */
  TINY_OUTLIER_DIVISOR = 3,
  /* A row or two are bound by fetching the codes, which takes as long as this many rows' products. */
  FETCH_ROWS = 2,
  ALIGNMENT = 64
};

typedef struct outlier {
  uint16_t depth;
  uint8_t column;
  int8_t code;
} outlier;

/* After a matrix's panels comes one of these for each, and then room for each one's outliers. They lie
 * together, since a product with one row would otherwise wait for each. */
typedef struct panel_form {
  int16_t outliers; /* -1 for a panel that is packed for the ordinary kernels */
  int16_t is_tiny;
} panel_form;

static int64_t panel_count(const sn__code_matrices *m) {
  return sn__ceil_div(m->panels.columns, sn__panels_kernels(&m->panels)->panel);
}

static panel_form form_of(const sn__code_matrices *m, const void *packed, int64_t panel) {
  if (m->most_outliers < 0) return (panel_form){.outliers = -1};
  return ((const panel_form *)(const void *)((const char *)packed + m->panels_bytes))[panel];
}

/* Where a panel's outliers lie in a packed matrix. */
static int64_t outliers_at(const sn__code_matrices *m, int64_t panel) {
  return m->outliers_at + panel * m->most_outliers * (int64_t)sizeof(outlier);
}

static const outlier *outliers_of(const sn__code_matrices *m, const void *packed, int64_t panel) {
  return (const void *)((const char *)packed + outliers_at(m, panel));
}

static sn__panels panels_for(const sn__code_matrices *m, bool is_small) {
  sn__panels panels = m->panels;
  panels.is_small = is_small;
  return panels;
}

/* Packing */

/* Of the codes that share a 16-bit sum, the greatest on a side that overflows it, or -1. */
static int64_t find_outlier(const int8_t *codes, const int64_t *places, int count) {
  int above = 0, below = 0;
  for (int i = 0; i < count; i++) {
    above += (int)sn__max(codes[places[i]], 0);
    below += (int)sn__min(codes[places[i]], 0);
  }
  const int sign = !sn__is_small_pair(above, 0) ? 1 : !sn__is_small_pair(below, 0) ? -1 : 0;
  if (!sign) return -1;
  int64_t worst = places[0];
  for (int i = 1; i < count; i++)
    if (sign * codes[places[i]] > sign * codes[worst]) worst = places[i];
  return worst;
}

/* Packs a panel for small or for tiny codes, unless it has too many outliers. */
static bool pack_small(const sn__code_matrices *m, char *packed, const void *source, int64_t column,
                       bool is_tiny) {
  const sn__panels panels = panels_for(m, true);
  const sn__igemm_kernels *kernels = sn__panels_kernels(&panels);
  const int64_t group = kernels->group, groups = is_tiny ? 2 : 1;
  panel_form *form = (panel_form *)(void *)(packed + m->panels_bytes) + column / kernels->panel;
  outlier *outliers = (void *)(packed + outliers_at(m, column / kernels->panel));
  *form = (panel_form){.outliers = -1};
  if (panels.depth % (groups * group)) return false;
  sn__panel_pack(&panels, packed, source, m->strides, column);
  const sn__panel panel = sn__panel_at(&panels, packed, column);
  const int64_t step = sn__round_up(panel.columns, kernels->lanes) * group;
  const int64_t most = is_tiny ? m->most_outliers / TINY_OUTLIER_DIVISOR : m->most_outliers;
  int8_t *codes = (int8_t *)packed + ((const char *)panel.codes - packed);
  int16_t count = 0;
  for (int64_t k = 0; k < panels.depth; k += groups * group, codes += groups * step) {
    for (int64_t i = 0; i < step;) {
      const int64_t at =
          find_outlier(codes, (const int64_t[]){i, i + 1, i + step, i + step + 1}, is_tiny ? 4 : 2);
      if (at < 0) {
        i += 2;
        continue;
      }
      if (count == most) return false;
      outliers[count++] = (outlier){.depth = (uint16_t)(k + at / step * group + at % group),
                                    .column = (uint8_t)(i / group),
                                    .code = codes[at]};
      codes[at] = 0;
    }
  }
  *form = (panel_form){.outliers = count, .is_tiny = is_tiny};
  return true;
}

static bool plan_pack(sn__op *op) {
  const sn__code_matrices *m = op->params;
  sn__op_stage(op, m->count * panel_count(m),
               3.0 * (double)m->panels.depth * sn__panels_kernels(&m->panels)->panel);
  return sn__op_output(op, 0, SN_U8, SN_SHAPE(m->count, m->bytes));
}

static void run_pack(const sn__tile *tile) {
  const sn__code_matrices *m = tile->op->params;
  const int64_t panels = panel_count(m), width = sn__panels_kernels(&m->panels)->panel;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t matrix = unit / panels, column = unit % panels * width;
    const char *source = (const char *)tile->in[0] + matrix * m->panels.depth * m->panels.columns;
    char *packed = (char *)tile->out[0] + matrix * m->bytes;
    if (m->most_outliers < 0 ||
        !(pack_small(m, packed, source, column, true) || pack_small(m, packed, source, column, false)))
      sn__panel_pack(&m->panels, packed, source, m->strides, column);
  }
}

static void run_unpack(const sn__tile *tile) {
  const sn__code_matrices *m = tile->op->params;
  const int64_t panels = panel_count(m), width = sn__panels_kernels(&m->panels)->panel;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t matrix = unit / panels, column = unit % panels * width;
    const char *packed = (const char *)tile->in[0] + matrix * m->bytes;
    uint8_t *source = (uint8_t *)tile->out[0] + matrix * m->panels.depth * m->panels.columns;
    const panel_form form = form_of(m, packed, unit % panels);
    const sn__panels layout = panels_for(m, form.outliers >= 0);
    sn__panel_unpack(&layout, packed, source, m->strides, column);
    for (int i = 0; i < form.outliers; i++) {
      const outlier item = outliers_of(m, packed, unit % panels)[i];
      source[item.depth * m->strides.depth + (column + item.column) * m->strides.column] =
          (uint8_t)(layout.is_signed ? item.code : item.code + 128);
    }
  }
}

static const sn__op_class pack_class = {.name = "matmul_integer.pack",
                                        .flags = SN__OP_PACKS,
                                        .plan = plan_pack,
                                        .run = run_pack,
                                        .unpack = run_unpack};

bool sn__pack_code_matrices(sn__op *op, int index, int64_t depth, int64_t columns, bool transposed,
                            sn__code_matrices *m) {
  const sn__operand *source = &op->in[index];
  *m = (sn__code_matrices){
      .panels = {.taps = 1,
                 .depth = depth,
                 .columns = columns,
                 .isa = (int32_t)sn__op_integer_isa(op),
                 .is_signed = source->dtype == SN_I8},
      .count = sn__shape_product(&source->shape, 0, source->shape.rank > 2 ? source->shape.rank - 2 : 0),
      .strides = {.depth = transposed ? 1 : columns, .column = transposed ? depth : 1},
      .most_outliers = -1};
  m->panels_bytes = sn__panels_bytes(&m->panels);
  m->bytes = m->panels_bytes;
  /* With no depth to pad, a panel has one size for both kernels. */
  const sn__igemm_kernels *small = sn__panels_kernels(&m->panels)->for_small_codes;
  if (small && source->constant && depth % small->group == 0 && depth <= UINT16_MAX) {
    m->most_outliers = depth / DEPTH_PER_OUTLIER;
    m->outliers_at = m->panels_bytes + panel_count(m) * (int64_t)sizeof(panel_form);
    m->bytes = sn__round_up(outliers_at(m, panel_count(m)), ALIGNMENT);
  }
  return sn__op_pack(op, index, &pack_class, m, sizeof *m) != NULL;
}

/* Multiplying */

/* The bytes of a staged row, in whole cache lines. Rows a power of two apart would share their sets in L1. */
static int64_t staged_row_bytes(const sn__panels *panels) {
  return sn__round_up(sn__panels_depth(panels) * sn__panels_kernels(panels)->a_bytes, ALIGNMENT) | ALIGNMENT;
}

int64_t sn__code_rows_bytes(const sn__code_matrices *m, int64_t rows) {
  const sn__panels small = panels_for(m, true);
  return rows * (staged_row_bytes(&m->panels) + (m->most_outliers < 0 ? 0 : staged_row_bytes(&small)));
}

static sn__igemm_rows staged(const sn__code_matrices *m, bool is_small, const sn__code_rows *a) {
  const sn__panels layout = panels_for(m, is_small), *panels = &layout;
  const sn__igemm_kernels *kernels = sn__panels_kernels(panels);
  const int64_t depth = panels->depth, row_bytes = staged_row_bytes(panels);
  if (kernels->a_bytes == 1 && a->is_signed == (kernels->a_shift != 0) && depth == sn__panels_depth(panels))
    return (sn__igemm_rows){.data = a->codes, .stride = depth};
  char *to = a->scratch + (panels->is_small ? a->rows * staged_row_bytes(&m->panels) : 0);
  for (int64_t i = 0; i < a->rows; i++)
    kernels->stage(to + i * row_bytes, a->codes + i * depth, depth, a->is_signed);
  return (sn__igemm_rows){.data = to, .stride = row_bytes / kernels->a_bytes};
}

static void add_outliers(const outlier *outliers, int count, const sn__igemm_rows *a, int64_t rows,
                         int32_t *sums) {
  const int64_t stride = a->stride;
  for (int n = 0; n < count; n++) {
    const outlier item = outliers[n];
    const uint8_t *codes = (const uint8_t *)a->data + item.depth;
    uint32_t *to = (uint32_t *)sums + item.column;
    for (int64_t i = 0; i < rows; i++) to[i * SN__STRIP] += (uint32_t)(codes[i * stride] * item.code);
  }
}

void sn__multiply_strip(const sn__code_matrices *m, const void *packed, int64_t column, sn__code_rows *a,
                        int32_t *sums, int32_t column_sums[SN__STRIP]) {
  const sn__igemm_kernels *ordinary = sn__panels_kernels(&m->panels);
  const int64_t columns = sn__min(SN__STRIP, m->panels.columns - column);
  sn__igemm_block block = {.rows = a->rows, .depth = sn__panels_depth(&m->panels), .c_stride = SN__STRIP};
  sn__panel panel = sn__panel_at(&m->panels, packed, column);
  for (int64_t j = 0, index = column / ordinary->panel; j < columns; j += ordinary->panel, index++) {
    if (j > 0) panel = sn__next_panel(ordinary, panel, block.depth, columns - j);
    const panel_form form = form_of(m, packed, index);
    const bool is_small = form.outliers >= 0;
    sn__igemm_rows *rows = &a->staged[is_small];
    if (!rows->data) *rows = staged(m, is_small, a);
    block.columns = panel.columns;
    block.a = *rows;
    block.b = panel.codes;
    block.c = sums + j;
    if (form.outliers > 0) __builtin_prefetch(outliers_of(m, packed, index));
    const sn__igemm_kernels *kernels = is_small ? ordinary->for_small_codes : ordinary;
    if (form.is_tiny)
      kernels->multiply_tiny(&block);
    else
      kernels->multiply(&block);
    if (form.outliers > 0) add_outliers(outliers_of(m, packed, index), form.outliers, rows, a->rows, block.c);
    memcpy(column_sums + j, panel.sums, (size_t)((const char *)panel.codes - (const char *)panel.sums));
  }
}

double sn__code_product_cycles(const sn__code_matrices *m, int64_t rows, int64_t columns) {
  const double per_element =
      (double)m->panels.depth / sn__panels_kernels(&m->panels)->products_per_cycle + 0.5;
  return 100 + (double)((rows + FETCH_ROWS) * columns) * per_element;
}

/* The zero point that a signed code of 0 stands for. */
static uint8_t neutral_zero(const sn__code_matrices *m) {
  return m->panels.is_signed ? 0 : 128;
}

void sn__column_offsets(const sn__code_matrices *m, const uint8_t *zeros, int64_t step, int64_t count,
                        int32_t offsets[SN__STRIP]) {
  const uint8_t neutral = neutral_zero(m);
  for (int64_t j = 0; j < SN__STRIP; j++)
    offsets[j] = -(int8_t)((zeros && j < count ? zeros[j * step] : 0) ^ neutral);
}

bool sn__has_column_offsets(const sn__code_matrices *m, const uint8_t *zeros, int64_t step, int64_t count) {
  if (!zeros) return neutral_zero(m) != 0;
  return zeros[0] != neutral_zero(m) || (step && memcmp(zeros, zeros + 1, (size_t)count - 1) != 0);
}
