suites += {'conv': files('algorithms.c', 'contract.c', 'layer.c', 'onnx.c', 'separable.c', 'toom.c', 'winograd.c')}
reference_sources += files('../../reference/conv.c')
