/* Calls a part from the job of an op that defers: it finds or makes the binding, and launches it. */
#ifndef SN_MODEL_CALL_H
#define SN_MODEL_CALL_H

#include "model/binding.h"

/* What lasts from one of the job's turns to the next. All zeros at first. It may serve for many calls of one
 * part, one after another. */
typedef struct sn__call {
  sn__binder *binder;
  sn__binding *binding; /* the last one */
} sn__call;

/* Returns whether it has submitted the part's jobs. If not, and the scope has not failed, the op must take
 * another turn, and call this again with the same inputs. Those are finished, or else symbols, where there
 * are no `outputs`: then it only binds. */
bool sn__call_part(sn__call *call, sn_scope *scope, sn__part *part, sn_tensor *const *inputs,
                   sn_tensor **outputs);
void sn__call_end(sn__call *call);

/* An op that calls the part which its parameters point to, once its inputs are ready. */
extern const sn__op_class sn__part_class;

/* Drops a part's cached bindings. */
void sn__part_evict(sn__part *part);

#endif
