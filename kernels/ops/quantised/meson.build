sources += files(
  'blocks_plan.c', 'blocks_run.c', 'dynamic.c', 'gather.c', 'lstm.c', 'matmul.c', 'matrix.c', 'panels.c', 'quantise.c',
  'strips.c', '../../simd/integer_isa.c',
)
vector_sources += files('../../simd/blocks_float.c', '../../simd/codes.c')
integer_sources += files('../../simd/blocks_integer.c', '../../simd/igemm.c')
