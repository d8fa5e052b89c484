sources += files('options.c', 'status.c', 'whole_file.c')
