/* What attention's `plan` works out for its `run`.
 *
 * A group is the query heads that share their keys and values, and its rows are ordered by query and then by
 * head. A unit is some rows of one group, and one split of the keys that they see. With several splits, each
 * leaves partial results in the workspace, and a second stage merges them.
 *
 * Where there are enough units without splits, but each would be long, they go through their keys in rounds,
 * with a stage for each. Their panels then live in the workspace. Rounds change no bit of the result. */
#ifndef SN_KERNELS_OPS_TRANSFORMER_ATTENTION_H
#define SN_KERNELS_OPS_TRANSFORMER_ATTENTION_H

#include "kernels/ops/transformer/heads.h"
#include "kernels/simd/attention.h"

/* A unit's panels share each block of keys while it is in L1. */
enum { SN__MOST_PANELS = 4 };

/* Besides its query and its sums, a row has the three numbers at the end of sn__query_rows. */
enum { SN__ROW_STATISTICS = 3 };

/* A row's partial result is its sums, and then these. */
enum { SN__PARTIAL_HIGHEST, SN__PARTIAL_TOTAL, SN__PARTIAL_EXTRAS };

typedef struct sn__attention {
  sn__heads q, k, v, result;
  sn__heads masks[SN__ATTENTION_MASKS]; /* their strides alone; the last two axes are queries and keys */
  int64_t batch, heads, queries, keys, depth, width;
  bool has_starts;
  int64_t unmasked_keys;          /* fewer than all, after a short mask */
  float query_scale, score_scale; /* one of them is 1 */

  int64_t group, group_rows;
  bool by_panels;
  int64_t panel_rows, unit_rows, row_blocks, splits;
  int64_t rounds, round_keys;      /* the last round takes all the keys that are left */
  bool copies_keys, copies_values; /* to scratch, as f32, a block at a time */
  int64_t key_pitch, value_pitch;  /* of those copies */
  /* Places in scratch, in floats. The scores come first. */
  int64_t keys_at, values_at, panels_at;
  int64_t panel_floats, unit_floats;
} sn__attention;

/* Fills in the state from `group` on, and adds the stages. */
void sn__attention_cut(sn__op *op);

void sn__attention_run(const sn__tile *tile);

#endif
