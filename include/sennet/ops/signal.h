#ifndef SENNET_OPS_SIGNAL_H
#define SENNET_OPS_SIGNAL_H

#include <sennet/tensor.h>

#endif
