/* Streams of tiny jobs, made to form whatever the clock says. */
#ifndef TESTS_SUPPORT_STREAM_H
#define TESTS_SUPPORT_STREAM_H

#include "tests/support/gate.h"

/* Submits a job that is said to be tiny, and reads and writes one tensor, or none if that is NULL. */
void submit_small(sn_scope *scope, sn_job_fn run, void *user, sn_tensor *tensor);

/* Restarts the test's runtime, and returns an open scope whose follower is waiting at the gate. */
sn_scope *held_stream(int threads, gate *follower);

#endif
