project(
  'sennet', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')

# Rounding is explicit: the compiler fuses no multiply and add that the source does not.
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', '-fno-math-errno', language: 'c')
strict_args = cc.get_supported_arguments(
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wundef', '-Wpointer-arith',
  '-Wformat=2', '-Wwrite-strings', '-Wimplicit-fallthrough', '-Wfloat-conversion',
)
# Tables and options leave their trailing fields zero on purpose.
add_project_arguments('-Wno-missing-field-initializers', language: 'c')

libuv = dependency('libuv', version: '>= 1.43')
libm = cc.find_library('m', required: false)
# OpenBLAS is opened on first use, not linked: linking it starts threads that spin.
dependencies = [libuv, libm, dependency('threads'), cc.find_library('dl', required: false)]

sleef = dependency('sleef', required: get_option('sleef'))
if sleef.found()
  dependencies += sleef
  add_project_arguments('-DSN__HAVE_SLEEF', language: 'c')
endif

# Only the integer products are compiled for dot-product instructions. Where the compiler lacks them, those kernels
# are the plain ones again.
instruction_sets = {'baseline': []}
dot_product_sets = {}
if host_machine.cpu_family() == 'x86_64' and get_option('widest_isa') != 'baseline'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  instruction_sets += {'avx2': ['-DSN__BUILD_AVX2'] + avx2}
  dot_product_sets += {'avx_vnni': instruction_sets['avx2'] + cc.get_supported_arguments('-mavxvnni')}
  add_project_arguments('-DSN__HAVE_AVX2', language: 'c')
  if get_option('widest_isa') == 'avx512'
    instruction_sets += {'avx512': ['-DSN__BUILD_AVX512', '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl'] + avx2}
    dot_product_sets += {'avx512_vnni': instruction_sets['avx512'] + cc.get_supported_arguments('-mavx512vnni')}
    add_project_arguments('-DSN__HAVE_AVX512', language: 'c')
  endif
elif host_machine.cpu_family() == 'aarch64'
  dot_product_sets = {'neon_dot': cc.get_supported_arguments('-march=armv8.2-a+dotprod')}
endif
if get_option('wide_lanes')
  instruction_sets += {'wide': ['-DSN__BUILD_WIDE', '-Wno-psabi']}
  add_project_arguments('-DSN__HAVE_WIDE_LANES', language: 'c')
endif

public_includes = include_directories('include')
includes = [public_includes, include_directories('.')]

# Each folder adds its files. A vector source is compiled once for each instruction set, and an integer source
# for those with dot products as well.
sources = []
vector_sources = []
integer_sources = []
subdir('base')
subdir('allocator')
subdir('scheduler')
subdir('memory')
subdir('kernels')
subdir('model')
subdir('runtime')

# Instrumenting an unrolled kernel takes minutes, and so does tracking its variables. The fuzzers also gain nothing
# from coverage in hot loops.
vector_args = get_option('b_sanitize') == 'none' ? [] : ['-DSN__NO_UNROLLING', '-g1']
vector_args += get_option('fuzzers') ? ['-fno-sanitize=fuzzer-no-link'] : []
vector_objects = []
foreach name, args : instruction_sets + dot_product_sets
  has_dots = name in dot_product_sets
  vector_objects += static_library(
    'kernels_' + name, has_dots ? integer_sources : vector_sources + integer_sources,
    c_args: strict_args + vector_args + args + (has_dots ? ['-DSN__INTEGER_SUFFIX=' + name] : []),
    include_directories: includes,
    dependencies: dependencies,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ).extract_all_objects(recursive: false)
endforeach

# GCC would clear each job's record with a string instruction, whose start-up costs more than the job.
scalar_args = cc.get_supported_arguments('-mmemset-strategy=unrolled_loop:512:noalign,libcall:-1:noalign')

# Only the vector sources gain from -O3, and it makes the rest half as large again.
libsennet = both_libraries(
  'sennet', sources,
  objects: vector_objects,
  c_args: strict_args + (get_option('optimization') == '3' ? ['-O2'] : []) + scalar_args,
  include_directories: includes,
  dependencies: dependencies,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: '0',
  install: true,
)

sennet_dep = declare_dependency(link_with: libsennet, include_directories: public_includes)
sennet_static_dep = declare_dependency(
  link_with: libsennet.get_static_lib(),
  include_directories: public_includes,
  dependencies: dependencies,
)
meson.override_dependency('sennet', sennet_dep)

install_subdir('include/sennet', install_dir: get_option('includedir'))
import('pkgconfig').generate(libsennet, description: 'Asynchronous tensor compute and inference on the CPU')
subdir('packaging')

if get_option('tools').disable_auto_if(meson.is_subproject()).allowed()
  subdir('tools')
endif

if get_option('python')
  subdir('python')
endif

check = dependency('check', required: get_option('tests').disable_auto_if(meson.is_subproject()))
if check.found()
  subdir('tests')
endif
