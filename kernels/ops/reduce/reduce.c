/* The four families of reductions, each a table of recipes for the driver. */
#include "kernels/ops/reduce/driver.h"

#define COUNT_OF(list) ((int)(sizeof(list) / sizeof((list)[0])))

/* The tables' columns are: name, types, result, flags, finish, and the passes. */
#define SAME SN_DTYPE_NONE
#define ABS SN__RECIPE_MAGNITUDE
#define LEAST SN__RECIPE_NEGATES
#define REAL SN__RECIPE_REAL
/* clang-format off */
#define OF_X(fold) {SN__FOLD_##fold, SN__X_AND_ZERO}
#define OF(fold, operands) {SN__FOLD_##fold, SN__##operands}

static const sn__recipe reductions[] = {
  [SN_REDUCE_SUM] = {"reduce_sum", SN__NUMBERS, SAME, 0, SN__FINISH_TOTAL, 1, {OF_X(SUM)}},
  [SN_REDUCE_MEAN] = {"reduce_mean", SN__NUMBERS, SAME, 0, SN__FINISH_MEAN, 1, {OF_X(SUM)}},
  [SN_REDUCE_PROD] = {"reduce_prod", SN__NUMBERS, SAME, 0, SN__FINISH_TOTAL, 1, {OF_X(PRODUCT)}},
  [SN_REDUCE_MIN] = {"reduce_min", SN__ANY_TYPE, SAME, LEAST, SN__FINISH_KEY, 1, {OF_X(MAX)}},
  [SN_REDUCE_MAX] = {"reduce_max", SN__ANY_TYPE, SAME, 0, SN__FINISH_KEY, 1, {OF_X(MAX)}},
  [SN_REDUCE_L1] = {"reduce_l1", SN__NUMBERS, SAME, ABS, SN__FINISH_TOTAL, 1, {OF_X(SUM)}},
  [SN_REDUCE_L2] = {"reduce_l2", SN__NUMBERS, SAME, REAL, SN__FINISH_ROOT, 1, {OF_X(SQUARES)}},
  [SN_REDUCE_SUM_SQUARE] = {"reduce_sum_square", SN__NUMBERS, SAME, 0, SN__FINISH_TOTAL, 1, {OF_X(SQUARES)}},
  [SN_REDUCE_LOG_SUM] = {"reduce_log_sum", SN__NUMBERS, SAME, REAL, SN__FINISH_LOG, 1, {OF_X(SUM)}},
  [SN_REDUCE_LOG_SUM_EXP] = {"reduce_log_sum_exp", SN__NUMBERS, SAME, REAL, SN__FINISH_LOG_SUM_EXP, 2,
                             {OF_X(MAX), OF(EXP, X_AND_FIRST)}},
  [SN_REDUCE_ABS_MIN] = {"reduce_abs_min", SN__NUMBERS, SAME, ABS | LEAST, SN__FINISH_KEY, 1, {OF_X(MAX)}},
  [SN_REDUCE_ABS_MAX] = {"reduce_abs_max", SN__NUMBERS, SAME, ABS, SN__FINISH_KEY, 1, {OF_X(MAX)}},
  [SN_REDUCE_ANY] = {"reduce_any", SN__ANY_TYPE, SN_BOOL, 0, SN__FINISH_TOTAL, 1, {OF_X(DIFFER)}},
  [SN_REDUCE_ALL] = {"reduce_all", SN__ANY_TYPE, SN_BOOL, 0, SN__FINISH_ALL, 1, {OF_X(DIFFER)}},
  [SN_REDUCE_COUNT_ZERO] = {"count_zero", SN__ANY_TYPE, SN_I64, 0, SN__FINISH_REST, 1, {OF_X(DIFFER)}},
  [SN_REDUCE_COUNT_NON_ZERO] = {"count_non_zero", SN__ANY_TYPE, SN_I64, 0, SN__FINISH_TOTAL, 1, {OF_X(DIFFER)}},
};

