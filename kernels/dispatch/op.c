/* An op's life, and the calls that its `plan` makes. */
#include "kernels/dispatch/cast.h"
#include "kernels/dispatch/dispatch.h"

#include <stdio.h>
#include <string.h>

typedef struct sn__op_table {
  struct sn__op_table *next;
  _Alignas(16) char items[];
} table;

/* A tile should repay the cost of claiming it, and be one of many for each thread, so that they finish
 * together. A claim should be short enough to bound the delay of cancellation and of urgent work. */
enum { LEAST_TILE_CYCLES = 8000, MOST_CLAIM_CYCLES = 500000, TILES_PER_THREAD = 32 };
#define LARGEST_TABLE ((int64_t)1 << 32)

static size_t aligned(size_t bytes) {
  return (bytes + 15) / 16 * 16;
}

sn__op *sn__op_new(sn_runtime *runtime, const sn__op_class *cls, const void *params, size_t params_size,
                   int input_count, int output_count, const char *node) {
  size_t operands_at = aligned(sizeof(sn__op));
  size_t params_at =
      operands_at + aligned(((size_t)input_count + (size_t)output_count) * sizeof(sn__operand));
  size_t state_at = params_at + aligned(params_size);
  void *block = sn__calloc(sn__runtime_heap(runtime), 1, state_at + cls->state_size);
  if (!block) return NULL;
  sn__op *op = block;
  op->cls = cls;
  op->name = cls->name;
  op->params = (char *)block + params_at;
  op->params_size = params_size;
  op->state = (char *)block + state_at;
  op->input_count = input_count;
  op->output_count = output_count;
  op->in = (void *)((char *)block + operands_at);
  op->out = op->in + input_count;
  op->isa = (sn__isa)runtime->isa;
  op->gemm = runtime->gemm;
  op->threads = runtime->pool.threads;
  op->view_offset = -1;
  op->runtime = runtime;
  atomic_init(&op->references, 1);
  sn__copy_name(op->node, sizeof op->node, node);
  if (params_size) memcpy((char *)block + params_at, params, params_size);
  if (cls->retain) cls->retain(op->params);
  return op;
}

sn__op *sn__op_retain(sn__op *op) {
  sn__retain(&op->references);
  return op;
}

void sn__op_release(sn__op *op) {
  if (!op || !sn__release(&op->references)) return;
  if (op->cls->dispose) op->cls->dispose(op);
  for (int i = 0; i < op->input_count; i++) sn__op_release(op->in[i].pack);
  for (table *item = op->tables, *next; item; item = next) {
    next = item->next;
    sn__free(item);
  }
  sn__failure_release(op->failure);
  if (op->cls->release) op->cls->release(op->params);
  sn__free(op);
}

static sn_dtype computed_type(const sn__op *op, sn_dtype given) {
  const bool widens = (op->cls->flags & SN__OP_WIDENS) && op->cls->plan;
  return widens && sn__dtype_in(given, SN__HALVES) ? SN_F32 : given;
}

void sn__op_describe_input(sn__op *op, int index, const sn_tensor *tensor) {
  const bool constant = sn__tensor_is_constant(tensor);
  const bool is_half = sn__dtype_in(tensor->dtype, SN__HALVES);
  op->in[index] = (sn__operand){.dtype = computed_type(op, tensor->dtype),
                                .given = tensor->dtype,
                                .shape = tensor->shape,
                                .count = tensor->count,
                                .constant = constant};
  if (constant) op->in[index].fits = is_half ? tensor->dtype : tensor->buffer->fits;
}

static sn__failure *failure_of(const sn__op *op, sn_status code, const char *format, va_list arguments)
    SN__VPRINTF(3);
static sn__failure *failure_of(const sn__op *op, sn_status code, const char *format, va_list arguments) {
  char context[128];
  snprintf(context, sizeof context, op->node[0] ? "%s (node \"%s\")" : "%s%s", op->name, op->node);
  return sn__failure_vnew(sn__runtime_heap(op->runtime), code, context, format, arguments);
}

bool sn__reject(sn__op *op, sn_status code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sn__failure_keep_first(&op->failure, failure_of(op, code, format, arguments));
  va_end(arguments);
  return false;
}

