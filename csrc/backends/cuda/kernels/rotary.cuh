#pragma once

#include "geometry.cuh"

// A thread writes one feature. The locator gives a row's offsets in x, the two tables and the
// result.
template <bool kInterleaved, class T, class Locator>
void rotary_embedding(Line<const T> x, Line<const T> cos, Line<const T> sin, T* out, Count features,
                      Index size, bool has_table_per_feature, Locator locate) {
  const Index feature = thread_index() % features, pairs = size / 2;
  const auto at = locate(thread_index() / features);
  x = x + at[0];
  if (feature >= size) {
    out[at[3] + feature] = x[feature];
    return;
  }
  const bool is_second = kInterleaved ? feature % 2 : feature >= pairs;
  const Index pair = kInterleaved ? feature / 2 : feature - is_second * pairs;
  const Index partner = kInterleaved ? feature ^ 1 : pair + !is_second * pairs;
  const Index entry = has_table_per_feature ? feature : pair;
  const auto direct = wide(x[feature]) * wide((cos + at[1])[entry]);
  const auto crossed = wide(x[partner]) * wide((sin + at[2])[entry]);
  out[at[3] + feature] = convert<T>(is_second ? direct + crossed : direct - crossed);
}
