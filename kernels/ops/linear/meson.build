sources += files('einsum.c', 'equation.c', 'matmul.c', 'product_plan.c', 'product_run.c', 'small.c', 'weights.c')
