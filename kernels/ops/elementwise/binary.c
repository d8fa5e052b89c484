/* Binary op codes, on two tensors, a tensor and a scalar, or a list of tensors. */
#include "kernels/ops/elementwise/program.h"

#include <math.h>
#include <sennet/ops/cast.h>

static const char *const names[SN__BINARY_COUNT] = {"add",
                                                    "sub",
                                                    "mul",
                                                    "div",
                                                    "reverse_sub",
                                                    "reverse_div",
                                                    "floor_div",
                                                    "mod",
                                                    "fmod",
                                                    "pow",
                                                    "min",
                                                    "max",
                                                    "squared_difference",
                                                    "prelu",
                                                    "mean",
                                                    "atan2",
                                                    "equal",
                                                    "not_equal",
                                                    "less",
                                                    "less_equal",
                                                    "greater",
                                                    "greater_equal",
                                                    "and",
                                                    "or",
                                                    "xor",
                                                    "bitwise_and",
                                                    "bitwise_or",
                                                    "bitwise_xor",
                                                    "shift_left",
                                                    "shift_right",
                                                    "rotate_left",
                                                    "rotate_right"};

static sn__dtypes types_of(sn_binary_op code) {
  if (code <= SN_BINARY_PRELU) return SN__NUMBERS;
  if (code <= SN_BINARY_ATAN2) return SN__FLOATS;
  if (code <= SN_BINARY_GREATER_EQUAL) return SN__ANY_TYPE;
  if (code <= SN_BINARY_XOR) return SN__TYPE(SN_BOOL);
  return code <= SN_BINARY_BITWISE_XOR ? SN__INTEGERS | SN__TYPE(SN_BOOL) : SN__INTEGERS;
}

static bool check_code(sn__op *op, sn_binary_op code) {
  if ((unsigned)code >= SN__BINARY_COUNT)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a binary op", (int)code);
  op->name = names[code];
  return true;
}

/* Checks the code against all inputs, and begins the program. */
static bool begin(sn__op *op, sn_binary_op code, const sn_shape *shapes) {
  if (!check_code(op, code)) return false;
  for (int i = 0; i < op->input_count; i++)
    if (!sn__op_expect_type(op, i, op->input_count > 2 ? "an operand" : i ? "b" : "a", types_of(code)))
      return false;
  sn_dtype dtype = op->in[0].given;
  if (code != SN_BINARY_POW && !sn__common_type(op, 0, &dtype)) return false;
  return sn__program_begin(op, sn__binary_compares(code) ? SN_BOOL : dtype, shapes);
}

static bool plan_pair(sn__op *op, sn_binary_op code, const sn_shape *shapes) {
  if (!begin(op, code, shapes)) return false;
  sn__emit_binary(op, code, 0, 1);
  sn__program_end(op);
  return true;
}

static bool plan_binary(sn__op *op) {
  return plan_pair(op, *(const sn_binary_op *)op->params, NULL);
}

const sn__op_class sn__binary_class = SN__PROGRAM_CLASS("binary", SN__OP_ELEMENTWISE, plan_binary);

/* Dispatch would refuse a NULL too, but it knows only the name of the class. */
static sn_tensor *reject_null(sn_scope *scope, sn_binary_op code, const char *operand) {
  const char *name = (unsigned)code < SN__BINARY_COUNT ? names[code] : sn__binary_class.name;
  return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s: %s is NULL", name, operand);
}

sn_tensor *sn_binary(sn_scope *scope, sn_binary_op op, sn_tensor *a, sn_tensor *b) {
  if (!a || !b) return reject_null(scope, op, a ? "b" : "a");
  return sn__submit(scope, &sn__binary_class, &op, sizeof op, SN__INPUTS(a, b));
}

typedef struct scalar_params {
  sn_binary_op code;
  double b;
} scalar_params;

static bool is_value_of(sn_dtype dtype, double number) {
  if (sn__dtype_in(dtype, SN__FLOATS)) return true;
  bool is_signed = sn__dtype_in(dtype, SN__SIGNED);
  double past = dtype == SN_BOOL ? 2 : ldexp(1, 8 * (int)sn_dtype_size(dtype) - is_signed);
  return number == floor(number) && number >= (is_signed ? -past : 0) && number < past;
}

static bool plan_scalar(sn__op *op) {
  const scalar_params *params = op->params;
  if (!begin(op, params->code, NULL)) return false;
  sn_dtype dtype = op->in[0].dtype;
  bool is_power = params->code == SN_BINARY_POW;
  if (!is_power && !is_value_of(dtype, params->b))
    return sn__reject(op, SN_ERROR_ARGUMENT, "%g is not a value of %s", params->b, sn_dtype_name(dtype));
  if (is_power && sn__dtype_in(dtype, SN__FLOATS))
    sn__emit_unary(op, sn__power(params->b), 0);
  else
    sn__emit_binary(op, params->code, 0, sn__program_constant(op, is_power ? SN_F64 : dtype, params->b));
  sn__program_end(op);
  return true;
}

sn_tensor *sn_binary_scalar(sn_scope *scope, sn_binary_op op, sn_tensor *a, double b) {
  static const sn__op_class cls = SN__PROGRAM_CLASS("binary_scalar", SN__OP_ELEMENTWISE, plan_scalar);
  if (!a) return reject_null(scope, op, "a");
  scalar_params params = {op, b};
  return sn__submit(scope, &cls, &params, sizeof params, SN__INPUTS(a));
}

typedef struct along_params {
  sn_binary_op code;
  sn_axes axes;
} along_params;

