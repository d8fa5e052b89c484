/* An intrusive priority queue, lowest key first: a pairing heap. All zeros is an empty one. */
#ifndef SN_BASE_RANKING_H
#define SN_BASE_RANKING_H

#include <stddef.h>
#include <stdint.h>

typedef struct sn__ranked {
  uint64_t key;
  struct sn__ranked *child, *next;
  struct sn__ranked *previous; /* the sibling before it, or the parent of a first child */
} sn__ranked;

typedef struct sn__ranking {
  sn__ranked *first;
} sn__ranking;

/* Joins two trees, either of which may be NULL. The `next` and `previous` of the result mean nothing. */
static inline sn__ranked *sn__ranked_join(sn__ranked *a, sn__ranked *b) {
  if (!a || !b) return a ? a : b;
  sn__ranked *top = b->key < a->key ? b : a, *under = top == a ? b : a;
  under->next = top->child;
  under->previous = top;
  if (top->child) top->child->previous = under;
  top->child = under;
  return top;
}

/* Joining in pairs first is what keeps the amortised cost logarithmic. */
static inline sn__ranked *sn__ranked_join_siblings(sn__ranked *first) {
  sn__ranked *pairs = NULL, *whole = NULL;
  while (first) {
    sn__ranked *second = first->next, *rest = second ? second->next : NULL;
    sn__ranked *pair = sn__ranked_join(first, second);
    pair->next = pairs;
    pairs = pair;
    first = rest;
  }
  while (pairs) {
    sn__ranked *rest = pairs->next;
    whole = sn__ranked_join(whole, pairs);
    pairs = rest;
  }
  return whole;
}

static inline void sn__ranking_add(sn__ranking *ranking, sn__ranked *item) {
  item->child = NULL;
  ranking->first = sn__ranked_join(ranking->first, item);
}

static inline void sn__ranking_remove(sn__ranking *ranking, sn__ranked *item) {
  if (item == ranking->first) {
    ranking->first = NULL;
  } else {
    *(item->previous->child == item ? &item->previous->child : &item->previous->next) = item->next;
    if (item->next) item->next->previous = item->previous;
  }
  ranking->first = sn__ranked_join(ranking->first, sn__ranked_join_siblings(item->child));
}

#endif
