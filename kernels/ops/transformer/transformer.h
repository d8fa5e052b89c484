/* The classes behind attention, rotary embeddings and caches, for importers and passes. Each always has all
 * of its inputs, with NULL for one that is left out. */
#ifndef SN_KERNELS_OPS_TRANSFORMER_TRANSFORMER_H
#define SN_KERNELS_OPS_TRANSFORMER_TRANSFORMER_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/linear.h>
#include <sennet/ops/transformer.h>

/* What an operand's axes are for. */
enum { SN__BATCH, SN__HEADS, SN__TOKENS, SN__FEATURES, SN__HEAD_AXES };

typedef struct sn__head_layout {
  /* Which axis has each of those roles. So a transpose of an operand can be folded in. */
  int axes[SN__HEAD_AXES];
  /* Usually 0. Otherwise the operand has 3 axes, and `axes` applies once the last is cut into so many parts.
   * A result has its last two axes joined. */
  int64_t parts;
} sn__head_layout;

static inline sn__head_layout sn__heads_first(void) {
  return (sn__head_layout){.axes = {0, 1, 2, 3}};
}

/* [batch, tokens, heads, features] for 0, and otherwise [batch, tokens, heads * features]. */
static inline sn__head_layout sn__tokens_first(int64_t joined_heads) {
  return (sn__head_layout){.axes = {0, 2, 1, 3}, .parts = joined_heads};
}

/* Attention. All inputs after v may be left out. */
enum {
  SN__ATTENTION_Q,
  SN__ATTENTION_K,
  SN__ATTENTION_V,
  SN__ATTENTION_MASK, /* two of them, which apply in turn: floats to add to the scores, or bools */
  SN__ATTENTION_SECOND_MASK,
  SN__ATTENTION_LENGTHS,  /* integers: how many keys count, for each batch or for all */
  SN__ATTENTION_SINKS,    /* for each head or for all, one more score, whose value is zero */
  SN__ATTENTION_NEW_KEYS, /* see SN__QUERIES_AT_NEW_KEYS; its elements are not read */
  SN__ATTENTION_INPUTS
};
enum { SN__ATTENTION_MASKS = 2 };

/* Where the first query stands among the keys, for the window. */
typedef enum sn__query_place {
  SN__QUERIES_FIRST,
  SN__QUERIES_LAST,        /* the last query stands at the last key that counts */
  SN__QUERIES_AT_NEW_KEYS, /* at the first of as many last keys as that input has on its last axis but one */
  /* As ONNX Runtime's GroupQueryAttention has it: the lengths are one too small, and the queries come last
   * unless there are more of them than keys. */
  SN__QUERIES_AFTER_PAST
} sn__query_place;

typedef enum sn__zeroed_rows {
  SN__ZERO_NO_ROWS, /* as softmax has it, a row whose keys are all hidden is NaN */
  SN__ZERO_HIDDEN_ROWS,
  SN__ZERO_NAN_ROWS /* those, and any other whose weights are NaN */
} sn__zeroed_rows;

/* How far the scores have come, where they are a second result: [batch, heads, queries, keys]. */
typedef enum sn__scores_stage {
  SN__SCORES_SCALED,
  SN__SCORES_CAPPED,
  SN__SCORES_MASKED,
  SN__SCORES_WEIGHED
} sn__scores_stage;

typedef struct sn__attention_params {
  sn__head_layout operands[3], result; /* the features of q and of the result must be the last axis */
  double scale;                        /* 0 for the default */
  float softcap;                       /* 0 for none */
  struct sn__bool_mask {
    bool true_hides;
    float fill; /* the score of a hidden key */
  } masks[SN__ATTENTION_MASKS];
  bool mask_may_be_short; /* the keys past the end of the first mask are hidden, even if it has only one */
  /* As ONNX Runtime's mask_index has it: the lengths may be followed by each batch's first key, and where
   * that leaves no key, all of them count. */
  bool lengths_are_mask_index;
  /* The window: how many keys a query sees on each side of its own place, or -1 for all. So the causal rule
   * is an `after` of 0. */
  int64_t before, after;
  bool last_query_sees_on; /* `after` does not hold for it, as in ONNX Runtime's unidirectional attention */
  sn__query_place place;
  sn__zeroed_rows zeroed;
  sn__scores_stage scores;
} sn__attention_params;

