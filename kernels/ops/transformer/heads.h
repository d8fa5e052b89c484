/* Operands seen as [batch, heads, tokens, features], and the integers that say which tokens are meant. */
#ifndef SN_KERNELS_OPS_TRANSFORMER_HEADS_H
#define SN_KERNELS_OPS_TRANSFORMER_HEADS_H

#include "kernels/ops/index/index.h"
#include "kernels/ops/transformer/transformer.h"

/* By role. An axis of size 1 has a stride of 0, so it broadcasts. */
typedef struct sn__heads {
  int64_t dims[SN__HEAD_AXES], strides[SN__HEAD_AXES];
} sn__heads;

/* Turns a caller's layout into this form, or refuses it in the scope. */
bool sn__read_head_layout(sn_scope *scope, const char *op_name, sn_attention_layout given,
                          sn__head_layout *layout);

/* For a dense tensor of four axes, in a valid layout. */
sn__heads sn__heads_of(const sn_shape *shape, const sn__head_layout *layout);

/* Checks input `index`, which messages call `name`, against a layout. */
bool sn__read_heads(sn__op *op, int index, const char *name, const sn__head_layout *layout, sn__heads *heads);

/* Declares result `index`, of the sizes in `heads`, and fills in its strides. */
bool sn__declare_heads(sn__op *op, int index, sn_dtype dtype, const sn__head_layout *layout,
                       sn__heads *heads);

static inline int64_t sn__head_offset(const sn__heads *h, int64_t batch, int64_t head, int64_t token) {
  return batch * h->strides[SN__BATCH] + head * h->strides[SN__HEADS] + token * h->strides[SN__TOKENS];
}

/* Checks that input `index`, unless it is left out, has an integer for each batch, or one for all. */
bool sn__expect_batch_of_integers(sn__op *op, int index, const char *name, int64_t batch);

/* Element `at` of an input of i32 or i64, or its only one. */
static inline int64_t sn__integer_at(const sn__operand *operand, const void *data, int64_t at) {
  return sn__index_at(data, operand->dtype == SN_I32, operand->count == 1 ? 0 : at);
}

/* Checks that inputs `cos` and the next are tables of one shape, with this many columns. */
bool sn__expect_rotary_tables(sn__op *op, int cos, int64_t columns);

/* Whether those tables have a row for a position. If not, it fails the job. */
bool sn__has_position(const sn__tile *tile, int cos, int64_t position);

#endif
