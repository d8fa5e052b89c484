/* What an op is, and all that its author needs.
 *
 * An op is a class, a block of plain parameters and a list of operands. Its public function only gathers
 * those and calls sn__submit, once. It must not look at its tensors: their shapes may be pending, and in a
 * model they have no storage. When the shapes are known, dispatch calls the class's `plan` or `expand`.
 *
 * A planned op is immutable. A model plans it once and runs it many times, and several runs at once. */
#ifndef SN_KERNELS_DISPATCH_OP_H
#define SN_KERNELS_DISPATCH_OP_H

#include "base/printf.h"
#include "kernels/simd/isa.h"
#include "memory/shape.h"

#include <inttypes.h>
#include <sennet/runtime.h>
#include <sennet/tensor.h>

typedef struct sn__op sn__op;
typedef struct sn__tile sn__tile;

enum {
  /* The op computes in f32. Its f16 and bf16 operands get widening jobs, and such results narrowing jobs. */
  SN__OP_WIDENS = 1 << 0,
  /* One result, whose every element depends only on the same place in the broadcast inputs. So it may run in
   * place, and commutes with a transpose. */
  SN__OP_ELEMENTWISE = 1 << 1,
  /* A result that `plan` declares with sn__op_view shares its input's buffer, even in host code. */
  SN__OP_SHARES = 1 << 2,
  /* The op expands in a job of its own, after its inputs are ready, even if their shapes are known now. */
  SN__OP_DEFERS = 1 << 3,
  /* The trace files the op under "pack" or "convert". */
  SN__OP_PACKS = 1 << 4,
  SN__OP_CONVERTS = 1 << 5,
  /* A model does not fold the op when its inputs are constants. It stays a node, for a pass to take in. */
  SN__OP_UNFOLDED = 1 << 6,
  /* `expand` looks at types, ranks and constants, and at no other size. So a model with open sizes expands
   * the op once, where passes see the parts, and not again for each binding. */
  SN__OP_ANY_SIZE = 1 << 7,
  /* A product or a recurrence. It runs with denormals flushed, as they are slow on many CPUs. */
  SN__OP_IS_PRODUCT = 1 << 8,
  /* With SN__OP_DEFERS: expanding takes a few microseconds, or it may take many milliseconds. */
  SN__OP_EXPANDS_QUICKLY = 1 << 9,
  SN__OP_EXPANDS_SLOWLY = 1 << 10,
  /* A model keeps the op though nothing uses its results. */
  SN__OP_IS_KEPT = 1 << 11,
  /* It makes sense only once, so a recording refuses it. */
  SN__OP_IS_UNREPEATABLE = 1 << 12,
  /* A random op, as kernels/ops/random/random.h describes. A recording gives it each run's key. */
  SN__OP_DRAWS = 1 << 13
};

#define SN__BIT(index) (1U << (index))

typedef struct sn__op_class {
  const char *name;
  unsigned flags;
  /* Bit i: input i may be NULL. Any other NULL is refused. Bit 31 speaks for every input from there on. */
  uint32_t optional_inputs;
  /* Bit i: planning needs the elements of input i, as it is given. Unless that is a constant, the op's
   * results are pending until it is ready. This is how a shape comes to depend on data. */
  uint32_t value_inputs;
  /* The size of `op->state`, which starts zeroed. */
  size_t state_size;

  /* Checks the operands, declares each result with sn__op_output, and the work with sn__op_stage. */
  bool (*plan)(sn__op *op);
  /* Computes a range of one stage's units. It never allocates, locks or writes to the op. */
  void (*run)(const sn__tile *tile);

  /* In place of those two: makes the results by calling other ops on `scope`, and returns false only if one
   * of them failed or the op was rejected. `op->in` describes the inputs, with halves left as they are. A
   * result may be an input itself. */
  bool (*expand)(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs);

  /* Optional, in place of `run`, for a step of a model that submits a job of its own. */
  void (*launch)(const sn__op *op, sn_scope *scope, sn_tensor *const *inputs);

  /* Optional, for such a step or an op that defers: what it does to an input, if it does not only read. */
  sn_access (*access)(const sn__op *op, int input);

  /* Optional, for an op that defers and sets `op->wants_turn`: frees what its turns have left in `state`. */
  void (*dispose)(sn__op *op);

  /* Optional, for a model's layout pass. Rewrites `params`, a copy of those of the planned `op`, so that the
   * op on transpose(x, perm) gives transpose(result, perm). That applies to each input named by
   * `permuted_inputs`, which all have the rank of the results. Returns false where it cannot. */
  bool (*permute)(const sn__op *op, void *params, const sn_axes *perm);
  uint32_t permuted_inputs;

  /* Optional, for a class that packs without loss: the reverse of `run`, over the same units. It reads the
   * packed form from `in[0]`, and writes the original, of type `op->in[0].dtype`, to `out[0]`. A model then
   * drops the original. */
  void (*unpack)(const sn__tile *tile);

  /* Optional, for an op that calls sn__op_extend: whether this run, with these inputs, only adds to the end.
   * Without it, every run does. */
  bool (*only_appends)(const sn__op *op, const void *const *in);

  /* Optional, for parameters that refer to something: called for each copy of them that is made or dropped.
   */
  void (*retain)(const void *params);
  void (*release)(const void *params);
} sn__op_class;

