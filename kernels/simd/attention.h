/* The parts of attention, which meets the keys a block at a time and keeps a running softmax.
 *
 * A row is one query of one head. Many rows are held as a panel, with a row in each lane: then keys and
 * values are read in place, one float at a time, and the softmax needs no work across lanes. A few rows would
 * leave lanes idle, so they stay rows, and keys and values are read as vectors. */
#ifndef SN_KERNELS_SIMD_ATTENTION_H
#define SN_KERNELS_SIMD_ATTENTION_H

#include "kernels/simd/isa.h"

#include <sennet/shape.h>

enum {
  SN__KEY_BLOCK = 64,    /* a block's scores, values and sums share L1 */
  SN__PANEL_VECTORS = 3, /* the widest register tile */
  SN__MOST_ROWS = 16 * SN__PANEL_VECTORS,
  SN__FETCHED_STREAMS = 2,
  SN__PANEL_SLACK = 8 /* a panel that `score` or `mix` writes has room for a multiple of this many lines */
};

/* Some rows, on their way through the keys. In a panel, element i of row r is at [i * pitch + r], and the
 * lanes past `count` repeat the last row. Otherwise `pitch` is 0, and the rows follow each other. */
typedef struct sn__query_rows {
  int64_t count, pitch;
  int64_t depth, width; /* the features of a key and of a value */
  float *queries;       /* `depth` for each row */
  float *scores;        /* SN__KEY_BLOCK for each row */
  float *sums;          /* `width` for each row: the values so far, weighted by exp(score - highest) */
  /* One for each row: the greatest score so far, the sum of the weights, and what the last block did to the
   * weights before it. They start as -infinity and 0. */
  float *highest, *total, *factors;
} sn__query_rows;

/* A block of 1 to SN__KEY_BLOCK keys or values. A panel takes f32 at any strides. Rows take halves too, but
 * the features must be whole vectors, side by side. */
typedef struct sn__token_block {
  const void *data;
  sn_dtype dtype;
  int64_t count, token_stride, feature_stride;
  /* A hint for rows, which are bound by memory: where to fetch as many bytes as the block has, half from
   * each. Two streams draw more than one. The addresses are integers, since they may lie in no object. */
  uintptr_t ahead[SN__FETCHED_STREAMS];
  bool fetches_ahead;
} sn__token_block;

/* What a mask has for a block of keys. Floats are added to the scores. Bools put `fill` in their place. */
typedef struct sn__mask_block {
  const void *rows[SN__MOST_ROWS]; /* one for each row, and for each further lane of a panel */
  int64_t keys, key_stride;        /* the stride is 1 or 0 */
  bool is_bool, true_hides;
  float fill;
} sn__mask_block;

typedef struct sn__attention_steps {
  /* Sets the queries to `scale` times `from`, which has a pointer for each lane, and clears the sums. */
  void (*begin)(const sn__query_rows *rows, const void *const *from, float scale);
  void (*score)(const sn__query_rows *rows, const sn__token_block *keys);
  void (*mask)(const sn__query_rows *rows, const sn__mask_block *mask);
  /* Replaces each score by its weight, and brings the running softmax up to date. */
  void (*weigh)(const sn__query_rows *rows, int64_t keys);
  /* sums = sums * factors + weights * values */
  void (*mix)(const sn__query_rows *rows, const sn__token_block *values);
  /* Writes each row's sums, times its factor. */
  void (*end)(const sn__query_rows *rows, float *const *to);
} sn__attention_steps;

typedef struct sn__attention_kernels {
  int lanes;
  sn__attention_steps panel, rows;
  /* score * scale, or with a cap, cap * tanh(score * scale / cap). */
  void (*rescale)(float *scores, int64_t count, float scale, float cap);
  /* Whether the first `rows` rows of a mask leave no score above `most`, which is -FLT_MAX or -infinity. */
  bool (*hides)(const sn__mask_block *mask, int64_t rows, float most);
  /* y += factor * x */
  void (*add_scaled)(float *y, const float *x, int64_t count, float factor);
} sn__attention_kernels;

SN__DECLARE_KERNELS(sn__attention_kernels);

#endif
