/* Random graphs give the same results with the passes on and off. Every value is an image whose channels,
 * height and width are drawn from the same few sizes, so that a rewrite on the wrong axis would go unrefused.
 */
#include "tests/model/jobs.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum { GRAPHS = 400, MOST_VALUES = 24, NAME = 16 };

typedef struct builder {
  onnx_graph *graph;
  sn_dtype dtype; /* for the steps that take any */
  int count, constants;
  struct value {
    char name[NAME];
    sn_shape shape;
  } values[MOST_VALUES];
} builder;

typedef const struct value *value;

static const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
static const char *text(const char *format, ...) {
  enum { ROOM = 128 };
  char *out = test_alloc(ROOM);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(out, ROOM, format, arguments);
  va_end(arguments);
  return out;
}

#define PICK(...)         \
  ((const char *const[]){ \
      __VA_ARGS__})[random_int(0, (int64_t)COUNT_OF(((const char *const[]){__VA_ARGS__})) - 1)]

static const char *constant(builder *b, array values) {
  const char *name = text("k%d", b->constants++);
  onnx_constant(b->graph, name, values);
  return name;
}

static const char *result(builder *b, sn_shape shape) {
  snprintf(b->values[b->count].name, NAME, "v%d", b->count);
  b->values[b->count].shape = shape;
  return b->values[b->count++].name;
}

/* An earlier value with the shape of `x`, apart from one axis, if any. It may be `x`. */
static value partner(const builder *b, value x, int free_axis) {
  for (int64_t i = random_int(0, b->count - 1);; i = (i + 1) % b->count) {
    bool fits = true;
    for (int axis = 0; axis < 4; axis++)
      fits &= axis == free_axis || b->values[i].shape.dims[axis] == x->shape.dims[axis];
    if (fits) return &b->values[i];
  }
}

static void convolve(builder *b, value x) {
  sn_shape shape = x->shape;
  shape.dims[1] = 4 * random_int(1, 2);
  add_conv(b->graph, x->name, result(b, shape), x->shape.dims[1], shape.dims[1], 1 + 2 * random_int(0, 1));
}

static void convolve_depthwise(builder *b, value x) {
  const char *w = constant(b, array_random(SN_F32, SN_SHAPE(x->shape.dims[1], 1, 3, 3), -0.5, 0.5));
  onnx_node(b->graph, PICK("Conv", "ConvTranspose"), text("%s,%s", x->name, w), result(b, x->shape),
            text("group=%d pads=[1,1,1,1]", (int)x->shape.dims[1]));
}

static void activate(builder *b, value x) {
  onnx_node(b->graph, PICK("Relu", "Sigmoid", "Tanh", "HardSwish", "LeakyRelu", "Neg", "Identity"), x->name,
            result(b, x->shape), "");
}

static void combine(builder *b, value x) {
  const char *inputs = text("%s,%s", x->name, partner(b, x, -1)->name);
  onnx_node(b->graph, PICK("Add", "Add", "Mul", "Sub", "Max"), inputs, result(b, x->shape), "");
}

static void combine_with_constant(builder *b, value x) {
  sn_shape shape = {(int)random_int(0, 4), {1, 1, 1, 1}};
  int64_t axis = random_int(0, 3);
  if (axis < shape.rank) shape.dims[axis] = x->shape.dims[4 - shape.rank + axis];
  const char *k = constant(b, array_random(SN_F32, shape, 0.5, 1.5));
  if (random_int(0, 2))
    onnx_node(b->graph, PICK("Add", "Sub", "Mul", "Div", "PRelu"), text("%s,%s", x->name, k),
              result(b, x->shape), "");
  else
    onnx_node(b->graph, PICK("Add", "Sub", "Mul"), text("%s,%s", k, x->name), result(b, x->shape), "");
}

