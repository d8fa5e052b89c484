sources += files(
  'bits.c', 'generate.c', 'gguf.c', 'join.c', 'pad.c', 'rearrange.c', 'reshape.c', 'slice.c',
  'strided.c', 'triangle.c',
)
vector_sources += files('../../simd/move.c')
