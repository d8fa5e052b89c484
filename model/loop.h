/* A loop: one job that calls its body's part once for each trip, and is armed again when the trip's jobs are
 * done. So memory and depth do not grow with the trips, and cancelling and urgent work act between them. */
#ifndef SN_MODEL_LOOP_H
#define SN_MODEL_LOOP_H

#include "model/part.h"

/* The op's inputs are the first two, each if it is given, and then the carried values, the scanned ones, what
 * the body takes from outside, and the random key if it needs one. */
enum { SN__LOOP_LIMIT, SN__LOOP_CONDITION, SN__LOOP_VALUES };

typedef enum sn__loop_kind {
  SN__WHILE, /* the body takes the trip's number and the condition first, and gives the condition first */
  SN__SCAN,  /* it takes one row of each scanned value */
  SN__MAP    /* it takes one element of each scanned value that is a sequence, and any other whole */
} sn__loop_kind;

/* The op's results are the last carried values, and then what the body gives besides, from all trips:
 * stacked, or for a map as sequences. */
typedef struct sn__loop_params {
  sn__part *body;
  sn__loop_kind kind;
  int carried_count, scanned_count;
  int has_random_key;
} sn__loop_params;

extern const sn__op_class sn__loop_class;

#endif
