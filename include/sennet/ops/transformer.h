/* What a transformer's decoder needs beside sn_attention: the causal rule, rotary embeddings and caches.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_TRANSFORMER_H
#define SENNET_OPS_TRANSFORMER_H

#include <sennet/ops/linear.h>

SN_BEGIN_DECLS

typedef struct sn_causal_attention_options {
  size_t size;
  sn_attention_layout layout; /* of the three operands and the result */
  /* Unless it is 0, each scaled score becomes softcap * tanh(score / softcap), before the mask. */
  float softcap;
  /* Multiplies the scores. 0 stands for 1 / sqrt(features of q). */
  double scale;
  /* Floats to add to the scores, or bools whose false hides a key. It broadcasts to [batch, heads, tokens of
   * q, tokens of k]. */
  sn_tensor *mask;
  /* i32 or i64: how many tokens of `k` and `v` are filled, for each batch. The rest are not read. */
  sn_tensor *lengths;
  /* For each head, one more score in every softmax, whose value is zero. */
  sn_tensor *sinks;
  /* The most keys that a query sees, with its own. 0 stands for all. */
  int64_t window;
} sn_causal_attention_options;

/* sn_attention, where the queries are those of the last tokens, and none sees a later key. A query that sees
 * no key gives zeros, as the first ones do where there are more queries than keys. */
SN_API sn_tensor *sn_causal_attention(sn_scope *scope, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                                      const sn_causal_attention_options *options);

/* Which of the first 2n features turn together. */
typedef enum sn_rotary_pairing {
  SN_ROTARY_HALVES = 0,    /* i and n + i, as in Llama */
  SN_ROTARY_NEIGHBOURS = 1 /* 2i and 2i + 1, as in GPT-J */
} sn_rotary_pairing;

typedef struct sn_rotary_options {
  size_t size;
  sn_attention_layout layout;
  sn_rotary_pairing pairing;
} sn_rotary_options;

/* Turns n pairs of each head's features by their token's angles, and keeps any other features. `x` has rank
 * 4, and is f32, f16 or bf16. `cos` and `sin` are [positions, n], with a column for each pair, and
 * `positions` is i32 or i64: [batch, tokens], or a single one for the first token. If it is NULL, the tables
 * are [batch, tokens, n] or [tokens, n]. */
SN_API sn_tensor *sn_rotary_embedding(sn_scope *scope, sn_tensor *x, sn_tensor *cos, sn_tensor *sin,
                                      sn_tensor *positions, const sn_rotary_options *options);

/* The concat of `past` and `tokens`, of any one type. Where `past` came from this op and has not been
 * appended to since, the result usually shares its storage, and only `tokens` is copied. `past` stays as it
 * was. Start from a tensor whose `axis` has size 0. */
SN_API sn_tensor *sn_cache_append(sn_scope *scope, sn_tensor *past, sn_tensor *tokens, int axis);

/* A copy of `past` with `tokens` written over part of `axis`, which is not the batch's axis 0. `starts` is
 * i32 or i64, with a place for each batch or one for all, or NULL for 0. Tokens that pass the end wrap round,
 * or fail the job. */
SN_API sn_tensor *sn_cache_write(sn_scope *scope, sn_tensor *past, sn_tensor *tokens, sn_tensor *starts,
                                 int axis, bool wraps);

SN_END_DECLS
#endif
