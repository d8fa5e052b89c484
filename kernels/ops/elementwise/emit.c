/* Turns op codes into steps. Many are spelt with a few others, so that each type needs few kernels. */
#include "kernels/ops/elementwise/program.h"

#include <math.h>

/* For each element: of a step with no vector kernel, and of a vector call into SLEEF. */
enum { SCALAR_CYCLES = 20, SLEEF_CYCLES = 8 };

static sn_dtype type_of(const sn__op *op, int value) {
  return ((const sn__program *)op->state)->values[value].dtype;
}

static int emit_with(sn__op *op, sn_binary_op code, int x, double number) {
  return sn__emit_binary(op, code, x, sn__program_constant(op, type_of(op, x), number));
}

static int emit_plain(sn__op *op, sn_unary_op code, int x) {
  return sn__emit_unary(op, (sn__unary_params){code}, x);
}

static int emit_clip(sn__op *op, int x, double low, double high) {
  return emit_with(op, SN_BINARY_MIN, emit_with(op, SN_BINARY_MAX, x, low), high);
}

static int emit_own_step(sn__op *op, sn__unary_params f, int x) {
  sn_dtype dtype = type_of(op, x);
  sn__step step = {.a = (uint8_t)x, .b = SN__NO_VALUE, .c = SN__NO_VALUE, .alpha = f.alpha, .beta = f.beta};
  if (f.op == SN_UNARY_IDENTITY) {
    step.kind = SN__STEP_COPY;
    return sn__program_step(op, step, dtype, 0.2);
  }
  if (dtype == SN_F32) {
    step.kind = SN__STEP_ACTIVATION;
    step.activation = sn__activation_kernels_for(op->isa)->apply[f.op];
    return sn__program_step(op, step, dtype, sn__activation_cycles((sn_activation){f.op}));
  }
  step.kind = SN__STEP_SCALAR_UNARY;
  step.code = f.op;
  return sn__program_step(op, step, dtype, SCALAR_CYCLES);
}

static int emit_integer_unary(sn__op *op, sn__unary_params f, int x) {
  sn_dtype dtype = type_of(op, x);
  bool is_signed = sn__dtype_in(dtype, SN__SIGNED);
  switch (f.op) {
  case SN_UNARY_ABS:
    if (is_signed) return sn__emit_binary(op, SN_BINARY_MAX, x, emit_plain(op, SN_UNARY_NEG, x));
    return emit_plain(op, SN_UNARY_IDENTITY, x);
  case SN_UNARY_NEG: return emit_with(op, SN_BINARY_REVERSE_SUB, x, 0);
  case SN_UNARY_SIGN: return emit_clip(op, x, -1, 1);
  case SN_UNARY_CEIL:
  case SN_UNARY_FLOOR:
  case SN_UNARY_ROUND: return emit_plain(op, SN_UNARY_IDENTITY, x);
  case SN_UNARY_BITWISE_NOT: return emit_with(op, SN_BINARY_BITWISE_XOR, x, is_signed ? -1 : INFINITY);
  default: return emit_own_step(op, f, x);
  }
}

int sn__emit_unary(sn__op *op, sn__unary_params f, int x) {
  sn_dtype dtype = type_of(op, x);
  if (dtype == SN_F32 && (int)f.op < SN__ACTIVATION_COUNT) return emit_own_step(op, f, x);
  if (dtype == SN_BOOL && f.op == SN_UNARY_BITWISE_NOT) f.op = SN_UNARY_NOT;
  switch (f.op) {
  case SN_UNARY_SQUARE: return sn__emit_binary(op, SN_BINARY_MUL, x, x);
  case SN_UNARY_CUBE: return sn__emit_binary(op, SN_BINARY_MUL, emit_plain(op, SN_UNARY_SQUARE, x), x);
  case SN_UNARY_CLIP: return emit_clip(op, x, f.alpha, f.beta);
  case SN_UNARY_RELU: return emit_with(op, SN_BINARY_MAX, x, 0);
  case SN_UNARY_RELU6: return emit_clip(op, x, 0, 6);
  case SN_UNARY_IS_NAN: return sn__emit_binary(op, SN_BINARY_NOT_EQUAL, x, x);
  case SN_UNARY_IS_INF: return emit_with(op, SN_BINARY_EQUAL, emit_plain(op, SN_UNARY_ABS, x), INFINITY);
  case SN_UNARY_IS_FINITE: return emit_with(op, SN_BINARY_LESS, emit_plain(op, SN_UNARY_ABS, x), INFINITY);
  case SN_UNARY_NOT: return emit_with(op, SN_BINARY_EQUAL, x, 0);
  default: return sn__dtype_in(dtype, SN__INTEGERS) ? emit_integer_unary(op, f, x) : emit_own_step(op, f, x);
  }
}

int sn__emit_binary(sn__op *op, sn_binary_op code, int a, int b) {
  switch (code) {
  case SN_BINARY_REVERSE_SUB: return sn__emit_binary(op, SN_BINARY_SUB, b, a);
  case SN_BINARY_REVERSE_DIV: return sn__emit_binary(op, SN_BINARY_DIV, b, a);
  case SN_BINARY_GREATER: return sn__emit_binary(op, SN_BINARY_LESS, b, a);
  case SN_BINARY_GREATER_EQUAL: return sn__emit_binary(op, SN_BINARY_LESS_EQUAL, b, a);
  case SN_BINARY_AND: return sn__emit_binary(op, SN_BINARY_BITWISE_AND, a, b);
  case SN_BINARY_OR: return sn__emit_binary(op, SN_BINARY_BITWISE_OR, a, b);
  case SN_BINARY_XOR: return sn__emit_binary(op, SN_BINARY_BITWISE_XOR, a, b);
  case SN_BINARY_MEAN: return emit_with(op, SN_BINARY_MUL, sn__emit_binary(op, SN_BINARY_ADD, a, b), 0.5);
  case SN_BINARY_SQUARED_DIFFERENCE:
    return emit_plain(op, SN_UNARY_SQUARE, sn__emit_binary(op, SN_BINARY_SUB, a, b));
  default: break;
  }
  sn_dtype dtype = type_of(op, a), result = sn__binary_compares(code) ? SN_BOOL : dtype;
  sn__step step = {.kind = SN__STEP_PAIRWISE, .a = (uint8_t)a, .b = (uint8_t)b, .c = SN__NO_VALUE};
  if (dtype == type_of(op, b)) step.pairwise = sn__pairwise_kernels_for(op->isa)->binary(code, dtype);
  if (step.pairwise) {
    bool slow = code == SN_BINARY_POW || code == SN_BINARY_ATAN2;
    return sn__program_step(op, step, result, slow ? SLEEF_CYCLES : (double)sn_dtype_size(dtype) * 0.08);
  }
  step.kind = SN__STEP_SCALAR_BINARY;
  step.code = code;
  return sn__program_step(op, step, result, SCALAR_CYCLES);
}
