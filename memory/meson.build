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
