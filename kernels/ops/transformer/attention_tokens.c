#include "kernels/ops/transformer/attention_tokens.h"
#include "kernels/simd/cast.h"
#include "kernels/simd/move.h"

sn__tokens sn__find_tokens(const sn__tile *tile, int input, int64_t batch, int64_t query_head) {
  const sn__attention *s = tile->op->state;
  const sn__operand *operand = &tile->op->in[input];
  const bool is_keys = input == SN__ATTENTION_K;
  const sn__heads *h = is_keys ? &s->k : &s->v;
  const int64_t head = query_head / (s->heads / h->dims[SN__HEADS]);
  const int64_t dense =
      sn__max(1, sn__shape_product(&operand->shape, operand->slab_axis, operand->shape.rank));
  /* An axis lies outside the slabs exactly if it steps over whole ones. */
  sn__heads spaced = *h;
  for (int role = 0; role < SN__HEAD_AXES; role++)
    if (h->strides[role] >= dense)
      spaced.strides[role] = h->strides[role] / dense * sn__slab_stride(tile, input);
  const int64_t offset = operand->count ? sn__head_offset(&spaced, batch, head, 0) : 0;
  sn__tokens t = {.data = (const char *)tile->in[input] + offset * (int64_t)sn_dtype_size(operand->dtype),
                  .dtype = operand->dtype,
                  .features = h->dims[SN__FEATURES],
                  .token_stride = operand->count ? spaced.strides[SN__TOKENS] : 0,
                  .feature_stride = spaced.strides[SN__FEATURES],
                  .copy_pitch = is_keys ? s->key_pitch : s->value_pitch};
  if (is_keys ? s->copies_keys : s->copies_values)
    t.copy = (float *)tile->scratch + (is_keys ? s->keys_at : s->values_at);
  return t;
}

static void copy_floats(sn__isa isa, const sn__tokens *t, const sn__token_block *block) {
  const int64_t size = sizeof(float);
  const sn__grid grid = {.rows = block->count,
                         .columns = t->features,
                         .item = size,
                         .to_row = t->copy_pitch * size,
                         .to_column = size,
                         .from_row = t->token_stride * size,
                         .from_column = t->feature_stride * size};
  sn__move_kernels_for(isa)->copy(t->copy, block->data, &grid);
}

static void widen_halves(sn__isa isa, const sn__tokens *t, const sn__token_block *block) {
  const sn__cast_fn widen = sn__cast_kernels_for(isa)->to_f32[t->dtype];
  for (int64_t i = 0; i < block->count; i++) {
    const uint16_t *from = (const uint16_t *)block->data + i * t->token_stride;
    float *to = t->copy + i * t->copy_pitch;
    if (t->feature_stride == 1)
      widen(to, from, t->features);
    else
      for (int64_t k = 0; k < t->features; k++) widen(to + k, from + k * t->feature_stride, 1);
  }
}

sn__token_block sn__read_tokens(sn__isa isa, const sn__tokens *tokens, int64_t first, int64_t count) {
  const sn__token_block all = {.data = tokens->data,
                               .dtype = tokens->dtype,
                               .token_stride = tokens->token_stride,
                               .feature_stride = tokens->feature_stride};
  const sn__token_block block = sn__part_of_block(all, first, count);
  if (!tokens->copy) return block;
  if (tokens->features > 0 && tokens->dtype == SN_F32) copy_floats(isa, tokens, &block);
  if (tokens->features > 0 && tokens->dtype != SN_F32) widen_halves(isa, tokens, &block);
  return (sn__token_block){.data = tokens->copy,
                           .dtype = SN_F32,
                           .count = count,
                           .token_stride = tokens->copy_pitch,
                           .feature_stride = 1};
}
