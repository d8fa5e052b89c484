// A program in the C++ spelling that docs/installing.md quotes.
#include <sennet/sennet.h>

#include <vector>

int main() {
  const std::vector<float> values = {1, 2, 30, 40};
  const size_t rows = values.size() / 2;
  sn_runtime *runtime = sn_runtime_create(nullptr, nullptr);

  auto options = sn_defaults<sn_scope_options>();
  options.label = "frame";
  sn_scope *scope = sn_scope_begin(runtime, &options);
  sn_tensor *x = sn_upload(scope, SN_F32, SN_SHAPE(rows, 2), values.data());
  sn_tensor *sums = sn_reduce_sum(scope, x, SN_AXES(0), false);

  float least = 0;
  sn_download(scope, sn_reshape(scope, sn_reduce_min(scope, sums, SN_ALL_AXES, true), SN_SCALAR), &least,
              sizeof least);
  sn_fence *done = sn_scope_end(scope);
  const bool right = sn_fence_wait(done, SN_FOREVER) == SN_OK && least == 31;
  sn_fence_release(done);
  sn_runtime_destroy(runtime);
  return right ? 0 : 1;
}
