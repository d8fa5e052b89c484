/* A cache line can take longer to come from another core than two empty jobs take to run, so both sides ask
 * for their lines ahead of time. But a prefetch does nothing for a line that the two cores share, and the
 * store that follows it then waits. So the reader does all of its writing to the rings at once, in an
 * exchange, where the waits overlap. That includes clearing the briefs that it has read, which ends their
 * sharing. */
#include "scheduler/mailbox.h"
#include "scheduler/pool.h"

/* In jobs. A record is found through its place in a ring, so the ring is fetched sooner. */
enum { RECORDS_AHEAD = 6, PLACES_AHEAD = 16 };

static sn__brief *brief_at(sn__mailbox *mailbox, unsigned count) {
  return &mailbox->briefs[count % SN__MAILBOX_SIZE];
}

static sn__spent *spent_at(sn__mailbox *mailbox, unsigned count) {
  return &mailbox->spent[count % SN__MAILBOX_SIZE];
}

static bool is_open_to(const sn__mailbox *mailbox, const sn__group *group) {
  return atomic_load_explicit(&mailbox->group, memory_order_relaxed) == group;
}

static void show(sn__mail_side *side) {
  atomic_store_explicit(&side->shown_put, side->put, memory_order_release);
  atomic_store_explicit(&side->shown_taken, side->taken, memory_order_release);
}

static void look(sn__mail_side *side, const sn__mail_side *other) {
  side->other_put = atomic_load_explicit(&other->shown_put, memory_order_acquire);
  side->other_taken = atomic_load_explicit(&other->shown_taken, memory_order_acquire);
}

static unsigned waiting_for(const sn__mail_side *side) {
  return side->other_put - side->taken;
}

static unsigned room_for(const sn__mail_side *side) {
  return SN__MAILBOX_SIZE - (side->put - side->other_taken);
}

static void put_brief(sn__mailbox *mailbox, sn__job *job) {
  const sn__shortcut *shortcut = job->type->shortcut;
  sn__brief *brief = brief_at(mailbox, mailbox->poster.put++);
  brief->job = job;
  brief->record_bytes = (uint32_t)sn__record_bytes(job);
  brief->count = 0;
  brief->shortcut = shortcut && shortcut->abridge(job, brief) ? shortcut : NULL;
  sn__prefetch_to_write(brief_at(mailbox, mailbox->poster.put + RECORDS_AHEAD),
                        sn__brief_is_long(brief) ? sizeof *brief : 1);
}

static inline sn__spent take_spent(sn__mailbox *mailbox) {
  sn__mail_side *poster = &mailbox->poster;
  const unsigned waiting = waiting_for(poster);
  if (waiting == 0) return (sn__spent){0};
  if (waiting > PLACES_AHEAD) __builtin_prefetch(spent_at(mailbox, poster->taken + PLACES_AHEAD));
  if (waiting > RECORDS_AHEAD) {
    const sn__spent *later = spent_at(mailbox, poster->taken + RECORDS_AHEAD);
    if (later->moved_bytes) sn__prefetch_to_write(later->job, later->moved_bytes);
  }
  return *spent_at(mailbox, poster->taken++);
}

sn__posting sn__mailbox_post(sn__mailbox *mailbox, sn__job *job, sn__job **unused) {
  sn__mail_side *poster = &mailbox->poster;
  if (!is_open_to(mailbox, job->group)) return SN__MAILBOX_CLOSED;
  sn__lock(&mailbox->lock);
  if (room_for(poster) == 0 || waiting_for(poster) <= PLACES_AHEAD) look(poster, &mailbox->reader);
  const sn__posting posting = !is_open_to(mailbox, job->group) ? SN__MAILBOX_CLOSED
                              : room_for(poster) == 0          ? SN__MAILBOX_FULL
                                                               : SN__POSTED;
  if (posting == SN__POSTED) put_brief(mailbox, job);
  const sn__spent spent = take_spent(mailbox);
  sn__job *surplus = waiting_for(poster) > SN__MAILBOX_SIZE / 2 ? take_spent(mailbox).job : NULL;
  show(poster);
  sn__unlock(&mailbox->lock);
  if (unused && !*unused && spent.moved_bytes == 0)
    *unused = spent.job;
  else if (spent.job)
    sn__job_retire(spent.job);
  if (surplus) sn__job_retire(surplus);
  return posting;
}

void sn__mailbox_exchange(sn__mailbox *mailbox) {
  sn__mail_side *reader = &mailbox->reader;
  for (; mailbox->lately_taken > 0; mailbox->lately_taken--) {
    sn__brief *brief = brief_at(mailbox, reader->taken - mailbox->lately_taken);
    if (sn__brief_is_long(brief)) brief->operands[brief->count - 1] = NULL;
    brief->job = NULL;
  }
  for (unsigned i = 0; i < mailbox->return_count; i++)
    *spent_at(mailbox, reader->put++) = mailbox->returns[i];
  mailbox->return_count = 0;
  show(reader);
  look(reader, &mailbox->poster);
  for (unsigned i = 0; i < PLACES_AHEAD && i < waiting_for(reader); i++)
    __builtin_prefetch(brief_at(mailbox, reader->taken + i));
}

void sn__mailbox_open(sn__mailbox *mailbox, const sn__group *group, sn__list *unretired) {
  sn__mailbox_exchange(mailbox);
  sn__lock(&mailbox->lock);
  atomic_store_explicit(&mailbox->group, group, memory_order_relaxed);
  look(&mailbox->poster, &mailbox->reader);
  for (sn__job *job; (job = take_spent(mailbox).job);) sn__list_append(unretired, &job->link);
  show(&mailbox->poster);
  sn__unlock(&mailbox->lock);
}

const sn__brief *sn__mailbox_take(sn__mailbox *mailbox) {
  sn__mail_side *reader = &mailbox->reader;
  const sn__brief *brief = brief_at(mailbox, reader->taken++);
  mailbox->lately_taken++;
  if (waiting_for(reader) >= PLACES_AHEAD) {
    const char *later = (const char *)brief_at(mailbox, reader->taken + PLACES_AHEAD - 1);
    __builtin_prefetch(later);
    if (sn__brief_is_long(brief)) __builtin_prefetch(later + SN__CACHE_LINE);
  }
  return brief;
}

void sn__mailbox_prefetch_records(sn__mailbox *mailbox) {
  const unsigned waiting = waiting_for(&mailbox->reader);
  for (unsigned i = mailbox->lately_taken == 1 ? 0 : RECORDS_AHEAD - 1; i < RECORDS_AHEAD && i < waiting;
       i++) {
    const sn__brief *later = brief_at(mailbox, mailbox->reader.taken + i);
    sn__prefetch_to_write(later->job, later->record_bytes);
  }
}

bool sn__mailbox_return(sn__mailbox *mailbox, sn__spent spent) {
  if (mailbox->return_count == SN__MAILBOX_BATCH) sn__mailbox_exchange(mailbox);
  if (mailbox->return_count == room_for(&mailbox->reader)) return false;
  mailbox->returns[mailbox->return_count++] = spent;
  return true;
}

void sn__mailbox_check_returns(sn__mailbox *mailbox, sn__list *unretired) {
  if ((int)(mailbox->due - mailbox->reader.other_taken) > 0)
    sn__mailbox_open(mailbox, atomic_load_explicit(&mailbox->group, memory_order_relaxed), unretired);
  mailbox->due = mailbox->reader.put + mailbox->return_count;
}
