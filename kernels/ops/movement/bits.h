/* The ops that see through elements to their bits, for the importer. */
#ifndef SN_KERNELS_OPS_MOVEMENT_BITS_H
#define SN_KERNELS_OPS_MOVEMENT_BITS_H

#include "kernels/ops/movement/movement.h"

/* Each row of u8 codes along `axis` falls into groups, which are numbers in base `radix` with their lowest
 * digit first. Those lie end to end in a row of words, each in as few bits as any group fits. */
typedef struct sn__code_packing {
  int64_t radix, group;
  int64_t codes; /* in a row, for unpacking */
  int axis;
  sn_dtype word; /* u8 or u32, for packing */
} sn__code_packing;

extern const sn__op_class sn__pack_codes_class, sn__unpack_codes_class;

/* GGUF's block formats, but for the seven that are made of codebooks. */
#define SN__GGUF_FORMATS                                                                                 \
  "gguf:q4_0|gguf:q4_1|gguf:q5_0|gguf:q5_1|gguf:q8_0|gguf:q8_1|gguf:q2_k|gguf:q3_k|gguf:q4_k|gguf:q5_k|" \
  "gguf:q6_k|gguf:q8_k|gguf:iq4_nl|gguf:iq4_xs|gguf:tq1_0|gguf:tq2_0|gguf:mxfp4|gguf:nvfp4|"             \
  "gguf:q1_0|gguf:q2_0"

/* Decodes a vector of u8 blocks. */
typedef struct sn__gguf_params {
  sn_shape shape;
  sn_dtype dtype;
  int format; /* its place in that list */
} sn__gguf_params;

extern const sn__op_class sn__gguf_class;

#endif
