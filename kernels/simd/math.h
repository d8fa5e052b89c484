/* The vector functions that other kernels inline. The coefficients are our own weighted minimax fits.
 * tools/fit_math.py has the method, and compares its fits with these.
 *
 * Each keeps a NaN, and reaches its limit at the infinities. The error bounds hold on every instruction set,
 * and tests/kernels/elementwise/accuracy.c checks them. */
#ifndef SN_KERNELS_SIMD_MATH_H
#define SN_KERNELS_SIMD_MATH_H

#include "kernels/simd/vector.h"

/* c[0] + c[1] x + c[2] x^2 + ... */
INLINE vf vf_horner(vf x, const float *c, int count) {
  vf sum = vf_splat(c[count - 1]);
  UNROLL for (int i = count - 2; i >= 0; i--) sum = vf_fma(sum, x, vf_splat(c[i]));
  return sum;
}
#define VF_POLYNOMIAL(x, c) vf_horner(x, c, (int)(sizeof(c) / sizeof((c)[0])))

/* `magnitude`, whose sign bit is clear, with the sign of `x`. */
INLINE vf vf_with_sign(vf magnitude, vf x) {
  return (vf)((vi)magnitude | ((vi)x & INT32_MIN));
}

/* Adding this rounds a small number to an integer n, and leaves the exponent field of 2^(n - 1) in the low
 * bits. Half the power is used so that n can reach 128, and n = -126 gives 0. */
#define VF_ROUNDER (0x1.8p23f + 126)

INLINE vf vf_half_power(vf rounded) {
  return (vf)((vu)rounded << 23);
}

/* Splits x into n ln 2 + r, and returns r. `half_power` becomes 2^(n - 1 + shift), so a shift moves the range
 * of n at no cost. The first part of ln 2 is short, so its product with n is exact. */
INLINE vf vf_exp_reduce(vf x, int shift, vf *half_power) {
  const float rounder = VF_ROUNDER + (float)shift;
  vf rounded = vf_fma(x, vf_splat(1.44269504f), vf_splat(rounder)), n = rounded - rounder;
  *half_power = vf_half_power(rounded);
  return vf_fma(n, vf_splat(-1.42860677e-6f), vf_fma(n, vf_splat(-0x1.62e4p-1f), x));
}

/* 2 exp(r), for an r from vf_exp_reduce. */
INLINE vf vf_twice_exp(vf r) {
  static const float twice[] = {2, 2, 0.999984562f, 0.333342284f, 0.083781235f, 0.0166253541f};
  return VF_POLYNOMIAL(r, twice);
}

/* 2^shift exp(x) is the result times `half_power`, for an x whose n + shift is from -126 to 128. */
INLINE vf vf_exp_parts(vf x, int shift, vf *half_power) {
  return vf_twice_exp(vf_exp_reduce(x, shift, half_power));
}

/* The same for 2^x, with no shift, for x from -126 to 129. It is cheaper, but a caller that scales x by
 * log2(e) loses about an ulp for each unit of x. */
INLINE vf vf_exp2_parts(vf x, vf *half_power) {
  static const float twice[] = {2, 1.38629401f, 0.480444938f, 0.111014225f, 0.0193425883f, 0.0026538812f};
  vf rounded = x + VF_ROUNDER;
  *half_power = vf_half_power(rounded);
  return VF_POLYNOMIAL(x - (rounded - VF_ROUNDER), twice);
}

/* Within 3 ulp. A result under 2^-125 may be 0. */
INLINE vf vf_exp(vf x) {
  vf half_power, rest = vf_exp_parts(vf_clamp(x, vf_splat(-87.5f), vf_splat(89)), 0, &half_power);
  return rest * half_power;
}

/* The same, but it goes on down through the denormals. A small power of two is applied in two steps. */
INLINE vf vf_exp_gradual(vf x) {
  vf half_power, rest = vf_exp_parts(vf_clamp(x, vf_splat(-105), vf_splat(89)), 0, &half_power);
  const vu shift = (vu)(x < 0.0f) & 64 << 23;
  return rest * (vf)((vu)half_power + shift) * (vf)((vu)vf_splat(1) - shift);
}

/* 2^32 exp(x), for x up to 66. It keeps all its bits where exp(x) would be a denormal, and some way below. */
INLINE vf vf_exp_raised(vf x) {
  vf half_power, rest = vf_exp_parts(vf_max(vf_splat(-109.5f), x), 32, &half_power);
  return rest * half_power;
}

/* (exp(x) - 1) / 2, for x from -87 to 89. */
INLINE vf vf_half_expm1(vf x) {
  static const float c[] = {0.5f, 0.166665435f, 0.041666422f, 0.00836655591f, 0.00139389455f};
  vf half_power, r = vf_exp_reduce(x, 0, &half_power);
  return vf_fma(vf_fma(r * r, VF_POLYNOMIAL(r, c), r), half_power, half_power - 0.5f);
}

/* exp(x) - 1, within 2 ulp. */
INLINE vf vf_expm1(vf x) {
  vf half = vf_half_expm1(vf_clamp(x, vf_splat(-20), vf_splat(89)));
  return half + half;
}

/* Within 4 ulp. Both sides of the fraction are scaled by 2^-22, so that the divisor overflows just where the
 * result rounds to 0. */
INLINE vf vf_sigmoid(vf x) {
  vf half_power, rest = vf_exp_parts(vf_clamp(-x, vf_splat(-20), vf_splat(104.2f)), -22, &half_power);
  return 0x1p-22f / vf_fma(rest, half_power, vf_splat(0x1p-22f));
}

