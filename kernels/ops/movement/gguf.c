/* GGUF's block formats. Each reader takes one block apart into integer codes, and a scale and an offset for
 * each run of 16 of them. The numbers in the readers are the formats' byte offsets. */
#include "kernels/dispatch/axes.h"
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/bits.h"
#include "kernels/simd/half.h"

#include <math.h>

enum { LARGEST_BLOCK = 256, RUN = 16 };

/* Element i is scales[i / RUN] * codes[i] + offsets[i / RUN], or with a table, its entry for that code. */
typedef struct block {
  int codes[LARGEST_BLOCK];
  float scales[LARGEST_BLOCK / RUN], offsets[LARGEST_BLOCK / RUN];
} block;

static float half_at(const uint8_t *bytes) {
  return sn__f16_to_f32((uint16_t)(bytes[0] | bytes[1] << 8));
}

/* Adds a field of `bits` to each of `count` codes, `shift` places up. The bytes come in sets of `side`, and a
 * set holds the lowest field of each of its bytes first, then the next. */
static void add_fields(int *codes, int count, const uint8_t *bytes, int bits, int side, int shift) {
  for (int *end = codes + count; codes < end; bytes += side)
    for (int low = 0; low < 8; low += bits, codes += side)
      for (int i = 0; i < side; i++) codes[i] += (bytes[i] >> low & ((1 << bits) - 1)) << shift;
}

static void set_runs(float *runs, int first, int elements, float value) {
  for (int i = first / RUN; i < (first + elements) / RUN; i++) runs[i] = value;
}

static void add_signed_bytes(int *codes, int count, const uint8_t *bytes) {
  for (int i = 0; i < count; i++) codes[i] += (bytes[i] ^ 128) - 128;
}

static void read_q4_0(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 32, half_at(bytes));
  add_fields(b->codes, 32, bytes + 2, 4, 16, 0);
}

static void read_q4_1(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 32, half_at(bytes));
  set_runs(b->offsets, 0, 32, half_at(bytes + 2));
  add_fields(b->codes, 32, bytes + 4, 4, 16, 0);
}

static void read_q5_0(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 32, half_at(bytes));
  add_fields(b->codes, 32, bytes + 2, 1, 1, 4);
  add_fields(b->codes, 32, bytes + 6, 4, 16, 0);
}

static void read_q5_1(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 32, half_at(bytes));
  set_runs(b->offsets, 0, 32, half_at(bytes + 2));
  add_fields(b->codes, 32, bytes + 4, 1, 1, 4);
  add_fields(b->codes, 32, bytes + 8, 4, 16, 0);
}

static void read_q8_0(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 32, half_at(bytes));
  add_signed_bytes(b->codes, 32, bytes + 2);
}

static void read_q8_1(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 32, half_at(bytes));
  add_signed_bytes(b->codes, 32, bytes + 4);
}

static void read_q2_k(block *b, const uint8_t *bytes) {
  for (int i = 0; i < 16; i++) {
    b->scales[i] = half_at(bytes + 80) * (float)(bytes[i] & 15);
    b->offsets[i] = -half_at(bytes + 82) * (float)(bytes[i] >> 4);
  }
  add_fields(b->codes, 256, bytes + 16, 2, 32, 0);
}

static void read_q3_k(block *b, const uint8_t *bytes) {
  int scales[16] = {0};
  add_fields(scales, 16, bytes + 96, 4, 8, 0);
  add_fields(scales, 16, bytes + 104, 2, 4, 4);
  for (int i = 0; i < 16; i++) b->scales[i] = half_at(bytes + 108) * (float)(scales[i] - 32);
  add_fields(b->codes, 256, bytes, 1, 32, 2);
  add_fields(b->codes, 256, bytes + 32, 2, 32, 0);
}

