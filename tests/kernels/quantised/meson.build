suites += {'quantised': files('blocks.c', 'kernels.c', 'lstm.c', 'matmul.c', 'quantise.c')}
reference_sources += files('../../reference/quantised.c')