static const sn__recipe whole_mean =
  {"reduce_mean", SN__INTEGERS, SAME, 0, SN__FINISH_WHOLE_MEAN, 2, {OF_X(SUM), OF_X(HIGH_HALF)}};

#define SEARCH SN__FINISH_PLACE, 2, {OF_X(MAX), OF(FIND, X_AND_FIRST)}
static const sn__recipe index_reductions[] = {
  [SN_INDEX_MAX] = {"argmax", SN__ANY_TYPE, SN_I64, 0, SEARCH},
  [SN_INDEX_MIN] = {"argmin", SN__ANY_TYPE, SN_I64, LEAST, SEARCH},
  [SN_INDEX_ABS_MAX] = {"arg_abs_max", SN__ANY_TYPE, SN_I64, ABS, SEARCH},
  [SN_INDEX_ABS_MIN] = {"arg_abs_min", SN__ANY_TYPE, SN_I64, ABS | LEAST, SEARCH},
};

#define MOMENTS 3, {OF_X(SUM), OF(SUM, X_AND_MEAN), OF(SQUARES, X_AND_MEAN)}
static const sn__recipe statistics[] = {
  [SN_STATISTIC_VARIANCE] = {"variance", SN__FLOATS, SAME, 0, SN__FINISH_VARIANCE, MOMENTS},
  [SN_STATISTIC_STANDARD_DEVIATION] = {"standard_deviation", SN__FLOATS, SAME, 0, SN__FINISH_DEVIATION, MOMENTS},
};

#define ANGLE 3, {OF(DOT, X_AND_Y), OF_X(SQUARES), OF(SQUARES, Y_AND_ZERO)}
static const sn__recipe pair_reductions[] = {
  [SN_PAIR_DOT] = {"dot", SN__NUMBERS, SAME, 0, SN__FINISH_TOTAL, 1, {OF(DOT, X_AND_Y)}},
  [SN_PAIR_EUCLIDEAN] = {"euclidean", SN__FLOATS, SAME, 0, SN__FINISH_ROOT, 1, {OF(SQUARES, X_AND_Y)}},
  [SN_PAIR_MANHATTAN] = {"manhattan", SN__NUMBERS, SAME, ABS, SN__FINISH_TOTAL, 1, {OF(SUM, X_AND_Y)}},
  [SN_PAIR_COSINE_SIMILARITY] = {"cosine_similarity", SN__FLOATS, SAME, 0, SN__FINISH_COSINE, ANGLE},
  [SN_PAIR_COSINE_DISTANCE] = {"cosine_distance", SN__FLOATS, SAME, 0, SN__FINISH_COSINE_DISTANCE, ANGLE},
  [SN_PAIR_HAMMING] = {"hamming", SN__ANY_TYPE, SN_F32, 0, SN__FINISH_MEAN, 1, {OF(DIFFER, X_AND_Y)}},
  [SN_PAIR_JACCARD] = {"jaccard", SN__ANY_TYPE, SN_F32, REAL, SN__FINISH_JACCARD, 2,
                       {OF(LESSER, X_AND_Y), OF(GREATER, X_AND_Y)}},
};
/* clang-format on */

/* The recipe for the op's code, which must take the type of input 0. */
static const sn__recipe *choose(sn__op *op, const sn__recipe *table, int count) {
  int code = ((const sn__reduce_params *)op->params)->code;
  if (code < 0 || code >= count) {
    sn__reject(op, SN_ERROR_ARGUMENT, "%d is not an op code", code);
    return NULL;
  }
  op->name = table[code].name;
  return sn__op_expect_type(op, 0, op->input_count == 2 ? "a" : "x", table[code].types) ? &table[code] : NULL;
}

