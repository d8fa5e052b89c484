/* The job that runs a planned op. */
#include "kernels/dispatch/dispatch.h"
#include "scheduler/float_mode.h"

#include <stdio.h>

typedef struct compute_job {
  sn__job job;
  sn__op *op;
  void *workspace;
  sn__place *places; /* one for each input and output */
  int64_t *slab_strides;
  sn__access accesses[]; /* one for each operand that is present */
} compute_job;

static compute_job *compute_job_of(const sn__job *job) {
  return SN__CONTAINER(job, compute_job, job);
}

static sn__failure *prepare(sn__job *job) {
  compute_job *self = compute_job_of(job);
  const sn__op *op = self->op;
  sn__failure *failure = sn__place_operands(op, self->accesses, self->places, self->slab_strides);
  if (failure || op->workspace_bytes == 0) return failure;
  sn__storage *storage = &op->runtime->storage;
  self->workspace = sn__storage_take(storage, (size_t)op->workspace_bytes, false);
  return self->workspace ? NULL : sn__storage_failure(storage, (size_t)op->workspace_bytes);
}

static const sn__stage *stage_at(const sn__op *op, int64_t stage) {
  const int64_t repeats = op->stage_count - op->stage_kinds;
  if (stage < op->loop_end) return &op->stages[stage];
  if (stage >= op->loop_end + repeats) return &op->stages[stage - repeats];
  return &op->stages[op->loop_begin + (stage - op->loop_begin) % (op->loop_end - op->loop_begin)];
}

static bool has_work(const sn__op *op) {
  for (int i = 0; i < op->output_count; i++)
    if (op->out[i].count > 0) return op->stage_count > 0;
  return false;
}

static sn__tiles tiles(const sn__job *job, int64_t stage) {
  const sn__op *op = compute_job_of(job)->op;
  if (stage >= op->stage_count || !has_work(op)) return (sn__tiles){0};
  return (sn__tiles){.count = (uint32_t)stage_at(op, stage)->tiles,
                     .most = (uint32_t)stage_at(op, stage)->most_claimed};
}

static int64_t first_unit(const sn__stage *stage, int64_t tile) {
  return tile * (stage->units / stage->tiles) + tile * (stage->units % stage->tiles) / stage->tiles;
}

/* A turn keeps the scratch, and the unit that could go on from it. */
static void run(sn__job *job, sn__turn *turn) {
  compute_job *self = compute_job_of(job);
  const sn__op *op = self->op;
  if (!has_work(op)) return;
  const sn__stage *stage = stage_at(op, turn->stage);
  void **data = &self->places[0].data;
  sn__tile tile = {.op = op,
                   .in = (const void *const *)data,
                   .out = data + op->input_count,
                   .workspace = self->workspace,
                   .stage = turn->stage,
                   .begin = first_unit(stage, turn->tile),
                   .end = first_unit(stage, turn->end),
                   .failure = &turn->failure,
                   .slab_strides = self->slab_strides};
  if (tile.begin >= tile.end) return;
  sn__storage *storage = &op->runtime->storage;
  tile.resumes = turn->kept && turn->kept_for == tile.begin;
  if (op->scratch_bytes != 0 && !turn->kept)
    turn->kept = sn__scratch_take(storage, turn->slot, (size_t)op->scratch_bytes);
  turn->kept_for = tile.end;
  tile.scratch = turn->kept;
  if (op->scratch_bytes != 0 && !tile.scratch) {
    turn->failure = sn__storage_failure(storage, (size_t)op->scratch_bytes);
    return;
  }
  const bool flushes = op->cls->flags & SN__OP_IS_PRODUCT;
  const uint64_t float_mode = sn__swap_float_mode(flushes ? SN__FLUSHING_FLOAT_MODE : SN__EXACT_FLOAT_MODE);
  op->cls->run(&tile);
  sn__swap_float_mode(float_mode);
}

static void drop_kept(sn__job *job, sn__turn *turn) {
  sn__scratch_give(&compute_job_of(job)->op->runtime->storage, turn->slot, turn->kept);
  turn->kept = NULL;
}

