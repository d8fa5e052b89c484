python = import('python').find_installation()
if python.language_version().version_compare('< 3.11')
  warning('The Python package needs Python 3.11, so it is left out.')
  subdir_done()
endif

native_sources = files(
  'native/fence.c', 'native/handle.c', 'native/model.c', 'native/module.c', 'native/recording.c',
  'native/runtime.c', 'native/tensor.c',
)
generate_ops = files('generate_ops.py')
bundle = files('bundle')
subdir('sennet')

# Debian's Python has the packages that tools/test installs. A sanitized library cannot be loaded into it.
if get_option('tests').allowed() and get_option('b_sanitize') == 'none'
  test(
    'python', python,
    args: ['-B', '-m', 'unittest', 'discover', meson.project_source_root() / 'tests/python'],
    env: {'PYTHONPATH': meson.current_build_dir()},
    depends: package,
    timeout: 600,
  )
endif