static bool plan_reduce(sn__op *op) {
  const uint32_t keep_one_value = SN__BIT(SN_REDUCE_SUM) | SN__BIT(SN_REDUCE_MEAN) | SN__BIT(SN_REDUCE_PROD) |
                                  SN__BIT(SN_REDUCE_MIN) | SN__BIT(SN_REDUCE_MAX) |
                                  SN__BIT(SN_REDUCE_LOG_SUM_EXP);
  const sn__recipe *recipe = choose(op, reductions, COUNT_OF(reductions));
  if (!recipe) return false;
  int code = ((const sn__reduce_params *)op->params)->code;
  if (code == SN_REDUCE_MEAN && sn__dtype_in(op->in[0].dtype, SN__INTEGERS)) recipe = &whole_mean;
  /* Over no elements, the maximum's -inf would convert to true. */
  if (code == SN_REDUCE_MAX && op->in[0].dtype == SN_BOOL) recipe = &reductions[SN_REDUCE_ANY];
  if (!sn__reduction_plan(op, recipe, &op->in[0].shape)) return false;
  if (((const sn__reduction *)op->state)->length == 1 && (keep_one_value & SN__BIT(code))) sn__op_view(op, 0);
  return true;
}

static bool plan_index_reduce(sn__op *op) {
  const sn__recipe *recipe = choose(op, index_reductions, COUNT_OF(index_reductions));
  if (!recipe || !sn__reduction_plan(op, recipe, &op->in[0].shape)) return false;
  if (((const sn__reduction *)op->state)->length > 0 || op->out[0].count == 0) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "x is %s, so a reduced axis is empty and has no extreme value",
                    sn__shape_text(&op->in[0].shape).text);
}

static bool plan_statistic(sn__op *op) {
  const sn__recipe *recipe = choose(op, statistics, COUNT_OF(statistics));
  return recipe && sn__reduction_plan(op, recipe, &op->in[0].shape);
}

bool sn__check_pair(sn__op *op) {
  const sn__operand *a = &op->in[0], *b = &op->in[1];
  if (!choose(op, pair_reductions, COUNT_OF(pair_reductions))) return false;
  if (a->given == b->given || (sn__dtype_in(a->given, SN__SINGLES) && sn__dtype_in(b->given, SN__SINGLES)))
    return true;
  return sn__reject(op, SN_ERROR_TYPE, "a is %s but b is %s", sn_dtype_name(a->given),
                    sn_dtype_name(b->given));
}

static bool plan_pair_reduce(sn__op *op) {
  sn_shape shape = op->in[0].shape;
  if (!sn__check_pair(op) || !sn__broadcast_shape(op, &shape, &op->in[1].shape)) return false;
  if (sn_shape_count(shape) < 0)
    return sn__reject(op, SN_ERROR_LIMIT, "a and b broadcast to %s, which is too large",
                      sn__shape_text(&shape).text);
  return sn__reduction_plan(op, &pair_reductions[((const sn__reduce_params *)op->params)->code], &shape);
}

static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  const sn__reduction *r = op->state;
  sn__reduce_params *p = params;
  p->axes.count = 0;
  p->empty_is_none = true;
  for (int axis = 0, previous = -1; axis < perm->count; axis++) {
    int from = perm->axes[axis];
    if (!(r->axes & SN__BIT(from))) continue;
    /* Places count through the reduced axes, so those must keep their order. */
    if (from < previous && r->recipe->finish == SN__FINISH_PLACE) return false;
    p->axes.axes[p->axes.count++] = axis;
    previous = from;
  }
  return p->keep_dims;
}

#define DRIVEN .flags = SN__OP_WIDENS, .state_size = sizeof(sn__reduction), .run = sn__reduction_run
#define PERMUTES .permute = permute, .permuted_inputs = SN__BIT(0)

const sn__op_class sn__reduce_class = {.name = "reduce", .plan = plan_reduce, DRIVEN, PERMUTES};
const sn__op_class sn__index_reduce_class = {
    .name = "index_reduce", .plan = plan_index_reduce, DRIVEN, PERMUTES};