static void transpose(builder *b, value x) {
  static const int orders[][3] = {{2, 3, 1}, {3, 1, 2}, {1, 3, 2}, {2, 1, 3}};
  const int *order = orders[random_int(0, 3)];
  const int64_t *dims = x->shape.dims;
  onnx_node(b->graph, "Transpose", x->name,
            result(b, SN_SHAPE(dims[0], dims[order[0]], dims[order[1]], dims[order[2]])),
            text("perm=[0,%d,%d,%d]", order[0], order[1], order[2]));
}

/* Splits or merges axes, perhaps shuffles them, and makes an image again. */
static void reshape(builder *b, value x) {
  const int64_t *dims = x->shape.dims;
  double n = (double)dims[0], c = (double)dims[1], h = (double)dims[2], w = (double)dims[3];
  const array middles[] = {
      ARRAY(SN_I64, SN_SHAPE(5), n, 2, c / 2, h, w), ARRAY(SN_I64, SN_SHAPE(5), n, c, 1, h * w, 1),
      ARRAY(SN_I64, SN_SHAPE(5), 1, n * c, h, 2, w / 2), ARRAY(SN_I64, SN_SHAPE(5), n, c * h / 4, 4, w, 1)};
  const char *middle = text("r%d", b->count), *moved = text("t%d", b->count);
  onnx_node(b->graph, "Reshape", text("%s,%s", x->name, constant(b, middles[random_int(0, 3)])), middle, "");
  onnx_node(b->graph, "Transpose", middle, moved,
            PICK("perm=[0,1,2,3,4]", "perm=[0,2,1,3,4]", "perm=[0,3,1,4,2]"));
  bool swaps = random_int(0, 1);
  const char *last = constant(b, ARRAY(SN_I64, SN_SHAPE(4), n, c, swaps ? w : h, swaps ? h : w));
  onnx_node(b->graph, "Reshape", text("%s,%s", moved, last),
            result(b, SN_SHAPE(dims[0], dims[1], dims[2 + swaps], dims[3 - swaps])), "");
}

static void concatenate(builder *b, value x) {
  int axis = (int)random_int(1, 3);
  value other = partner(b, x, axis);
  sn_shape shape = x->shape;
  if ((shape.dims[axis] += other->shape.dims[axis]) <= 24)
    onnx_node(b->graph, "Concat", text("%s,%s", x->name, other->name), result(b, shape),
              text("axis=%d", axis));
}

static void pad_or_slice(builder *b, value x) {
  int axis = (int)random_int(1, 3);
  sn_shape shape = x->shape;
  if (shape.dims[axis] > 4) {
    double start = (double)random_int(0, shape.dims[axis] - 4);
    shape.dims[axis] = 4;
    const char *starts = constant(b, ARRAY(SN_I64, SN_SHAPE(1), start)),
               *ends = constant(b, ARRAY(SN_I64, SN_SHAPE(1), start + 4));
    onnx_node(b->graph, "Slice",
              text("%s,%s,%s,%s", x->name, starts, ends, constant(b, ARRAY(SN_I64, SN_SHAPE(1), axis))),
              result(b, shape), "");
    return;
  }
  array pads = array_zeros(SN_I64, SN_SHAPE(8));
  pads.data[axis] = (double)random_int(0, 2);
  pads.data[4 + axis] = 4 - pads.data[axis];
  shape.dims[axis] += 4;
  const char *mode = pads.data[axis] > 0 ? PICK("mode='reflect'", "mode='edge'", "") : "";
  onnx_node(b->graph, "Pad", text("%s,%s", x->name, constant(b, pads)), result(b, shape), mode);
}

static void pool(builder *b, value x) {
  onnx_node(b->graph, PICK("MaxPool", "AveragePool"), x->name, result(b, x->shape),
            "kernel_shape=[3,3] pads=[1,1,1,1]");
}

