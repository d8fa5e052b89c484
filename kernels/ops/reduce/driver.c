#include "kernels/ops/reduce/driver.h"
#include "kernels/dispatch/axes.h"
#include "kernels/dispatch/cast.h"

#include <math.h>
#include <string.h>

/* Planning */

enum {
  SMALL_UNIT = 32 * 1024,  /* elements that are worth a unit */
  LARGE_UNIT = 512 * 1024, /* those that make a short tile; a tensor of more is not in L2 */
  ENOUGH_BLOCKS = 8,       /* with fewer, the reduced elements are cut into small chunks too */
  CACHED_COLUMNS = 256,    /* a run that is long enough where the tensor is in the cache */
  WIDEST_VECTOR = 16
};

bool sn__reduced_axes(sn__op *op, const sn__reduce_params *params, int rank, uint32_t *axes) {
  sn_axes named = params->axes;
  if (named.count < 0 || named.count > SN_MAX_RANK)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a number of axes", named.count);
  if (named.count) return sn__resolve_axes(op, &named, rank, axes);
  *axes = params->empty_is_none ? 0 : SN__BIT(rank) - 1;
  return true;
}

/* Makes a walk over some axes of `shape`, and returns its number of elements. */
static int64_t walk_axes(sn__walk *walk, const sn__op *op, const sn_shape *shape, uint32_t axes) {
  sn_shape part = *shape;
  for (int axis = 0; axis < shape->rank; axis++)
    if (!(axes & SN__BIT(axis))) part.dims[axis] = 1;
  sn__walk_init(walk, &part, op->input_count);
  for (int i = 0; i < op->input_count; i++) sn__broadcast_strides(&op->in[i].shape, shape, walk->strides[i]);
  sn__walk_merge(walk);
  return sn_shape_count(part);
}

static bool declare_result(sn__op *op, const sn__reduction *r, const sn_shape *shape) {
  bool keep_dims = ((const sn__reduce_params *)op->params)->keep_dims;
  sn_shape result = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    bool reduced = r->axes & SN__BIT(axis);
    if (keep_dims || !reduced) result.dims[result.rank++] = reduced ? 1 : shape->dims[axis];
  }
  sn_dtype given = op->in[0].given, dtype = r->recipe->result;
  if (op->input_count == 2 && op->in[1].given != given) given = SN_F32;
  if (dtype == SN_DTYPE_NONE || (dtype == SN_F32 && sn__dtype_in(given, SN__FLOATS))) dtype = given;
  return sn__op_output(op, 0, dtype, result);
}

static void cut_into_units(sn__reduction *r, bool vectorised) {
  int64_t length = sn__max(r->length, 1), small = vectorised ? SMALL_UNIT : SMALL_UNIT / 4;
  /* Columns are read in runs of a block, which must be long enough for the cache that they come from. */
  const int64_t columns = r->outputs * length >= LARGE_UNIT ? SN__PATCH_OUTPUTS : CACHED_COLUMNS;
  const int64_t least = r->by_columns ? columns : 1;
  r->block = sn__min(sn__max(least, small / length), SN__PATCH_OUTPUTS);
  if (r->by_columns) r->block = sn__round_up(r->block, WIDEST_VECTOR);
  /* A block would read a part of each long row in turn, which is a third as fast as reading in order. */
  if (!r->by_columns && r->reduced.dims[r->reduced.rank - 1] > SN__PATCH_ROW) r->block = 1;
  r->block = sn__min(r->block, sn__max(r->outputs, 1));
  r->blocks = sn__ceil_div(r->outputs, r->block);

  int64_t chunks =
      r->block * length / (r->blocks < ENOUGH_BLOCKS ? small : small * (LARGE_UNIT / SMALL_UNIT));
  /* Merging the chunks' totals must stay far cheaper than folding one chunk. */
  chunks = sn__max(sn__min(chunks, (int64_t)sqrt((double)length) / 4), 1);
  r->chunk = sn__round_up(sn__ceil_div(length, chunks), WIDEST_VECTOR);
  r->chunks = sn__ceil_div(length, r->chunk);
}

static int64_t longest_patch(const sn__reduction *r) {
  return r->by_columns ? SN__PATCH_COLUMN : SN__PATCH_ROW;
}

