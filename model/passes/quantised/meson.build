sources += files('quantised.c', '../../onnx/narrow.c')
