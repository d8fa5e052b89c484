suites += {'signal': files('onnx.c', 'transforms.c', 'weights.c', '../../support/ledger.c')}
reference_sources += files('../../reference/signal.c')
