# What other build systems need to find an installed Sennet, beyond sennet.pc.
library_folder = get_option('prefix') / get_option('libdir')

# With both libraries in one folder, `pkg-config --static sennet` still leads the linker to the shared one.
import('pkgconfig').generate(
  name: 'sennet-static',
  description: 'Sennet, linked statically',
  libraries: ['${libdir}/libsennet.a', dependencies],
)

cmake_values = {
  'VERSION': meson.project_version(),
  'LIBRARY_FOLDER': library_folder,
  'INCLUDE_FOLDER': get_option('prefix') / get_option('includedir'),
  'STATIC_NEEDS': sleef.found() ? 'uv sleef' : 'uv',
}
foreach name : ['sennet-config.cmake', 'sennet-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    install_dir: get_option('libdir') / 'cmake' / 'sennet',
    install_tag: 'devel',
  )
endforeach
