/* Naive attention and its neighbours, on [batch, heads, tokens, features]. */
#ifndef TESTS_REFERENCE_TRANSFORMER_H
#define TESTS_REFERENCE_TRANSFORMER_H

#include "tests/reference/array.h"

/* Zeroed, it is plain attention. */
typedef struct attention_rules {
  double scale; /* 0 for 1 / sqrt(features) */
  double softcap;
  array masks[2];       /* added, or bools whose false hides */
  array lengths, sinks; /* for each batch, and for each head */
  /* Query i stands at key i + offset, or with `queries_last` so that the last has the last key that counts.
   */
  int64_t offset;
  bool queries_last;
  int64_t reach_back, reach_on; /* the keys seen on each side, counting the query's own; 0 for all */
  bool zeroes_hidden_rows;
} attention_rules;

array reference_attention_weights(array q, array k, attention_rules rules);
array reference_attention(array q, array k, array v, attention_rules rules);

/* The tables are [positions, pairs], and the positions [batch, tokens]. */
array reference_rotary(array x, array cos, array sin, array positions, bool interleaved);

/* Places wrap round. */
array reference_cache_write(array past, array tokens, array starts, int axis);

/* The decay has one feature or a key's, and beta one; each may be NO_ARRAY. It updates `state` in place. */
array reference_linear_attention(array q, array k, array v, array decay, array beta, array state,
                                 double scale);

/* [batch, tokens, heads * features] */
array joined_heads(array x);

#endif