static void add_stages(sn__op *op, const sn__reduction *r, bool vectorised) {
  int passes = r->recipe->passes;
  const double in_vectors = r->recipe->finish == SN__FINISH_LOG_SUM_EXP ? 0.4 : 0.15;
  double per_element = vectorised ? in_vectors : 3;
  double per_output = r->by_columns ? 1 : 6;
  double cycles = (double)r->block * ((double)sn__min(r->chunk, r->length) * per_element + per_output);
  op->flops = (double)r->outputs * (double)r->length * passes;
  op->scratch_bytes = r->direct ? 0 : (passes + 1) * r->block * (int64_t)sizeof(sn__cell);
  if (r->chunks == 1) {
    sn__op_stage(op, r->blocks, cycles * passes);
    return;
  }
  op->workspace_bytes = passes * r->chunks * r->outputs * (int64_t)sizeof(sn__cell);
  for (int pass = 0; pass < passes; pass++) sn__op_stage(op, r->blocks * r->chunks, cycles);
  sn__op_stage(op, r->blocks, (double)(passes * r->chunks * r->block));
}

bool sn__reduction_plan(sn__op *op, const sn__recipe *recipe, const sn_shape *shape) {
  sn__reduction *r = op->state;
  r->recipe = recipe;
  if (!sn__reduced_axes(op, op->params, shape->rank, &r->axes) || !declare_result(op, r, shape)) return false;
  r->outputs = walk_axes(&r->kept, op, shape, ~r->axes);
  r->length = walk_axes(&r->reduced, op, shape, r->axes);
  /* Over no elements, infinities and NaN saturate to the results that are promised for integers. */
  r->whole =
      !sn__dtype_in(op->in[0].dtype, SN__FLOATS) && !(recipe->flags & SN__RECIPE_REAL) && r->length > 0;
  r->by_columns = r->outputs > 1 && sn__walk_step(&r->kept, 0) == 1;

  bool vectorised = op->in[0].dtype == SN_F32 && recipe->pass[0].fold < SN__VECTOR_FOLDS;
  cut_into_units(r, vectorised);
  r->direct = vectorised && op->out[0].dtype == SN_F32 && op->input_count == 1 && recipe->passes == 1 &&
              recipe->finish <= SN__FINISH_ROOT && r->chunks == 1 && r->reduced.rank == 1 && r->length > 0 &&
              r->length <= longest_patch(r) && (r->by_columns || sn__walk_step(&r->reduced, 0) == 1);
  add_stages(op, r, vectorised);
  return true;
}

/* Running */

static const float zeros[SN__PATCH_OUTPUTS];

/* One fold over one block of outputs. */
typedef struct pass {
  const sn__tile *tile;
  sn__scalar_fold fold;
  sn__fold_fn kernel; /* NULL where there is none for the type or the strides */
  sn__patch patch;
  int a, b;            /* which inputs those are; b is -1 for `centres` */
  const void *centres; /* one for each output of the block */
} pass;

static sn__patch_operand strides_of(const sn__reduction *r, int input) {
  return (sn__patch_operand){
      .data = NULL, .pitch = sn__walk_step(&r->kept, input), .step = sn__walk_step(&r->reduced, input)};
}

static sn_dtype type_of_b(const sn__reduction *r, sn__fold_operands operands, sn_dtype dtype) {
  if (operands < SN__X_AND_Y) return SN_DTYPE_NONE;
  if (operands == SN__X_AND_Y || dtype == SN_F32) return dtype;
  return r->whole ? SN_U64 : SN_F64;
}

static sn__fold_fn vector_kernel(const sn__op *op, sn__fold fold) {
  const sn__fold_kernels *kernels = sn__fold_kernels_for(op->isa);
  return (((const sn__reduction *)op->state)->by_columns ? kernels->columns : kernels->rows)[fold];
}

