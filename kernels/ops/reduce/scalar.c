/* A patch is cut into lines along its denser direction. Each line is widened, turned into terms and combined,
 * by three short loops, so that types, folds and directions do not multiply the code. */
#include "kernels/ops/reduce/scalar.h"

#include <math.h>
#include <string.h>

/* Two lines lie on the stack. A dense one of SHORT_LINE beats a longer one that is not dense. */
enum { LINE = 256, SHORT_LINE = 64 };

#define EACH for (int64_t i = 0; i < count; i++)

typedef enum combiner { ADD_REAL, MULTIPLY_REAL, MAX_REAL, ADD_WHOLE, MULTIPLY_WHOLE, MAX_WHOLE } combiner;

static combiner combiner_of(const sn__scalar_fold *f) {
  switch (f->fold) {
  case SN__FOLD_DIFFER: return ADD_REAL;
  case SN__FOLD_FIND: return MAX_REAL;
  case SN__FOLD_MAX: return f->whole ? MAX_WHOLE : MAX_REAL;
  case SN__FOLD_PRODUCT: return f->whole ? MULTIPLY_WHOLE : MULTIPLY_REAL;
  default: return f->whole ? ADD_WHOLE : ADD_REAL;
  }
}

void sn__cells_clear(const sn__scalar_fold *fold, sn__cell *totals, int64_t count) {
  static const sn__cell identities[MAX_WHOLE + 1] = {
      [MULTIPLY_REAL] = {.real = 1}, [MAX_REAL] = {.real = -INFINITY}, [MULTIPLY_WHOLE] = {.whole = 1}};
  sn__cell identity = identities[combiner_of(fold)];
  EACH totals[i] = identity;
}

static double greater(double a, double b) {
  return isnan(a) ? a : a > b ? a : b;
}

void sn__cells_merge(const sn__scalar_fold *fold, sn__cell *totals, const sn__cell *others, int64_t count) {
  switch (combiner_of(fold)) {
  case ADD_REAL: EACH totals[i].real += others[i].real; break;
  case MULTIPLY_REAL: EACH totals[i].real *= others[i].real; break;
  case MAX_REAL: EACH totals[i].real = greater(totals[i].real, others[i].real); break;
  case ADD_WHOLE: EACH totals[i].whole += others[i].whole; break;
  case MULTIPLY_WHOLE: EACH totals[i].whole *= others[i].whole; break;
  case MAX_WHOLE:
    EACH totals[i].whole = totals[i].whole > others[i].whole ? totals[i].whole : others[i].whole;
  }
}

/* Combines a line's terms pairwise, in place, and then into one total. */
static void merge_line(const sn__scalar_fold *fold, sn__cell *total, sn__cell *terms, int64_t count) {
  for (; count > 1; count -= count / 2) sn__cells_merge(fold, terms, terms + count - count / 2, count / 2);
  sn__cells_merge(fold, total, terms, 1);
}

static void widen(sn__cell *line, bool whole, sn_dtype dtype, const void *data, int64_t first, int64_t stride,
                  int64_t count) {
#define AT(type) ((const type *)data)[first + i * stride]
  switch (dtype) {
  case SN_F32: EACH line[i].real = AT(float); return;
  case SN_F64: EACH line[i].real = AT(double); return;
#define WIDEN(tag, name, type) \
  case tag: EACH line[i].whole = (uint64_t)AT(type); break;
    SN__EACH_INTEGER(WIDEN)
  default: EACH line[i].whole = AT(uint8_t) != 0; break;
  }
  if (!whole) EACH line[i].real = dtype == SN_U64 ? (double)line[i].whole : (double)(int64_t)line[i].whole;
}

/* The score of a line's first place, and what each further place adds. */
typedef struct scores {
  double first, step;
} scores;

static double real_key(const sn__patch *p, double a) {
  if (p->magnitude) a = fabs(a);
  return p->negate ? -a : a;
}