/* x / (1 + 2^exponent), the form that swish and gelu's approximation share. */
INLINE vf vf_gated(vf x, vf exponent) {
  vf half_power, rest = vf_exp2_parts(vf_clamp(exponent, vf_splat(-126), vf_splat(129)), &half_power);
  return x / vf_fma(rest, half_power, vf_splat(1));
}

/* x sigmoid(alpha x). For alpha = 1 it is within 3 ulp + 1e-7 * min(|x|, 1), and NaN at minus infinity. */
INLINE vf vf_swish(vf x, vf alpha) {
  return vf_gated(x, x * (alpha * -1.44269504f));
}

/* Within 3 ulp, odd, and never past 1. */
INLINE vf vf_tanh(vf x) {
  vf a = vf_min(vf_splat(10), vf_abs(x)), half = vf_half_expm1(a + a);
  return vf_with_sign(half / (half + 1.0f), x);
}

/* Within 4 ulp, odd, and never past 1. The polynomial is log(erfc(a)) / a. */
INLINE vf vf_erf(vf x) {
  static const float c[] = {-1.12837923f,     -0.636615157f,   -0.10282924f,    0.0193799306f,
                            -0.000309212861f, -0.00116146449f, 0.000343519583f, -3.48207395e-05f};
  vf a = vf_min(vf_splat(4), vf_abs(x)), half = vf_half_expm1(a * VF_POLYNOMIAL(a, c));
  return vf_with_sign(vf_abs(half + half), x);
}

/* Within 1 ulp + 3e-7 * min(|x|, 1). It is max(x, 0) - a q for a = |x| and q = erfc(a / sqrt(2)) / 2, which
 * does not cancel in the negative tail. The polynomial is log2(q). */
INLINE vf vf_gelu(vf x) {
  static const float c[] = {
      -1, -1.15112185f, -0.459041476f, -0.0530277267f, 0.00782354642f, -0.000689354667f, 2.38631565e-05f};
  vf a = vf_min(vf_splat(14), vf_abs(x));
  vf half_power, rest = vf_exp2_parts(vf_max(vf_splat(-126), VF_POLYNOMIAL(a, c)), &half_power);
  return vf_fma(-(a * half_power), rest, vf_max(vf_zero(), x));
}

/* log(1 + f), for f from -1/2 to 1. With s = f / (2 + f), it is 2 atanh(s), and 2 s is f - s f. */
INLINE vf vf_log1p_near(vf f) {
  static const float c[] = {0.666664124f, 0.400217354f, 0.279986292f, 0.280267f};
  vf s = f / (2.0f + f), z = s * s;
  return vf_fma(s, vf_fma(z, VF_POLYNOMIAL(z, c), -f), f);
}

/* Within 2 ulp. */
INLINE vf vf_log(vf x) {
  const uint32_t root_half = 0x3f3504f3;
  const vi is_tiny = x < 0x1p-126f;
  vu shifted = (vu)(x * vf_select(is_tiny, vf_splat(0x1p23f), vf_splat(1))) - root_half;
  vf n = __builtin_convertvector(((vi)shifted >> 23) - (is_tiny & 23), vf);
  vf mantissa = (vf)((shifted & 0x7fffffU) + root_half);
  vf y = vf_fma(n, vf_splat(0.693147181f), vf_log1p_near(mantissa - 1.0f));
  y = vf_select(x < __builtin_inff(), y, x);
  y = vf_select(x == 0.0f, vf_splat(-__builtin_inff()), y);
  return vf_select(x < 0.0f, vf_splat(__builtin_nanf("")), y);
}

/* Up to this angle, vf_sin and vf_cos are within 4 ulp, and never past 1. */
#define VF_MOST_RADIANS 2048

/* sin(x - n pi), for an n that leaves at most a quarter turn. The first three parts of pi are short, so that
 * their products with n are exact. */
INLINE vf vf_sine_after_turns(vf x, vf n) {
  static const float c[] = {-0.166666597f, 0.00833306555f, -0.00019809544f, 2.60564138e-06f};
  vf r = vf_fma(n, vf_splat(0x1.2afp-17f), vf_fma(n, vf_splat(-0x1.922p1f), x));
  r = vf_fma(n, vf_splat(-0x1.84698ap-47f), vf_fma(n, vf_splat(-0x1.0b4p-33f), r));
  vf z = r * r;
  return vf_clamp(vf_fma(r * z, VF_POLYNOMIAL(z, c), r), vf_splat(-1), vf_splat(1));
}

/* Each half turn flips the sign, and adding 1.5 * 2^23 leaves their number in the low bits. */
INLINE vf vf_sin(vf x) {
  vf a = vf_abs(x), rounded = vf_fma(a, vf_splat(0.318309886f), vf_splat(0x1.8p23f));
  vu sign = (vu)rounded << 31 ^ ((vu)x ^ (vu)a);
  return (vf)((vu)vf_sine_after_turns(a, rounded - 0x1.8p23f) ^ sign);
}

INLINE vf vf_cos(vf x) {
  vf a = vf_abs(x), rounded = vf_fma(a, vf_splat(0.318309886f), vf_splat(0.5f)) + 0x1.8p23f;
  return (vf)((vu)vf_sine_after_turns(a, (rounded - 0x1.8p23f) - 0.5f) ^ (vu)rounded << 31);
}

/* log(1 + exp(x)), within 4 ulp. */
INLINE vf vf_softplus(vf x) {
  return vf_max(vf_zero(), x) + vf_log1p_near(vf_exp_raised(-vf_abs(x)) * 0x1p-32f);
}

#endif
