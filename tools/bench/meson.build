bench_library = static_library('bench', 'bench.c', c_args: strict_args, include_directories: includes)
bench_options = {'c_args': strict_args, 'include_directories': includes, 'link_with': bench_library}

foreach name : ['bandwidth', 'chain', 'conv', 'gemm', 'host', 'igemm']
  executable(name, name + '.c', dependencies: sennet_static_dep, kwargs: bench_options)
endforeach

openmp = dependency('openmp', required: false)
if openmp.found()
  executable('jobs', 'jobs.c', dependencies: [sennet_static_dep, openmp], kwargs: bench_options)
endif
