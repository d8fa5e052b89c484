/* Takes a unit's rows through its keys, and merges the splits. */
#include "kernels/ops/transformer/attention_tokens.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { Q = SN__ATTENTION_Q, K = SN__ATTENTION_K, V = SN__ATTENTION_V, MASK = SN__ATTENTION_MASK };

/* Beside a score above this, any finite one that has had -FLT_MAX added has no weight. */
#define ORDINARY_SCORE (-1e30F)

typedef struct range {
  int64_t first, end;
} range;

typedef struct unit {
  const sn__tile *tile;
  const sn__attention *s;
  const sn__attention_params *params;
  const sn__attention_kernels *kernels;
  const sn__attention_steps *steps;
  int64_t batch, first_head, first_row, split;
  float *panels;
  int64_t start, length; /* the keys that count are from the one up to the other */
  int64_t first_place;   /* where query 0 stands among them */
  bool keeps_scores;
} unit;

/* Up to a panel's worth of a unit's rows. The lanes past the last row repeat it. */
typedef struct panel {
  sn__query_rows rows;
  int64_t lanes;
  int64_t heads[SN__MOST_ROWS], queries[SN__MOST_ROWS];
  range seen_by_any, seen_by_all;
} panel;

static range overlap(range a, range b) {
  return (range){sn__max(a.first, b.first), sn__min(a.end, b.end)};
}

/* Both ends rise with the query. */
static range keys_seen(const unit *u, int64_t query) {
  const bool sees_on = u->params->last_query_sees_on && query == u->s->queries - 1;
  const int64_t place = u->first_place + query, before = u->params->before;
  const int64_t after = sees_on ? -1 : u->params->after;
  range seen = {u->start, sn__min(u->length, u->s->unmasked_keys)};
  if (before >= 0) seen.first = sn__max(u->start, sn__size_add(place, -before));
  if (after >= 0) seen.end = sn__min(seen.end, sn__size_add(place + 1, after));
  return seen;
}

static bool find_length(unit *u) {
  const sn__op *op = u->tile->op;
  const void *lengths = u->tile->in[SN__ATTENTION_LENGTHS];
  const sn__query_place place = u->params->place;
  u->length = u->s->keys;
  if (lengths)
    u->length = sn__size_add(sn__integer_at(&op->in[SN__ATTENTION_LENGTHS], lengths, u->batch),
                             place == SN__QUERIES_AFTER_PAST);
  if (u->length < 0 || u->length > u->s->keys) {
    sn__tile_fail(u->tile, SN_ERROR_RANGE,
                  "batch %" PRId64 " has a length of %" PRId64 ", with %" PRId64 " keys", u->batch, u->length,
                  u->s->keys);
    return false;
  }
  if (lengths && u->s->has_starts) {
    const int64_t start = sn__integer_at(&op->in[SN__ATTENTION_LENGTHS], lengths, u->s->batch + u->batch);
    u->start = sn__min(sn__max(start, 0), u->length);
  }
  if (u->params->lengths_are_mask_index && u->start >= u->length) {
    u->start = 0;
    u->length = u->s->keys;
  }
  const sn_shape *new_keys = &op->in[SN__ATTENTION_NEW_KEYS].shape;
  switch (place) {
  case SN__QUERIES_LAST: u->first_place = u->length - u->s->queries; break;
  case SN__QUERIES_AT_NEW_KEYS: u->first_place = u->s->keys - new_keys->dims[new_keys->rank - 2]; break;
  case SN__QUERIES_AFTER_PAST: u->first_place = sn__max(0, u->length - u->s->queries); break;
  default: u->first_place = 0;
  }
  return true;
}

