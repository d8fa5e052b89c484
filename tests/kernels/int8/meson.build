suites += {'int8': files('algorithms.c', 'contract.c', 'layer.c', 'onnx.c', 'passes.c', '../../model/jobs.c')}
reference_sources += files('../../reference/int8.c')
