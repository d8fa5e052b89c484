#ifndef SENNET_OPS_TRANSFORMER_H
#define SENNET_OPS_TRANSFORMER_H

#include <sennet/tensor.h>

#endif