static pass begin_pass(const sn__tile *tile, int index) {
  const sn__op *op = tile->op;
  const sn__reduction *r = op->state;
  sn__fold_operands operands = r->recipe->pass[index].operands;
  sn_dtype dtype = op->in[0].dtype;
  pass p = {
      .tile = tile, .a = operands == SN__Y_AND_ZERO, .b = operands == SN__X_AND_Y ? 1 : -1, .centres = zeros};
  p.fold = (sn__scalar_fold){
      .fold = r->recipe->pass[index].fold, .whole = r->whole, .a = dtype, .b = type_of_b(r, operands, dtype)};
  p.patch.a = strides_of(r, p.a);
  p.patch.b = p.b < 0 ? (sn__patch_operand){.pitch = 1} : strides_of(r, p.b);
  p.patch.magnitude = r->recipe->flags & SN__RECIPE_MAGNITUDE;
  p.patch.negate = r->recipe->flags & SN__RECIPE_NEGATES;
  p.patch.last = ((const sn__reduce_params *)op->params)->last;

  bool dense = r->by_columns ? p.patch.a.pitch == 1 && p.patch.b.pitch == 1
                             : p.patch.a.step == 1 && p.patch.b.step <= 1;
  if (dense && dtype == SN_F32 && p.fold.fold < SN__VECTOR_FOLDS) p.kernel = vector_kernel(op, p.fold.fold);
  return p;
}

/* Works out the pass's centres from the first pass's totals, in `memory`. */
static void set_centres(pass *p, sn__fold_operands operands, const sn__cell *first, int64_t count,
                        void *memory) {
  const sn__reduction *r = p->tile->op->state;
  if (operands < SN__X_AND_FIRST) return;
  double divisor = operands == SN__X_AND_MEAN ? (double)r->length : 1;
  p->centres = r->whole ? (const void *)first : memory;
  if (p->fold.b == SN_F32)
    for (int64_t i = 0; i < count; i++) ((float *)memory)[i] = (float)(first[i].real / divisor);
  if (p->fold.b == SN_F64)
    for (int64_t i = 0; i < count; i++) ((double *)memory)[i] = first[i].real / divisor;
}

static void take_results(const pass *p, sn__cell *totals, const float *results, int64_t place) {
  int64_t count = p->patch.outputs;
  if (p->fold.fold != SN__FOLD_MAX && p->fold.fold != SN__FOLD_FIND) {
    for (int64_t i = 0; i < count; i++) totals[i].real += results[i];
    return;
  }
  double offset = p->fold.fold == SN__FOLD_MAX ? -0.0 : (double)(p->patch.last ? place : -place);
  for (int64_t i = 0; i < count; i++) {
    double result = results[i] + offset, total = totals[i].real;
    totals[i].real = isnan(total) ? total : total > result ? total : result;
  }
}

static const void *element(const pass *p, int input, const sn__run *outputs, const sn__run *places,
                           int64_t skip) {
  const sn__reduction *r = p->tile->op->state;
  int64_t offset =
      outputs->offsets[input] + places->offsets[input] + skip * sn__walk_step(&r->reduced, input);
  return (const char *)p->tile->in[input] + offset * (int64_t)sn_dtype_size(p->fold.a);
}

/* Folds a run of places into the totals of a run of outputs. */
static void fold_runs(pass *p, sn__cell *totals, const sn__run *outputs, const sn__run *places) {
  int64_t longest = longest_patch(p->tile->op->state);
  float results[SN__PATCH_OUTPUTS];
  for (int64_t done = 0; done < places->count; done += longest) {
    p->patch.length = sn__min(longest, places->count - done);
    p->patch.a.data = element(p, p->a, outputs, places, done);
    if (p->b >= 0) p->patch.b.data = element(p, p->b, outputs, places, done);
    if (p->kernel) {
      p->kernel(results, &p->patch);
      take_results(p, totals, results, places->index + done);
    } else {
      sn__cells_fold(&p->fold, totals, &p->patch, places->index + done);
    }
  }
}

/* Sets `totals` to the fold of one chunk of the `count` outputs from `first` on. */
static void fold_chunk(pass *p, sn__cell *totals, int64_t first, int64_t count, int64_t chunk) {
  const sn__reduction *r = p->tile->op->state;
  sn__cells_clear(&p->fold, totals, count);
  if (r->length == 0) return;
  const sn__run start =
      sn__run_first(&r->reduced, chunk * r->chunk, sn__min((chunk + 1) * r->chunk, r->length));
  for (sn__run outputs = sn__run_first(&r->kept, first, first + count); outputs.count;
       sn__run_next(&r->kept, &outputs)) {
    int64_t o = outputs.index - first;
    p->patch.outputs = outputs.count;
    p->patch.b.data = (const char *)p->centres + o * (int64_t)sn_dtype_size(p->fold.b);
    for (sn__run places = start; places.count; sn__run_next(&r->reduced, &places))
      fold_runs(p, totals + o, &outputs, &places);
  }
}

