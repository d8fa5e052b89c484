sources += files(
  'dispatch/axes.c',
  'dispatch/broadcast.c',
  'dispatch/cast.c',
  'dispatch/compute.c',
  'dispatch/convert.c',
  'dispatch/defer.c',
  'dispatch/forward.c',
  'dispatch/launch.c',
  'dispatch/op.c',
  'dispatch/operands.c',
  'dispatch/submit.c',
  'dispatch/transfer.c',
  'simd/isa.c',
)
vector_sources += files('simd/cast.c')

subdir('gemm')
foreach family : [
  'backward', 'conv', 'elementwise', 'index', 'linear', 'movement', 'norm', 'pool', 'random', 'recurrent',
  'reduce', 'resample', 'select', 'transformer', 'quantised', 'int8', 'signal',
]
  subdir('ops' / family)
endforeach
