/* Sampling classes. The first stage sums the weights of each chunk of a row, relative to the chunk's largest
 * logit. In the second, a draw bisects the running sums of its row's chunks, and then those within one. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/random/source.h"

#include <math.h>

enum {
  BLOCK = SN__RANDOM_BLOCK,
  CHUNK = 8192,     /* classes, so that threads share one long row */
  UNIT_DRAWS = 1024 /* enough to repay summing the row's chunks */
};
enum { KEY, LOGITS };

typedef struct state {
  int64_t rows, classes, chunks;
  int64_t unit; /* draws; one row with many of them is shared out too */
} state;

/* A row of the workspace. */
typedef struct row_sums {
  double *sums;    /* for each class: they start again with each chunk */
  double *largest; /* for each chunk */
} row_sums;

static row_sums row_of(const sn__tile *tile, int64_t row) {
  const state *s = tile->op->state;
  double *sums = (double *)tile->workspace + row * (s->classes + s->chunks);
  return (row_sums){sums, sums + s->classes};
}

static bool plan(sn__op *op) {
  const sn__multinomial_params *p = op->params;
  state *s = op->state;
  sn_shape shape = op->in[LOGITS].shape;
  if (!sn__op_expect_type(op, LOGITS, "logits", SN__FLOATS)) return false;
  if (!sn__dtype_in(p->dtype, SN__INDICES))
    return sn__reject(op, SN_ERROR_TYPE, "the result must be i32 or i64, not %s", sn_dtype_name(p->dtype));
  if (p->samples < 0) return sn__reject(op, SN_ERROR_ARGUMENT, "cannot draw %" PRId64 " samples", p->samples);
  s->classes = shape.rank ? shape.dims[shape.rank - 1] : 0;
  if (!s->classes)
    return sn__reject(op, SN_ERROR_SHAPE, "logits is %s, and has no classes", sn__shape_text(&shape).text);
  if (p->dtype == SN_I32 && s->classes > INT32_MAX)
    return sn__reject(op, SN_ERROR_LIMIT, "i32 cannot number %" PRId64 " classes", s->classes);
  shape.dims[shape.rank - 1] = p->samples;
  if (!sn__op_output(op, 0, p->dtype, shape)) return false;

  if (op->out[0].count == 0) return true;
  s->rows = op->in[LOGITS].count / s->classes;
  s->chunks = sn__ceil_div(s->classes, CHUNK);
  s->unit = sn__min(p->samples, UNIT_DRAWS);
  op->workspace_bytes = s->rows * (s->classes + s->chunks) * (int64_t)sizeof(double);
  op->scratch_bytes = s->chunks * (int64_t)sizeof(double);
  sn__op_stage(op, s->rows * s->chunks, 8.0 * (double)sn__min(s->classes, CHUNK));
  sn__op_stage(op, sn__ceil_div(op->out[0].count, s->unit), 40.0 * (double)(s->chunks + s->unit));
  return true;
}

/* Sums the weights of the logits from element `first` on, and returns the largest of those. */
static double sum_weights(double *sums, const sn__tile *tile, int64_t first, int64_t classes) {
  const sn__op *op = tile->op;
  sn_dtype dtype = op->in[LOGITS].dtype;
  const char *logits = (const char *)tile->in[LOGITS] + first * (int64_t)sn_dtype_size(dtype);
  sn__convert(op->isa, sums, SN_F64, logits, dtype, classes);
  double largest = -INFINITY, total = 0;
  for (int64_t i = 0; i < classes; i++) {
    if (isnan(sums[i])) sums[i] = -INFINITY;
    if (sums[i] > largest) largest = sums[i];
  }
  for (int64_t start = 0; start < classes; start += BLOCK) {
    int64_t count = sn__min(BLOCK, classes - start);
    double *part = sums + start;
    float weights[BLOCK];
    /* The largest has weight 1, even if it is an infinity. */
    for (int64_t i = 0; i < count; i++) weights[i] = part[i] == largest ? 0 : (float)(part[i] - largest);
    sn__random_kernels_for(op->isa)->exponentiate(weights, count);
    for (int64_t i = 0; i < count; i++) {
      total += weights[i];
      part[i] = total;
    }
  }
  return largest;
}

