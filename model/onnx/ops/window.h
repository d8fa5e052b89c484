/* The attributes that ONNX's pools and convolutions share. */
#ifndef SN_MODEL_ONNX_OPS_WINDOW_H
#define SN_MODEL_ONNX_OPS_WINDOW_H

#include "model/onnx/import.h"

/* The last choice is empty, which some exporters write for NOTSET. */
#define SN__AUTO_PADS "NOTSET|SAME_UPPER|SAME_LOWER|VALID|"

/* For a row's list of attributes. */
#define SN__WINDOW_ATTRIBUTES "kernel_shape strides dilations pads auto_pad=" SN__AUTO_PADS

/* Reads them for the image that is the node's input 0, and rejects the node if they do not suit it. */
sn_window sn__import_window(sn__import *node);

/* The same for 1 to 3 spatial axes, whatever the inputs are. */
sn_window sn__import_window_of_rank(sn__import *node, int rank);

/* Transposes of an image with the rank of input 0, around an op that has only one layout. The layout pass
 * cancels them against those of its neighbours. */
sn_tensor *sn__import_channels_last(sn__import *node, sn_tensor *x);
sn_tensor *sn__import_channels_first(sn__import *node, sn_tensor *x);

#endif
