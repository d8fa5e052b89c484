sources += files('dynamic.c', 'panels.c', 'quantise.c', '../../simd/integer_isa.c')
vector_sources += files('../../simd/codes.c')
integer_sources += files('../../simd/igemm.c')
