#include "kernels/ops/elementwise/program.h"
#include "kernels/dispatch/cast.h"

#include <string.h>

/* In elements. A block shrinks until its slots leave half of the smallest L1 to the operands that stream. */
enum { LONGEST_BLOCK = 512, SHORTEST_BLOCK = 256, SLOT_BUDGET = 16 * 1024 };

enum { WIDEST_VECTOR = 64 }; /* bytes */

bool sn__common_type(sn__op *op, int first, sn_dtype *dtype) {
  *dtype = op->in[first].given;
  for (int i = first + 1; i < op->input_count; i++) {
    if (op->in[i].dtype != op->in[first].dtype)
      return sn__reject(op, SN_ERROR_TYPE, "the operands must have one type, but are %s and %s",
                        sn_dtype_name(op->in[first].given), sn_dtype_name(op->in[i].given));
    if (op->in[i].given != *dtype) *dtype = SN_F32;
  }
  return true;
}

static int add_value(sn__program *p, sn_dtype dtype) {
  p->values[p->value_count] =
      (sn__value){.dtype = (uint8_t)dtype, .size = (uint8_t)sn_dtype_size(dtype), .slot = -1};
  return p->value_count++;
}

static void follow_pitch(sn__operand *input, int rank, int64_t *strides) {
  input->takes_pitch = input->shape.rank > 1 && input->count > 0;
  for (int axis = 0; input->takes_pitch && axis < rank - 1; axis++)
    strides[axis] = strides[axis] / input->shape.dims[input->shape.rank - 1] * input->pitch;
}

bool sn__program_begin(sn__op *op, sn_dtype dtype, const sn_shape *shapes) {
  sn__program *p = op->state;
  sn_shape shape = SN_SCALAR;
  for (int i = 0; i < op->input_count; i++)
    if (!sn__broadcast_shape(op, &shape, shapes ? &shapes[i] : &op->in[i].shape)) return false;
  if (!sn__op_output(op, 0, dtype, shape)) return false;
  sn__walk_init(&p->walk, &shape, op->input_count);
  for (int i = 0; i < op->input_count; i++) {
    sn__broadcast_strides(shapes ? &shapes[i] : &op->in[i].shape, &shape, p->walk.strides[i]);
    if (!shapes) follow_pitch(&op->in[i], shape.rank, p->walk.strides[i]);
    add_value(p, op->in[i].dtype);
  }
  sn__walk_merge(&p->walk);
  return true;
}

int sn__program_constant(sn__op *op, sn_dtype dtype, double number) {
  sn__program *p = op->state;
  sn__constant *constant = &p->constants[p->constant_count++];
  union {
    float single;
    double real;
    uint64_t bits;
  } element = {.bits = 0};
  sn__convert(op->isa, &element, dtype, &number, SN_F64, 1);
  memcpy(&constant->element, &element, sizeof element);
  constant->value = add_value(p, dtype);
  return constant->value;
}

int sn__program_step(sn__op *op, sn__step step, sn_dtype dtype, double cycles) {
  sn__program *p = op->state;
  step.y = (uint8_t)add_value(p, dtype);
  p->steps[p->step_count++] = step;
  p->cycles += cycles;
  return step.y;
}

/* Whether an input's elements follow each other along `axis` and all later ones. */
static bool is_dense_from(const sn__walk *walk, int input, int axis) {
  int64_t stride = 1;
  for (int i = walk->rank - 1; i >= axis; i--) {
    if (walk->strides[input][i] != stride) return false;
    stride *= walk->dims[i];
  }
  return true;
}

static bool is_uniform_from(const sn__walk *walk, int input, int axis) {
  for (; axis < walk->rank; axis++)
    if (walk->strides[input][axis]) return false;
  return true;
}

static bool is_read_after(const sn__program *p, int value, int step) {
  for (const sn__step *later = &p->steps[step + 1]; later < &p->steps[p->step_count]; later++)
    if (later->a == value || later->b == value || later->c == value) return true;
  return false;
}

