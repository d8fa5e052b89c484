#include "memory/tensor.h"
#include "scheduler/fence.h"

#include <inttypes.h>
#include <string.h>

static void set_form(sn_tensor *tensor, sn_dtype dtype, const sn_shape *shape) {
  tensor->dtype = dtype;
  tensor->shape = *shape;
  tensor->count = sn__shape_product(shape, 0, shape->rank);
  /* Shapes are compared and hashed as bytes in places. */
  for (int axis = shape->rank; axis < SN_MAX_RANK; axis++) tensor->shape.dims[axis] = 0;
}

sn_tensor *sn__tensor_symbol(sn_runtime *runtime, sn_dtype dtype, const sn_shape *shape) {
  sn_tensor *tensor = sn__alloc(sn__runtime_heap(runtime), sizeof *tensor);
  if (!tensor) return NULL;
  *tensor = (sn_tensor){.references = 1,
                        .known = shape != NULL,
                        .born_pending = !shape,
                        .follows_pending = !shape,
                        .value = -1};
  if (shape) set_form(tensor, dtype, shape);
  return tensor;
}

sn_tensor *sn__tensor_new(sn_runtime *runtime, sn_dtype dtype, const sn_shape *shape) {
  sn_tensor *tensor = sn__tensor_symbol(runtime, dtype, shape);
  if (!tensor) return NULL;
  tensor->buffer = sn__buffer_new(runtime, sn__tensor_bytes(tensor));
  if (tensor->buffer) return tensor;
  sn__free(tensor);
  return NULL;
}

sn_tensor *sn__tensor_view(sn_tensor *base, int64_t offset, const sn_shape *shape) {
  sn_tensor *view = sn__tensor_symbol(base->buffer->runtime, base->dtype, shape);
  if (!view) return NULL;
  view->buffer = base->buffer;
  view->offset = base->offset + (size_t)offset * sn_dtype_size(base->dtype);
  sn__retain(&view->buffer->references);
  return view;
}

void sn__tensor_resolve(sn_tensor *tensor, sn_dtype dtype, const sn_shape *shape) {
  set_form(tensor, dtype, shape);
  tensor->buffer->bytes = sn__tensor_bytes(tensor);
  atomic_store_explicit(&tensor->known, true, memory_order_release);
}

/* Why a type and shape make no tensor, or NULL. */
static sn__failure *check_form(sn_runtime *runtime, sn_dtype dtype, const sn_shape *shape) {
  sn__heap *heap = sn__runtime_heap(runtime);
  const char *why;
  if (!sn_dtype_size(dtype))
    return sn__failure_new(heap, SN_ERROR_TYPE, "%d is not an element type", (int)dtype);
  sn_status fault = sn__shape_fault(shape, &why);
  return fault ? sn__failure_new(heap, fault, "the tensor would be %s, %s", sn__shape_text(shape).text, why)
               : NULL;
}

sn_tensor *sn__tensor_bound(sn_runtime *runtime, sn_dtype dtype, const sn_shape *shape, bool constant,
                            sn__failure **failure) {
  *failure = check_form(runtime, dtype, shape);
  if (*failure) return NULL;
  sn_tensor *tensor = sn__tensor_new(runtime, dtype, shape);
  if (!tensor) {
    *failure = &sn__out_of_memory;
    return NULL;
  }
  sn__buffer *buffer = tensor->buffer;
  buffer->lasting = constant && buffer->bytes > SN__SMALLEST_LASTING;
  atomic_init(&buffer->constant, constant);
  atomic_init(&buffer->settled, constant);
  *failure = sn__buffer_bind(buffer, false);
  if (!*failure) return tensor;
  sn_tensor_release(tensor);
  return NULL;
}

static sn_tensor *refuse(sn__failure *failure, sn_error *error) {
  sn__failure_report(failure, error);
  sn__failure_release(failure);
  return NULL;
}

static bool check_runtime(const sn_runtime *runtime, sn_error *error) {
  if (!runtime) sn__no_runtime(error);
  return runtime != NULL;
}

bool sn__read_owned_options(sn_tensor_options *settings, const sn_tensor_options *options, sn_error *error) {
  if (!sn__read_options(settings, sizeof *settings, options, error)) return false;
  if (!settings->read_only && !settings->release) return true;
  sn__error(error, SN_ERROR_ARGUMENT, "read_only and release are options of wrapped memory");
  return false;
}

sn_tensor *sn_tensor_create(sn_runtime *runtime, sn_dtype dtype, sn_shape shape, const void *data,
                            const sn_tensor_options *options, sn_error *error) {
  sn_tensor_options settings;
  sn__failure *failure;
  if (!check_runtime(runtime, error) || !sn__read_owned_options(&settings, options, error)) return NULL;
  sn_tensor *tensor = sn__tensor_bound(runtime, dtype, &shape, settings.constant, &failure);
  if (!tensor) return refuse(failure, error);
  if (data)
    memcpy(sn__tensor_data(tensor), data, sn__tensor_bytes(tensor));
  else
    memset(sn__tensor_data(tensor), 0, sn__tensor_bytes(tensor));
  return tensor;
}