/* While one block is scored and mixed, the next is fetched: its keys and its values, side by side. */
static void aim_ahead(const sn__attention *s, sn__token_block *k, sn__token_block *v) {
  k->fetches_ahead = v->fetches_ahead = k->token_stride == s->depth && v->token_stride == s->width;
  const sn__token_block *const streams[] = {k, v};
  for (int i = 0; i < SN__FETCHED_STREAMS; i++) {
    const int64_t bytes = k->fetches_ahead ? k->count * sn__token_bytes(streams[i]) : 0;
    k->ahead[i] = (uintptr_t)streams[i]->data + (uintptr_t)bytes;
    v->ahead[i] = k->ahead[i] + (uintptr_t)bytes / 2;
  }
}

static void begin_softmax(const unit *u, const panel *p) {
  const float *sinks = u->split == 0 ? u->tile->in[SN__ATTENTION_SINKS] : NULL;
  const bool has_one_sink = u->tile->op->in[SN__ATTENTION_SINKS].count == 1;
  for (int64_t r = 0; r < p->lanes; r++) {
    p->rows.highest[r] = sinks ? sinks[has_one_sink ? 0 : p->heads[r]] : -INFINITY;
    p->rows.total[r] = p->rows.highest[r] == -INFINITY ? 0 : 1;
  }
}

static void begin_rows(const unit *u, const panel *p) {
  const float *q = u->tile->in[Q];
  const void *queries[SN__MOST_ROWS];
  for (int64_t r = 0; r < p->lanes; r++)
    queries[r] = q + (u->s->depth ? sn__head_offset(&u->s->q, u->batch, p->heads[r], p->queries[r]) : 0);
  u->steps->begin(&p->rows, queries, u->s->query_scale);
  begin_softmax(u, p);
}

static void find_panel(const unit *u, int64_t index, panel *p) {
  const sn__attention *s = u->s;
  const int64_t first_row = u->first_row + index * s->panel_rows;
  float *memory = u->panels + index * s->panel_floats;
  const int64_t count = sn__min(s->panel_rows, s->group_rows - first_row);
  p->lanes = s->by_panels ? sn__round_up(count, u->kernels->lanes) : count;
  p->rows = (sn__query_rows){.count = count,
                             .pitch = s->by_panels ? p->lanes : 0,
                             .depth = s->depth,
                             .width = s->width,
                             .scores = u->tile->scratch,
                             .highest = memory,
                             .total = memory + s->panel_rows,
                             .factors = memory + 2 * s->panel_rows,
                             .queries = memory + SN__ROW_STATISTICS * s->panel_rows,
                             .sums = memory + (SN__ROW_STATISTICS + s->depth) * s->panel_rows};
  int64_t query = first_row / s->group, member = first_row % s->group;
  for (int64_t r = 0; r < p->lanes; r++) {
    p->heads[r] = u->first_head + member;
    p->queries[r] = query;
    if (r + 1 < count) member++;
    if (member < s->group) continue;
    member = 0;
    query++;
  }
  const range first = keys_seen(u, first_row / s->group), last = keys_seen(u, query);
  p->seen_by_any = u->keeps_scores ? (range){0, s->keys} : (range){first.first, last.end};
  p->seen_by_all = overlap(first, last);
}

static float *score_at(const panel *p, int64_t row, int64_t key) {
  return p->rows.scores + (p->rows.pitch ? key * p->rows.pitch + row : row * SN__KEY_BLOCK + key);
}

/* A row's place among all, by batch, head and query. */
static int64_t row_index(const unit *u, const panel *p, int64_t row) {
  return (u->batch * u->s->heads + p->heads[row]) * u->s->queries + p->queries[row];
}

static void keep_scores(const unit *u, const panel *p, range keys, sn__scores_stage stage) {
  const sn__scores_stage wanted =
      u->params->scores == SN__SCORES_WEIGHED ? SN__SCORES_MASKED : u->params->scores;
  for (int64_t r = 0; u->keeps_scores && stage == wanted && r < p->rows.count; r++) {
    float *to = (float *)u->tile->out[1] + row_index(u, p, r) * u->s->keys;
    for (int64_t key = keys.first; key < keys.end; key++) to[key] = *score_at(p, r, key - keys.first);
  }
}

