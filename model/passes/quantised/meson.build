sources += files('quantised.c')
