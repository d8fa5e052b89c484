#include "kernels/simd/fold.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/math.h"

/* A patch's flags, as vectors. */
typedef struct style {
  vi keep, flip;
  float direction; /* a place's score is its index times this */
} style;

INLINE style style_of(const sn__patch *patch) {
  return (style){.keep = vi_splat(patch->magnitude ? INT32_MAX : -1),
                 .flip = vi_splat(patch->negate ? INT32_MIN : 0),
                 .direction = patch->last ? 1.0F : -1.0F};
}

INLINE float identity(sn__fold fold) {
  return fold == SN__FOLD_MAX || fold == SN__FOLD_FIND ? -__builtin_inff() : 0;
}

INLINE vf combine(sn__fold fold, vf total, vf term) {
  /* vf_max keeps a NaN in the total, and setting every bit makes one. */
  if (fold == SN__FOLD_MAX) return (vf)((vi)vf_max(term, total) | vf_is_nan(term));
  return fold == SN__FOLD_FIND ? vf_max(term, total) : total + term;
}

INLINE vf step(sn__fold fold, const style *s, vf total, vf a, vf b, vf score) {
  vf key = (vf)(((vi)a & s->keep) ^ s->flip);
  switch (fold) {
  case SN__FOLD_SUM: return total + (vf)((vi)(a - b) & s->keep);
  case SN__FOLD_SQUARES: return vf_fma(a - b, a - b, total);
  case SN__FOLD_DOT: return vf_fma(a, b, total);
  case SN__FOLD_EXP: return total + vf_exp(a - b);
  case SN__FOLD_DIFFER: return total + vf_select(a != b, vf_splat(1), vf_zero());
  case SN__FOLD_MAX: return combine(fold, total, key);
  default: return vf_max(vf_select(vf_is_nan(key), score, vf_select(key == b, score, total)), total);
  }
}

INLINE float across_lanes(sn__fold fold, vf total) {
  if (fold == SN__FOLD_MAX && vf_has_nan(total)) return __builtin_nanf("");
  return fold == SN__FOLD_MAX || fold == SN__FOLD_FIND ? vf_greatest(total) : vf_sum(total);
}

INLINE float fold_row(sn__fold fold, const style *s, const float *a, const float *b, int64_t b_step,
                      int64_t length) {
  enum { CHAINS = 4 };
  /* A constant b is read from a vector of copies, so that one loop serves both kinds. */
  vf copies = vf_splat(*b), total = vf_splat(identity(fold));
  vf score = __builtin_convertvector(vi_lanes(), vf) * s->direction, stride = vf_splat(LANES * s->direction);
  if (!b_step) b = (const float *)&copies;
  b_step *= LANES;

  if (fold != SN__FOLD_EXP && length >= 2 * CHAINS * LANES) {
    vf chains[CHAINS] = {total, total, total, total};
    for (; length >= CHAINS * LANES; length -= CHAINS * LANES)
      UNROLL for (int c = 0; c < CHAINS; c++, a += LANES, b += b_step, score += stride) {
        chains[c] = step(fold, s, chains[c], vf_load(a), vf_load(b), score);
      }
    total = combine(fold, combine(fold, chains[0], chains[1]), combine(fold, chains[2], chains[3]));
  }
  KEEP_ROLLED for (; length >= LANES; length -= LANES, a += LANES, b += b_step, score += stride) {
    total = step(fold, s, total, vf_load(a), vf_load(b), score);
  }
  if (length) {
    vf last =
        step(fold, s, total, vf_load_first(a, length), b_step ? vf_load_first(b, length) : copies, score);
    total = vf_select(vi_lanes() < (int32_t)length, last, total);
  }
  return across_lanes(fold, total);
}

/* Several dense rows share a vector, and a lane goes through the elements of each. b is constant along a row.
 */
INLINE void fold_short_rows(sn__fold fold, const style *s, float *results, const sn__patch *p) {
  const float *a = p->a.data, *b = p->b.data;
  int length = (int)p->length, together = LANES / length;
  vi starts = vi_lanes() * length;
  for (int64_t o = 0; o < p->outputs; o += together) {
    int64_t left = p->outputs - o;
    vf rows = vf_load_up_to(a + o * length, left * length), centres = vf_load_up_to(b + o, left);
    vf total = vf_splat(identity(fold));
    KEEP_ROLLED for (int i = 0; i < length; i++) {
      total =
          step(fold, s, total, vf_pick_lanes(rows, starts + i), centres, vf_splat((float)i * s->direction));
    }
    /* Later rounds overwrite the lanes that belong to no row. */
    vf_store_up_to(results + o, total, left);
  }
}

