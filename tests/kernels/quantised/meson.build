suites += {
  'quantised': files('blocks.c', 'kernels.c', 'lstm.c', 'matmul.c', 'onnx.c', 'packs.c', 'quantise.c', '../../model/jobs.c'),
}
reference_sources += files('../../reference/quantised.c')
