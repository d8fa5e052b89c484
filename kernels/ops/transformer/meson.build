sources += files('attention.c', 'attention_run.c', 'cache.c', 'heads.c', 'present.c', 'rotary.c')
vector_sources += files('../../simd/attention.c', '../../simd/rotary.c')
