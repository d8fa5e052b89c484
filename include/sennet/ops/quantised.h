#ifndef SENNET_OPS_QUANTISED_H
#define SENNET_OPS_QUANTISED_H

#include <sennet/tensor.h>

#endif
