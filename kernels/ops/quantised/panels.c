#include "kernels/ops/quantised/panels.h"

#include "memory/runtime.h"

#include <string.h>

enum { ALIGNMENT = 64 };

sn__integer_isa sn__op_integer_isa(const sn__op *op) {
  return (sn__integer_isa)op->runtime->integer_isa;
}

/* The columns of the panel that starts at `column`, in whole vectors. */
static int64_t padded_width(const sn__panels *panels, int64_t column) {
  const sn__igemm_kernels *kernels = sn__panels_kernels(panels);
  return sn__min(kernels->panel, (panels->columns - column + kernels->lanes - 1) & -(int64_t)kernels->lanes);
}

/* A column's sum and its codes. */
static int64_t column_bytes(const sn__panels *panels) {
  return sn__size_add(sizeof(int32_t), sn__size_mul(panels->taps, sn__panels_depth(panels)));
}

int64_t sn__panels_bytes(const sn__panels *panels) {
  const int64_t columns = sn__round_up(panels->columns, sn__panels_kernels(panels)->lanes);
  return sn__size_add(sn__size_mul(columns, column_bytes(panels)), ALIGNMENT - 1) & -(int64_t)ALIGNMENT;
}

sn__panel sn__panel_at(const sn__panels *panels, const void *packed, int64_t column) {
  const int32_t *sums = (const void *)((const char *)packed + column * column_bytes(panels));
  return (sn__panel){.columns = sn__min(sn__panels_kernels(panels)->panel, panels->columns - column),
                     .sums = sums,
                     .codes = (const int8_t *)(sums + padded_width(panels, column))};
}

void sn__panel_pack(const sn__panels *panels, void *packed, const void *source, sn__code_strides strides,
                    int64_t column) {
  const int64_t group = sn__panels_kernels(panels)->group, depth = sn__panels_depth(panels);
  const int64_t width = padded_width(panels, column), columns = sn__min(width, panels->columns - column);
  const uint8_t flip = panels->is_signed ? 0 : 128;
  char *start = (char *)packed + column * column_bytes(panels);
  uint32_t sums[SN__IGEMM_WIDEST_PANEL] = {0};
  int8_t *codes = (int8_t *)start + width * (int64_t)sizeof(int32_t);
  if (columns < width || panels->depth < depth) memset(codes, 0, (size_t)(panels->taps * depth * width));
  for (int64_t tap = 0; tap < panels->taps; tap++) {
    for (int64_t k = 0; k < panels->depth; k++) {
      const uint8_t *from = (const uint8_t *)source + tap * strides.tap + k * strides.depth;
      int8_t *to = codes + (tap * depth + (k & -group)) * width + (k & (group - 1));
      for (int64_t j = 0; j < columns; j++) {
        const int8_t code = (int8_t)(from[(column + j) * strides.column] ^ flip);
        to[j * group] = code;
        sums[j] += (uint32_t)code;
      }
    }
  }
  memcpy(start, sums, (size_t)width * sizeof(int32_t));
}

void sn__panel_unpack(const sn__panels *panels, const void *packed, void *source, sn__code_strides strides,
                      int64_t column) {
  const int64_t group = sn__panels_kernels(panels)->group, depth = sn__panels_depth(panels);
  const int64_t width = padded_width(panels, column);
  const uint8_t flip = panels->is_signed ? 0 : 128;
  const sn__panel panel = sn__panel_at(panels, packed, column);
  for (int64_t tap = 0; tap < panels->taps; tap++) {
    for (int64_t k = 0; k < panels->depth; k++) {
      const int8_t *from = panel.codes + (tap * depth + (k & -group)) * width + (k & (group - 1));
      uint8_t *to = (uint8_t *)source + tap * strides.tap + k * strides.depth;
      for (int64_t j = 0; j < panel.columns; j++)
        to[(column + j) * strides.column] = (uint8_t)from[j * group] ^ flip;
    }
  }
}
