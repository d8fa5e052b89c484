# Each folder adds a suite, which becomes build/tests/test_NAME, and the naive ops that it brings.
suites = {}
reference_sources = files('reference/array.c')

foreach family : [
  'backward', 'conv', 'elementwise', 'index', 'linear', 'movement', 'norm', 'pool', 'random', 'recurrent',
  'reduce', 'resample', 'select', 'transformer', 'quantised', 'int8', 'signal',
]
  subdir('kernels' / family)
endforeach
subdir('scheduler')
subdir('memory')
subdir('kernels/dispatch')
subdir('model')
subdir('examples')
subdir('tools')
subdir('fuzz')

test_options = get_option('optimization') == '3' ? ['optimization=1'] : []
support = static_library(
  'support', reference_sources, 'support/compare.c', 'support/fixture.c', 'support/main.c', 'support/onnx.c',
  include_directories: includes,
  dependencies: [check, libuv],
  override_options: test_options,
)

foreach name, suite_sources : suites
  if suite_sources.length() > 0
    program = executable(
      'test_' + name, suite_sources,
      include_directories: includes,
      link_with: support,
      dependencies: [sennet_static_dep, check],
      c_args: meson.can_run_host_binaries() and meson.is_cross_build() ? ['-DEMULATED'] : [],
      override_options: test_options,
    )
    test(name, program, timeout: 1200, workdir: meson.project_source_root())
  endif
endforeach
