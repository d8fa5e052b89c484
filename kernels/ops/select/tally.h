/* How an op whose result's size depends on data hands over to the op that writes it.
 *
 * The first op makes its choices in groups, side by side, and has three results. They are the inputs of the
 * second, for which the total is a value input. So that op's shape is pending, and nothing waits. */
#ifndef SN_KERNELS_OPS_SELECT_TALLY_H
#define SN_KERNELS_OPS_SELECT_TALLY_H

#include "kernels/dispatch/op.h"

enum {
  SN__TALLY_CHOICES, /* in whatever form suits the two ops */
  SN__TALLY_STARTS,  /* i64 [groups + 1]: the number chosen before each group, and in all */
  SN__TALLY_TOTAL,   /* an i64 scalar */
  SN__TALLY_RESULTS
};

/* Declares the last two results, `rounds` stages whose units are the groups, and then one for sn__tally_sum.
 */
bool sn__tally_plan(sn__op *op, int64_t groups, double cycles_per_group, int64_t rounds);

/* In those first stages: says how many a group has chosen. */
static inline void sn__tally_set(const sn__tile *tile, int64_t group, int64_t count) {
  ((int64_t *)tile->out[SN__TALLY_STARTS])[group + 1] = count;
}

/* The last stage. */
void sn__tally_sum(const sn__tile *tile);

#endif
