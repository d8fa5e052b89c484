suites += {'linear': files('blas.c', 'einsum.c', 'gemm.c', 'matmul.c', 'onnx.c', 'weights.c')}
reference_sources += files('../../reference/linear.c')