typedef struct sn__operand {
  sn_dtype dtype; /* as `run` sees it; SN_DTYPE_NONE for an input that was left out */
  sn_dtype given; /* as the caller sees it, which differs for the halves of an op that widens */
  sn_shape shape;
  int64_t count;
  bool constant;
  /* SN_F16 or SN_BF16, where the operand is a constant whose every value is known to fit that type. Packing
   * may then keep it in 16 bits, if the op's results have the same bits either way. */
  sn_dtype fits;
  const void *value;   /* a value input's elements, until `plan` or `expand` returns */
  struct sn__op *pack; /* see sn__op_pack */

  /* Elements between the starts of an input's rows along its last axis. That is the length of the axis,
   * unless `plan` sets `takes_pitch`, which lets a model widen it and plan the op again. */
  int64_t pitch;
  bool takes_pitch;
  bool is_in_place; /* an input of a concat that a model has had written where it belongs in the result */

  /* See sn__op_take_slabs and sn__op_extend. */
  bool takes_slabs, is_extension;
  int slab_axis, extended_input;
} sn__operand;

enum { SN__MAX_STAGES = 4 };

typedef struct sn__stage {
  int64_t units;
  int64_t tiles, most_claimed;
} sn__stage;

struct sn__op {
  const sn__op_class *cls;
  const void *params;
  size_t params_size;
  void *state; /* whatever `plan` works out for `run` */
  int input_count, output_count;
  sn__operand *in, *out;
  sn__isa isa;
  sn_gemm gemm;
  int threads; /* may shape the units, but only in ways that change no bit of the result */

  /* `plan` may set these. */
  const char *name;        /* for messages and the trace, if not the class's: "add", "conv.winograd" */
  int64_t scratch_bytes;   /* for each tile alone: 64-byte aligned, and not cleared */
  int64_t workspace_bytes; /* shared by all tiles and stages of one run: 64-byte aligned, and not cleared */
  double flops;            /* for the profile */
  double bytes;            /* for the profile, where the op does not touch each operand once */
  bool takes_pitch;        /* `run` honours `pitch`, so that a model can aim it at part of a concat */

  /* Elements between the starts of result 0's rows along its last axis. Read it in `run`: it is the length of
   * that axis, unless `takes_pitch` lets a model widen it after planning. */
  int64_t pitch;

  /* The `expand` of an op that defers may set this and return true with no results. It is then called again,
   * when the jobs that it has submitted are done. The scope drops its tensors in between. */
  bool wants_turn;

  /* The rest is dispatch's own. */
  bool has_slabs;
  sn__stage stages[SN__MAX_STAGES];
  int stage_kinds, loop_begin, loop_end; /* the last two are the kinds that repeat */
  int64_t stage_count;
  double cycles;
  double span_cycles;  /* on as many threads as it could use */
  int64_t view_offset; /* -1 unless the result is a range of input 0 */
  bool planned;
  sn_runtime *runtime;
  struct sn__failure *failure;
  struct sn__op_table *tables;
  char node[48];          /* the name of the model's node that it came from */
  _Atomic int references; /* last, away from the fields that running threads read */
};

/* One thread's share of a stage. Stages run one after another, and the tiles of one run side by side. */
struct sn__tile {
  const sn__op *op;
  const void *const *in; /* NULL for an input that was left out, but not for an empty one */
  void *const *out;
  void *scratch, *workspace;
  int64_t stage;
  int64_t begin, end; /* the units to compute; how they are grouped must not change any bit of the result */
  bool resumes;       /* read it through sn__scratch_carries_over */
  struct sn__failure **failure;
  const int64_t *slab_strides; /* read them through sn__slab_stride */
};

/* Submitting */

/* Submits an op with one result, which the scope owns. `params` is plain data, and is copied. Give NULL for
 * an input that is left out, so that each input keeps its index. */
sn_tensor *sn__submit(sn_scope *scope, const sn__op_class *cls, const void *params, size_t params_size,
                      sn_tensor *const *inputs, int input_count);

/* The same for any number of results. On failure they are all NULL. */
bool sn__submit_many(sn_scope *scope, const sn__op_class *cls, const void *params, size_t params_size,
                     sn_tensor *const *inputs, int input_count, sn_tensor **outputs, int output_count);

