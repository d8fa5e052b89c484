/* The product of each row with the matrices of the experts that were chosen for it.
 *
 * A unit is a band of the columns of one expert. It gathers the rows that chose the expert, a batch at a
 * time, so an expert's weights are read in place, and not at all if no row chose it. */
#include "kernels/gemm/gemm.h"
#include "kernels/ops/transformer/heads.h"

#include <math.h>
#include <string.h>

enum {
  X = SN__EXPERTS_X,
  WEIGHTS = SN__EXPERTS_WEIGHTS,
  CHOICES = SN__EXPERTS_CHOICES,
  BIAS = SN__EXPERTS_BIAS
};

/* A batch of rows repays the packing of a band, and both stay in L2. */
enum { BAND = 128, BATCH = 2 * SN__GEMM_ROW_STEP };

typedef struct experts {
  int64_t count, depth, columns;
  int64_t picks; /* for each row */
  int64_t bands;
} experts;

static bool check_operands(sn__op *op, experts *s) {
  const sn_shape *x = &op->in[X].shape, *weights = &op->in[WEIGHTS].shape, *choices = &op->in[CHOICES].shape;
  const bool is_transposed = *(const bool *)op->params;
  if (!sn__op_expect_type(op, X, "x", SN__SINGLES) ||
      !sn__op_expect_type(op, WEIGHTS, "the weights", SN__SINGLES) ||
      !sn__op_expect_type(op, CHOICES, "the list of choices", SN__INDICES) ||
      !sn__op_expect_type(op, BIAS, "the bias", SN__SINGLES))
    return false;
  if (x->rank != 2 || weights->rank != 3 || x->dims[1] != weights->dims[is_transposed ? 2 : 1])
    return sn__reject(op, SN_ERROR_SHAPE, "x is %s, which does not go with weights of %s",
                      sn__shape_text(x).text, sn__shape_text(weights).text);
  if (choices->rank != 2 || choices->dims[0] != x->dims[0])
    return sn__reject(op, SN_ERROR_SHAPE, "the choices are %s, for %" PRId64 " rows",
                      sn__shape_text(choices).text, x->dims[0]);
  *s = (experts){.count = weights->dims[0],
                 .depth = x->dims[1],
                 .columns = weights->dims[is_transposed ? 1 : 2],
                 .picks = choices->dims[1]};
  if (op->in[BIAS].dtype && !sn__shape_equal(&op->in[BIAS].shape, &SN_SHAPE(s->count, s->columns)))
    return sn__reject(op, SN_ERROR_SHAPE, "the bias is %s, for %" PRId64 " experts of %" PRId64 " columns",
                      sn__shape_text(&op->in[BIAS].shape).text, s->count, s->columns);
  return true;
}

static int64_t gathered_floats(const experts *s) {
  return sn__round_up(BATCH * s->depth, 16);
}

static bool plan(sn__op *op) {
  experts *s = op->state;
  if (!check_operands(op, s) ||
      !sn__op_output(op, 0, op->in[X].given, SN_SHAPE(op->in[X].shape.dims[0], s->picks, s->columns)))
    return false;
  if (op->out[0].count == 0) return true;
  if (s->count == 0) return sn__reject(op, SN_ERROR_SHAPE, "there are no experts to choose from");
  s->bands = sn__ceil_div(s->columns, BAND);
  op->scratch_bytes =
      (gathered_floats(s) + BATCH * BAND + sn__gemm_scratch_count(sn__max(s->depth, 1), BAND)) *
      (int64_t)sizeof(float);
  op->flops = 2 * (double)op->out[0].count * (double)s->depth;
  /* Reading a weight costs as much as using it for about eight rows. */
  const double choices = (double)op->in[CHOICES].count, rows = choices / (double)s->count;
  sn__op_stage(op, sn__size_mul(s->count, s->bands),
               choices + (rows + 8 * fmin(rows, 1)) * (double)(s->depth * sn__min(s->columns, BAND)) / 16);
  return true;
}

/* `places` are in the list of choices, and so in the rows of the result. */
static void multiply(const sn__tile *tile, int64_t unit, const int64_t *places, int64_t count) {
  const experts *s = tile->op->state;
  const bool is_transposed = *(const bool *)tile->op->params;
  const int64_t expert = unit / s->bands, column = unit % s->bands * BAND;
  float *gathered = tile->scratch, *products = gathered + gathered_floats(s);
  for (int64_t i = 0; i < count; i++)
    memcpy(gathered + i * s->depth, (const float *)tile->in[X] + places[i] / s->picks * s->depth,
           (size_t)s->depth * sizeof(float));
  sn__gemm_unpacked_task task = {.isa = tile->op->isa,
                                 .rows = count,
                                 .columns = sn__min(BAND, s->columns - column),
                                 .depth = s->depth,
                                 .a = gathered,
                                 .a_stride = s->depth,
                                 .depth_stride = is_transposed ? 1 : s->columns,
                                 .column_stride = is_transposed ? s->depth : 1,
                                 .c = products,
                                 .c_stride = BAND,
                                 .scratch = products + BATCH * BAND};
  task.b = (const float *)tile->in[WEIGHTS] +
           (s->depth ? expert * s->depth * s->columns + column * task.column_stride : 0);
  if (tile->in[BIAS]) task.epilogue.bias = (const float *)tile->in[BIAS] + expert * s->columns + column;
  sn__gemm_unpacked(&task);
  for (int64_t i = 0; i < count; i++)
    memcpy((float *)tile->out[0] + places[i] * s->columns + column, products + i * BAND,
           (size_t)task.columns * sizeof(float));
}

static void run(const sn__tile *tile) {
  const experts *s = tile->op->state;
  const sn__operand *choices = &tile->op->in[CHOICES];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t places[BATCH], count = 0;
    for (int64_t place = 0, expert = unit / s->bands; place < choices->count; place++) {
      const int64_t choice = sn__integer_at(choices, tile->in[CHOICES], place);
      if (choice < 0 || choice >= s->count) {
        sn__tile_fail(tile, SN_ERROR_RANGE, "%" PRId64 " is not one of the %" PRId64 " experts", choice,
                      s->count);
        return;
      }
      if (choice == expert) places[count++] = place;
      if (count < BATCH) continue;
      multiply(tile, unit, places, count);
      count = 0;
    }
    if (count) multiply(tile, unit, places, count);
  }
}

const sn__op_class sn__experts_class = {.name = "grouped_matmul",
                                        .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
                                        .optional_inputs = SN__BIT(BIAS),
                                        .state_size = sizeof(experts),
                                        .plan = plan,
                                        .run = run};