INLINE void fold_rows(sn__fold fold, float *results, const sn__patch *patch) {
  const style s = style_of(patch);
  const sn__patch p = *patch;
  const float *a = p.a.data, *b = p.b.data;
  if (LANES > 4 && p.length <= LANES / 2 && p.a.pitch == p.length && p.b.pitch == 1 && p.b.step == 0) {
    fold_short_rows(fold, &s, results, &p);
    return;
  }
  for (int64_t o = 0; o < p.outputs; o++)
    results[o] = fold_row(fold, &s, a + o * p.a.pitch, b + o * p.b.pitch, p.b.step, p.length);
}

static __attribute__((noinline)) void copy_out(float *results, const vf *totals, int64_t count) {
  for (int64_t o = 0; o < count; o += LANES) vf_store_up_to(results + o, *totals++, count - o);
}

/* Takes in place `i` of the `width` outputs from `first` on. */
INLINE vf step_across(sn__fold fold, const style *s, vf total, const sn__patch *p, int64_t first,
                      int64_t width, int64_t i) {
  const float *a = (const float *)p->a.data + i * p->a.step, *b = (const float *)p->b.data + i * p->b.step;
  return step(fold, s, total, vf_load_up_to(a + first, width), vf_load_up_to(b + first, width),
              vf_splat((float)i * s->direction));
}

INLINE void fold_columns(sn__fold fold, float *results, const sn__patch *patch) {
  const style s = style_of(patch);
  const sn__patch p = *patch;
  const vf none = vf_splat(identity(fold));
  vf totals[SN__PATCH_OUTPUTS / LANES];
  for (int64_t o = 0, v = 0; o < p.outputs; o += LANES, v++) totals[v] = none;
  for (int64_t index = 0; index < row_sets(p.length); index++) {
    row_set set = row_set_at(p.length, index);
    int64_t o = 0, v = 0;
    for (; fold != SN__FOLD_EXP && set.count == STREAMS && o + LANES <= p.outputs; o += LANES, v++) {
      vf total = none;
      UNROLL for (int n = 0; n < STREAMS; n++) {
        total = step_across(fold, &s, total, &p, o, LANES, set.first + n * set.gap);
      }
      totals[v] = combine(fold, totals[v], total);
    }
    for (; o < p.outputs; o += LANES, v++) {
      vf total = none;
      KEEP_ROLLED for (int n = 0; n < set.count; n++) {
        total = step_across(fold, &s, total, &p, o, p.outputs - o, set.first + n * set.gap);
      }
      totals[v] = combine(fold, totals[v], total);
    }
  }
  copy_out(results, totals, p.outputs);
}

static void divide(float *values, int64_t count, float divisor) {
  for (int64_t i = 0; i < count; i += LANES)
    vf_store_up_to(values + i, vf_load_up_to(values + i, count - i) / divisor, count - i);
}

static void root(float *values, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES)
    vf_store_up_to(values + i, vf_sqrt(vf_load_up_to(values + i, count - i)), count - i);
}

static void running_sums(float *restrict y, const float *restrict x, double *restrict sums, int64_t rows,
                         int64_t columns, int64_t step, bool exclusive) {
  for (int64_t r = 0; r < rows; r++) {
    for (int64_t c = 0; c < columns; c++) {
      double before = sums[c], after = before + x[r * step + c];
      sums[c] = after;
      y[r * step + c] = (float)(exclusive ? before : after);
    }
  }
}

#define EACH_FOLD(X)           \
  X(SN__FOLD_SUM, sum)         \
  X(SN__FOLD_SQUARES, squares) \
  X(SN__FOLD_DOT, dot)         \
  X(SN__FOLD_EXP, exp)         \
  X(SN__FOLD_DIFFER, differ)   \
  X(SN__FOLD_MAX, max)         \
  X(SN__FOLD_FIND, find)

#define DEFINE(fold, name)                                             \
  static void name##_rows(float *results, const sn__patch *patch) {    \
    fold_rows(fold, results, patch);                                   \
  }                                                                    \
  static void name##_columns(float *results, const sn__patch *patch) { \
    fold_columns(fold, results, patch);                                \
  }
EACH_FOLD(DEFINE)

#define ENTRIES(fold, name) .rows[fold] = name##_rows, .columns[fold] = name##_columns,
SN__DEFINE_KERNELS(sn__fold_kernels) = {
    .divide = divide, .root = root, .running_sums = running_sums, EACH_FOLD(ENTRIES)};
