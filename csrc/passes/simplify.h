// Simplifying calls one by one, as they are emitted into a graph.
#pragma once

#include <deque>

#include "ir/graph.h"

namespace alnico {

class Simplifier {
 public:
  // Puts a call in its cheapest form. `emit` gets it unless its results already exist.
  Values operator()(Call call, FunctionRef<Values(Call)> emit);

 private:
  struct Key {
    explicit Key(const Call& call);
    bool operator==(const Key&) const = default;

    uint32_t hash;
    const Op* op;
    ValueIds inputs;
    Attrs attrs;
    Regions regions;
  };
  struct Entry {
    Key key;
    Values results;
  };
  struct Slot {
    uint32_t hash = 0;
    int entry = -1;
  };

  const Values* find(const Key& key) const;
  void add(Key key, const Values& results);

  // Open addressing, since a map's scattered nodes would slow a large graph down by cache misses.
  std::deque<Entry> entries_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);  // A power of two, and at most half full.
};

}  // namespace alnico
