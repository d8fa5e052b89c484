/* The public pooling functions. */
#include "kernels/ops/pool/pool.h"

bool sn__pool_read_options(sn_scope *scope, const char *name, const sn_window *window,
                           const sn_pool_options *options, sn__pool_params *params) {
  sn_pool_options given;
  if (!sn__scope_options(scope, name, &given, sizeof given, options)) return false;
  if (!window) {
    sn__scope_reject(scope, SN_ERROR_ARGUMENT, "%s: the window is NULL", name);
    return false;
  }
  params->input_layout = given.input_layout;
  params->output_layout = given.output_layout;
  params->ceil_mode = given.ceil_mode;
  params->count_padding = given.count_padding;
  params->column_major_indices = given.column_major_indices;
  params->window = *window;
  return true;
}

/* A global pool has no window. */
static const sn_window everywhere;

/* Asks for a second result if there is somewhere to put it. */
static sn_tensor *submit(sn_scope *scope, const char *name, sn__pool_params params, sn_tensor *x,
                         const sn_window *window, sn_tensor **second, const sn_pool_options *options) {
  const sn__op_class *cls = window == &everywhere ? &sn__global_pool_class : &sn__pool_class;
  sn_tensor *results[2] = {NULL, NULL};
  if (sn__pool_read_options(scope, name, window, options, &params))
    sn__submit_many(scope, cls, &params, sizeof params, SN__INPUTS(x), results, second ? 2 : 1);
  if (second) *second = results[1];
  return results[0];
}

sn_tensor *sn_max_pool(sn_scope *scope, sn_tensor *x, const sn_window *window,
                       const sn_pool_options *options) {
  return sn_max_pool_with_indices(scope, x, window, NULL, options);
}

sn_tensor *sn_max_pool_with_indices(sn_scope *scope, sn_tensor *x, const sn_window *window,
                                    sn_tensor **indices, const sn_pool_options *options) {
  return submit(scope, "max_pool", (sn__pool_params){SN__POOL_MAX}, x, window, indices, options);
}

sn_tensor *sn_average_pool(sn_scope *scope, sn_tensor *x, const sn_window *window,
                           const sn_pool_options *options) {
  return submit(scope, "average_pool", (sn__pool_params){SN__POOL_AVERAGE}, x, window, NULL, options);
}

sn_tensor *sn_lp_pool(sn_scope *scope, sn_tensor *x, const sn_window *window, double p,
                      const sn_pool_options *options) {
  return submit(scope, "lp_pool", (sn__pool_params){.kind = SN__POOL_LP, .p = p}, x, window, NULL, options);
}

sn_tensor *sn_global_max_pool(sn_scope *scope, sn_tensor *x, const sn_pool_options *options) {
  return submit(scope, "global_max_pool", (sn__pool_params){SN__POOL_MAX}, x, &everywhere, NULL, options);
}

sn_tensor *sn_global_average_pool(sn_scope *scope, sn_tensor *x, const sn_pool_options *options) {
  return submit(scope, "global_average_pool", (sn__pool_params){SN__POOL_AVERAGE}, x, &everywhere, NULL,
                options);
}

sn_tensor *sn_global_mean_variance(sn_scope *scope, sn_tensor *x, sn_tensor **variance,
                                   const sn_pool_options *options) {
  return submit(scope, "global_mean_variance", (sn__pool_params){SN__POOL_AVERAGE}, x, &everywhere, variance,
                options);
}
