sources += files(
  'conv.c', 'depthwise.c', 'direct.c', 'epilogue.c', 'map.c', 'operands.c', 'pool.c', 'product.c',
  'separable.c', 'staging.c', 'weights.c', 'winograd.c', 'winograd_weights.c',
)
vector_sources += files('../../simd/int8_conv.c', '../../simd/int8_map.c', '../../simd/int8_winograd.c')