static void rescale(const unit *u, const panel *p, int64_t keys, float scale, float cap) {
  if (p->rows.pitch)
    u->kernels->rescale(p->rows.scores, keys * p->rows.pitch, scale, cap);
  else
    for (int64_t r = 0; r < p->rows.count; r++) u->kernels->rescale(score_at(p, r, 0), keys, scale, cap);
}

/* Returns false if the mask is left out, or has none of the keys. */
static bool find_mask(const unit *u, const panel *p, int which, range keys, sn__mask_block *mask) {
  const char *data = u->tile->in[MASK + which];
  const sn__heads *h = &u->s->masks[which];
  mask->keys = sn__min(keys.end, u->s->unmasked_keys) - keys.first;
  if (!data || mask->keys <= 0) return false;
  mask->key_stride = h->strides[SN__FEATURES];
  mask->is_bool = u->tile->op->in[MASK + which].dtype == SN_BOOL;
  mask->true_hides = u->params->masks[which].true_hides;
  mask->fill = u->params->masks[which].fill;
  const int64_t size = mask->is_bool ? 1 : (int64_t)sizeof(float);
  data += keys.first * mask->key_stride * size;
  for (int64_t r = 0; r < p->lanes; r++)
    mask->rows[r] = data + sn__head_offset(h, u->batch, p->heads[r], p->queries[r]) * size;
  return true;
}

/* Whether the last mask leaves a block no weight, as an exported causal mask does for half of them. */
static bool is_hidden(const unit *u, const panel *p, const sn__mask_block *masks, int count) {
  if (count == 0 || u->keeps_scores) return false;
  bool is_ordinary = true;
  for (int64_t r = 0; is_ordinary && r < p->rows.count; r++)
    is_ordinary = p->rows.highest[r] > ORDINARY_SCORE;
  return u->kernels->hides(&masks[count - 1], p->rows.count, is_ordinary ? -FLT_MAX : -INFINITY);
}

static void apply_window(const unit *u, const panel *p, range keys) {
  if (keys.first >= p->seen_by_all.first && keys.end <= p->seen_by_all.end) return;
  for (int64_t r = 0; r < p->rows.count; r++) {
    const range seen = keys_seen(u, p->queries[r]);
    for (int64_t key = keys.first; key < sn__min(seen.first, keys.end); key++)
      *score_at(p, r, key - keys.first) = -INFINITY;
    for (int64_t key = sn__max(seen.end, keys.first); key < keys.end; key++)
      *score_at(p, r, key - keys.first) = -INFINITY;
  }
}

static void meet_keys(const unit *u, const panel *p, range keys, sn__token_block k, sn__token_block v) {
  sn__mask_block masks[SN__ATTENTION_MASKS];
  int mask_count = 0;
  for (int i = 0; i < SN__ATTENTION_MASKS; i++)
    if (find_mask(u, p, i, keys, &masks[mask_count])) mask_count++;
  if (is_hidden(u, p, masks, mask_count)) return;
  if (!u->s->by_panels) aim_ahead(u->s, &k, &v);
  u->steps->score(&p->rows, &k);
  if (u->s->score_scale != 1) rescale(u, p, k.count, u->s->score_scale, 0);
  keep_scores(u, p, keys, SN__SCORES_SCALED);
  if (u->params->softcap != 0) rescale(u, p, k.count, 1, u->params->softcap);
  keep_scores(u, p, keys, SN__SCORES_CAPPED);
  for (int i = 0; i < mask_count; i++) u->steps->mask(&p->rows, &masks[i]);
  apply_window(u, p, keys);
  keep_scores(u, p, keys, SN__SCORES_MASKED);
  u->steps->weigh(&p->rows, k.count);
  /* What lies past the length may be anything, and only the scores need it. */
  v.count = sn__min(keys.end, u->length) - keys.first;
  if (v.count > 0) u->steps->mix(&p->rows, &v);
}

