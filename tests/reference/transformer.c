#include "tests/reference/transformer.h"

#include <math.h>

/* An element, where axes are aligned at the end and a size of 1 broadcasts. */
static double *at(array x, int64_t a, int64_t b, int64_t c, int64_t d) {
  const int64_t all[] = {a, b, c, d};
  int64_t own[SN_MAX_RANK];
  for (int i = 0; i < x.shape.rank; i++) own[i] = x.shape.dims[i] == 1 ? 0 : all[4 - x.shape.rank + i];
  return &x.data[array_index(&x.shape, own)];
}

static int64_t broadcast(array a, array b, int axis) {
  return a.shape.dims[axis] == 1 ? b.shape.dims[axis] : a.shape.dims[axis];
}

/* The head of `x` that serves one of `heads`. */
static int64_t serving(array x, int64_t head, int64_t heads) {
  return head / (heads / x.shape.dims[1]);
}

static int64_t length_of(array k, attention_rules rules, int64_t batch) {
  return rules.lengths.data ? (int64_t)*at(rules.lengths, 0, 0, 0, batch) : k.shape.dims[2];
}

static double score(array q, array k, attention_rules rules, const int64_t place[4]) {
  const int64_t batch = place[0], head = place[1], query = place[2], key = place[3], depth = q.shape.dims[3];
  const int64_t length = length_of(k, rules, batch);
  const int64_t own = query + (rules.queries_last ? length - q.shape.dims[2] : rules.offset);
  if (key >= length || (rules.reach_back && own - key >= rules.reach_back) ||
      (rules.reach_on && key - own >= rules.reach_on))
    return -INFINITY;
  double sum = 0;
  for (int64_t i = 0; i < depth; i++)
    sum += *at(q, batch, head, query, i) * *at(k, batch, serving(k, head, broadcast(q, k, 1)), key, i);
  sum *= rules.scale != 0 ? rules.scale : 1 / sqrt(fmax(1, (double)depth));
  if (rules.softcap != 0) sum = rules.softcap * tanh(sum / rules.softcap);
  for (int i = 0; i < 2; i++) {
    if (!rules.masks[i].data) continue;
    const double term = *at(rules.masks[i], batch, head, query, key);
    sum = rules.masks[i].dtype != SN_BOOL ? sum + term : term != 0 ? sum : -INFINITY;
  }
  return sum;
}

array reference_attention_weights(array q, array k, attention_rules rules) {
  const int64_t keys = k.shape.dims[2];
  array weights =
      array_zeros(q.dtype, SN_SHAPE(broadcast(q, k, 0), broadcast(q, k, 1), q.shape.dims[2], keys));
  for (int64_t start = 0; start < weights.count; start += keys) {
    int64_t place[SN_MAX_RANK];
    array_coordinates(&weights.shape, start, place);
    const double sink = rules.sinks.data ? *at(rules.sinks, 0, 0, 0, place[1]) : -INFINITY;
    double *row = weights.data + start, highest = sink;
    bool is_hidden = sink == -INFINITY;
    for (place[3] = 0; place[3] < keys; place[3]++) {
      row[place[3]] = score(q, k, rules, place);
      highest = fmax(highest, row[place[3]]);
      is_hidden &= row[place[3]] == -INFINITY;
    }
    double total = exp(sink - highest);
    for (int64_t j = 0; j < keys; j++) total += exp(row[j] - highest);
    for (int64_t j = 0; j < keys; j++)
      row[j] = is_hidden && rules.zeroes_hidden_rows ? 0 : exp(row[j] - highest) / total;
  }
  return weights;
}

array reference_attention(array q, array k, array v, attention_rules rules) {
  const array weights = reference_attention_weights(q, k, rules);
  const int64_t heads = weights.shape.dims[1];
  array y = array_zeros(q.dtype, SN_SHAPE(weights.shape.dims[0], heads, q.shape.dims[2], v.shape.dims[3]));
  for (int64_t i = 0; i < y.count; i++) {
    int64_t p[SN_MAX_RANK];
    array_coordinates(&y.shape, i, p);
    const double *row = weights.data + i / v.shape.dims[3] * k.shape.dims[2];
    const double *column = at(v, p[0], serving(v, p[1], heads), 0, p[3]);
    for (int64_t key = 0; key < length_of(k, rules, p[0]); key++)
      y.data[i] += row[key] * column[key * v.shape.dims[3]];
  }
  return y;
}

