foreach name : ['bandwidth', 'conv', 'gemm', 'host', 'igemm']
  executable(name, name + '.c', c_args: strict_args, include_directories: includes, dependencies: sennet_static_dep)
endforeach

openmp = dependency('openmp', required: false)
if openmp.found()
  executable('jobs', 'jobs.c', c_args: strict_args, dependencies: [sennet_static_dep, openmp])
endif
