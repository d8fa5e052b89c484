suites += {'index': files('gather.c', 'one_hot.c', 'onnx.c', 'reverse.c', 'scatter.c', 'unique.c')}
reference_sources += files('../../reference/index.c')
