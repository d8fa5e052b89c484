sources += files('whole_file.c')
