sources += files('heap.c', 'pages.c', 'storage.c')
