/* An intrusive, doubly linked list. All zeros is an empty list, and a link that is in none. */
#ifndef SN_BASE_LIST_H
#define SN_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct sn__link {
  struct sn__link *previous, *next;
} sn__link;

typedef struct sn__list {
  sn__link *first, *last;
} sn__list;

#define SN__CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* The body may remove `link`, but no other. */
#define SN__LIST_EACH(link, list)                                                                     \
  for (sn__link * (link) = (list)->first, *link##_next; (link) && (link##_next = (link)->next, true); \
       (link) = link##_next)

/* With no `previous`, the link goes first. */
static inline void sn__list_insert_after(sn__list *list, sn__link *previous, sn__link *link) {
  sn__link *next = previous ? previous->next : list->first;
  *link = (sn__link){previous, next};
  *(previous ? &previous->next : &list->first) = link;
  *(next ? &next->previous : &list->last) = link;
}

static inline void sn__list_append(sn__list *list, sn__link *link) {
  sn__list_insert_after(list, list->last, link);
}

static inline void sn__list_remove(sn__list *list, sn__link *link) {
  *(link->previous ? &link->previous->next : &list->first) = link->next;
  *(link->next ? &link->next->previous : &list->last) = link->previous;
  *link = (sn__link){0};
}

/* Removes and returns the first link, or NULL. */
static inline sn__link *sn__list_take(sn__list *list) {
  sn__link *link = list->first;
  if (link) sn__list_remove(list, link);
  return link;
}

#endif