/* Eight scales and eight offsets of 6 bits. The upper four of each borrow the top bits of the lower four. */
static void read_six_bit_scales(block *b, const uint8_t *bytes) {
  float scale = half_at(bytes), offset = -half_at(bytes + 2);
  for (int i = 0; i < 4; i++) {
    int scales = bytes[4 + i], offsets = bytes[8 + i], shared = bytes[12 + i];
    set_runs(b->scales, 32 * i, 32, scale * (float)(scales & 63));
    set_runs(b->offsets, 32 * i, 32, offset * (float)(offsets & 63));
    set_runs(b->scales, 128 + 32 * i, 32, scale * (float)((scales >> 6) << 4 | (shared & 15)));
    set_runs(b->offsets, 128 + 32 * i, 32, offset * (float)((offsets >> 6) << 4 | shared >> 4));
  }
}

static void read_q4_k(block *b, const uint8_t *bytes) {
  read_six_bit_scales(b, bytes);
  add_fields(b->codes, 256, bytes + 16, 4, 32, 0);
}

static void read_q5_k(block *b, const uint8_t *bytes) {
  read_six_bit_scales(b, bytes);
  add_fields(b->codes, 256, bytes + 16, 1, 32, 4);
  add_fields(b->codes, 256, bytes + 48, 4, 32, 0);
}

static void read_q6_k(block *b, const uint8_t *bytes) {
  int scales[16] = {0};
  add_signed_bytes(scales, 16, bytes + 192);
  for (int i = 0; i < 16; i++) b->scales[i] = half_at(bytes + 208) * (float)scales[i];
  add_fields(b->codes, 256, bytes, 4, 64, 0);
  add_fields(b->codes, 256, bytes + 128, 2, 32, 4);
}

static void read_q8_k(block *b, const uint8_t *bytes) {
  float scale;
  memcpy(&scale, bytes, sizeof scale);
  set_runs(b->scales, 0, 256, scale);
  add_signed_bytes(b->codes, 256, bytes + 4);
}

static void read_iq4_xs(block *b, const uint8_t *bytes) {
  int scales[8] = {0};
  add_fields(scales, 8, bytes + 2, 2, 1, 4);
  add_fields(scales, 8, bytes + 4, 4, 1, 0);
  for (int i = 0; i < 8; i++) set_runs(b->scales, 32 * i, 32, half_at(bytes) * (float)(scales[i] - 32));
  add_fields(b->codes, 256, bytes + 8, 4, 16, 0);
}

/* A byte is a fraction of 256, whose ternary digits come out as it is tripled. */
static void add_ternary_digits(int *codes, const uint8_t *bytes, int side, int digits) {
  for (int i = 0; i < side; i++)
    for (int digit = 0, rest = bytes[i]; digit < digits; digit++, rest = rest * 3 % 256)
      codes[digit * side + i] += rest * 3 / 256;
}

static void read_tq1_0(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 256, half_at(bytes + 52));
  add_ternary_digits(b->codes, bytes, 32, 5);
  add_ternary_digits(b->codes + 160, bytes + 32, 16, 5);
  add_ternary_digits(b->codes + 240, bytes + 48, 4, 4);
}

static void read_tq2_0(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 256, half_at(bytes + 64));
  add_fields(b->codes, 256, bytes, 2, 32, 0);
}

/* These two have half their nominal scales, since the table of 4-bit floats is doubled. */
static void read_mxfp4(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 32, ldexpf(1, bytes[0] - 128));
  add_fields(b->codes, 32, bytes + 1, 4, 16, 0);
}

static void read_nvfp4(block *b, const uint8_t *bytes) {
  for (int i = 0; i < 4; i++) {
    int exponent = bytes[i] >> 3 & 15, significand = (bytes[i] & 7) + (exponent ? 8 : 0);
    b->scales[i] = bytes[i] == 127 ? 0 : ldexpf((float)significand, (exponent ? exponent : 1) - 11);
  }
  add_fields(b->codes, 64, bytes + 4, 4, 8, 0);
}