extern const sn__op_class sn__attention_class;

/* All operands in one layout, with no window, and with bool masks whose false hides a key entirely. */
sn__attention_params sn__plain_attention(sn__head_layout layout);

/* A concat of two, whose result grows in place where it can. The inputs are the past and what is new, and the
 * parameter is the axis, an int. */
extern const sn__op_class sn__append_class;

/* ONNX's TensorScatter. The inputs are the cache, the update, and a start for each batch or NULL. */
typedef struct sn__cache_write_params {
  int axis;
  bool wraps;
} sn__cache_write_params;

extern const sn__op_class sn__cache_write_class;

/* The rotary embedding. With positions, [batch, tokens], the tables have a row for each position. Without,
 * they are [batch, tokens, columns] or [batch, 1, tokens, columns]. A batch of 1 serves all. */
enum { SN__ROTARY_X, SN__ROTARY_COS, SN__ROTARY_SIN, SN__ROTARY_POSITIONS, SN__ROTARY_INPUTS };

typedef struct sn__rotary_params {
  /* Its features come last. `parts` may be -1, for heads of twice as many features as the tables' columns. */
  sn__head_layout layout;
  int64_t features; /* how many of each head's turn: 0 for all, and -1 for twice the tables' columns */
  bool interleaved;
  bool one_position_starts; /* a single position is that of the first token */
  bool column_for_each;     /* the tables have a column for each feature, and not for each pair */
} sn__rotary_params;

extern const sn__op_class sn__rotary_class;

/* All that comes between a decoder's projections and its attention, in one job. It takes q, k and v as
 * [batch, tokens, heads * features], rotates q and k, and puts k and v after their pasts. Its results are the
 * present keys and values, [batch, heads, tokens, features], and then q, unless that is left out. */
enum {
  SN__PRESENT_Q, /* without k and v, it has all three side by side */
  SN__PRESENT_K,
  SN__PRESENT_V,
  SN__PRESENT_PAST_K,
  SN__PRESENT_PAST_V,
  /* Both or neither: each batch's last place once the new tokens are in, and the least number of tokens for
   * the results to have, of which those past the new ones are zeros. */
  SN__PRESENT_LAST_PLACES,
  SN__PRESENT_TOTAL,
  SN__PRESENT_COS,
  SN__PRESENT_SIN,
  SN__PRESENT_POSITIONS, /* if not the tokens' places */
  SN__PRESENT_INPUTS
};

typedef struct sn__present_params {
  int64_t heads, kv_heads;
  bool interleaved;
} sn__present_params;

extern const sn__op_class sn__present_class;

/* ONNX's LinearAttention, whose rule follows from which of the decay and beta it has. The results are the
 * output, the last state, and with three, each token's state. */
enum {
  SN__LINEAR_ATTENTION_Q,
  SN__LINEAR_ATTENTION_K,
  SN__LINEAR_ATTENTION_V,
  SN__LINEAR_ATTENTION_PAST,
  SN__LINEAR_ATTENTION_DECAY,
  SN__LINEAR_ATTENTION_BETA,
  SN__LINEAR_ATTENTION_INPUTS
};

typedef struct sn__linear_attention_params {
  int64_t q_heads, k_heads, v_heads;
  float scale; /* 0 for the default */
} sn__linear_attention_params;

extern const sn__op_class sn__linear_attention_class;

/* ONNX's GroupedMatMul. The parameter is a bool: whether each expert's weights are transposed. */
enum { SN__EXPERTS_X, SN__EXPERTS_WEIGHTS, SN__EXPERTS_CHOICES, SN__EXPERTS_BIAS, SN__EXPERTS_INPUTS };

extern const sn__op_class sn__experts_class;

#endif
