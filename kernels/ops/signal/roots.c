/* The transforms' tables. Each angle is reduced exactly, as a fraction of a turn, before it meets pi. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/signal/signal.h"

#include <math.h>

/* In a table of f32, a block of evenly spaced roots comes from repeated products in f64, which over this many
 * steps drift by about 1e-14. */
enum { BLOCK = 128, SINE_CYCLES = 60, PRODUCT_CYCLES = 8 };

typedef struct roots_params {
  int64_t n, width;
  sn__roots_kind kind;
  sn_dtype dtype;
} roots_params;

/* exp(-2 pi i part / whole), which is exact at each quarter turn. */
static sn__complex root_of_unity(int64_t part, int64_t whole) {
  int64_t quarters = (4 * part + whole / 2) / whole;
  double angle = M_PI_2 * (double)(4 * part - quarters * whole) / (double)whole;
  double cosine = cos(angle), sine = sin(angle);
  switch (quarters % 4) {
  case 0: return (sn__complex){cosine, -sine};
  case 1: return (sn__complex){-sine, -cosine};
  case 2: return (sn__complex){-cosine, sine};
  default: return (sn__complex){sine, cosine};
  }
}

static int64_t row_count(const roots_params *p) {
  return p->kind == SN__TWIDDLES ? p->n / p->width : 1;
}

static int64_t row_length(const roots_params *p) {
  return p->kind == SN__TWIDDLES || p->kind == SN__CHIRP_FILTER ? p->width : p->n;
}

static bool goes_by_products(const roots_params *p) {
  return p->dtype == SN_F32 && (p->kind == SN__ROOTS || p->kind == SN__TWIDDLES);
}

static sn__complex entry(const roots_params *p, int64_t row, int64_t column) {
  if (p->kind == SN__ROOTS) return root_of_unity(column, p->n);
  if (p->kind == SN__TWIDDLES) return root_of_unity(row * column, p->n);
  int64_t j = p->kind == SN__CHIRP ? column : sn__min(column, p->width - column);
  if (j >= p->n) return (sn__complex){0, 0};
  sn__complex chirp = root_of_unity(j * j % (2 * p->n), 2 * p->n);
  return (sn__complex){chirp.re, p->kind == SN__CHIRP ? chirp.im : -chirp.im};
}

static bool plan(sn__op *op) {
  const roots_params *p = op->params;
  sn__op_stage(op, row_count(p) * sn__ceil_div(row_length(p), BLOCK),
               (double)sn__min(row_length(p), BLOCK) * (goes_by_products(p) ? PRODUCT_CYCLES : SINE_CYCLES));
  return sn__op_output(op, 0, p->dtype, SN_SHAPE(row_count(p) * row_length(p), 2));
}

static void run(const sn__tile *tile) {
  const roots_params *p = tile->op->params;
  int64_t length = row_length(p), blocks = sn__ceil_div(length, BLOCK);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t row = unit / blocks, first = unit % blocks * BLOCK, count = sn__min(BLOCK, length - first);
    sn__complex block[BLOCK], step = entry(p, row, 1);
    block[0] = entry(p, row, first);
    for (int64_t i = 1; i < count; i++) {
      sn__complex last = block[i - 1];
      if (goes_by_products(p))
        block[i] =
            (sn__complex){last.re * step.re - last.im * step.im, last.re * step.im + last.im * step.re};
      else
        block[i] = entry(p, row, first + i);
    }
    char *to = (char *)tile->out[0] + 2 * (size_t)(row * length + first) * sn_dtype_size(p->dtype);
    sn__convert(tile->op->isa, to, p->dtype, block, SN_F64, 2 * count);
  }
}

static const sn__op_class roots_class = {.name = "fft.roots", .plan = plan, .run = run};

sn_tensor *sn__roots(sn_scope *scope, sn_dtype dtype, sn__roots_kind kind, int64_t n, int64_t width) {
  roots_params p = {.n = n, .width = width, .kind = kind, .dtype = dtype};
  return sn__submit(scope, &roots_class, &p, sizeof p, NULL, 0);
}
