sources += files('compress.c', 'gather.c', 'one_hot.c', 'places.c', 'reverse.c', 'scatter.c', 'unique.c')