/* Squeeze and excite, or a mean along any axis. */
static void gate_by_mean(builder *b, value x) {
  const char *mean = text("m%d", b->count), *axes = PICK("", "axes=[1]", "axes=[3]", "axes=[2,3]");
  onnx_node(b->graph, axes[0] ? "ReduceMean" : "GlobalAveragePool", x->name, mean, axes);
  onnx_node(b->graph, PICK("Mul", "Sub"), text("%s,%s", x->name, mean), result(b, x->shape), "");
}

static void normalise(builder *b, value x) {
  int64_t kind = random_int(0, 2);
  const char *k = constant(b, array_random(SN_F32, SN_SHAPE(x->shape.dims[kind ? 1 : 3]), 0.5, 1.5));
  const char *ops[] = {"LayerNormalization", "InstanceNormalization", "BatchNormalization"};
  const char *inputs =
      kind == 2 ? text("%s,%s,%s,%s,%s", x->name, k, k, k, k) : text("%s,%s,%s", x->name, k, k);
  onnx_node(b->graph, ops[kind], inputs, result(b, x->shape), "epsilon=0.1");
}

static void multiply(builder *b, value x) {
  const char *w = constant(b, array_random(SN_F32, SN_SHAPE(x->shape.dims[3], x->shape.dims[3]), -0.5, 0.5));
  onnx_node(b->graph, "MatMul", text("%s,%s", x->name, w), result(b, x->shape), "");
}

static void soften(builder *b, value x) {
  onnx_node(b->graph, "Softmax", x->name, result(b, x->shape), text("axis=%d", (int)random_int(1, 3)));
}

static void join_channels(builder *b, value x) {
  value first = partner(b, x, 1), second = partner(b, x, 1);
  bool three = random_int(0, 1);
  sn_shape shape = x->shape;
  shape.dims[1] += first->shape.dims[1] + (three ? second->shape.dims[1] : 0);
  const char *inputs =
      three ? text("%s,%s,%s", first->name, second->name, x->name) : text("%s,%s", first->name, x->name);
  if (shape.dims[1] <= 64) onnx_node(b->graph, "Concat", inputs, result(b, shape), "axis=1");
}

static void halve_channels(builder *b, value x) {
  sn_shape shape = x->shape;
  if (shape.dims[1] % 8 != 0 || b->count + 2 > MOST_VALUES) return;
  shape.dims[1] /= 2;
  const char *first = result(b, shape);
  onnx_node(b->graph, "Split", x->name, text("%s,%s", first, result(b, shape)), "axis=1");
}

static void convolve_wide(builder *b, value x) {
  sn_shape shape = x->shape;
  shape.dims[1] = 4 * random_int(2, 5);
  add_conv(b->graph, x->name, result(b, shape), x->shape.dims[1], shape.dims[1], 1 + 2 * random_int(0, 1));
}

/* As Keras orders them: a convolution, its activation, and then batch norm. */
static void convolve_and_normalise(builder *b, value x) {
  if (b->count + 3 > MOST_VALUES) return;
  (random_int(0, 1) ? convolve_wide : convolve_depthwise)(b, x);
  activate(b, &b->values[b->count - 1]);
  normalise(b, &b->values[b->count - 1]);
}

typedef void (*step_fn)(builder *b, value x);

/* Draws a graph on `x`, and returns the names of two of its values. */
static const char *grow(builder *b, array x, const step_fn *steps, int64_t step_count) {
  onnx_input(b->graph, result(b, x.shape), x);
  for (int64_t left = random_int(3, MOST_VALUES - 1); left > 0 && b->count < MOST_VALUES; left--) {
    value from = &b->values[random_int(0, 3) ? b->count - 1 : random_int(0, b->count - 1)];
    steps[random_int(0, step_count - 1)](b, from);
  }
  return text("v%d,v%d", b->count - 1, (int)random_int(0, b->count - 1));
}

static sn_shape draw_image_shape(void) {
  sn_shape shape = SN_SHAPE(1, 4, 4, 8);
  for (int axis = 0; axis < 3; axis++) shape.dims[axis] *= random_int(1, 2);
  return shape;
}