/* Makes one step of a product and the sum that alone reads it, which saves a pass. */
static void join_products(sn__program *p, const sn__pairwise_kernels *kernels) {
  for (int i = 0; i + 1 < p->step_count; i++) {
    sn__step *product = &p->steps[i], *sum = product + 1;
    if (product->kind != SN__STEP_PAIRWISE || product->pairwise != kernels->binary(SN_BINARY_MUL, SN_F32) ||
        sum->kind != SN__STEP_PAIRWISE || sum->pairwise != kernels->binary(SN_BINARY_ADD, SN_F32) ||
        (sum->a == product->y) == (sum->b == product->y) || is_read_after(p, product->y, i + 1))
      continue;
    product->pairwise = kernels->multiply_add;
    product->c = sum->a == product->y ? sum->b : sum->a;
    product->y = sum->y;
    p->step_count--;
    memmove(sum, sum + 1, (size_t)(p->step_count - i - 1) * sizeof *sum);
  }
}

/* Gives a slot to each constant and each step but the last, and returns how many there are. A step takes over
 * the slot of an earlier one of its size that nothing reads any more. */
static int assign_slots(sn__program *p) {
  int holders[SN__MAX_STEPS], slots = 0;
  for (int i = 0; i + 1 < p->step_count; i++) {
    sn__value *y = &p->values[p->steps[i].y];
    int slot = 0;
    while (slot < slots && (p->values[holders[slot]].size != y->size || is_read_after(p, holders[slot], i)))
      slot++;
    if (slot == slots) slots++;
    holders[slot] = p->steps[i].y;
    y->slot = (int8_t)slot;
  }
  for (int i = 0; i < p->constant_count; i++) p->values[p->constants[i].value].slot = (int8_t)slots++;
  return slots;
}

static void choose_block(sn__program *p, int64_t limit) {
  const sn__walk *walk = &p->walk;
  p->row_length = 1;
  for (p->axis = walk->rank - 1; p->axis > 0 && p->row_length * walk->dims[p->axis] <= limit; p->axis--)
    p->row_length *= walk->dims[p->axis];
  p->rows = sn__min(limit / p->row_length, walk->dims[p->axis]);
  if (p->rows == walk->dims[p->axis]) return;

  /* Where it can, a block ends on a whole vector, even of bytes. */
  const int64_t power_of_two = p->row_length & -p->row_length; /* the greatest that divides it */
  int64_t multiple = WIDEST_VECTOR / sn__min(power_of_two, WIDEST_VECTOR);
  while (multiple > p->rows) multiple /= 2;
  p->rows = sn__max(1, p->rows & -multiple);
}

void sn__program_end(sn__op *op) {
  sn__program *p = op->state;
  int64_t count = op->out[0].count, widest = 1;
  if (count == 0) return;
  op->flops = (double)count * p->step_count;
  join_products(p, sn__pairwise_kernels_for(op->isa));
  int slots = assign_slots(p), most_slots = slots;
  for (int i = 0; i < p->value_count; i++) widest = sn__max(widest, p->values[i].size);
  for (int i = 0; i < op->input_count; i++)
    if (op->in[i].count != count) most_slots++;
  int64_t limit = LONGEST_BLOCK;
  while (limit > SHORTEST_BLOCK && most_slots * limit * widest > SLOT_BUDGET) limit /= 2;
  choose_block(p, limit);

  p->blocks = p->walk;
  p->blocks.rank = p->axis + 1;
  p->blocks.dims[p->axis] = sn__ceil_div(p->walk.dims[p->axis], p->rows);
  for (int i = 0; i < op->input_count; i++) {
    p->blocks.strides[i][p->axis] *= p->rows;
    bool one_row = p->rows == 1 && p->row_length > 1;
    if (!is_dense_from(&p->walk, i, p->axis + one_row)) p->values[i].slot = (int8_t)slots++;
  }
  p->slot_bytes = sn__round_up(p->rows * p->row_length * widest, WIDEST_VECTOR) + SN__REPEAT_SLACK;
  op->takes_pitch = true;
  op->scratch_bytes = slots * p->slot_bytes;
  int64_t units = count / (p->walk.dims[p->axis] * p->row_length) * p->blocks.dims[p->axis];
  sn__op_stage(op, units, 30 + p->cycles * (double)count / (double)units);
}

