sources += files('conv.c', 'int8.c', 'movement.c', 'quantisers.c', 'tables.c')