void sn__tile_fail(const sn__tile *tile, sn_status code, const char *format, ...) {
  if (*tile->failure) return;
  va_list arguments;
  va_start(arguments, format);
  *tile->failure = failure_of(tile->op, code, format, arguments);
  va_end(arguments);
}

static int64_t row_length(const sn_shape *shape) {
  return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

bool sn__op_plan(sn__op *op) {
  for (int i = 0; i < op->input_count; i++)
    if (!op->in[i].pitch) op->in[i].pitch = row_length(&op->in[i].shape);
  if (!op->cls->plan(op) && !op->failure) sn__reject(op, SN_ERROR_ARGUMENT, "the operands were refused");
  for (int i = 0; i < op->input_count; i++) op->in[i].value = NULL;
  for (int i = 0; i < op->output_count && !op->failure; i++)
    if (op->out[i].dtype == SN_DTYPE_NONE) sn__reject(op, SN_ERROR_ARGUMENT, "it has no result %d", i);
  op->planned = !op->failure;
  return op->planned;
}

bool sn__op_expect_layout(sn__op *op, sn_layout layout) {
  if (layout == SN_NCHW || layout == SN_NHWC) return true;
  return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a layout", (int)layout);
}

bool sn__op_expect_type(sn__op *op, int index, const char *name, sn__dtypes types) {
  if (index >= op->input_count) return true;
  sn_dtype given = op->in[index].given;
  if (given == SN_DTYPE_NONE || sn__dtype_in(given, types)) return true;
  char list[96] = "";
  size_t length = 0;
  for (sn_dtype dtype = SN_F32; dtype <= SN_BOOL; dtype++) {
    if (!sn__dtype_in(dtype, types)) continue;
    const char *separator = length == 0 ? "" : types >> (dtype + 1) ? ", " : " or ";
    length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", separator, sn_dtype_name(dtype));
  }
  return sn__reject(op, SN_ERROR_TYPE, "%s is %s, and must be %s", name, sn_dtype_name(given), list);
}

bool sn__op_axis(sn__op *op, int64_t axis, int rank, int *resolved) {
  bool valid = axis >= -rank && axis < rank;
  *resolved = valid ? (int)(axis < 0 ? axis + rank : axis) : 0;
  return valid ||
         sn__reject(op, SN_ERROR_ARGUMENT, "axis %" PRId64 " is out of range for rank %d", axis, rank);
}

bool sn__op_output(sn__op *op, int index, sn_dtype dtype, sn_shape shape) {
  const char *why;
  sn_status fault = sn__shape_fault(&shape, &why);
  if (fault) return sn__reject(op, fault, "the result would be %s, %s", sn__shape_text(&shape).text, why);
  if (!sn_dtype_size(dtype)) return sn__reject(op, SN_ERROR_TYPE, "%d is not an element type", (int)dtype);
  if (index >= op->output_count) return true;
  op->out[index] = (sn__operand){
      .dtype = computed_type(op, dtype), .given = dtype, .shape = shape, .count = sn_shape_count(shape)};
  if (index == 0) op->pitch = row_length(&shape);
  return true;
}

void sn__op_view(sn__op *op, int64_t offset) {
  op->view_offset = op->out[0].count > 0 ? offset : 0;
}

void sn__op_stage(sn__op *op, int64_t units, double cycles) {
  if (op->stage_kinds == SN__MAX_STAGES) {
    sn__reject(op, SN_ERROR_LIMIT, "it has too many stages");
    return;
  }
  double total = units > 0 && cycles > 0 ? (double)units * cycles : 0;
  double tiles = total / LEAST_TILE_CYCLES, enough = op->threads > 1 ? op->threads * TILES_PER_THREAD : 1;
  if (tiles > enough) tiles = total / MOST_CLAIM_CYCLES > enough ? total / MOST_CLAIM_CYCLES : enough;
  int64_t count = tiles < INT32_MAX / 2 ? (int64_t)tiles : INT32_MAX / 2;
  if (count > op->threads) count = sn__round_up(count, op->threads);
  count = sn__max(1, sn__min(count, units));
  const double share = total > MOST_CLAIM_CYCLES ? MOST_CLAIM_CYCLES / total : 1;
  op->stages[op->stage_kinds++] = (sn__stage){
      .units = units, .tiles = count, .most_claimed = sn__max(1, (int64_t)(share * (double)count))};
  op->stage_count++;
  op->cycles += total;
  const double shortest_tile = cycles > LEAST_TILE_CYCLES ? cycles : LEAST_TILE_CYCLES;
  op->span_cycles += total < shortest_tile ? total : shortest_tile;
}

void sn__op_repeat_stage(sn__op *op, int64_t times) {
  sn__op_repeat_stages(op, 1, times);
}

void sn__op_repeat_stages(sn__op *op, int count, int64_t times) {
  op->loop_begin = op->stage_kinds - count;
  op->loop_end = op->stage_kinds;
  op->stage_count += count * (times - 1);
  if (times <= 1) return;
  op->cycles *= (double)times; /* only ever compared with the cost of waking a thread */
  op->span_cycles *= (double)times;
}

/* An op on one operand that is not a tensor yet. */
static sn__op *unary_op(const sn__op *beside, const sn__op_class *cls, const void *params, size_t params_size,
                        sn__operand input) {
  sn__op *op = sn__op_new(beside->runtime, cls, params, params_size, 1, 1, beside->node);
  if (!op) return NULL;
  op->in[0] = (sn__operand){.dtype = computed_type(op, input.dtype),
                            .given = input.dtype,
                            .shape = input.shape,
                            .count = input.count,
                            .constant = input.constant,
                            .fits = input.fits};
  sn__op_plan(op);
  return op;
}

sn__op *sn__unary_op(const sn__op *beside, const sn__op_class *cls, const void *params, size_t params_size,
                     sn_dtype dtype, const sn_shape *shape) {
  return unary_op(
      beside, cls, params, params_size,
      (sn__operand){.dtype = dtype, .given = dtype, .shape = *shape, .count = sn_shape_count(*shape)});
}

sn__op *sn__cast_op(const sn__op *beside, const sn_shape *shape, sn_dtype from, sn_dtype to) {
  return sn__unary_op(beside, &sn__cast_class, &to, sizeof to, from, shape);
}

const sn__op *sn__op_pack(sn__op *op, int index, const sn__op_class *cls, const void *params,
                          size_t params_size) {
  sn__op_release(op->in[index].pack);
  sn__op *pack = unary_op(op, cls, params, params_size, op->in[index]);
  op->in[index].pack = pack;
  if (pack && pack->planned) return pack;
  sn__failure_keep_first(&op->failure, pack ? sn__failure_retain(pack->failure) : &sn__out_of_memory);
  return NULL;
}

void sn__op_take_slabs(sn__op *op, int index, int axis) {
  op->has_slabs = true;
  op->in[index].dtype = op->in[index].given;
  op->in[index].takes_slabs = true;
  op->in[index].slab_axis = axis;
}

void sn__op_extend(sn__op *op, int result, int input, int axis) {
  if (result >= op->output_count) return;
  sn__op_take_slabs(op, input, axis);
  sn__op_take_slabs(op, op->input_count + result, axis);
  op->out[result].is_extension = true;
  op->out[result].extended_input = input;
}

int64_t sn__slab_stride(const sn__tile *tile, int operand) {
  return tile->slab_strides[operand];
}

void sn__operand_strides(const sn__operand *operand, int64_t strides[SN_MAX_RANK]) {
  sn_shape padded = operand->shape;
  if (padded.rank) padded.dims[padded.rank - 1] = operand->pitch;
  sn__shape_strides(&padded, strides);
}

void *sn__op_table(sn__op *op, int64_t count, size_t item_size) {
  int64_t bytes = sn__size_mul(count, (int64_t)item_size);
  if (bytes < 0 || bytes > LARGEST_TABLE) {
    sn__reject(op, SN_ERROR_LIMIT, "it is too large: it needs a table of %" PRId64 " entries", count);
    return NULL;
  }
  table *added = sn__alloc(sn__runtime_heap(op->runtime), sizeof *added + (size_t)bytes);
  if (!added) {
    sn__failure_keep_first(&op->failure, &sn__out_of_memory);
    return NULL;
  }
  added->next = op->tables;
  op->tables = added;
  return added->items;
}
