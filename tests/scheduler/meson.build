concurrency_support = files('../support/folder.c', '../support/gate.c', '../support/ledger.c')
suites += {
  'scheduler': concurrency_support + files(
    'completion.c', 'events.c', 'failure.c', 'heap.c', 'lull.c', 'order.c', 'pages.c', 'pool.c',
    'random_programs.c', 'stalls.c', 'threads.c', 'trace.c', 'workerless.c',
  ),
}
