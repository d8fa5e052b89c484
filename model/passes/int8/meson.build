sources += files('int8.c')
