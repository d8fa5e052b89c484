suites += {'model': files('../support/folder.c', 'control.c', 'files.c', 'recording.c', 'shapes.c', 'exactness.c', 'jobs.c', 'loading.c', 'passes.c', 'random_graphs.c', 'running.c')}
