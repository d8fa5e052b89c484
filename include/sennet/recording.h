/* Recordings: ops, host jobs and model runs, called once and kept as a model.
 *
 * The model is like any other. Its ops are fused, its sizes may be open, and a run costs one submission.
 *
 *   sn_scope *s = sn_recording_begin(runtime, NULL);
 *   sn_tensor *x = sn_recording_input(s, "x", SN_F32, SN_SHAPE(-1, 64));
 *   sn_recording_output(s, "y", sn_relu(s, sn_matmul(s, x, weights, NULL)));
 *   sn_model *model = sn_recording_end(s, &error); */
#ifndef SENNET_RECORDING_H
#define SENNET_RECORDING_H

#include <sennet/model.h>

SN_BEGIN_DECLS

/* Begins a scope that runs nothing, and keeps what it is given. The caller must end it with sn_recording_end,
 * as sn_scope_end refuses it and leaves it open.
 *
 * Its inputs and results stay pending for good, with a rank of -1, and mean nothing to another scope. So a
 * reshape of one is a copy, and shapes that do not fit show when the model is run or prepared. Random ops
 * draw anew in each run, by sn_run_options.seed.
 *
 * It may use tensors from outside. A constant that is finished, and anything uploaded, is a weight. The model
 * holds a reference to any other, which each run reads or writes in its turn, as the recorded calls would:
 * that is how it keeps state. sn_into and jobs may write to those, and to results, but not to inputs. A run
 * that fails or is cancelled marks all that it would have written, and later runs fail if they read that
 * before they overwrite it.
 *
 * A job runs once in each run, and runs that share no written tensor may overlap. Its `cleanup` is called
 * once, when the model is freed or fails to be made, on the thread that does so. sn_import, sn_download,
 * sn_scope_after and loading or preparing a model are refused. */
SN_API sn_scope *sn_recording_begin(sn_runtime *runtime, const sn_model_options *options);

/* Declares the model's next input, and returns a tensor that stands for it. The rank must be given,
 * and a size of -1 is open. */
SN_API sn_tensor *sn_recording_input(sn_scope *scope, const char *name, sn_dtype dtype, sn_shape shape);

/* Declares its next output, as the tensor is at this point. An error is also recorded in the scope. */
SN_API sn_status sn_recording_output(sn_scope *scope, const char *name, sn_tensor *tensor);

/* Ends the scope. Returns the model, which the caller must release, or NULL with the first error. */
SN_API sn_model *sn_recording_end(sn_scope *scope, sn_error *error);

SN_END_DECLS
#endif