static void read_q1_0(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 128, half_at(bytes));
  add_fields(b->codes, 128, bytes + 2, 1, 1, 1);
}

static void read_q2_0(block *b, const uint8_t *bytes) {
  set_runs(b->scales, 0, 64, half_at(bytes));
  add_fields(b->codes, 64, bytes + 2, 2, 1, 0);
}

static const int8_t uneven_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                       1,    13,   25,  38,  53,  69,  89,  113};
static const int8_t doubled_floats[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* In the order of SN__GGUF_FORMATS. */
static const struct format {
  void (*read)(block *b, const uint8_t *bytes);
  int elements, bytes, zero_code;
  const int8_t *table;
} formats[] = {
    {read_q4_0, 32, 18, 8},
    {read_q4_1, 32, 20},
    {read_q5_0, 32, 22, 16},
    {read_q5_1, 32, 24},
    {read_q8_0, 32, 34},
    {read_q8_1, 32, 36},
    {read_q2_k, 256, 84},
    {read_q3_k, 256, 110, 4},
    {read_q4_k, 256, 144},
    {read_q5_k, 256, 176},
    {read_q6_k, 256, 210, 32},
    {read_q8_k, 256, 292},
    {read_q4_0, 32, 18, .table = uneven_levels},
    {read_iq4_xs, 256, 136, .table = uneven_levels},
    {read_tq1_0, 256, 54, 1},
    {read_tq2_0, 256, 66, 1},
    {read_mxfp4, 32, 17, .table = doubled_floats},
    {read_nvfp4, 64, 36, .table = doubled_floats},
    {read_q1_0, 128, 18, 1},
    {read_q2_0, 64, 18, 1},
};

static bool plan(sn__op *op) {
  const sn__gguf_params *p = op->params;
  const struct format *f = &formats[p->format];
  const sn__operand *x = &op->in[0];
  if (!sn__op_expect_type(op, 0, "x", SN__TYPE(SN_U8)) || !sn__check_sizes(op, "the shape", &p->shape, 0) ||
      !sn__op_output(op, 0, p->dtype, p->shape))
    return false;
  if (!sn__dtype_in(p->dtype, SN__FLOATS))
    return sn__reject(op, SN_ERROR_TYPE, "the result must be a float, and not %s", sn_dtype_name(p->dtype));
  if (p->shape.rank == 0 || p->shape.dims[p->shape.rank - 1] % f->elements)
    return sn__reject(op, SN_ERROR_SHAPE, "the rows of %s are not whole blocks of %d",
                      sn__shape_text(&p->shape).text, f->elements);
  int64_t blocks = op->out[0].count / f->elements;
  if (!sn__shape_equal(&x->shape, &SN_SHAPE(blocks * f->bytes)))
    return sn__reject(op, SN_ERROR_SHAPE, "x should be a vector of %" PRId64 " bytes, and is %s",
                      blocks * f->bytes, sn__shape_text(&x->shape).text);
  sn__op_stage(op, blocks, 50 + 5 * f->elements);
  return true;
}

static void run(const sn__tile *tile) {
  const sn__gguf_params *p = tile->op->params;
  const struct format *f = &formats[p->format];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    block b = {0};
    float values[LARGEST_BLOCK];
    set_runs(b.offsets, 0, f->elements, -0.0F); /* which changes no sum */
    f->read(&b, (const uint8_t *)tile->in[0] + unit * f->bytes);
    for (int i = 0; i < f->elements; i++) {
      float level = f->table ? (float)f->table[b.codes[i]] : (float)(b.codes[i] - f->zero_code);
      values[i] = b.scales[i / RUN] * level + b.offsets[i / RUN];
    }
    char *to = (char *)tile->out[0] + (size_t)(unit * f->elements) * sn_dtype_size(p->dtype);
    sn__convert(tile->op->isa, to, p->dtype, values, SN_F32, f->elements);
  }
}

const sn__op_class sn__gguf_class = {.name = "dequantise_gguf", .plan = plan, .run = run};
