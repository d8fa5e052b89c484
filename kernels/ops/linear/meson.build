sources += files('einsum.c', 'equation.c', 'matmul.c', 'product.c', 'small.c', 'weights.c')
