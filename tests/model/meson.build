suites += {'model': files('exactness.c', 'jobs.c', 'loading.c', 'passes.c', 'random_graphs.c', 'running.c')}
