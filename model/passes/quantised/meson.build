sources += files('products.c', 'quantised.c', 'weights.c', '../../onnx/narrow.c')
