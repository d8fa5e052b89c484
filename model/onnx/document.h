/* An ONNX file in memory: read, linked and checked, and from then on immutable. A recording is one too.
 *
 * Values are numbered within their graph, and nodes stand in an order in which they can run. Whatever a
 * subgraph uses from outside has become an input of the subgraph, and of the node that holds it. Each call of
 * a function has a subgraph of its own, with the call's attributes filled in. */
#ifndef SN_MODEL_ONNX_DOCUMENT_H
#define SN_MODEL_ONNX_DOCUMENT_H

#include "kernels/dispatch/op.h"
#include "memory/tensor.h"

#include <sennet/model.h>

/* The stated limits, each far above what real models need. */
enum {
  SN__OLDEST_OPSET = 7,
  SN__NEWEST_OPSET = 29,
  SN__MAX_NESTING = 32, /* of subgraphs and calls together */
  SN__MAX_NODES = 1000000,
  SN__MAX_OPERANDS = 8192, /* inputs, or outputs, of one node or graph */
  SN__MAX_ATTRIBUTES = 64
};
#define SN__MAX_FILE_BYTES ((size_t)INT32_MAX)    /* protobuf's own limit; external data has none */
#define SN__MAX_STRUCTURE_BYTES ((size_t)1 << 30) /* for all of a document but its tensors */

/* ONNX's AttributeType. */
typedef enum sn__attribute_kind {
  SN__ATTRIBUTE_FLOAT = 1,
  SN__ATTRIBUTE_INT = 2,
  SN__ATTRIBUTE_STRING = 3,
  SN__ATTRIBUTE_TENSOR = 4,
  SN__ATTRIBUTE_GRAPH = 5,
  SN__ATTRIBUTE_FLOATS = 6,
  SN__ATTRIBUTE_INTS = 7,
  SN__ATTRIBUTE_STRINGS = 8,
  SN__ATTRIBUTE_SPARSE_TENSOR = 11
} sn__attribute_kind;

/* A single value is a list of one. */
typedef struct sn__onnx_attribute {
  const char *name;
  uint64_t kind;
  size_t count;
  int64_t *ints;
  float *floats;
  const char **strings;
  sn_tensor *tensor;
  struct sn__onnx_graph *graph;
  int first_input; /* where the graph's inputs begin among the node's */
} sn__onnx_attribute;

/* A mention of a value. */
typedef struct sn__onnx_name {
  const char *text;
  int value; /* -1 for one that is left out */
} sn__onnx_name;

typedef struct sn__onnx_node {
  const char *name, *op_type, *domain;
  int input_count, output_count, attribute_count;
  int own_input_count; /* without those of its branches */
  sn__onnx_name *inputs, *outputs;
  sn__onnx_attribute *attributes;
  const struct sn__onnx_op *row;
  sn__op *op;     /* in a recording, in place of a row: the op as the host called it */
  bool is_effect; /* in a recording: it touches a variable or runs a job, so it keeps its place among such
                     nodes */
  int opset;
  struct sn__onnx_document *document;
  int serial;  /* within the document */
  bool random; /* it, or a node in its branches, needs the run's key */
} sn__onnx_node;

typedef struct sn__onnx_constant {
  sn__onnx_name name;
  sn_tensor *tensor;   /* NULL if it is unsupported */
  const sn_port *port; /* if it is also listed as an input */
} sn__onnx_constant;

/* What a value means for the sizes and branches of its graph. */
typedef enum sn__size_role {
  SN__IS_DATA = 0,
  SN__LEADS_TO_READ = 1, /* through nothing but the arithmetic that sizes go through */
  SN__IS_READ = 2        /* some node cannot be imported without its elements */
} sn__size_role;

typedef struct sn__onnx_graph {
  int node_count, input_count, output_count, constant_count, value_count;
  int own_input_count; /* without those that a branch takes from outside */
  sn__onnx_node *nodes;
  sn__onnx_name *inputs, *outputs;
  sn_port *input_ports, *output_ports; /* as declared; they mean something only in the main graph */
  sn__onnx_constant *constants;
  bool random;
  unsigned char *size_roles; /* for each value, and for the random key */
  bool *is_written;          /* likewise, in a recording: whether an effect writes it in place */
} sn__onnx_graph;

/* The run's random key is one more value of each graph. */
static inline int sn__random_key_value(const sn__onnx_graph *graph) {
  return graph->value_count;
}

typedef struct sn__onnx_document {
  sn_runtime *runtime;
  sn__onnx_graph *main;
  int node_count;
  sn_model_info info;
  const char **unsupported;

  /* What it owns. */
  struct sn__onnx_chunk *chunks;
  size_t structure_bytes;
  sn_tensor **tensors;
  size_t tensor_count;
} sn__onnx_document;

typedef struct sn__onnx_source {
  const char *folder; /* where external data may come from, or NULL for nowhere */
  const char *path;   /* of the model's own file, or NULL for the bytes below */
  const void *data;
  size_t size;
} sn__onnx_source;

/* Fills in a document that has only its runtime, and which must be freed either way. Its large tensors are
 * handles of `weights`, whose elements are left for the caller to read, through `payloads`. What Sennet lacks
 * is not a failure here: it is listed in `info`. */
struct sn__weights;
struct sn__payloads;
sn__failure *sn__onnx_read(sn__onnx_document *document, const sn__onnx_source *source,
                           struct sn__weights *weights, struct sn__payloads *payloads);
void sn__onnx_free(sn__onnx_document *document);

/* Has the document hold a reference to a tensor. False without memory. */
bool sn__onnx_keep(sn__onnx_document *document, sn_tensor *tensor);

/* The type for one of ONNX's TensorProto.DataType, or SN_DTYPE_NONE. */
sn_dtype sn__onnx_dtype(int64_t data_type);

#endif
