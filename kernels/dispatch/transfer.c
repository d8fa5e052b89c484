/* Moves data between the host's memory and tensors. */
#include "kernels/dispatch/cast.h"
#include "kernels/dispatch/dispatch.h"

#include <sennet/ops/cast.h>
#include <string.h>

static sn_tensor *upload(sn_scope *scope, sn_dtype dtype, const sn_shape *shape, const void *data,
                         bool constant) {
  sn_scope *base = sn__scope_usable(scope);
  sn__failure *failure;
  if (!base) return NULL;
  /* What is uploaded while ops are recorded is the same in every run. */
  sn_tensor *tensor = sn__tensor_bound(base->runtime, dtype, shape, constant || base->recorder, &failure);
  if (!tensor) return sn__scope_fail(base, failure);
  if (!sn__scope_adopt(base, tensor)) return NULL;
  if (!data && tensor->count > 0)
    return sn__scope_reject(base, SN_ERROR_ARGUMENT, "upload: the data is NULL");
  if (data) memcpy(sn__tensor_data(tensor), data, sn__tensor_bytes(tensor));
  return scope->into ? sn_copy(scope, tensor) : tensor;
}

sn_tensor *sn_upload(sn_scope *scope, sn_dtype dtype, sn_shape shape, const void *data) {
  return upload(scope, dtype, &shape, data, false);
}

sn_tensor *sn_constant(sn_scope *scope, sn_dtype dtype, sn_shape shape, const void *data) {
  return upload(scope, dtype, &shape, data, true);
}

sn_tensor *sn_scalar(sn_scope *scope, sn_dtype dtype, double value) {
  union {
    double real;
    float single;
    uint64_t whole;
  } element = {0};
  if (sn_dtype_size(dtype)) sn__convert(SN__ISA_BASELINE, &element, dtype, &value, SN_F64, 1);
  return upload(scope, dtype, &SN_SCALAR, &element, true);
}

/* The input is the host's memory as an empty wrapped tensor. */
typedef struct import_params {
  sn_dtype dtype;
  sn_shape shape;
  int64_t strides[SN_MAX_RANK];
} import_params;

/* The trailing axes that are dense make one run of bytes. */
typedef struct import_state {
  int outer_rank;
  int64_t run_bytes;
} import_state;

/* A run stops growing at this size, so that a dense image still has units to share out. */
enum { LONG_RUN_BYTES = 64 << 10 };

/* What a call of memcpy costs, and its pace in the cache. */
enum { CYCLES_PER_RUN = 12, BYTES_PER_CYCLE = 16 };

static bool plan_import(sn__op *op) {
  const import_params *params = op->params;
  import_state *state = op->state;
  if (!sn__op_output(op, 0, params->dtype, params->shape)) return false;
  *state =
      (import_state){.outer_rank = params->shape.rank, .run_bytes = (int64_t)sn_dtype_size(params->dtype)};
  while (state->outer_rank > 0 && params->strides[state->outer_rank - 1] == state->run_bytes &&
         state->run_bytes < LONG_RUN_BYTES)
    state->run_bytes *= params->shape.dims[--state->outer_rank];
  sn__op_stage(op, sn__shape_product(&params->shape, 0, state->outer_rank),
               CYCLES_PER_RUN + (double)state->run_bytes / BYTES_PER_CYCLE);
  return true;
}

static void run_import(const sn__tile *tile) {
  const import_params *params = tile->op->params;
  const import_state *state = tile->op->state;
  int64_t place[SN_MAX_RANK], offset = 0, rest = tile->begin;
  for (int axis = state->outer_rank - 1; axis >= 0; axis--) {
    place[axis] = rest % params->shape.dims[axis];
    rest /= params->shape.dims[axis];
    offset += place[axis] * params->strides[axis];
  }
  for (int64_t run = tile->begin; run < tile->end; run++) {
    memcpy((char *)tile->out[0] + run * state->run_bytes, (const char *)tile->in[0] + offset,
           (size_t)state->run_bytes);
    for (int axis = state->outer_rank - 1; axis >= 0; axis--) {
      offset += params->strides[axis];
      if (++place[axis] < params->shape.dims[axis]) break;
      offset -= place[axis] * params->strides[axis];
      place[axis] = 0;
    }
  }
}