sn_tensor *sn_tensor_wrap(sn_runtime *runtime, sn_dtype dtype, sn_shape shape, void *data,
                          const sn_tensor_options *options, sn_error *error) {
  sn_tensor_options settings;
  if (!check_runtime(runtime, error) || !sn__read_options(&settings, sizeof settings, options, error))
    return NULL;
  sn__failure *failure = check_form(runtime, dtype, &shape);
  if (failure) return refuse(failure, error);
  if (!data || (uintptr_t)data % sn_dtype_size(dtype) != 0) {
    sn__error(error, SN_ERROR_ARGUMENT, "the memory to wrap is NULL, or not aligned for %s",
              sn_dtype_name(dtype));
    return NULL;
  }
  sn_tensor *tensor = sn__tensor_new(runtime, dtype, &shape);
  if (!tensor) return refuse(&sn__out_of_memory, error);
  sn__buffer *buffer = tensor->buffer;
  buffer->data = data;
  buffer->wrapped = true;
  buffer->read_only = settings.read_only;
  buffer->constant = settings.constant;
  buffer->release = settings.release;
  buffer->user = settings.user;
  return tensor;
}

sn_tensor *sn_tensor_view(sn_tensor *tensor, int64_t offset, sn_shape shape, sn_error *error) {
  if (!tensor || !sn__tensor_is_known(tensor)) {
    sn__error(error, SN_ERROR_ARGUMENT, "cannot view a tensor that is NULL, or whose shape is pending");
    return NULL;
  }
  const char *why;
  if (sn__shape_fault(&shape, &why) != SN_OK) {
    sn__error(error, SN_ERROR_SHAPE, "the view would be %s, %s", sn__shape_text(&shape).text, why);
    return NULL;
  }
  const int64_t count = sn_shape_count(shape);
  if (offset < 0 || offset > tensor->count - count) {
    sn__error(error, SN_ERROR_SHAPE, "a view of %s from element %" PRId64 " does not fit in %s",
              sn__shape_text(&shape).text, offset, sn__shape_text(&tensor->shape).text);
    return NULL;
  }
  sn_tensor *view = sn__tensor_view(tensor, offset, &shape);
  return view ? view : refuse(&sn__out_of_memory, error);
}

sn_tensor *sn_tensor_retain(sn_tensor *tensor) {
  if (tensor) sn__retain(&tensor->references);
  return tensor;
}

void sn_tensor_release(sn_tensor *tensor) {
  if (!tensor || !sn__release(&tensor->references)) return;
  sn__buffer *buffer = tensor->buffer;
  sn__free(tensor);
  sn__buffer_release(buffer);
}

sn_dtype sn_tensor_dtype(const sn_tensor *tensor) {
  return tensor && sn__tensor_is_known(tensor) ? tensor->dtype : SN_DTYPE_NONE;
}

sn_shape sn_tensor_shape(const sn_tensor *tensor) {
  if (tensor && tensor->keeper && tensor->keeper->shape_was_read)
    tensor->keeper->shape_was_read(tensor->keeper, tensor);
  return tensor && sn__tensor_is_known(tensor) ? tensor->shape : (sn_shape){.rank = -1};
}

sn_status sn_tensor_status(sn_tensor *tensor, sn_error *error) {
  return tensor ? sn__buffer_status(tensor->buffer, error)
                : sn__error(error, SN_ERROR_ARGUMENT, "the tensor is NULL");
}

void sn_tensor_make_constant(sn_tensor *tensor) {
  if (tensor) tensor->buffer->constant = true;
}

const void *sn__tensor_read(sn_tensor *tensor) {
  sn__failure *failure = sn__buffer_make_dense(tensor->buffer);
  sn__failure_release(failure);
  return failure ? NULL : sn__tensor_data(tensor);
}

const void *sn__constant_data(sn_tensor *tensor) {
  if (tensor && tensor->keeper) return tensor->keeper->elements(tensor->keeper, tensor);
  return tensor && tensor->buffer && sn__buffer_is_settled(tensor->buffer) ? sn__tensor_read(tensor) : NULL;
}

static sn_fence *snapshot(sn_tensor *tensor, unsigned mode) {
  if (!tensor) return &sn__fence_bad_argument;
  return sn__fence_snapshot(&tensor->buffer->runtime->pool, &tensor->buffer->order, mode);
}

sn_fence *sn_tensor_read_fence(sn_tensor *tensor) {
  return snapshot(tensor, SN__READS);
}

sn_fence *sn_tensor_reuse_fence(sn_tensor *tensor) {
  return snapshot(tensor, SN__TRAILS);
}
