sources += files(
  'buffer.c',
  'host_job.c',
  'limit.c',
  'pin.c',
  'scope.c',
  'shape.c',
  'slabs.c',
  'tensor.c',
)
sources += files('../runtime/instruction_sets.c', '../runtime/runtime.c', '../runtime/trace.c')
