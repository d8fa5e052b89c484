suites += {'pool': files('col2im.c', 'deformable.c', 'depthwise.c', 'global.c', 'onnx.c', 'pool.c')}
reference_sources += files('../../reference/pool.c')
