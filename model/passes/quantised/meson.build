sources += files('products.c', 'quantised.c', 'weights.c')
