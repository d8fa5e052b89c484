/* How attention's work is cut into units, splits and rounds, and the memory that those need. */
#include "kernels/ops/transformer/attention.h"

#include <math.h>

enum { K = SN__ATTENTION_K, V = SN__ATTENTION_V };

enum {
  /* Keys are split until there are about this many units, which keeps any usual pool busy. The count of
   * threads has no say, since splitting changes the rounding. */
  ENOUGH_UNITS = 32,
  /* A smaller split would not repay the second stage. */
  LEAST_SPLIT_CYCLES = 12000,
  /* A unit that would take longer has fewer panels, and then goes through its keys in rounds. */
  MOST_UNIT_CYCLES = 700000,
  /* What one core draws from memory. */
  BYTES_PER_CYCLE = 6,
  /* The cost of a score's share of the softmax, in multiply-adds. */
  SOFTMAX_COST = 16,
  /* So many rows stay rows on any instruction set, since a panel of them would leave lanes idle. */
  FEW_ROWS = 8,
  CACHE_LINE_FLOATS = 16
};

static int64_t common_divisor(int64_t a, int64_t b) {
  return b ? common_divisor(b, a % b) : a;
}

static bool has_whole_vectors(const sn__heads *h, int lanes) {
  return h->strides[SN__FEATURES] == 1 && h->dims[SN__FEATURES] % lanes == 0;
}

/* The cycles that so many rows take for each key. */
static double key_cycles(const sn__op *op, const sn__attention *s, int64_t rows) {
  const int lanes = sn__attention_kernels_for(op->isa)->lanes;
  const double features = (double)(s->depth + s->width);
  const double computing = (double)rows * (features + SOFTMAX_COST) / (2 * lanes);
  return fmax(computing, features * (double)sn_dtype_size(op->in[K].dtype) / BYTES_PER_CYCLE);
}

static void cut_rows(const sn__op *op, sn__attention *s) {
  const int lanes = sn__attention_kernels_for(op->isa)->lanes;
  s->group = common_divisor(s->heads / s->k.dims[SN__HEADS], s->heads / s->v.dims[SN__HEADS]);
  s->group_rows = s->group * s->queries;
  s->by_panels = s->group_rows > sn__max(FEW_ROWS, lanes * 3 / 4) || !has_whole_vectors(&s->k, lanes) ||
                 !has_whole_vectors(&s->v, lanes);
  const int64_t vectors = sn__ceil_div(s->group_rows, lanes);
  s->panel_rows = sn__even_size(vectors, SN__PANEL_VECTORS) * lanes;
  const int64_t panels = sn__ceil_div(s->group_rows, s->panel_rows), groups = s->batch * s->heads / s->group;
  const double fitting = MOST_UNIT_CYCLES / (1 + (double)s->keys * key_cycles(op, s, s->panel_rows));
  const int64_t most = sn__min((int64_t)fmin(fitting, SN__MOST_PANELS), groups * panels / ENOUGH_UNITS);
  s->unit_rows = sn__even_size(panels, sn__max(most, 1)) * s->panel_rows;
  s->row_blocks = sn__ceil_div(s->group_rows, s->unit_rows);
}

/* The units that there would be without splits. */
static int64_t all_row_blocks(const sn__attention *s) {
  return s->batch * s->heads / s->group * s->row_blocks;
}

static int64_t rows_computed(const sn__attention *s) {
  return s->by_panels ? s->unit_rows : s->group_rows;
}

static double most_keys_seen(const sn__attention_params *p, const sn__attention *s) {
  if (p->before < 0 || p->after < 0) return (double)s->keys;
  return fmin((double)s->keys, (double)p->before + (double)p->after + 1);
}

/* Under the causal rule, a query sees half of the queries' own keys on average. */
static double mean_keys_seen(const sn__attention_params *p, const sn__attention *s) {
  if (p->before >= 0 || p->after < 0) return most_keys_seen(p, s);
  return (double)s->keys - (double)(sn__min(s->queries, s->keys) - 1) / 2;
}

