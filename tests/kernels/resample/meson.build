suites += {'resample': files('frame.c', 'grid_sample.c', 'onnx.c', 'resize.c', 'roi_align.c')}
reference_sources += files('../../reference/resample.c')