/* Whether a row whose weights add up to `total` is all zeros. A sum over no keys at all is. */
static bool is_zeroed(const sn__op *op, float total) {
  const sn__zeroed_rows zeroed = ((const sn__attention_params *)op->params)->zeroed;
  if (total == 0) return zeroed != SN__ZERO_NO_ROWS || ((const sn__attention *)op->state)->keys == 0;
  return isnan(total) && zeroed == SN__ZERO_NAN_ROWS;
}

static void weigh_kept_scores(const unit *u, const panel *p) {
  for (int64_t r = 0; r < p->rows.count; r++) {
    float *scores = (float *)u->tile->out[1] + row_index(u, p, r) * u->s->keys;
    const float highest = p->rows.highest[r], total = p->rows.total[r];
    const bool zeroed = is_zeroed(u->tile->op, total);
    for (int64_t key = 0; key < u->s->keys; key++)
      scores[key] = zeroed ? 0 : expf(scores[key] - highest) / total;
  }
}

static void write_results(const unit *u, const panel *p) {
  const sn__attention *s = u->s;
  if (u->keeps_scores && u->params->scores == SN__SCORES_WEIGHED) weigh_kept_scores(u, p);
  if (s->width == 0) return;
  float *to[SN__MOST_ROWS];
  for (int64_t r = 0; r < p->lanes; r++) {
    to[r] = (float *)u->tile->out[0] + sn__head_offset(&s->result, u->batch, p->heads[r], p->queries[r]);
    p->rows.factors[r] = 1 / p->rows.total[r];
  }
  u->steps->end(&p->rows, to);
  for (int64_t r = 0; r < p->rows.count; r++)
    if (is_zeroed(u->tile->op, p->rows.total[r])) memset(to[r], 0, (size_t)s->width * sizeof(float));
}

static float *partial_at(const sn__tile *tile, int64_t row, int64_t split) {
  const sn__attention *s = tile->op->state;
  return (float *)tile->workspace + (row * s->splits + split) * (s->width + SN__PARTIAL_EXTRAS);
}

static void write_partials(const unit *u, const panel *p) {
  float *to[SN__MOST_ROWS];
  for (int64_t r = 0; r < p->lanes; r++) p->rows.factors[r] = 1;
  for (int64_t r = 0; r < p->rows.count; r++) {
    to[r] = partial_at(u->tile, row_index(u, p, r), u->split);
    to[r][u->s->width + SN__PARTIAL_HIGHEST] = p->rows.highest[r];
    to[r][u->s->width + SN__PARTIAL_TOTAL] = p->rows.total[r];
  }
  u->steps->end(&p->rows, to);
}

/* The splits share out the keys that are seen, so a cache that is mostly empty keeps them all busy. */
static range keys_of_split(const unit *u, range seen) {
  enum { WIDEST_VECTOR = 16 };
  const int64_t count = sn__max(seen.end - seen.first, 0);
  const int64_t share = sn__round_up(sn__ceil_div(count, u->s->splits), WIDEST_VECTOR);
  const int64_t first = seen.first + u->split * share;
  return overlap(seen, (range){first, first + share});
}

static void meet_blocks(const unit *u, const panel *panels, int64_t count, range keys) {
  const sn__tokens all_k = sn__find_tokens(u->tile, K, u->batch, u->first_head);
  const sn__tokens all_v = sn__find_tokens(u->tile, V, u->batch, u->first_head);
  for (int64_t first = keys.first; first < keys.end; first += SN__KEY_BLOCK) {
    const range block = {first, sn__min(first + SN__KEY_BLOCK, keys.end)};
    const sn__token_block k = sn__read_tokens(u->tile->op->isa, &all_k, first, block.end - first);
    const sn__token_block v = sn__read_tokens(u->tile->op->isa, &all_v, first, block.end - first);
    for (int64_t i = 0; i < count; i++) {
      const range part = overlap(block, panels[i].seen_by_any);
      const int64_t skipped = part.first - first, length = part.end - part.first;
      if (length > 0)
        meet_keys(u, &panels[i], part, sn__part_of_block(k, skipped, length),
                  sn__part_of_block(v, skipped, length));
    }
  }
}

