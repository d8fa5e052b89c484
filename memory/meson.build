sources += files(
  'buffer.c',
  'host_job.c',
  'pin.c',
  'runtime.c',
  'scope.c',
  'shape.c',
  'slabs.c',
  'tensor.c',
)
