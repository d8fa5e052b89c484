# A feature is on if all of its libraries are found.
command_args = []
command_libraries = []
command_lacks = []
foreach feature, names : {
  'images': ['libpng', 'libjpeg'],
  'archives': ['minizip'],
  'audio': ['sndfile', 'samplerate'],
  'traces': ['libcjson'],
}
  found = []
  foreach name : names
    candidate = dependency(name, required: get_option(feature), include_type: 'system')
    found += candidate.found() ? [candidate] : []
  endforeach
  if found.length() == names.length()
    command_args += '-DHAVE_' + feature.to_upper()
    command_libraries += found
  else
    command_lacks += feature
  endif
endforeach

# The command has the library linked in, so that it runs from any folder.
sennet_command = executable(
  'sennet',
  'cli/arguments.c', 'cli/bench.c', 'cli/check.c', 'cli/contents.c', 'cli/errors.c', 'cli/feed.c', 'cli/files.c',
  'cli/image.c', 'cli/image_file.c', 'cli/inspect.c', 'cli/json.c', 'cli/labels.c', 'cli/literal.c', 'cli/main.c',
  'cli/many.c', 'cli/npy.c', 'cli/npz.c', 'cli/profile.c', 'cli/progress.c', 'cli/report.c', 'cli/run.c', 'cli/sink.c',
  'cli/sizes.c', 'cli/sound.c', 'cli/sound_file.c', 'cli/sources.c', 'cli/tensors.c',
  'cli/trace/graph.c', 'cli/trace/path.c', 'cli/trace/read.c', 'cli/trace/simulate.c', 'cli/trace/svg.c',
  'cli/trace/trace.c',
  include_directories: 'cli',
  c_args: strict_args + command_args,
  dependencies: [sennet_static_dep] + command_libraries,
  install: true,
)

install_man('cli/sennet.1')

subdir('examples')
subdir('bench')
