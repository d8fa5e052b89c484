sources += files('instruction_sets.c', 'runtime.c', 'trace.c')
