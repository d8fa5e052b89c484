suites += {
  'movement': files(
    'bits.c', 'generate.c', 'grid.c', 'hooks.c', 'join.c', 'onnx.c', 'pad.c', 'rearrange.c', 'reshape.c',
    'slice.c',
  ),
}
reference_sources += files('../../reference/movement.c')