static const char *category_of(const sn__op_class *cls) {
  if (cls->flags & SN__OP_PACKS) return "pack";
  return cls->flags & SN__OP_CONVERTS ? "convert" : "op";
}

static void describe(const sn__job *job, sn__slice *slice) {
  const sn__op *op = compute_job_of(job)->op;
  slice->category = category_of(op->cls);
  sn__copy_name(slice->name, sizeof slice->name, op->name);
  sn__copy_name(slice->node, sizeof slice->node, op->node);
  slice->flops = (float)op->flops;
  double width = op->span_cycles > 0 ? op->cycles / op->span_cycles + 0.5 : 1;
  slice->width = width < INT32_MAX ? (uint32_t)width : INT32_MAX;
  size_t length = 0;
  for (int i = 0; i < op->input_count + op->output_count; i++) {
    const sn__operand *operand = &op->in[i];
    if (operand->dtype == SN_DTYPE_NONE) continue;
    slice->bytes += (float)operand->count * (float)sn_dtype_size(operand->dtype);
    if (length >= sizeof slice->shapes) continue;
    length +=
        (size_t)snprintf(slice->shapes + length, sizeof slice->shapes - length, "%s%s%s[%s]",
                         length ? " " : "", i == op->input_count ? "-> " : "", sn_dtype_name(operand->dtype),
                         operand->shape.rank ? sn__shape_text(&operand->shape).text : "");
  }
  if (op->bytes > 0) slice->bytes = (float)op->bytes;
}

static void retire(sn__job *job) {
  compute_job *self = compute_job_of(job);
  sn__op *op = self->op;
  if (self->workspace)
    sn__storage_give(&op->runtime->storage, self->workspace, (size_t)op->workspace_bytes, false);
  sn__free(self);
  sn__op_release(op);
}

static bool run_at_once(sn_scope *scope, sn__job *job) {
  sn__turn turn = {.slot = sn__this_thread.slot, .failure = prepare(job)};
  for (; !turn.failure; turn.stage++) {
    turn.end = tiles(job, turn.stage).count;
    if (turn.end == 0) break;
    run(job, &turn);
    if (turn.kept) drop_kept(job, &turn);
  }
  retire(job);
  if (turn.failure) sn__scope_fail(scope, turn.failure);
  return !turn.failure;
}

bool sn__compute(sn_scope *scope, sn__op *op, sn_tensor *const *inputs, sn_tensor *const *outputs,
                 bool at_once) {
  static const sn__job_type type = {.prepare = prepare,
                                    .run = run,
                                    .drop_kept = drop_kept,
                                    .tiles = tiles,
                                    .describe = describe,
                                    .retire = retire};
  int count = op->input_count + op->output_count;
  const size_t operand_bytes = sizeof(sn__access) + sizeof(sn__place) + (op->has_slabs ? sizeof(int64_t) : 0);
  compute_job *self =
      sn__alloc(sn__runtime_heap(scope->runtime), sizeof *self + (size_t)count * operand_bytes);
  if (!self) return sn__scope_lacks_memory(scope);
  self->op = sn__op_retain(op);
  self->workspace = NULL;
  self->places = (sn__place *)(void *)&self->accesses[count];
  self->slab_strides = (int64_t *)(void *)&self->places[count];
  self->job = (sn__job){.type = &type,
                        .accesses = self->accesses,
                        .flags = op->cycles < SN__SMALL_JOB_CYCLES ? SN__JOB_SMALL : 0};
  if (op->stage_count > 1) self->job.flags |= SN__JOB_STAGED;
  self->job.tiles = has_work(op) ? tiles(&self->job, 0) : (sn__tiles){.count = 1, .most = 1};
  for (int i = 0; i < count; i++) {
    bool is_input = i < op->input_count;
    const sn_tensor *tensor = is_input ? inputs[i] : outputs[i - op->input_count];
    self->places[i].offset = tensor ? tensor->offset : 0;
    if (tensor)
      sn__tensor_access(&self->accesses[self->job.access_count++], tensor, is_input ? SN_READ : SN_WRITE);
  }
  if (at_once) return run_at_once(scope, &self->job);
  sn__scope_submit(scope, &self->job);
  return true;
}
