concurrency_support = files('../support/folder.c', '../support/gate.c', '../support/ledger.c')
suites += {
  'scheduler': concurrency_support + files(
    '../support/stream.c', 'brief.c', 'completion.c', 'failure.c', 'heap.c', 'lull.c', 'order.c', 'pace.c',
    'pages.c', 'pool.c', 'random_programs.c', 'random_streams.c', 'stream.c', 'threads.c', 'trace.c',
    'workerless.c',
  ),
}
