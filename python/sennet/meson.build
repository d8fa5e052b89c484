# The package is put together in this folder of the build, just as a wheel holds it.
in_wheel = {'install': true, 'install_dir': python.get_install_dir(pure: false) / 'sennet', 'install_tag': 'python-runtime'}
binary = in_wheel + {'install_rpath': '$ORIGIN', 'link_args': get_option('debug') ? [] : ['-s']}

modules = []
foreach name : [
  '__init__.py', '__main__.py', '_arrays.py', '_calls.py', '_completions.py', '_errors.py', '_future.py',
  '_model.py', '_native.pyi', '_operands.py', '_recording.py', '_runtime.py', '_scope.py', '_source.py',
  '_tensor.py', '_trace.py', 'backend.py', 'onnxruntime.py', 'ray.py', 'py.typed', 'NOTICE',
]
  modules += custom_target(input: name, output: name, command: ['cp', '@INPUT@', '@OUTPUT@'], kwargs: in_wheel)
endforeach

modules += custom_target(
  output: 'ops.py',
  command: [python, generate_ops, meson.project_source_root() / 'include', '@OUTPUT@', '@DEPFILE@'],
  depfile: 'ops.d',
  kwargs: in_wheel,
)
alias_target('python-modules', modules)

# Debian has no static form of these that the wheel could link, so it brings copies.
bundled = []
foreach name, library : {'uv': libuv, 'sleef': sleef, 'cjson': dependency('libcjson', required: false)}
  if library.found()
    bundled += custom_target(
      input: library.get_variable('libdir') / 'lib' + name + '.so',
      output: 'libsennet-' + name + '.so',
      command: [bundle, '@INPUT@', '@OUTPUT@'],
      kwargs: in_wheel,
    )
  endif
endforeach

# The extension and the command share one copy of the library.
core = shared_library(
  'sennet-core',
  objects: libsennet.get_shared_lib().extract_all_objects(recursive: true),
  link_with: bundled,
  dependencies: [libm, dependency('threads'), cc.find_library('dl', required: false)],
  kwargs: binary,
)

# It is on the limited API, so it also serves every later Python.
package = modules + bundled + shared_module(
  '_native.abi3', native_sources,
  name_prefix: '',
  c_args: strict_args + ['-DPy_LIMITED_API=0x030B0000'],
  include_directories: public_includes,
  gnu_symbol_visibility: 'hidden',
  link_with: core,
  dependencies: python.dependency().partial_dependency(compile_args: true, includes: true).as_system(),
  kwargs: binary,
)

# The audio libraries and their codecs would double the wheel, so pyproject.toml turns them off.
if is_variable('sennet_command') and get_option('audio').disabled()
  file_formats = []
  foreach name : ['png', 'jpeg', 'minizip', 'z']
    archive = cc.find_library(name, static: true, required: false)
    file_formats += archive.found() ? archive : cc.find_library(name, required: false)
  endforeach
  package += executable(
    'command',
    objects: sennet_command.extract_all_objects(recursive: true),
    link_with: [core] + bundled,
    dependencies: file_formats + [libm, dependency('threads')],
    kwargs: binary,
  )
endif

alias_target('python-package', package)