const sn__op_class sn__statistic_class = {.name = "statistic", .plan = plan_statistic, DRIVEN, PERMUTES};
const sn__op_class sn__pair_reduce_class = {.name = "pair_reduce", .plan = plan_pair_reduce, DRIVEN};

sn_tensor *sn_reduce(sn_scope *scope, sn_reduce_op op, sn_tensor *x, sn_axes axes,
                     const sn_reduce_options *options) {
  sn_reduce_options o;
  if (!sn__scope_options(scope, "reduce", &o, sizeof o, options)) return NULL;
  sn__reduce_params params = {.code = (int)op, .axes = axes, .keep_dims = o.keep_dims};
  return sn__submit(scope, &sn__reduce_class, &params, sizeof params, SN__INPUTS(x));
}

#define BY_NAME(name, code)                                                                        \
  sn_tensor *name(sn_scope *scope, sn_tensor *x, sn_axes axes, bool keep_dims) {                   \
    return sn_reduce(scope, code, x, axes, SN_OPTIONS(sn_reduce_options, .keep_dims = keep_dims)); \
  }
BY_NAME(sn_reduce_sum, SN_REDUCE_SUM)
BY_NAME(sn_reduce_mean, SN_REDUCE_MEAN)
BY_NAME(sn_reduce_prod, SN_REDUCE_PROD)
BY_NAME(sn_reduce_min, SN_REDUCE_MIN)
BY_NAME(sn_reduce_max, SN_REDUCE_MAX)

sn_tensor *sn_index_reduce(sn_scope *scope, sn_index_reduce_op op, sn_tensor *x, sn_axes axes,
                           const sn_index_reduce_options *options) {
  sn_index_reduce_options o;
  if (!sn__scope_options(scope, "index_reduce", &o, sizeof o, options)) return NULL;
  sn__reduce_params params = {.code = (int)op, .axes = axes, .keep_dims = o.keep_dims, .last = o.last};
  return sn__submit(scope, &sn__index_reduce_class, &params, sizeof params, SN__INPUTS(x));
}

sn_tensor *sn_argmax(sn_scope *scope, sn_tensor *x, int axis, bool keep_dims) {
  return sn_index_reduce(scope, SN_INDEX_MAX, x, SN_AXES(axis),
                         SN_OPTIONS(sn_index_reduce_options, .keep_dims = keep_dims));
}

sn_tensor *sn_argmin(sn_scope *scope, sn_tensor *x, int axis, bool keep_dims) {
  return sn_index_reduce(scope, SN_INDEX_MIN, x, SN_AXES(axis),
                         SN_OPTIONS(sn_index_reduce_options, .keep_dims = keep_dims));
}

sn_tensor *sn_statistic(sn_scope *scope, sn_statistic_op op, sn_tensor *x, sn_axes axes,
                        const sn_statistic_options *options) {
  sn_statistic_options o;
  if (!sn__scope_options(scope, "statistic", &o, sizeof o, options)) return NULL;
  sn__reduce_params params = {
      .code = (int)op, .axes = axes, .keep_dims = o.keep_dims, .corrected = o.corrected};
  return sn__submit(scope, &sn__statistic_class, &params, sizeof params, SN__INPUTS(x));
}

sn_tensor *sn_pair_reduce(sn_scope *scope, sn_pair_reduce_op op, sn_tensor *a, sn_tensor *b, sn_axes axes,
                          const sn_reduce_options *options) {
  sn_reduce_options o;
  if (!sn__scope_options(scope, "pair_reduce", &o, sizeof o, options)) return NULL;
  sn__reduce_params params = {.code = (int)op, .axes = axes, .keep_dims = o.keep_dims};
  return sn__submit(scope, &sn__pair_reduce_class, &params, sizeof params, SN__INPUTS(a, b));
}