/* Writes out `rows` of an input along `axis`, each of `length` elements, with every repeat. */
static void spread(const sn__op *op, int input, char *to, const char *from, int axis, int64_t rows,
                   int64_t length) {
  const sn__program *p = op->state;
  const sn__walk *walk = &p->walk;
  int64_t size = p->values[input].size, stride = walk->strides[input][axis], bytes = length * size;
  if (is_uniform_from(walk, input, axis + 1)) {
    sn__pairwise_kernels_for(op->isa)->repeat(to, from, (size_t)size, stride ? rows : 1,
                                              stride ? length : rows * length);
    return;
  }
  bool dense = is_dense_from(walk, input, axis + 1);
  int64_t inner_rows = walk->dims[axis + 1];
  for (int64_t row = 0; row < (stride ? rows : 1); row++, from += stride * size) {
    if (dense)
      memcpy(to + row * bytes, from, (size_t)bytes);
    else
      spread(op, input, to + row * bytes, from, axis + 1, inner_rows, length / inner_rows);
  }
  for (int64_t done = 1; !stride && done < rows; done *= 2)
    memcpy(to + done * bytes, to, (size_t)(sn__min(done, rows - done) * bytes));
}

/* Pads the elements from `done` on to a whole group. */
static void finish_pairwise(const sn__program *p, const sn__step *step, char *const *at, size_t done,
                            size_t count) {
  uint64_t a[SN__PAIRWISE_GROUP] = {0}, b[SN__PAIRWISE_GROUP] = {0};
  uint8_t c[SN__PAIRWISE_GROUP] = {0};
  size_t size = p->values[step->a].size, y_size = p->values[step->y].size, rest = count - done;
  uint64_t y[SN__PAIRWISE_GROUP];
  memcpy(a, at[step->a] + done * size, rest * size);
  memcpy(b, at[step->b] + done * size, rest * size);
  if (at[step->c]) memcpy(c, at[step->c] + done, rest);
  step->pairwise(y, a, b, c, SN__PAIRWISE_GROUP);
  memcpy(at[step->y] + done * y_size, y, rest * y_size);
}

static void run_pairwise(const sn__program *p, const sn__step *step, char *const *at, int64_t count) {
  char *y = at[step->y], *a = at[step->a], *b = at[step->b], *c = at[step->c];
  int64_t done = step->pairwise(y, a, b, c, count), last = count - SN__PAIRWISE_GROUP;
  if (done == count) return;
  if (last < 0 || y == a || y == b || c) {
    finish_pairwise(p, step, at, (size_t)done, (size_t)count);
    return;
  }
  /* The operands are intact, so a group that overlaps the finished elements is quicker than padding. */
  int64_t skipped = last * p->values[step->a].size;
  step->pairwise(y + last * p->values[step->y].size, a + skipped, b + skipped, NULL, SN__PAIRWISE_GROUP);
}

static void run_steps(const sn__op *op, char *const *at, int64_t count) {
  const sn__program *p = op->state;
  for (const sn__step *step = p->steps; step < p->steps + p->step_count; step++) {
    void *y = at[step->y], *a = at[step->a], *b = at[step->b];
    switch (step->kind) {
    case SN__STEP_ACTIVATION:
      step->activation(y, a, 1, count, count, (float)step->alpha, (float)step->beta);
      break;
    case SN__STEP_PAIRWISE: run_pairwise(p, step, at, count); break;
    case SN__STEP_COPY: memmove(y, a, (size_t)count * p->values[step->y].size); break;
    default: sn__scalar_step(op, step, y, a, b, count); break;
    }
  }
}

