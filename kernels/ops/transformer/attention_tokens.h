/* One head's keys or values, as attention reads them: a block at a time, in place or through a copy. */
#ifndef SN_KERNELS_OPS_TRANSFORMER_ATTENTION_TOKENS_H
#define SN_KERNELS_OPS_TRANSFORMER_ATTENTION_TOKENS_H

#include "kernels/ops/transformer/attention.h"

typedef struct sn__tokens {
  const char *data;
  sn_dtype dtype;
  int64_t features, token_stride, feature_stride;
  float *copy; /* or NULL, to read them in place */
  int64_t copy_pitch;
} sn__tokens;

/* Those of input K or V that a query head reads. */
sn__tokens sn__find_tokens(const sn__tile *tile, int input, int64_t batch, int64_t query_head);

/* Up to SN__KEY_BLOCK tokens. A copy lasts until the next call for the same tokens. */
sn__token_block sn__read_tokens(sn__isa isa, const sn__tokens *tokens, int64_t first, int64_t count);

static inline int64_t sn__token_bytes(const sn__token_block *block) {
  return block->token_stride * (int64_t)(block->dtype == SN_F32 ? sizeof(float) : sizeof(uint16_t));
}

/* `count` of a block's tokens, from `first` on. */
static inline sn__token_block sn__part_of_block(sn__token_block block, int64_t first, int64_t count) {
  block.data = (const char *)block.data + first * sn__token_bytes(&block);
  block.count = count;
  return block;
}

#endif
