sources += files('all_pairs.c', 'cumsum.c', 'determinant.c', 'driver.c', 'finish.c', 'reduce.c', 'scalar.c')
vector_sources += files('../../simd/fold.c')