static int64_t chunk_size(const state *s, int64_t chunk) {
  return sn__min(CHUNK, s->classes - chunk * CHUNK);
}

static void sum_chunks(double *totals, const state *s, row_sums row) {
  double largest = -INFINITY, total = 0;
  for (int64_t c = 0; c < s->chunks; c++) largest = fmax(largest, row.largest[c]);
  for (int64_t c = 0; c < s->chunks; c++) {
    double scale = row.largest[c] == largest ? 1 : exp(row.largest[c] - largest);
    total += scale * row.sums[c * CHUNK + chunk_size(s, c) - 1];
    totals[c] = total;
  }
}

/* The first class whose sum reaches `target`, which is positive. So its own weight is not 0. */
static int64_t search(const double *sums, int64_t classes, double target) {
  int64_t first = 0;
  for (int64_t left = classes; left > 1; left -= left / 2)
    first += sums[first + left / 2 - 1] < target ? left / 2 : 0;
  return first;
}

/* `share` is above 0, and at most 1. */
static int64_t draw_class(const state *s, row_sums row, const double *totals, double share) {
  double target = share * totals[s->chunks - 1];
  int64_t chunk = search(totals, s->chunks, target), size = chunk_size(s, chunk);
  double before = chunk ? totals[chunk - 1] : 0;
  const double *sums = row.sums + chunk * CHUNK;
  if (s->chunks > 1) target = (target - before) / (totals[chunk] - before) * sums[size - 1];
  return chunk * CHUNK + search(sums, size, target);
}

static void run_draws(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__multinomial_params *p = op->params;
  const state *s = op->state;
  sn__random_key key = sn__random_tile_key(tile);
  double draws[BLOCK];
  row_sums row = {0};
  int64_t begin = tile->begin * s->unit, end = sn__min(tile->end * s->unit, op->out[0].count);
  for (int64_t i = begin, row_end = begin; i < end; i++) {
    if (i == row_end) {
      row = row_of(tile, i / p->samples);
      sum_chunks(tile->scratch, s, row);
      row_end = (i / p->samples + 1) * p->samples;
    }
    if (i == begin || i % BLOCK == 0) sn__random_unit_f64(draws, op->isa, &key, i / BLOCK, 0);
    int64_t drawn = draw_class(s, row, tile->scratch, draws[i % BLOCK]);
    if (p->dtype == SN_I32)
      ((int32_t *)tile->out[0])[i] = (int32_t)drawn;
    else
      ((int64_t *)tile->out[0])[i] = drawn;
  }
}

static void run(const sn__tile *tile) {
  const state *s = tile->op->state;
  if (tile->stage) {
    run_draws(tile);
    return;
  }
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t index = unit / s->chunks, chunk = unit % s->chunks;
    row_sums row = row_of(tile, index);
    row.largest[chunk] =
        sum_weights(row.sums + chunk * CHUNK, tile, index * s->classes + chunk * CHUNK, chunk_size(s, chunk));
  }
}

const sn__op_class sn__multinomial_class = {.name = "multinomial",
                                            .flags = SN__OP_DRAWS,
                                            .optional_inputs = SN__BIT(KEY),
                                            .state_size = sizeof(state),
                                            .plan = plan,
                                            .run = run};

sn_tensor *sn_multinomial(sn_scope *scope, sn_rng *rng, sn_tensor *logits, int64_t samples, sn_dtype dtype) {
  sn__multinomial_params params = {.samples = samples, .dtype = dtype};
  sn_tensor *result;
  return sn__random_submit(scope, rng, &sn__multinomial_class, &params.source, sizeof params,
                           SN__INPUTS(NULL, logits), &result, 1);
}
