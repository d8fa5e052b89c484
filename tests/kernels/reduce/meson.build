suites += {'reduce': files('cumsum.c', 'determinant.c', 'losses.c', 'onnx.c', 'pairs.c', 'reduce.c')}
reference_sources += files('../../reference/reduce.c')