/* Unlike a free job, this belongs to the scope, whose fence so waits for the callback. */
typedef struct release_job {
  sn__job job;
  sn__access access;
  void (*release)(void *data, void *user);
  void *data, *user;
} release_job;

static void retire_release(sn__job *job) {
  release_job *self = SN__CONTAINER(job, release_job, job);
  self->release(self->data, self->user);
  sn__free(self);
}

static void submit_release(sn_scope *scope, release_job *self, const sn_tensor *source,
                           const sn_tensor_options *settings) {
  static const sn__job_type type = {.retire = retire_release};
  *self = (release_job){
      .job = {.type = &type, .accesses = &self->access, .access_count = 1, .flags = SN__JOB_RETIRES_HOST},
      .access = {.resource = &source->buffer->order, .mode = SN__TRAILS},
      .release = settings->release,
      .data = sn__tensor_data(source),
      .user = settings->user,
  };
  sn__scope_submit(scope, &self->job);
}

sn_tensor *sn_import(sn_scope *scope, sn_dtype dtype, sn_shape shape, const void *data,
                     const int64_t *byte_strides, const sn_tensor_options *options) {
  static const sn__op_class import_class = {.name = "import",
                                            .flags = SN__OP_IS_UNREPEATABLE,
                                            .state_size = sizeof(import_state),
                                            .plan = plan_import,
                                            .run = run_import};
  sn_scope *base = sn__scope_usable(scope);
  sn_tensor_options settings;
  if (!base || !sn__scope_options(base, "import", &settings, sizeof settings, options)) return NULL;
  if (!data || (!byte_strides && shape.rank > 0))
    return sn__scope_reject(base, SN_ERROR_ARGUMENT, "import: the data or its strides are NULL");
  import_params params = {.dtype = dtype, .shape = shape};
  for (int axis = 0; axis < shape.rank && axis < SN_MAX_RANK; axis++)
    params.strides[axis] = byte_strides[axis];
  sn_tensor *source = sn_tensor_wrap(base->runtime, SN_U8, SN_SHAPE(0), (void *)data,
                                     SN_OPTIONS(sn_tensor_options, .constant = true), NULL);
  release_job *release = sn__alloc(sn__runtime_heap(base->runtime), sizeof *release);
  sn_tensor *result = NULL;
  if (source && release)
    result = sn__submit(scope, &import_class, &params, sizeof params, SN__INPUTS(source));
  else
    sn__scope_fail(base, &sn__out_of_memory);
  if (result && settings.release)
    submit_release(base, release, source, &settings);
  else
    sn__free(release);
  sn_tensor_release(source);
  if (settings.constant) sn_tensor_make_constant(result);
  return result;
}

typedef struct download_params {
  void *data;
  size_t capacity;
} download_params;

static bool expand_download(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const download_params *params = op->params;
  sn_tensor *x = inputs[0];
  if (sn__tensor_bytes(x) > params->capacity)
    return sn__reject(op, SN_ERROR_SHAPE, "%s %s needs %zu bytes, and the destination has %zu",
                      sn_dtype_name(x->dtype), sn__shape_text(&x->shape).text, sn__tensor_bytes(x),
                      params->capacity);
  if ((uintptr_t)params->data % sn_dtype_size(x->dtype) != 0)
    return sn__reject(op, SN_ERROR_ARGUMENT, "the destination is not aligned for %s",
                      sn_dtype_name(x->dtype));
  (void)outputs;
  sn_tensor *destination =
      sn__scope_adopt(scope, sn_tensor_wrap(scope->runtime, x->dtype, x->shape, params->data, NULL, NULL));
  return destination && sn__dispatch(scope, &sn__copy_class, NULL, 0, &x, 1, &destination, 1);
}

sn_status sn_download(sn_scope *scope, sn_tensor *tensor, void *destination, size_t capacity) {
  static const sn__op_class download_class = {
      .name = "download", .flags = SN__OP_IS_UNREPEATABLE, .expand = expand_download};
  download_params params = {.data = destination, .capacity = capacity};
  if (!destination) sn__scope_reject(scope, SN_ERROR_ARGUMENT, "download: the destination is NULL");
  sn__submit_many(sn__scope_base(scope), &download_class, &params, sizeof params, SN__INPUTS(tensor), NULL,
                  0);
  return sn_scope_status(scope, NULL);
}