/* A copy of `x` with a few NaNs, infinities or spikes, or a long run of zeros or denormals. */
static array spoilt(array x, uint64_t kind) {
  static const struct {
    double value;
    int64_t run;
  } kinds[] = {{NAN, 1}, {INFINITY, 1}, {-INFINITY, 1}, {0x1p30, 1}, {-9999, 1}, {0, 100}, {0x1p-130, 100}};
  array copy = array_zeros(x.dtype, x.shape);
  for (int64_t i = 0; i < x.count; i++) copy.data[i] = x.data[i];
  for (int64_t left = random_int(1, 2); left > 0; left--) {
    const int64_t run = kinds[kind % COUNT_OF(kinds)].run, start = random_int(0, x.count - run);
    for (int64_t i = start; i < start + run; i++) copy.data[i] = kinds[kind % COUNT_OF(kinds)].value;
  }
  return copy;
}

static double finite_peak(array x) {
  double peak = 0.1; /* terms of about 1 may cancel, and leave nothing but their rounding */
  for (int64_t i = 0; i < x.count; i++) peak = fmax(peak, isfinite(x.data[i]) ? fabs(x.data[i]) : 0);
  return peak;
}

static array first_output(sn_model *model, array x) {
  sn_tensor *input = put(x), *outputs[2];
  ck_assert_int_eq(sn_model_run(test_scope(), model, &input, 1, outputs, 2, NULL), SN_OK);
  return get(outputs[0]);
}

/* What is finite without the passes is so with them, and what the damage did not reach is as accurate as
 * ever. What a spike did reach may have cancelled, so it has no bound. */
static void expect_no_more_damage(onnx_graph *graph, const char *outputs, array x, uint64_t seed) {
  sn_model *plain = load_graph(graph, outputs, SN_OPTIONS(sn_model_options, .skip_passes = "all"));
  sn_model *rewritten = load_graph(graph, outputs, NULL);
  const array bad = spoilt(x, seed), clean = first_output(plain, x);
  const array want = first_output(plain, bad), got = first_output(rewritten, bad);
  const bool has_spike = finite_peak(bad) > 1;
  const double usual_error = 2e-4 * finite_peak(clean),
               reached_error = has_spike ? INFINITY : 2e-4 * finite_peak(want);
  for (int64_t i = 0; i < want.count; i++) {
    const double error = fabs(got.data[i] - want.data[i]);
    if (!isfinite(want.data[i]) ||
        (isfinite(error) && error <= (want.data[i] == clean.data[i] ? usual_error : reached_error)))
      continue;
    ck_abort_msg("graph %d: element %d is %g, and should be %g", (int)seed, (int)i, got.data[i],
                 want.data[i]);
  }
  sn_model_release(plain);
  sn_model_release(rewritten);
}

static void check_random_graphs(const step_fn *steps, int64_t step_count) {
  for (uint64_t seed = 0; seed < GRAPHS; seed++) {
    random_seed(seed);
    builder b = {onnx_begin(17)};
    const array x = array_random(SN_F32, draw_image_shape(), -1, 1);
    const char *outputs = grow(&b, x, steps, step_count);
    rewritten_jobs(b.graph, outputs);
    expect_no_more_damage(b.graph, outputs, x, seed);
    ck_assert_int_eq(test_end_scope(), SN_OK);
    test_free_all();
  }
}

static array whole_numbers(sn_dtype dtype, sn_shape shape, int64_t reach) {
  array x = array_zeros(dtype, shape);
  for (int64_t i = 0; i < x.count; i++) x.data[i] = (double)random_int(-reach, reach);
  return x;
}

/* Adds an elementwise node after `x`, and returns its result. */
static const char *then(builder *b, const char *op, const char *x, const char *other) {
  const char *y = text("e%d", b->constants++);
  onnx_node(b->graph, op, other ? text("%s,%s", x, other) : x, y, "");
  return y;
}