/* Where each value's part of the current block is, and what has been spread into each input's slot. */
typedef struct frame {
  char *at[SN__MAX_VALUES + 1];
  struct {
    const char *from;
    int64_t rows;
  } held[SN__WALK_OPERANDS];
} frame;

static char *slot_of(const sn__tile *tile, int value) {
  const sn__program *p = tile->op->state;
  return p->values[value].slot < 0 ? NULL : (char *)tile->scratch + p->values[value].slot * p->slot_bytes;
}

static void open_frame(const sn__tile *tile, frame *f) {
  const sn__program *p = tile->op->state;
  for (int i = 0; i < p->value_count; i++) f->at[i] = slot_of(tile, i);
  f->at[SN__NO_VALUE] = NULL;
  memset(f->held, 0, sizeof f->held);
  for (const sn__constant *c = p->constants; c < p->constants + p->constant_count; c++)
    sn__pairwise_kernels_for(tile->op->isa)
        ->repeat(f->at[c->value], &c->element, p->values[c->value].size, 1, p->rows * p->row_length);
}

static void fetch(const sn__tile *tile, frame *f, int input, int64_t offset, int64_t rows) {
  const sn__program *p = tile->op->state;
  char *from = (char *)tile->in[input] + offset * p->values[input].size;
  if (p->values[input].slot < 0) {
    f->at[input] = from;
  } else if (f->held[input].from != from || f->held[input].rows < rows) {
    spread(tile->op, input, slot_of(tile, input), from, p->axis, rows, p->row_length);
    f->held[input].from = from;
    f->held[input].rows = rows;
  }
}

/* Computes `count` elements of a result whose rows lie apart, from element `first` on. */
static void run_with_pitch(const sn__tile *tile, frame *f, int result, int64_t first, int64_t count) {
  const sn__op *op = tile->op;
  const sn_shape *shape = &op->out[0].shape;
  int64_t width = shape->dims[shape->rank - 1], size = ((const sn__program *)op->state)->values[result].size;
  _Alignas(WIDEST_VECTOR) uint64_t block[LONGEST_BLOCK];
  const char *from = (char *)block;
  f->at[result] = (char *)block;
  run_steps(op, f->at, count);
  f->at[result] = NULL;
  for (int64_t row = first / width, column = first % width; count > 0; row++, column = 0) {
    int64_t length = sn__min(width - column, count);
    memcpy((char *)tile->out[0] + (row * op->pitch + column) * size, from, (size_t)(length * size));
    from += length * size;
    count -= length;
  }
}

void sn__program_run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__program *p = op->state;
  const sn_shape *shape = &op->out[0].shape;
  bool is_dense = shape->rank == 0 || op->pitch == shape->dims[shape->rank - 1];
  /* With nothing in scratch, blocks that follow each other in every operand are taken as one. */
  bool streams = is_dense && !op->scratch_bytes && p->row_length == 1;
  int result = p->steps[p->step_count - 1].y;
  int64_t all_rows = p->walk.dims[p->axis];
  frame f;
  open_frame(tile, &f);
  sn__run run = sn__run_first(&p->blocks, tile->begin, tile->end);
  int64_t first =
      (tile->begin / p->blocks.dims[p->axis] * all_rows + run.coordinates[p->axis] * p->rows) * p->row_length;
  for (; run.count; sn__run_next(&p->blocks, &run)) {
    int64_t together = streams ? run.count : 1;
    for (int64_t block = 0; block < run.count; block += together) {
      int64_t rows = sn__min(together * p->rows, all_rows - (run.coordinates[p->axis] + block) * p->rows);
      for (int i = 0; i < op->input_count; i++)
        fetch(tile, &f, i, run.offsets[i] + block * sn__walk_step(&p->blocks, i), rows);
      if (is_dense) {
        f.at[result] = (char *)tile->out[0] + first * p->values[result].size;
        run_steps(op, f.at, rows * p->row_length);
      } else {
        run_with_pitch(tile, &f, result, first, rows * p->row_length);
      }
      first += rows * p->row_length;
    }
  }
}
