/* All of Sennet, apart from the libuv bridge in <sennet/uv.h>. */
#ifndef SENNET_SENNET_H
#define SENNET_SENNET_H

#include <sennet/base.h>
#include <sennet/custom.h>
#include <sennet/fence.h>
#include <sennet/job.h>
#include <sennet/model.h>
#include <sennet/queue.h>
#include <sennet/recording.h>
#include <sennet/runtime.h>
#include <sennet/scope.h>
#include <sennet/shape.h>
#include <sennet/tensor.h>
#include <sennet/trace.h>

#include <sennet/ops/backward.h>
#include <sennet/ops/cast.h>
#include <sennet/ops/conv.h>
#include <sennet/ops/elementwise.h>
#include <sennet/ops/index.h>
#include <sennet/ops/int8.h>
#include <sennet/ops/linear.h>
#include <sennet/ops/movement.h>
#include <sennet/ops/norm.h>
#include <sennet/ops/pool.h>
#include <sennet/ops/quantised.h>
#include <sennet/ops/random.h>
#include <sennet/ops/recurrent.h>
#include <sennet/ops/reduce.h>
#include <sennet/ops/resample.h>
#include <sennet/ops/select.h>
#include <sennet/ops/signal.h>
#include <sennet/ops/transformer.h>

#endif