static const char *scalar(builder *b, double number) {
  return constant(b, ARRAY(b->dtype, SN_SCALAR, number));
}

/* Whole numbers go through an exact product, then arithmetic that rounds, and are made whole and small again.
 */
static void count_and_round(builder *b, value x) {
  const int64_t *dims = x->shape.dims, kernel = 1 + 2 * random_int(0, 1);
  const bool convolves = random_int(0, 1);
  const sn_shape shape = convolves ? SN_SHAPE(dims[1], dims[1], kernel, kernel) : SN_SHAPE(dims[3], dims[3]);
  const char *y = text("p%d", b->count), *w = constant(b, whole_numbers(b->dtype, shape, 1));
  onnx_node(b->graph, convolves ? "Conv" : "MatMul", text("%s,%s", x->name, w), y,
            convolves && kernel == 3 ? "pads=[1,1,1,1]" : "");
  for (int64_t left = random_int(1, 4); left > 0; left--) {
    static const double numbers[] = {3, 7, 10, 0.1, 1.0 / 3};
    const int64_t kind = random_int(0, 5);
    if (kind == 0)
      y = then(b, PICK("Relu", "Neg"), y, NULL);
    else if (kind == 1)
      y = then(b, "Add", y, partner(b, x, -1)->name);
    else
      y = then(b, PICK("Div", "Div", "Mul", "Add", "Sub"), y,
               scalar(b, numbers[random_int(0, COUNT_OF(numbers) - 1)]));
  }
  y = then(b, PICK("Floor", "Ceil", "Round", "Sign"), y, NULL);
  onnx_node(b->graph, "Clip", text("%s,%s,%s", y, scalar(b, -9), scalar(b, 9)), result(b, x->shape), "");
}

TEST(random_graphs_of_exact_steps_are_exact_with_the_passes_on) {
  static const step_fn steps[] = {count_and_round, count_and_round, count_and_round, transpose, concatenate};
  for (uint64_t seed = 0; seed < GRAPHS / 4; seed++) {
    random_seed(seed);
    builder b = {.graph = onnx_begin(17), .dtype = seed % 2 ? SN_F16 : SN_F32};
    const char *outputs = grow(&b, whole_numbers(b.dtype, draw_image_shape(), 9), steps, COUNT_OF(steps));
    sn_tensor **plain =
        onnx_run_with(b.graph, outputs, SN_OPTIONS(sn_model_options, .skip_passes = "all"), NULL);
    sn_tensor **rewritten = onnx_run(b.graph, outputs);
    for (int i = 0; i < 2; i++) expect_equal(rewritten[i], get(plain[i]));
    ck_assert_int_eq(test_end_scope(), SN_OK);
    test_free_all();
  }
}

TEST(random_graphs_of_joined_and_split_channels_agree_with_the_passes_on_and_off) {
  static const step_fn steps[] = {convolve_wide,
                                  convolve_wide,
                                  convolve_wide,
                                  convolve_depthwise,
                                  join_channels,
                                  join_channels,
                                  join_channels,
                                  halve_channels,
                                  convolve_and_normalise,
                                  combine,
                                  combine,
                                  activate,
                                  pool,
                                  normalise,
                                  gate_by_mean,
                                  pad_or_slice};
  check_random_graphs(steps, COUNT_OF(steps));
}

TEST(random_graphs_agree_with_the_passes_on_and_off) {
  static const step_fn steps[] = {convolve,
                                  convolve,
                                  convolve,
                                  convolve_depthwise,
                                  activate,
                                  activate,
                                  combine,
                                  combine,
                                  combine_with_constant,
                                  combine_with_constant,
                                  transpose,
                                  concatenate,
                                  pad_or_slice,
                                  pool,
                                  gate_by_mean,
                                  normalise,
                                  multiply,
                                  soften,
                                  reshape};
  check_random_graphs(steps, COUNT_OF(steps));
}