/* The last two arguments of sn__submit: SN__INPUTS(x, w, bias). */
#define SN__INPUTS(...) \
  (sn_tensor *const[]){__VA_ARGS__}, (int)(sizeof((sn_tensor *const[]){__VA_ARGS__}) / sizeof(sn_tensor *))

/* Records the cause of a bad call in the scope, and returns NULL. */
sn_tensor *sn__scope_reject(sn_scope *scope, sn_status code, const char *format, ...) SN__PRINTF(3);

/* Copies a caller's options, of any version or NULL, over the whole of `copy`. */
bool sn__scope_options(sn_scope *scope, const char *op_name, void *copy, size_t size, const void *options);

/* The scope behind a stand-in from sn_into, for the rare public function that submits more than one op: all
 * but the last go here. */
sn_scope *sn__scope_base(sn_scope *scope);

/* Planning. Each of these returns false or NULL after it has rejected the op. */

/* Refuses the op, in the caller's terms. The op's name is put in front. */
bool sn__reject(sn__op *op, sn_status code, const char *format, ...) SN__PRINTF(3);

/* Refuses input `index`, which the message calls `name`, unless it was left out or its type is in the set. */
bool sn__op_expect_type(sn__op *op, int index, const char *name, sn__dtypes types);

/* Rejects the op unless `layout` is one of sn_layout's values. */
bool sn__op_expect_layout(sn__op *op, sn_layout layout);

/* Turns an axis that may count from the end into one in [0, rank). */
bool sn__op_axis(sn__op *op, int64_t axis, int rank, int *resolved);

/* Declares a result, and refuses a shape that is invalid or too large. An op that widens passes the type that
 * the caller is to get, usually `op->in[0].given`, and writes f32 where that is a half. */
bool sn__op_output(sn__op *op, int index, sn_dtype dtype, sn_shape shape);

/* Says that result 0, already declared, is the elements of input 0 from `offset` on. `run` is never called:
 * the result is a view in a model or under SN__OP_SHARES, and a copy otherwise. */
void sn__op_view(sn__op *op, int64_t offset);

/* Adds a stage of `units` independent pieces of work, each of about `cycles` CPU cycles. Dispatch groups them
 * into tiles, and decides from the total whether other threads are worth waking, so estimate within a factor
 * of two, and keep a unit under about 500,000 cycles. If every result is empty, nothing runs. */
void sn__op_stage(sn__op *op, int64_t units, double cycles);

/* Makes the last stage run `times` times in all. `tile->stage` goes on counting. */
void sn__op_repeat_stage(sn__op *op, int64_t times);

/* The same for the last `count` stages, in turn. An op has only one such loop, but stages may follow it. */
void sn__op_repeat_stages(sn__op *op, int count, int64_t times);

/* Makes `run` see input `index` as the result of another op on it alone, which it returns, planned. For a
 * constant that job runs once, and its result stays with the buffer, keyed by the class and the bytes of
 * `params`, so zero their padding. For any other input it runs on each use. If `op` widens, the other op sees
 * f32. `op->in[index]` goes on describing the input as it was. */
const sn__op *sn__op_pack(sn__op *op, int index, const sn__op_class *cls, const void *params,
                          size_t params_size);

/* Caches. A slab is the part of a tensor from some axis on: one head's keys, say. A cache that grows along
 * that axis has spare room after each slab, and an op that says nothing here gets a dense copy of it. */

/* Says that `run` finds the slabs of input `index` through sn__slab_stride. It is not widened or packed. */
void sn__op_take_slabs(sn__op *op, int index, int axis);

/* Says that a result, already declared, is an input with more added along `axis`, and that `run` finds the
 * slabs of both through sn__slab_stride. Where the input has room, the result shares its storage: then
 * `tile->out[result] == tile->in[input]`, and `run` must write only what it adds. */
void sn__op_extend(sn__op *op, int result, int input, int axis);

/* The strides of an input in elements, with its pitch. */
void sn__operand_strides(const sn__operand *operand, int64_t strides[SN_MAX_RANK]);

/* Memory for a table that lives as long as the op: 16-byte aligned, and not cleared. */
void *sn__op_table(sn__op *op, int64_t count, size_t item_size);

/* Running */

/* Whether the scratch is as the unit before this one left it, so that a copy of the input need not be made
 * again. That holds within a tile, and where a thread's tile follows on from its last. */
static inline bool sn__scratch_carries_over(const sn__tile *tile, int64_t unit) {
  return unit > tile->begin || tile->resumes;
}

/* Elements between the starts of an operand's slabs. Result i is operand `op->input_count + i`. */
int64_t sn__slab_stride(const sn__tile *tile, int operand);

/* Fails the job, as for an index out of range. The tile should return soon after. */
void sn__tile_fail(const sn__tile *tile, sn_status code, const char *format, ...) SN__PRINTF(3);

#endif