static void real_terms(sn__fold fold, const sn__patch *p, sn__cell *a, const sn__cell *b, int64_t count,
                       scores score) {
#define A a[i].real
#define B b[i].real
  switch (fold) {
  case SN__FOLD_SUM: EACH A = p->magnitude ? fabs(A - B) : A - B; break;
  case SN__FOLD_SQUARES: EACH A = (A - B) * (A - B); break;
  case SN__FOLD_DOT: EACH A *= B; break;
  case SN__FOLD_EXP: EACH A = exp(A - B); break;
  case SN__FOLD_DIFFER: EACH A = A != B; break;
  case SN__FOLD_MAX: EACH A = real_key(p, A); break;
  case SN__FOLD_FIND:
    EACH A = real_key(p, A) == B || isnan(A) ? score.first + (double)i * score.step : -INFINITY;
    break;
  case SN__FOLD_LESSER: EACH A = -greater(-A, -B); break;
  case SN__FOLD_GREATER: EACH A = greater(A, B); break;
  default: break;
  }
#undef A
#undef B
}

static uint64_t distance(uint64_t a, uint64_t b, uint64_t bias) {
  return a + bias > b + bias ? a - b : b - a;
}

static uint64_t whole_key(const sn__patch *p, uint64_t a, uint64_t bias) {
  uint64_t key = p->magnitude ? distance(a, 0, bias) : a + bias;
  return p->negate ? ~key : key;
}

static void whole_terms(sn__fold fold, const sn__patch *p, sn__cell *a, const sn__cell *b, int64_t count,
                        scores score, uint64_t bias) {
#define A a[i].whole
#define B b[i].whole
  switch (fold) {
  case SN__FOLD_SUM: EACH A = p->magnitude ? distance(A, B, bias) : A - B; break;
  case SN__FOLD_SQUARES: EACH A = (A - B) * (A - B); break;
  case SN__FOLD_DOT: EACH A *= B; break;
  case SN__FOLD_DIFFER: EACH a[i].real = A != B; break;
  case SN__FOLD_MAX: EACH A = whole_key(p, A, bias); break;
  case SN__FOLD_FIND:
    EACH a[i].real = whole_key(p, A, bias) == B ? score.first + (double)i * score.step : -INFINITY;
    break;
  case SN__FOLD_HIGH_HALF: EACH A = ((A + bias) >> 32) - (bias >> 32); break;
  default: break;
  }
#undef A
#undef B
}

void sn__cells_fold(const sn__scalar_fold *fold, sn__cell *totals, const sn__patch *patch, int64_t place) {
  const sn__patch p = *patch;
  /* A line runs along the places of one output, or across outputs. */
  bool along = p.length >= p.outputs || (p.a.step == 1 && p.length >= SHORT_LINE);
  int64_t lines = along ? p.outputs : p.length, extent = along ? p.length : p.outputs;
  double direction = p.last ? 1 : -1;
  sn__cell a[LINE], b[LINE];
  if (!fold->b) memset(b, 0, (size_t)sn__min(LINE, extent) * sizeof *b);
  for (int64_t line = 0; line < lines; line++)
    for (int64_t start = 0; start < extent; start += LINE) {
      int64_t count = sn__min(LINE, extent - start), o = along ? line : start, i = along ? start : line;
      widen(a, fold->whole, fold->a, p.a.data, o * p.a.pitch + i * p.a.step, along ? p.a.step : p.a.pitch,
            count);
      if (fold->b)
        widen(b, fold->whole, fold->b, p.b.data, o * p.b.pitch + i * p.b.step, along ? p.b.step : p.b.pitch,
              count);
      scores score = {(double)(place + i) * direction, along ? direction : 0};
      if (fold->whole)
        whole_terms(fold->fold, &p, a, b, count, score, sn__key_bias(fold->a));
      else
        real_terms(fold->fold, &p, a, b, count, score);
      if (along)
        merge_line(fold, totals + o, a, count);
      else
        sn__cells_merge(fold, totals + o, a, count);
    }
}
