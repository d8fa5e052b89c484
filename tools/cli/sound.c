/* Lays a decoded sound out as a model's input needs. */
#include "inputs.h"

#include <inttypes.h>

/* The samples lie along the last axis that could hold them. A fixed size above 1 elsewhere is the channels',
 * and the other open sizes are 1. */
static bool find_axes(sn_shape shape, int *time_axis, int *channel_axis) {
  enum { MOST_CHANNELS = 8 };
  *time_axis = -1;
  *channel_axis = -1;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    int64_t size = shape.dims[axis];
    if (*time_axis < 0 && (size < 0 || size > MOST_CHANNELS))
      *time_axis = axis;
    else if (size > 1 && size <= MOST_CHANNELS && *channel_axis < 0)
      *channel_axis = axis;
    else if (size > 1)
      return false;
  }
  return *time_axis >= 0;
}

/* Closes the open sizes of the port's shape, or says why the sound does not fit. */
static bool fit(const sound *wave, const sn_port *port, sn_shape *shape, int *time_axis, int *channel_axis,
                sn_error *error) {
  text wanted = describe_port(port);
  bool holds_samples = !port->dtype || is_float(port->dtype) || port->dtype == SN_I16;
  *shape = port->shape.rank < 0 ? SN_SHAPE(1, -1) : port->shape;
  if (!holds_samples || !find_axes(*shape, time_axis, channel_axis))
    return fail(error, "input \"%s\" is %s, which is not a waveform of floats or i16", port->name,
                wanted.text);
  if (shape->dims[*time_axis] >= 0 && shape->dims[*time_axis] != wave->frames)
    return fail(error, "it has %" PRId64 " samples, and input \"%s\" is %s", wave->frames, port->name,
                wanted.text);
  if (*channel_axis >= 0 && shape->dims[*channel_axis] != wave->channels)
    return fail(error, "its channel count is %" PRId64 ", and input \"%s\" is %s", wave->channels, port->name,
                wanted.text);
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] < 0) shape->dims[axis] = axis == *time_axis ? wave->frames : 1;
  return true;
}

sn_tensor *sound_for_port(sn_runtime *runtime, const sound *wave, const sn_port *port, sn_error *error) {
  sn_shape shape;
  int time_axis = 0, channel_axis = 0;
  if (!fit(wave, port, &shape, &time_axis, &channel_axis, error)) return NULL;
  sn_scope *scope = begin_urgent(runtime, "sound");
  sn_tensor *x = sn_import(scope, SN_F32, SN_SHAPE(wave->frames, wave->channels), wave->samples,
                           (int64_t[]){wave->channels * (int64_t)sizeof(float), sizeof(float)}, NULL);
  if (channel_axis < 0)
    x = sn_reduce_mean(scope, x, SN_AXES(1), false);
  else if (channel_axis < time_axis)
    x = sn_transpose(scope, x, SN_AXES(1, 0));
  if (port->dtype == SN_I16) x = sn_round(scope, sn_mul(scope, x, sn_scalar(scope, SN_F32, -INT16_MIN)));
  x = sn_cast(scope, x, port->dtype ? port->dtype : SN_F32);
  return finish_with(scope, sn_reshape(scope, x, shape), error);
}
