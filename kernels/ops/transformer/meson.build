sources += files(
  'attention.c',
  'attention_cut.c',
  'attention_run.c',
  'attention_tokens.c',
  'cache.c',
  'experts.c',
  'heads.c',
  'linear_attention.c',
  'present.c',
  'rotary.c',
)
vector_sources += files('../../simd/attention.c', '../../simd/linear_attention.c', '../../simd/rotary.c')