/* Does the stage's round. The results are written in the round that has the last of the keys. */
static void attend(const unit *u) {
  const sn__attention *s = u->s;
  const int64_t round = u->tile->stage;
  const int64_t count = sn__ceil_div(sn__min(s->unit_rows, s->group_rows - u->first_row), s->panel_rows);
  panel panels[SN__MOST_PANELS];
  range seen = {s->keys, 0};
  for (int64_t i = 0; i < count; i++) {
    find_panel(u, i, &panels[i]);
    if (round == 0) begin_rows(u, &panels[i]);
    seen.first = sn__min(seen.first, panels[i].seen_by_any.first);
    seen.end = sn__max(seen.end, panels[i].seen_by_any.end);
  }
  range keys = keys_of_split(u, seen);
  keys.first += round * s->round_keys;
  if (round > 0 && keys.first >= keys.end) return;
  const bool is_last = round == s->rounds - 1 || keys.end - keys.first <= s->round_keys;
  if (!is_last) keys.end = keys.first + s->round_keys;
  meet_blocks(u, panels, count, keys);
  for (int64_t i = 0; is_last && i < count; i++) {
    if (s->splits > 1)
      write_partials(u, &panels[i]);
    else
      write_results(u, &panels[i]);
  }
}

static void merge_splits(const sn__tile *tile, const sn__attention_kernels *kernels, int64_t row) {
  const sn__attention *s = tile->op->state;
  const int64_t head = row / s->queries;
  float *to =
      (float *)tile->out[0] + sn__head_offset(&s->result, head / s->heads, head % s->heads, row % s->queries);
  float highest = -FLT_MAX, total = 0;
  for (int64_t split = 0; split < s->splits; split++)
    highest = fmaxf(highest, partial_at(tile, row, split)[s->width + SN__PARTIAL_HIGHEST]);
  memset(to, 0, (size_t)s->width * sizeof *to);
  for (int64_t split = 0; split < s->splits; split++) {
    const float *partial = partial_at(tile, row, split);
    const float factor = expf(partial[s->width + SN__PARTIAL_HIGHEST] - highest);
    total += partial[s->width + SN__PARTIAL_TOTAL] * factor;
    kernels->add_scaled(to, partial, s->width, factor);
  }
  if (is_zeroed(tile->op, total))
    memset(to, 0, (size_t)s->width * sizeof *to);
  else
    kernels->rescale(to, s->width, 1 / total, 0);
}

void sn__attention_run(const sn__tile *tile) {
  const sn__attention *s = tile->op->state;
  const sn__attention_kernels *kernels = sn__attention_kernels_for(tile->op->isa);
  if (tile->stage == s->rounds) {
    for (int64_t row = tile->begin; row < tile->end; row++) merge_splits(tile, kernels, row);
    return;
  }
  unit u = {.tile = tile,
            .s = s,
            .params = tile->op->params,
            .kernels = kernels,
            .steps = s->by_panels ? &kernels->panel : &kernels->rows,
            .keeps_scores = tile->op->output_count > 1};
  for (int64_t index = tile->begin; index < tile->end; index++) {
    const int64_t block = index / s->splits, head = block / s->row_blocks * s->group;
    u.split = index % s->splits;
    u.batch = head / s->heads;
    u.first_head = head % s->heads;
    u.first_row = block % s->row_blocks * s->unit_rows;
    u.panels = s->rounds > 1 ? (float *)tile->workspace + index * s->unit_floats
                             : (float *)tile->scratch + s->panels_at;
    if (!find_length(&u)) return;
    attend(&u);
  }
}