array reference_rotary(array x, array cos, array sin, array positions, bool interleaved) {
  const int64_t pairs = cos.shape.dims[1];
  array y = array_from(x.dtype, x.shape, x.data, (size_t)x.count);
  for (int64_t start = 0; start < x.count; start += x.shape.dims[3]) {
    int64_t p[SN_MAX_RANK];
    array_coordinates(&x.shape, start, p);
    const int64_t row = (int64_t)*at(positions, 0, 0, p[0], p[2]) * pairs;
    for (int64_t i = 0; i < pairs; i++) {
      const int64_t first = start + (interleaved ? 2 * i : i), second = first + (interleaved ? 1 : pairs);
      y.data[first] = x.data[first] * cos.data[row + i] - x.data[second] * sin.data[row + i];
      y.data[second] = x.data[first] * sin.data[row + i] + x.data[second] * cos.data[row + i];
    }
  }
  return y;
}

array reference_cache_write(array past, array tokens, array starts, int axis) {
  array y = array_from(past.dtype, past.shape, past.data, (size_t)past.count);
  for (int64_t i = 0; i < tokens.count; i++) {
    int64_t p[SN_MAX_RANK];
    array_coordinates(&tokens.shape, i, p);
    p[axis] = (p[axis] + (starts.data ? (int64_t)starts.data[p[0]] : 0)) % past.shape.dims[axis];
    y.data[array_index(&y.shape, p)] = tokens.data[i];
  }
  return y;
}

/* One token's update of one column of one head's state. */
static void update_column(array k, array v, array decay, array beta, array state, const int64_t p[4]) {
  const int64_t batch = p[0], head = p[1], token = p[2], column = p[3], depth = k.shape.dims[3];
  const double *key = at(k, batch, serving(k, head, v.shape.dims[1]), token, 0);
  double recalled = 0, added = *at(v, batch, head, token, column);
  for (int64_t i = 0; i < depth; i++) {
    if (decay.data) *at(state, batch, head, i, column) *= exp(*at(decay, batch, head, token, i));
    recalled += key[i] * *at(state, batch, head, i, column);
  }
  if (beta.data) added = *at(beta, batch, head, token, 0) * (added - recalled);
  for (int64_t i = 0; i < depth; i++) *at(state, batch, head, i, column) += key[i] * added;
}

array reference_linear_attention(array q, array k, array v, array decay, array beta, array state,
                                 double scale) {
  const int64_t heads = q.shape.dims[1] > v.shape.dims[1] ? q.shape.dims[1] : v.shape.dims[1];
  const int64_t readers = heads / v.shape.dims[1];
  array y = array_zeros(q.dtype, SN_SHAPE(v.shape.dims[0], heads, v.shape.dims[2], v.shape.dims[3]));
  for (int64_t index = 0; index < v.count; index++) {
    int64_t p[SN_MAX_RANK];
    array_coordinates(&v.shape, index, p);
    update_column(k, v, decay, beta, state, p);
    for (int64_t head = p[1] * readers; head < (p[1] + 1) * readers; head++)
      for (int64_t i = 0; i < k.shape.dims[3]; i++)
        *at(y, p[0], head, p[2], p[3]) +=
            scale * *at(q, p[0], serving(q, head, heads), p[2], i) * *at(state, p[0], p[1], i, p[3]);
  }
  return y;
}

array joined_heads(array x) {
  if (!x.data) return x;
  array y = array_transpose(x, SN_AXES(0, 2, 1, 3));
  y.shape = SN_SHAPE(y.shape.dims[0], y.shape.dims[1], y.shape.dims[2] * y.shape.dims[3]);
  return y;
}
