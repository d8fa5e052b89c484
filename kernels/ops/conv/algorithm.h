/* What the ways of computing a convolution have in common.
 *
 * conv.c checks the operands and picks an algorithm. Every algorithm writes channels-last pixels, and for an
 * SN_NCHW result conv.c aims it at the workspace and transposes from there. */
#ifndef SN_KERNELS_OPS_CONV_ALGORITHM_H
#define SN_KERNELS_OPS_CONV_ALGORITHM_H

#include "kernels/gemm/gemm.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/conv/weights.h"
#include "kernels/simd/winograd.h"

/* Where one run finds its operands. */
typedef struct sn__conv_data {
  const float *x, *w;         /* the weights as they were packed */
  const float *scale, *shift; /* of a prologue, or NULL */
  float *y;
  int64_t pitch; /* between the pixels of y */
  sn__epilogue epilogue;
} sn__conv_data;

typedef struct sn__conv sn__conv;
typedef void (*sn__conv_run_fn)(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile);

/* A planned convolution, with no empty operand. */
struct sn__conv {
  sn__isa isa;
  sn__geometry geometry; /* pads may be negative */
  sn__window_fill fill;
  bool scaled;                         /* it has a prologue */
  float input_slope;                   /* of a leaky relu on x; 1 for none */
  int64_t scale_stride;                /* between the factors of one image and the next */
  int64_t groups, group_in, group_out; /* the last two count one group's channels */
  int64_t out_channels, residual_channels;
  int64_t image_stride, pixel_stride, channel_stride; /* of x */
  sn__weight_strides weights;
  double epilogue_cycles; /* for each element of the result */

  /* An algorithm sets these two, and the op's stages, scratch and workspace. */
  sn__conv_run_fn run;
  const void *plan;

  int64_t transpose_stage;  /* the stage that makes an SN_NCHW result, or -1 */
  int64_t transpose_offset; /* bytes of the workspace before that stage's input */
};

/* Whether each pixel of the result comes from the same pixel of x alone. */
static inline bool sn__is_pointwise(const sn__geometry *g) {
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++)
    if (g->axes[i].kernel > 1 || g->axes[i].stride > 1 || g->axes[i].pad_begin ||
        g->axes[i].in != g->axes[i].out)
      return false;
  return true;
}

/* The algorithms. Each returns false after it has rejected the op. */
bool sn__conv_plan_direct(sn__op *op, sn__conv *conv);
bool sn__conv_plan_depthwise(sn__op *op, sn__conv *conv);
bool sn__conv_plan_grouped(sn__op *op, sn__conv *conv);
bool sn__conv_plan_transposed(sn__op *op, sn__conv *conv);
bool sn__conv_plan_disjoint(sn__op *op, sn__conv *conv);
bool sn__conv_plan_winograd(sn__op *op, sn__conv *conv, sn__winograd_form form);
bool sn__conv_plan_toom(sn__op *op, sn__conv *conv, bool transposed);

/* Packs the weights for direct sums, with `folded` taps among the columns. */
bool sn__conv_pack_direct(sn__op *op, const sn__conv *conv, const sn__gemm_layout *layout, int64_t folded);

/* A depthwise filter's loads and stores cost about as much as six more taps. */
static inline double sn__depthwise_cycles(int64_t taps) {
  return (double)(taps + 6) / SN__PRODUCTS_PER_CYCLE;
}

/* Applies `input_slope` to a copy of part of x. */
void sn__conv_activate_input(const sn__conv *conv, float *copy, int64_t count);

/* Whether the Toom-Cook algorithm applies, and pays. */
bool sn__conv_toom_pays(const sn__conv *conv, bool transposed);

/* Whether a convolution suits sn__conv_plan_grouped. */
bool sn__conv_has_small_groups(const sn__conv *conv);

/* Whether a transposed convolution suits sn__conv_plan_disjoint. */
bool sn__conv_is_disjoint(const sn__conv *conv);

/* Whether Winograd's algorithm pays, and if so in which form. */
bool sn__conv_winograd_pays(const sn__conv *conv, bool constant_weights, sn__winograd_form *form);

/* For an algorithm that reads channels-last pixels only: has x transposed first, unless it is so already. */
bool sn__conv_need_channels_last(sn__op *op, sn__conv *conv);

/* The epilogue for a block of the result that starts at `pixel`, with `channel` as its column 0. Pixels are
 * counted through the whole batch. */
static inline sn__epilogue sn__conv_epilogue_at(const sn__conv_data *data, int64_t pixel, int64_t channel) {
  sn__epilogue epilogue = data->epilogue;
  if (epilogue.bias) epilogue.bias += channel;
  if (epilogue.slope) epilogue.slope += channel;
  if (epilogue.after) epilogue.after += channel;
  epilogue.residual_columns -= channel;
  epilogue.residual =
      epilogue.residual_columns > 0 ? epilogue.residual + pixel * epilogue.residual_stride + channel : NULL;
  return epilogue;
}

/* Applies all of the epilogue but the bias, in place, to some channels of consecutive pixels. */
void sn__conv_finish(const sn__conv *conv, const sn__conv_data *data, int64_t pixel, int64_t pixels,
                     sn__span channels);

/* Whether all that follows the bias is a clamp, which kernels do in registers. If not, the bounds are
 * infinite. */
bool sn__conv_only_clamps(const sn__epilogue *epilogue, float *low, float *high);

/* Part `index` of `count` things that are dealt into `parts` as evenly as can be. */
static inline sn__span sn__even_part(int64_t count, int64_t parts, int64_t index) {
  if (parts == 1) return (sn__span){0, count};
  int64_t size = count / parts, larger = count % parts;
  int64_t begin = index * size + sn__min(index, larger);
  return (sn__span){begin, begin + size + (index < larger)};
}

static inline bool sn__reads_padding(const sn__geometry *g) {
  for (int i = 0; i < SN_MAX_WINDOW_RANK; i++) {
    const sn__window_axis *axis = &g->axes[i];
    if (axis->pad_begin > 0 || sn__window_coordinate(axis, axis->out - 1, axis->kernel - 1) >= axis->in)
      return true;
  }
  return false;
}

#endif