static sn__cell *chunk_totals(const sn__tile *tile, int index, int64_t chunk) {
  const sn__reduction *r = tile->op->state;
  return (sn__cell *)tile->workspace + (index * r->chunks + chunk) * r->outputs;
}

static void merge_chunks(const sn__tile *tile, int index, sn__cell *totals, int64_t first, int64_t count) {
  const sn__reduction *r = tile->op->state;
  sn__scalar_fold fold = {.fold = r->recipe->pass[index].fold, .whole = r->whole};
  memcpy(totals, chunk_totals(tile, index, 0) + first, (size_t)count * sizeof *totals);
  for (int64_t chunk = 1; chunk < r->chunks; chunk++)
    sn__cells_merge(&fold, totals, chunk_totals(tile, index, chunk) + first, count);
}

/* Array `index` of the scratch. There is one for each pass's totals, and then one for centres. */
static sn__cell *scratch_cells(const sn__tile *tile, int index) {
  return (sn__cell *)tile->scratch + index * ((const sn__reduction *)tile->op->state)->block;
}

/* Leaves a pass's totals in the scratch, where those of the first pass must be if it needs them. */
static void run_pass(const sn__tile *tile, int index, int64_t first, int64_t count, int64_t chunk) {
  const sn__recipe *recipe = ((const sn__reduction *)tile->op->state)->recipe;
  pass p = begin_pass(tile, index);
  set_centres(&p, recipe->pass[index].operands, tile->scratch, count, scratch_cells(tile, recipe->passes));
  fold_chunk(&p, scratch_cells(tile, index), first, count, chunk);
}

static void run_chunk(const sn__tile *tile, int64_t unit) {
  const sn__reduction *r = tile->op->state;
  int index = (int)tile->stage;
  int64_t chunk = unit / r->blocks, first = unit % r->blocks * r->block;
  int64_t count = sn__min(r->block, r->outputs - first);
  if (r->recipe->pass[index].operands >= SN__X_AND_FIRST) merge_chunks(tile, 0, tile->scratch, first, count);
  run_pass(tile, index, first, count, chunk);
  memcpy(chunk_totals(tile, index, chunk) + first, scratch_cells(tile, index),
         (size_t)count * sizeof(sn__cell));
}

static void run_block(const sn__tile *tile, int64_t first, int64_t count) {
  const sn__op *op = tile->op;
  const sn__reduction *r = op->state;
  sn__cell *totals[SN__MAX_PASSES] = {0};
  for (int index = 0; index < r->recipe->passes; index++) {
    totals[index] = scratch_cells(tile, index);
    if (r->chunks > 1)
      merge_chunks(tile, index, totals[index], first, count);
    else
      run_pass(tile, index, first, count, 0);
  }
  sn_dtype from = sn__reduction_finish(op, totals, count), to = op->out[0].dtype;
  sn__convert(op->isa, (char *)tile->out[0] + first * (int64_t)sn_dtype_size(to), to, tile->scratch, from,
              count);
}

static void run_direct(const sn__tile *tile, int64_t first, int64_t count) {
  const sn__reduction *r = tile->op->state;
  float *y = tile->out[0];
  pass p = begin_pass(tile, 0);
  p.patch.length = r->length;
  p.patch.b.data = zeros;
  for (sn__run run = sn__run_first(&r->kept, first, first + count); run.count; sn__run_next(&r->kept, &run)) {
    p.patch.outputs = run.count;
    p.patch.a.data = (const float *)tile->in[0] + run.offsets[0];
    vector_kernel(tile->op, p.fold.fold)(y + run.index, &p.patch);
  }
  const float sign = p.patch.negate ? -1.0F : 1.0F;
  const float divisor = r->recipe->finish == SN__FINISH_MEAN ? (float)r->length : sign;
  if (divisor != 1) sn__fold_kernels_for(tile->op->isa)->divide(y + first, count, divisor);
  if (r->recipe->finish == SN__FINISH_ROOT) sn__fold_kernels_for(tile->op->isa)->root(y + first, count);
}

void sn__reduction_run(const sn__tile *tile) {
  const sn__reduction *r = tile->op->state;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t first = unit * r->block, count = sn__min(r->block, r->outputs - first);
    if (r->chunks > 1 && tile->stage < r->recipe->passes)
      run_chunk(tile, unit);
    else if (r->direct)
      run_direct(tile, first, count);
    else
      run_block(tile, first, count);
  }
}
