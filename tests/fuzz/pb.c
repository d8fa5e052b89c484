#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sn_runtime *runtime = fuzz_runtime();
  sn_tensor_release(sn_tensor_parse_onnx(runtime, data, size, NULL, NULL));
  sn_runtime_destroy(runtime);
  return 0;
}
