suites += {
  'transformer': files(
    'attention.c', 'cache.c', 'onnx.c', 'onnx_runtime.c', 'pass.c', 'rotary.c', '../../model/jobs.c',
  ),
}
reference_sources += files('../../reference/transformer.c')