static bool plan_along(sn__op *op) {
  const along_params *params = op->params;
  int smaller = op->in[1].shape.rank <= op->in[0].shape.rank;
  const sn_shape *small = &op->in[smaller].shape, *large = &op->in[!smaller].shape;
  if (params->axes.count != small->rank)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d axes are named for an operand of rank %d",
                      params->axes.count, small->rank);
  sn_shape shapes[2] = {*large, *large}, *laid = &shapes[smaller];
  for (int axis = 0; axis < laid->rank; axis++) laid->dims[axis] = 1;
  for (int i = 0, axis = -1; i < small->rank; i++) {
    int previous = axis;
    if (!sn__op_axis(op, params->axes.axes[i], laid->rank, &axis)) return false;
    if (axis <= previous)
      return sn__reject(op, SN_ERROR_ARGUMENT, "the axes must ascend, but %d follows %d", axis, previous);
    laid->dims[axis] = small->dims[i];
  }
  return plan_pair(op, params->code, shapes);
}

sn_tensor *sn_binary_along(sn_scope *scope, sn_binary_op op, sn_tensor *a, sn_tensor *b, sn_axes axes) {
  static const sn__op_class cls = SN__PROGRAM_CLASS("binary_along", 0, plan_along);
  if (!a || !b) return reject_null(scope, op, a ? "b" : "a");
  along_params params = {op, axes};
  return sn__submit(scope, &cls, &params, sizeof params, SN__INPUTS(a, b));
}

static bool plan_list(sn__op *op) {
  sn_binary_op code = *(const sn_binary_op *)op->params;
  if (!begin(op, code, NULL)) return false;
  bool is_mean = code == SN_BINARY_MEAN;
  int total = 0;
  for (int i = 1; i < op->input_count; i++)
    total = sn__emit_binary(op, is_mean ? SN_BINARY_ADD : code, total, i);
  if (is_mean)
    sn__emit_binary(op, SN_BINARY_DIV, total, sn__program_constant(op, op->in[0].dtype, op->input_count));
  else if (op->input_count == 1)
    sn__emit_unary(op, (sn__unary_params){SN_UNARY_IDENTITY}, 0);
  sn__program_end(op);
  return true;
}

/* A list too long for one program goes through several, with the running total kept in f32 for halves. */
static bool expand_long_list(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn_binary_op code = *(const sn_binary_op *)op->params;
  if (!check_code(op, code) || !sn__op_expect_type(op, 0, "an operand", types_of(code))) return false;
  sn_dtype dtype = op->in[0].given;
  for (int i = 1; code != SN_BINARY_POW && i < op->input_count; i++)
    if (op->in[i].given != dtype && sn__dtype_in(dtype, SN__HALVES)) dtype = SN_F32;
  bool is_mean = code == SN_BINARY_MEAN, halves = sn__dtype_in(dtype, SN__HALVES);
  sn_tensor *total = halves ? sn_cast(scope, inputs[0], SN_F32) : inputs[0];
  for (int next = 1; next < op->input_count;) {
    sn_tensor *group[SN__WALK_OPERANDS] = {total};
    size_t count = 1;
    while (count < SN__WALK_OPERANDS && next < op->input_count) group[count++] = inputs[next++];
    total = sn_nary(scope, is_mean ? SN_BINARY_ADD : code, group, count);
  }
  if (is_mean) total = sn_binary_scalar(scope, SN_BINARY_DIV, total, op->input_count);
  outputs[0] = halves ? sn_cast(scope, total, dtype) : total;
  return outputs[0] != NULL;
}

sn_tensor *sn_nary(sn_scope *scope, sn_binary_op op, sn_tensor *const *tensors, size_t count) {
  static const sn__op_class list = SN__PROGRAM_CLASS("nary", SN__OP_ELEMENTWISE, plan_list);
  static const sn__op_class long_list = {.name = "nary", .expand = expand_long_list};
  if (!tensors || count == 0)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "nary: the list of tensors is empty");
  if (count > INT32_MAX)
    return sn__scope_reject(scope, SN_ERROR_LIMIT, "nary: %zu tensors are too many", count);
  if (sn__binary_compares(op))
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT, "nary: %s is a comparison", names[op]);
  const sn__op_class *cls = count <= SN__WALK_OPERANDS ? &list : &long_list;
  if (count == 2) cls = &sn__binary_class;
  return sn__submit(scope, cls, &op, sizeof op, tensors, (int)count);
}

#define NAMED(name, code)                                        \
  sn_tensor *name(sn_scope *scope, sn_tensor *a, sn_tensor *b) { \
    return sn_binary(scope, code, a, b);                         \
  }
NAMED(sn_add, SN_BINARY_ADD)
NAMED(sn_sub, SN_BINARY_SUB)
NAMED(sn_mul, SN_BINARY_MUL)
NAMED(sn_div, SN_BINARY_DIV)
NAMED(sn_mod, SN_BINARY_MOD)
NAMED(sn_pow, SN_BINARY_POW)
NAMED(sn_min, SN_BINARY_MIN)
NAMED(sn_max, SN_BINARY_MAX)
NAMED(sn_prelu, SN_BINARY_PRELU)
NAMED(sn_equal, SN_BINARY_EQUAL)
NAMED(sn_not_equal, SN_BINARY_NOT_EQUAL)
NAMED(sn_less, SN_BINARY_LESS)
NAMED(sn_less_equal, SN_BINARY_LESS_EQUAL)
NAMED(sn_greater, SN_BINARY_GREATER)
NAMED(sn_greater_equal, SN_BINARY_GREATER_EQUAL)
NAMED(sn_and, SN_BINARY_AND)
NAMED(sn_or, SN_BINARY_OR)
NAMED(sn_xor, SN_BINARY_XOR)
