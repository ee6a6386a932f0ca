#include "passes/arena.h"

#include <map>
#include <set>

#include "core/memory.h"
#include "core/shape.h"

namespace alnico {
namespace {

// Best-fit allocation from a range that grows as needed.
class FreeList {
 public:
  int64_t end() const { return end_; }

  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(by_offset_.find(offset));
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    int64_t offset = end_;
    if (const auto last = gap_ending_at(end_); last != by_offset_.end()) {
      offset = last->first;
      remove(last);
    }
    end_ = checked_add(offset, bytes);
    return offset;
  }

  void give(int64_t offset, int64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      remove(after);
    }
    if (const auto before = gap_ending_at(offset); before != by_offset_.end()) {
      offset = before->first;
      bytes += before->second;
      remove(before);
    }
    insert(offset, bytes);
  }

 private:
  using Gap = std::map<int64_t, int64_t>::iterator;

  Gap gap_ending_at(int64_t offset) {
    Gap gap = by_offset_.lower_bound(offset);
    if (gap == by_offset_.begin()) return by_offset_.end();
    --gap;
    return gap->first + gap->second == offset ? gap : by_offset_.end();
  }
  void insert(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  void remove(Gap gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

}  // namespace

Arena plan_arena(const std::vector<Lifetime>& lifetimes) {
  Arena arena;
  FreeList free;
  std::multimap<int, std::pair<int64_t, int64_t>> live;  // Offset and size, by last step.
  for (const Lifetime& lifetime : lifetimes) {
    for (; !live.empty() && live.begin()->first < lifetime.first_step; live.erase(live.begin())) {
      free.give(live.begin()->second.first, live.begin()->second.second);
    }
    const int64_t bytes = checked_add(lifetime.bytes, kAlignment - 1) / kAlignment * kAlignment;
    arena.offsets.push_back(bytes > 0 ? free.take(bytes) : 0);
    if (bytes > 0) live.emplace(lifetime.last_step, std::pair(arena.offsets.back(), bytes));
  }
  arena.bytes = free.end();
  return arena;
}

}  // namespace alnico
