sources += files('direct.c', 'modulate.c', 'roots.c', 'transform.c', 'weights.c')
vector_sources += files('../../simd/fft.c', '../../simd/fft_f64.c')
