/* What the steps of reading a file share. After the first failure, every call does nothing and every loop
 * over fields ends, so a step needs to check only before it uses a result. */
#ifndef SN_MODEL_ONNX_READER_H
#define SN_MODEL_ONNX_READER_H

#include "model/onnx/document.h"
#include "model/onnx/payloads.h"
#include "model/onnx/wire.h"

#include <limits.h>

typedef struct sn__function {
  sn__bytes name, domain, overload, message;
  size_t node_count; /* that a call comes to, or 0 until that is counted */
} sn__function;

/* A call whose function's body is being read. */
typedef struct sn__function_call {
  const struct sn__function_call *outer;
  const sn__function *function;
  sn__bytes node;
  int opset;
} sn__function_call;

typedef struct sn__reader {
  sn__onnx_document *document;
  sn__onnx_source source;
  struct sn__weights *weights; /* these two are NULL for a lone tensor */
  sn__payloads *payloads;
  uint64_t file_size;
  sn__function *functions;
  size_t function_count, expanded_bytes;
  sn__failure *failure;
} sn__reader;

/* reader.c */

void sn__reader_fail(sn__reader *reader, sn_status code, const char *format, ...) SN__PRINTF(3);

/* Notes something that Sennet lacks. */
void sn__reader_lacks(sn__reader *reader, const char *format, ...) SN__PRINTF(2);

/* Zeroed memory that lives as long as the document, or NULL. */
void *sn__reader_alloc(sn__reader *reader, size_t count, size_t item_size);

/* A copy that lives as long as the document, and "" after a failure. */
const char *sn__reader_string(sn__reader *reader, sn__bytes bytes);

bool sn__reader_field(sn__reader *reader, sn__bytes *rest, sn__field *field);
bool sn__reader_number(sn__reader *reader, sn__bytes *rest, sn__wire_type type, uint64_t *value);

/* The last occurrence of a field, as protobuf has it, or one that is all zeros. */
sn__field sn__reader_find(sn__reader *reader, sn__bytes message, uint64_t number);

/* How often a field occurs in a message, and how many numbers it holds, packed or not. */
size_t sn__reader_count(sn__reader *reader, sn__bytes message, uint64_t number);
size_t sn__reader_count_numbers(sn__reader *reader, sn__bytes message, uint64_t number, sn__wire_type type);

/* tensor.c */

/* A TensorProto as a tensor for the caller to release. NULL after a failure, or if Sennet lacks its type.
 * With `later`, the elements of a large one may be left unread: its `tensor` is then set, and it says where
 * they are. */
sn_tensor *sn__read_tensor(sn__reader *reader, sn__bytes message, bool constant, const char **name,
                           sn__payload *later);

/* The sizes in a repeated field. A rank past the limit is one more than that. */
sn_shape sn__read_dims(sn__reader *reader, sn__bytes message, uint64_t number);

/* ONNX's name for a type that Sennet lacks. */
const char *sn__onnx_type_name(int64_t data_type);

/* sparse.c: the same for a SparseTensorProto. The caller must release the result even after a failure. */
sn_tensor *sn__read_sparse_tensor(sn__reader *reader, sn__bytes message, const char **name);

/* external.c: finds the real path of a range of external data, or says why not. */
const char *sn__find_external(const sn__onnx_source *source, const char *location, uint64_t offset,
                              uint64_t bytes, char real[PATH_MAX]);

/* skim.c */

/* The fields of a TensorProto that say where its raw data was left. ONNX uses no such numbers. */
enum { SN__SKIMMED_OFFSET = 1 << 20, SN__SKIMMED_LENGTH };

/* A file without its large weights. The caller must give its `begin` to sn__free. */
sn__bytes sn__skim_file(sn__reader *reader, int file, uint64_t size);

/* functions.c */

void sn__list_functions(sn__reader *reader, sn__bytes file);

/* The function that a NodeProto calls, or NULL. It fails if expanding that would pass a limit. */
const sn__function *sn__function_for(sn__reader *reader, sn__bytes node);

/* Replaces an AttributeProto that refers to one of its function's by what the call gives, or by the default,
 * and `call` by the one under which that was written. Returns false if there is neither. */
bool sn__resolve_attribute(sn__reader *reader, sn__bytes *attribute, const sn__function_call **call);

/* model_proto.c */

void sn__read_model(sn__reader *reader, sn__bytes file);

/* link.c */

/* Numbers the values and sorts the nodes of a graph whose branches are linked already. */
void sn__link_graph(sn__reader *reader, sn__onnx_graph *graph, bool is_branch);

/* support.c */

/* Whether the tables have the node's operator, which then goes before a function of that name. */
bool sn__has_operator(const sn__onnx_node *node);

/* Finds each node's row, and notes what is lacking. */
void sn__check_support(sn__reader *reader);

#endif
