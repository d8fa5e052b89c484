root = meson.project_source_root()

check_headers = find_program('headers.sh')
test('headers as C', check_headers, args: [root / 'include', 'c', cc.cmd_array()], timeout: 1200)
cxx = find_program('c++', 'clang++', required: false)
if cxx.found()
  test('headers as C++', check_headers, args: [root / 'include', 'c++', cxx.full_path()], timeout: 1200)
endif

if is_variable('examples')
  digits_folder = root / 'tools' / 'digits'
  foreach name, arguments : {
    'audio': [root / 'tools' / 'examples' / 'smoother.onnx'],
    'digits': [digits_folder],
    'find_and_read': [root / 'tools' / 'examples' / 'card_finder.onnx', digits_folder],
    'frame_loop': [digits_folder],
    'host_ops': [],
    'train_digits': [digits_folder],
  }
    test('example ' + name, examples[name], args: arguments, timeout: 1200)
  endforeach

  # These start the example themselves, which an emulator's wrapper would miss.
  python = find_program('python3', required: false)
  if python.found() and not meson.is_cross_build()
    foreach script, name : {'test_server.py': 'server', 'test_trace.py': 'frame_loop'}
      test('example ' + script, python, args: [files(script), examples[name], digits_folder], timeout: 1200)
    endforeach
    counter = root / 'tools' / 'examples' / 'counter.onnx'
    test('example conversations', python, args: [files('test_conversations.py'), examples['conversations'], counter],
         timeout: 1200)
  endif
endif
