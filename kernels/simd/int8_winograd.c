#include "kernels/simd/lean.h"

#include "kernels/simd/int8_winograd.h"
#include "kernels/simd/integers.h"

enum { VECTORS = 2, COLUMNS = VECTORS * LANES, ROWS = 6, MOST_POINTS = 6 };

/* The transforms are unsigned, so that they wrap. */

INLINE void input_points(vus p[MOST_POINTS], const vus d[MOST_POINTS], int side) {
  if (side == 2) {
    p[0] = d[0] - d[2];
    p[1] = d[1] + d[2];
    p[2] = d[2] - d[1];
    p[3] = d[1] - d[3];
    return;
  }
  const vus even = d[4] - (d[2] << 2), odd = d[3] - (d[1] << 2), near = d[4] - d[2], far = d[3] - d[1];
  p[0] = ((d[0] - d[2]) << 2) + near;
  p[1] = even + odd;
  p[2] = even - odd;
  p[3] = near + (far << 1);
  p[4] = near - (far << 1);
  p[5] = d[5] - d[3] - (far << 2);
}

/* A constant shows only in point (1, 1), so that is where the codes are centred. */
INLINE void input_square(const sn__int8_squares_in *t, const int16_t *x, int16_t *points, int side) {
  const int size = side + 2;
  vus across[MOST_POINTS][MOST_POINTS], d[MOST_POINTS], p[MOST_POINTS];
  UNROLL for (int row = 0; row < size; row++, x += t->row_stride) {
    UNROLL for (int i = 0; i < size; i++) d[i] = (vus)vi_load(x + i * t->pixel_stride);
    input_points(p, d, side);
    UNROLL for (int i = 0; i < size; i++) across[i][row] = p[i];
  }
  UNROLL for (int column = 0; column < size; column++) {
    input_points(p, across[column], side);
    if (column == 1) p[1] -= (uint16_t)((side == 2 ? 4 : 36) * SN__INT8_WINOGRAD_CENTRE);
    UNROLL for (int i = 0; i < size; i++, points += t->point_stride) vi_store(points, (vi)p[i]);
  }
}

static void transform_input(const sn__int8_squares_in *task) {
  const sn__int8_squares_in t = *task;
  for (int64_t square = 0; square < t.squares; square++) {
    for (int64_t channel = 0; channel < t.channels; channel += 2 * LANES) {
      const int16_t *x = t.x + square * t.side * t.pixel_stride + channel;
      int16_t *points = t.points + square * t.square_stride + channel;
      if (t.side == 2)
        input_square(&t, x, points, 2);
      else
        input_square(&t, x, points, 4);
    }
  }
}

/* The tiles of one point share the work of fetching the next one's weights, which come from far away. */
INLINE void tile(int32_t *c, const int16_t *a, int64_t stride, const int16_t *b, int64_t depth, int ahead,
                 const int rows) {
  vi sums[ROWS][VECTORS];
  UNROLL for (int i = 0; i < rows; i++) sums[i][0] = sums[i][1] = vi_splat(0);
  for (const int16_t *end = a + depth; a != end; a += 2, b += 2 * COLUMNS) {
    const vi weights[VECTORS] = {vi_load(b), vi_load(b + 2 * LANES)};
    prefetch_past(b, ahead);
    UNROLL for (int i = 0; i < rows; i++) {
      const vi pair = vi_load_splat(a + i * stride);
      UNROLL for (int v = 0; v < VECTORS; v++) sums[i][v] =
          vi_accumulate(sums[i][v], vi_pair_products(pair, weights[v]));
    }
  }
  UNROLL for (int i = 0; i < rows; i++) UNROLL for (int v = 0; v < VECTORS; v++)
      vi_store(c + i * COLUMNS + v * LANES, sums[i][v]);
}

static void multiply(const sn__int8_point_products *task) {
  const sn__int8_point_products t = *task;
  const int ahead = 4096;
  int32_t *c = t.products;
  for (int64_t point = 0; point < t.points; point++) {
    const int16_t *b = t.b + point * t.depth * COLUMNS;
    for (int64_t row = 0, height = ROWS; row < t.squares; row += height, c += height * COLUMNS) {
      /* A low tile has too few sums in flight, so the last two share their rows evenly. */
      const int64_t left = t.squares - row;
      if (left < 2 * ROWS) height = left > ROWS ? left / 2 : left;
      const int16_t *a = t.a + point * t.point_stride + row * t.square_stride;
      UNROLL for (int rows = 1; rows <= ROWS; rows++) if (height == rows)
          tile(c, a, t.square_stride, b, t.depth, ahead, rows);
    }
  }
}

/* The last point of 6 is scaled by 4 here, since its weights would not fit 16 bits. */
INLINE void output_sums(vu y[4], const vu m[MOST_POINTS], int side) {
  const vu even = m[1] + m[2], odd = m[1] - m[2];
  if (side == 2) {
    y[0] = m[0] + even;
    y[1] = odd - m[3];
    return;
  }
  const vu far_even = m[3] + m[4], far_odd = (m[3] - m[4]) << 1;
  y[0] = m[0] + even + far_even;
  y[1] = odd + far_odd;
  y[2] = even + (far_even << 2);
  y[3] = odd + ((far_odd + m[5]) << 2);
}

INLINE void output_square(const sn__int8_squares_out *t, const int32_t *products, int32_t *sums,
                          int64_t column, int side) {
  const uint32_t ninth = 0x38e38e39; /* modulo 2^32 */
  const int size = side + 2;
  vu down[4][MOST_POINTS], m[MOST_POINTS], y[4];
  UNROLL for (int across = 0; across < size; across++) {
    UNROLL for (int i = 0; i < size; i++, products += t->point_stride) m[i] = (vu)vi_load(products + column);
    output_sums(y, m, side);
    UNROLL for (int row = 0; row < side; row++) down[row][across] = y[row];
  }
  UNROLL for (int row = 0; row < side; row++, sums += t->row_stride) {
    output_sums(y, down[row], side);
    UNROLL for (int i = 0; i < side; i++) {
      int32_t *to = sums + i * SN__SUMS_STRIDE + column;
      const vi sum = side == 2 ? (vi)y[i] >> 2 : (vi)(y[i] * ninth) >> 6;
      vi_store(to, vi_add(sum, vi_load(t->initial ? t->initial + column : to)));
    }
  }
}

static void transform_output(const sn__int8_squares_out *task) {
  const sn__int8_squares_out t = *task;
  for (int64_t square = 0; square < t.squares; square++) {
    KEEP_ROLLED for (int64_t column = 0; column < COLUMNS; column += LANES) {
      int32_t *sums = t.sums + square * t.side * SN__SUMS_STRIDE;
      if (t.side == 2)
        output_square(&t, t.products + square * COLUMNS, sums, column, 2);
      else
        output_square(&t, t.products + square * COLUMNS, sums, column, 4);
    }
  }
}

SN__DEFINE_KERNELS(sn__int8_winograd_kernels) = {.columns = COLUMNS,
                                                 .transform_input = transform_input,
                                                 .multiply = multiply,
                                                 .transform_output = transform_output};
