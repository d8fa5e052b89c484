/* ONNX models. A model is immutable, and any number of runs of it may be in flight, from any threads. */
#ifndef SENNET_MODEL_H
#define SENNET_MODEL_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

typedef struct sn_model sn_model;

typedef struct sn_model_options {
  size_t size;
  /* Rewrites to leave out, by name and between commas, or "all". docs/architecture.md lists them. An
   * unknown name is refused. It is a tool for finding faults, and the names change as the passes do. */
  const char *skip_passes;
  /* The folder that holds the external weights of a model that is loaded from memory. Without it, such a
   * model is refused. A model in a file finds them in its own folder. */
  const char *folder;
  /* For how many sets of input shapes to keep the planned ops. The least recently used goes. By default 16,
   * or as few as 2 where they would take more than both 8 MB and an eighth of the weights. */
  size_t max_plans;
  /* Loads a model even if Sennet cannot run it, so that it can be described. Its runs fail. */
  bool allow_unsupported;
} sn_model_options;

/* Loads a model, which the caller must release, or returns NULL. The model does not refer to its source
 * afterwards. If Sennet lacks anything that the model uses, the error lists all of it. Blocks while it reads,
 * so a job or callback is refused with SN_ERROR_WOULD_BLOCK. */
SN_API sn_model *sn_model_load(sn_runtime *runtime, const char *path, const sn_model_options *options,
                               sn_error *error);
SN_API sn_model *sn_model_load_memory(sn_runtime *runtime, const void *data, size_t size,
                                      const sn_model_options *options, sn_error *error);

/* The same as a job in `scope`. The caller must release the model. It can be run at once: the runs wait for
 * the load, and fail if that fails or is cancelled with its scope. Until it has loaded, it describes itself
 * as having nothing. `data` is copied in the call, so prefer a path for a large model. */
SN_API sn_model *sn_model_load_async(sn_scope *scope, const char *path, const sn_model_options *options);
SN_API sn_model *sn_model_load_memory_async(sn_scope *scope, const void *data, size_t size,
                                            const sn_model_options *options);

SN_API sn_model *sn_model_retain(sn_model *model);

/* Drops a reference. Each run in flight holds its own. */
SN_API void sn_model_release(sn_model *model);

/* An input or output as the model declares it. It lives as long as the model, and later versions may add
 * fields at the end. An output's shape is only a hint. */
typedef struct sn_port {
  const char *name;
  sn_dtype dtype;
  sn_shape shape;                     /* an open size is -1, and so is an undeclared rank */
  const char *dim_names[SN_MAX_RANK]; /* such as "batch", or "" */
} sn_port;

SN_API size_t sn_model_input_count(const sn_model *model);
SN_API size_t sn_model_output_count(const sn_model *model);

/* NULL past the last. */
SN_API const sn_port *sn_model_input(const sn_model *model, size_t index);
SN_API const sn_port *sn_model_output(const sn_model *model, size_t index);

/* The index of a name, or -1. */
SN_API int sn_model_find_input(const sn_model *model, const char *name);
SN_API int sn_model_find_output(const sn_model *model, const char *name);

/* What is in the file. It lives as long as the model, and later versions may add fields at the end. */
typedef struct sn_model_info {
  const char *producer;
  int opset;
  size_t weight_bytes;
  size_t operator_count;             /* the length of the next two */
  const char *const *operator_names; /* in alphabetical order */
  const size_t *operator_uses;
  size_t unsupported_count;
  const char *const *unsupported; /* a phrase for each thing that Sennet lacks */
  size_t metadata_count;          /* the length of the next two */
  const char *const *metadata_keys;
  const char *const *metadata_values;
} sn_model_info;

/* NULL until the model has loaded. */
SN_API const sn_model_info *sn_model_get_info(const sn_model *model);

typedef struct sn_run_options {
  size_t size;
  /* Makes the random operators repeatable. With 0, each run of a model takes the next stream of a fixed
   * sequence, at submission. */
  uint64_t seed;
  /* The outputs wanted, one name for each of the run's outputs. A name may also be that of any node's result
   * in the main graph. Nodes that they do not need are not run. By default, all of the model's outputs in
   * order. */
  const char *const *output_names;
  /* Existing tensors to write to, one entry for each of the run's outputs, and NULL where a new tensor is
   * wanted. They may also be inputs, as recurrent state is. A run that fails or is cancelled marks them, and
   * later runs that read them fail until they are overwritten. */
  sn_tensor *const *into;
  /* Values for this run in place of weights that the file also lists as inputs, as it does for a default. */
  size_t weight_count;
  const char *const *weight_names;
  sn_tensor *const *weights;
} sn_run_options;

/* Runs a model as one more op, at the cost of one job's submission. `inputs` follow the model's order, and
 * may be pending. `outputs` receives tensors that the scope owns, whose shapes are pending; or NULLs, with
 * the cause returned and recorded in the scope. Inputs that do not fit the model fail the run's job. */
SN_API sn_status sn_model_run(sn_scope *scope, sn_model *model, sn_tensor *const *inputs, size_t input_count,
                              sn_tensor **outputs, size_t output_count, const sn_run_options *options);

typedef struct sn_prepare_options {
  size_t size;
  const char *const *output_names; /* those that the runs will ask for; all of them by default */
  size_t output_count;
} sn_prepare_options;

/* Compiles the model, plans for these input shapes and packs the weights, as jobs in `scope`, so that the
 * first run need not. With NULL it takes the declared shapes, and 1 for each open size. */
SN_API sn_status sn_model_prepare(sn_scope *scope, sn_model *model, const sn_shape *shapes,
                                  size_t shape_count, const sn_prepare_options *options);

/* Reads one serialised TensorProto, such as a .pb file of ONNX's test data. The caller must release the
 * tensor. The options are those of sn_tensor_create. */
SN_API sn_tensor *sn_tensor_parse_onnx(sn_runtime *runtime, const void *data, size_t size,
                                       const sn_tensor_options *options, sn_error *error);

SN_END_DECLS
#endif
