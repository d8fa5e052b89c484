/* How any op becomes jobs. Op authors need only op.h; this is for dispatch itself and for model/.
 *
 *   sn__submit       describes the operands, and plans or expands the op            submit.c
 *   sn__launch       chains widening, packing, the op, narrowing and free jobs      launch.c
 *   sn__compute      one job for one planned op                                     compute.c
 *   sn__defer        or, while shapes are pending, a job that submits it later      defer.c
 *
 * Each takes the scope itself, not a stand-in, and records its failure there. */
#ifndef SN_KERNELS_DISPATCH_DISPATCH_H
#define SN_KERNELS_DISPATCH_DISPATCH_H

#include "kernels/dispatch/op.h"
#include "memory/scope.h"

/* op.c */

/* An op with one reference and no operands described yet, or NULL. `node` may be NULL. */
sn__op *sn__op_new(sn_runtime *runtime, const sn__op_class *cls, const void *params, size_t params_size,
                   int input_count, int output_count, const char *node);
sn__op *sn__op_retain(sn__op *op);
void sn__op_release(sn__op *op);

void sn__op_describe_input(sn__op *op, int index, const sn_tensor *tensor);

/* Calls the class's `plan`. On failure, the op holds the cause. */
bool sn__op_plan(sn__op *op);

/* An op on one operand that is no tensor yet, or NULL without memory. It has been through `plan`. */
sn__op *sn__unary_op(const sn__op *beside, const sn__op_class *cls, const void *params, size_t params_size,
                     sn_dtype dtype, const sn_shape *shape);

/* A planned cast of one operand, or NULL without memory. */
sn__op *sn__cast_op(const sn__op *beside, const sn_shape *shape, sn_dtype from, sn_dtype to);

/* Whether the class's bit mask names input `index`. */
static inline bool sn__mask_has(uint32_t mask, int index) {
  return mask & SN__BIT(index < 31 ? index : 31);
}

static inline sn_access sn__op_access(const sn__op *op, int input) {
  return op->cls->access ? op->cls->access(op, input) : SN_READ;
}

/* Whether the op matters even if nothing uses its results. */
static inline bool sn__op_has_effect(const sn__op *op) {
  for (int i = 0; op->cls->access && i < op->input_count; i++)
    if (op->cls->access(op, i) != SN_READ) return true;
  return op->cls->flags & SN__OP_IS_KEPT;
}

/* submit.c */

/* A list that is on the stack while it is short. */
enum { SN__SHORT_LIST = 16 };
typedef struct sn__tensor_list {
  sn_tensor **items;
  sn_tensor *in_place[SN__SHORT_LIST];
} sn__tensor_list;

/* Zeroes at least SN__SHORT_LIST items. Without memory, it fails the scope. */
bool sn__list_open(sn__tensor_list *list, sn_scope *scope, size_t count);
void sn__list_close(sn__tensor_list *list);

/* As sn__submit_many, but an entry of `outputs` that is not NULL is an existing tensor to write to. */
bool sn__dispatch(sn_scope *scope, const sn__op_class *cls, const void *params, size_t params_size,
                  sn_tensor *const *inputs, int input_count, sn_tensor **outputs, int output_count);

/* Plans or expands an op whose inputs are known, even if its class defers. `outputs` are as above. */
bool sn__dispatch_now(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs);

/* The steps of that, for a recorder. An op must wait if its class defers, or if a shape or a value that it
 * needs is still to come. Examining describes its inputs, and plans it unless it expands. */
bool sn__must_wait(const sn_scope *scope, const sn__op *op, sn_tensor *const *inputs);
bool sn__examine(sn_scope *scope, sn__op *op, sn_tensor *const *inputs);
bool sn__expand(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs);

/* launch.c */

/* Submits all the jobs of a planned op. An entry of `outputs` that is NULL gets a new tensor, which the
 * caller must release even on failure. Any other has the right type and size, and may be written as the op
 * runs. */
bool sn__launch(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs);

/* The same, where each input that the op knows as constant is already widened and packed. */
bool sn__launch_bound(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs);

/* The same as sn__launch on finished inputs, here and now. */
bool sn__evaluate(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs);

/* operands.c */

/* Where a job's operand lies. Until the job starts, it holds the offset in the operand's buffer. */
typedef union sn__place {
  size_t offset;
  void *data;
} sn__place;

/* Finds the inputs and gives the results storage, as an op's job starts. There is an access for each operand
 * that is present. `strides` are for sn__slab_stride, if the op has slabs. */
sn__failure *sn__place_operands(const sn__op *op, const sn__access *accesses, sn__place *places,
                                int64_t *strides);

/* compute.c */

/* Below this, handing a job to another thread costs about as much as running it. */
enum { SN__SMALL_JOB_CYCLES = 16000 };

/* The one job of a planned op, on operands just as `run` is to see them. With `at_once`, which needs finished
 * inputs and new outputs, it runs on this thread before this returns. */
bool sn__compute(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor *const *outputs,
                 bool at_once);

/* defer.c */

/* Submits a job that waits for the inputs and then dispatches the op, as its children. An entry of `outputs`
 * that is NULL gets a pending tensor, which the scope owns. */
bool sn__defer(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs);

/* forward.c */

/* Submits a job that gives `to` the contents of `from`, either of which may be pending. With `may_move`, the
 * caller promises that nothing later uses `from`, so its storage may change hands in place of a copy. */
bool sn__forward(sn_scope *scope, const sn__op *op, sn_tensor *from, sn_tensor *to, bool may_move);

#endif
