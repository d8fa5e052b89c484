sources += files('einsum.c', 'equation.c', 'matmul.c', 'product.c', 'weights.c')
