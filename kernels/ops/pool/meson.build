sources += files(
  'col2im.c', 'global.c', 'piece.c', 'pool.c', 'roi.c', 'submit.c', 'unpool.c', 'window.c',
  '../conv/deformable.c', '../../../model/onnx/ops/window.c',
)
vector_sources += files('../../simd/depthwise.c', '../../simd/pool.c')
