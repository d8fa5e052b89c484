sources += files(
  'affine_grid.c',
  'filter.c',
  'frame.c',
  'grid_sample.c',
  'resize.c',
  'roi_align.c',
  'sampler.c',
  'sweep_plan.c',
  'sweep_run.c',
)
vector_sources += files('../../simd/frame.c', '../../simd/resample.c')
