sources += files(
  'band.c', 'conv.c', 'depthwise.c', 'direct.c', 'disjoint.c', 'grouped.c', 'operands.c', 'separable.c', 'toom.c', 'toom_plan.c', 'transposed.c', 'weights.c', 'winograd.c', 'winograd_weights.c',
)
vector_sources += files('../../simd/grouped.c', '../../simd/pixels.c', '../../simd/toom.c', '../../simd/winograd.c')