static int64_t count_splits(const sn__op *op, const sn__attention *s) {
  if (op->output_count > 1 || all_row_blocks(s) >= ENOUGH_UNITS) return 1;
  const double keys = mean_keys_seen(op->params, s), cycles = keys * key_cycles(op, s, rows_computed(s));
  const double wanted = fmax((double)ENOUGH_UNITS / (double)all_row_blocks(s), cycles / MOST_UNIT_CYCLES);
  const double worthwhile = fmin(cycles / LEAST_SPLIT_CYCLES, keys / (2 * SN__KEY_BLOCK));
  return (int64_t)fmax(1, fmin(wanted, worthwhile));
}

static void cut_keys(const sn__op *op, sn__attention *s) {
  s->splits = count_splits(op, s);
  const int64_t blocks = sn__ceil_div((int64_t)most_keys_seen(op->params, s), SN__KEY_BLOCK);
  const int64_t fitting =
      (int64_t)(MOST_UNIT_CYCLES / (SN__KEY_BLOCK * key_cycles(op, s, rows_computed(s)))) + 1;
  s->rounds = s->splits > 1 ? 1 : sn__max(1, sn__ceil_div(blocks, fitting));
  s->round_keys = sn__ceil_div(blocks, s->rounds) * SN__KEY_BLOCK;
}

/* A product walks its depth at this stride. At a multiple of 1 KB, the walk falls in a few sets of L1. */
static bool is_worth_copying(const sn__attention *s, int64_t stride) {
  return stride != 0 && stride % (1024 / (int64_t)sizeof(float)) == 0 && s->group_rows > s->panel_rows;
}

static void lay_out_memory(sn__op *op, sn__attention *s) {
  s->copies_keys =
      s->by_panels && (op->in[K].dtype != SN_F32 || is_worth_copying(s, s->k.strides[SN__FEATURES]));
  s->copies_values =
      s->by_panels && (op->in[V].dtype != SN_F32 || is_worth_copying(s, s->v.strides[SN__TOKENS]));
  /* An odd number of cache lines, so that a column of the copy falls in every set of L1. */
  s->key_pitch = sn__round_up(s->depth, CACHE_LINE_FLOATS) | CACHE_LINE_FLOATS;
  s->value_pitch = sn__round_up(s->width, CACHE_LINE_FLOATS) | CACHE_LINE_FLOATS;
  s->keys_at = SN__KEY_BLOCK * s->panel_rows;
  s->values_at = s->keys_at + (s->copies_keys ? SN__KEY_BLOCK * s->key_pitch : 0);
  s->panels_at = s->values_at + (s->copies_values ? SN__KEY_BLOCK * s->value_pitch : 0);
  s->panel_floats = (SN__ROW_STATISTICS + s->depth + sn__round_up(s->width, SN__PANEL_SLACK)) * s->panel_rows;
  s->unit_floats = s->unit_rows / s->panel_rows * s->panel_floats;

  const int64_t size = sizeof(float), all_rows = s->batch * s->heads * s->queries;
  op->scratch_bytes = (s->panels_at + (s->rounds > 1 ? 0 : s->unit_floats)) * size;
  if (s->rounds > 1) op->workspace_bytes = sn__size_mul(all_row_blocks(s), s->unit_floats * size);
  if (s->splits > 1)
    op->workspace_bytes =
        sn__size_mul(sn__size_mul(all_rows, s->splits), (s->width + SN__PARTIAL_EXTRAS) * size);
}

static void add_stages(sn__op *op, const sn__attention *s) {
  const int64_t rows = rows_computed(s), all_rows = s->batch * s->heads * s->queries;
  const double keys = mean_keys_seen(op->params, s), features = (double)(s->depth + s->width);
  const double unit_keys = s->rounds > 1 ? (double)s->round_keys : keys / (double)s->splits;
  op->flops = 2 * (double)all_rows * keys * features;
  sn__op_stage(op, all_row_blocks(s) * s->splits,
               300 + (double)rows * features / 2 + unit_keys * key_cycles(op, s, rows));
  if (s->rounds > 1) sn__op_repeat_stage(op, s->rounds);
  if (s->splits > 1) sn__op_stage(op, all_rows, (double)s->splits * (20 + (double)s->width / 4));
}

void sn__attention_cut(sn__op *op) {
  sn__attention *s = op->state;
  cut_rows(op, s);
  cut_keys(op, s);
  lay_out_memory(op, s);
  add_stages(op, s);
}
