/* Custom ops: the host's own kernels, for host code, recordings and ONNX nodes alike.
 *
 * An op has two steps. `plan` sees the inputs' types and shapes, and declares the results and the work. `run`
 * computes a range of that work. Sennet does the rest as for its own ops: storage, order, halves, pending
 * shapes, tiles and the trace.
 *
 * The results must follow from the inputs and attributes alone, since a model plans once for many runs, folds
 * an op on constants, and drops one whose results it does not need. Both steps may be called on any thread
 * that submits or runs jobs, several at once, and may call only the functions of this header. */
#ifndef SENNET_CUSTOM_H
#define SENNET_CUSTOM_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

typedef struct sn_op sn_op;

/* One use of an op, as `plan` sees it, and one tile of it, as `run` does. Each is valid during that call. */
typedef struct sn_plan sn_plan;
typedef struct sn_work sn_work;

typedef struct sn_op_class {
  size_t size; /* as in options: SN_OPTIONS(sn_op_class, .name = ..., .plan = ..., .run = ...) */
  const char *name;
  /* If given, a model that is loaded afterwards uses the op for nodes of this domain and name, unless Sennet
   * has that operator. "" is ONNX's own domain. */
  const char *domain;
  void (*plan)(sn_plan *plan, void *user);
  /* Computes the units [begin, end). How they are grouped should change no bit of the results. */
  void (*run)(const sn_work *work, int64_t begin, int64_t end, void *user);
  void *user;
  /* The bytes of sn_plan_state, in which `plan` leaves what `run` needs. */
  size_t state_size;
  /* Bit i: `plan` reads the elements of input i. That is how a size depends on data: the op is planned when
   * those are ready, and its results are pending until then. */
  uint32_t value_inputs;
  /* `run` sees f32 wherever an input or a result is f16 or bf16. `plan` sees and declares the real types. */
  bool computes_in_f32;
} sn_op_class;

/* Returns an op, which lives as long as the runtime, or NULL. With a domain, a name can be taken only once.
 */
SN_API const sn_op *sn_op_register(sn_runtime *runtime, const sn_op_class *definition, sn_error *error);

/* A named setting of one use, such as an ONNX node's attribute. It has `count` integers or floats, or a text.
 */
typedef struct sn_attribute {
  const char *name;
  size_t count;
  const int64_t *ints;
  const float *floats;
  const char *text;
} sn_attribute;

typedef struct sn_op_options {
  size_t size;
  size_t attribute_count;
  const sn_attribute *attributes;
} sn_op_options;

/* Submits the op. An input may be NULL, for `plan` to accept or refuse. `outputs` receives tensors that the
 * scope owns; or NULLs, with the cause returned and recorded in the scope. There is at least one. */
SN_API sn_status sn_op_call(sn_scope *scope, const sn_op *op, sn_tensor *const *inputs, size_t input_count,
                            sn_tensor **outputs, size_t output_count, const sn_op_options *options);

/* Planning */

SN_API size_t sn_plan_input_count(const sn_plan *plan);
SN_API size_t sn_plan_output_count(const sn_plan *plan);

/* An input that is left out, or past the last, has SN_DTYPE_NONE and a rank of -1. */
SN_API sn_dtype sn_plan_dtype(const sn_plan *plan, size_t input);
SN_API sn_shape sn_plan_shape(const sn_plan *plan, size_t input);

/* The elements of one of the `value_inputs`, in the type above. NULL for any other. */
SN_API const void *sn_plan_values(const sn_plan *plan, size_t input);

/* All zeros if there is none of that name. What it points to stays valid for `run`. */
SN_API sn_attribute sn_plan_attribute(const sn_plan *plan, const char *name);

/* The op's state, which starts zeroed, and is aligned to 16 bytes. */
SN_API void *sn_plan_state(sn_plan *plan);

/* Declares a result. Each must be declared, and `run` must write all of its elements. */
SN_API void sn_plan_output(sn_plan *plan, size_t output, sn_dtype dtype, sn_shape shape);

/* Declares the work as independent units, each of roughly so many nanoseconds. Sennet groups them into tiles.
 * Keep a unit under about 100 microseconds, as urgent work and cancellation wait for it. Without this call
 * there is one unit. If every result is empty, nothing runs; otherwise there must be a unit. */
SN_API void sn_plan_work(sn_plan *plan, int64_t units, double unit_ns);

/* Asks for memory that each call of `run` has to itself. It is aligned to 64 bytes, and not cleared. */
SN_API void sn_plan_scratch(sn_plan *plan, size_t bytes);

/* Refuses the op, with an error's code, such as SN_ERROR_SHAPE, and a message. `plan` may then return, and
 * nothing that it has declared counts. */
SN_API void sn_plan_fail(sn_plan *plan, sn_status code, const char *message);

/* Running */

/* An operand's elements, dense and row-major. NULL for one that is left out, or past the last. */
SN_API const void *sn_work_input(const sn_work *work, size_t input);
SN_API void *sn_work_output(const sn_work *work, size_t output);

SN_API const void *sn_work_state(const sn_work *work);
SN_API void *sn_work_scratch(const sn_work *work);

/* Fails the job with SN_ERROR_JOB, as for bad data. What it writes is marked as failed. */
SN_API void sn_work_fail(const sn_work *work, const char *message);

SN_END_DECLS
#endif
