sources += files('attention.c', 'einsum.c', 'equation.c', 'matmul.c', 'product.c', 'weights.c')
vector_sources += files('../../simd/attention.c')
