/* Calls a program's ops again, on a graph with real sizes. It needs the model's building lock.
 *
 * A step whose inputs are as they were in the program's last binding takes that binding's planned op, or its
 * folded results. So a new length costs only the ops that see it. */
#ifndef SN_MODEL_REPLAY_H
#define SN_MODEL_REPLAY_H

#include "model/program.h"

/* What each of a program's steps and slots came to. It is immutable once it is whole. */
typedef struct sn__memo sn__memo;

void sn__memo_release(sn__memo *memo);

typedef struct sn__replay {
  sn__program *program;
  sn__graph *graph;
  sn__memo *last, *next;
  size_t step;
  bool *is_same;       /* for each slot, whether it is as in `last` */
  sn_tensor **inputs;  /* the graph's */
  sn_tensor **outputs; /* the graph's, once the replay has ended */
} sn__replay;

/* Failures go to the graph's scope. Among them is a program that does not fit these inputs. */
void sn__replay_begin(sn__replay *self, sn__program *program, sn__graph *graph, sn_tensor *const *inputs);

/* Takes the work that it does off the budget, and says whether it has ended. */
bool sn__replay_some(sn__replay *self, int *budget);

/* It accepts a zeroed replay, and leaves one. */
void sn__replay_end(sn__replay *self);

#endif
