# These judge the built files from outside. Debian's Python is the one that has its NumPy and Pillow.
python = find_program('/usr/bin/python3', 'python3', required: false)
if python.found() and is_variable('sennet_command') and not meson.is_cross_build()
  environment = {
    'SENNET': sennet_command.full_path(),
    'SENNET_LACKS': ' '.join(command_lacks + (get_option('b_sanitize') == 'none' ? [] : ['a plain library'])),
    'LIBSENNET': libsennet.get_shared_lib().full_path(),
  }
  scripts = ['command', 'critical_path', 'images', 'inputs', 'many', 'onnx_cases', 'outputs']
  # A sanitized library cannot be loaded into Python, nor run under a cap on address space.
  if get_option('b_sanitize') == 'none'
    scripts += ['cpp', 'layouts', 'limits', 'listings', 'released', 'trace']
  endif
  foreach name : scripts
    test(
      name, python,
      args: ['-B', files('test_' + name + '.py')],
      env: environment,
      depends: [sennet_command, libsennet.get_shared_lib()],
      timeout: 1200,
    )
  endforeach
endif
