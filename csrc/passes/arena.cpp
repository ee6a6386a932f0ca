#include "passes/arena.h"

#include <map>
#include <set>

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

Arena plan_arena(const Schedule& schedule, int64_t alignment) {
  const std::vector<LiveRange> live = live_ranges(schedule);
  const auto size_in_arena = [&](int buffer) -> int64_t {
    const BufferInfo& info = schedule.buffers[buffer];
    if (info.kind != BufferInfo::Kind::temporary || live[buffer].first_step == LiveRange::kNever)
      return 0;
    return checked_add(info.bytes, alignment - 1) / alignment * alignment;
  };
  std::vector<std::vector<int>> born(schedule.steps.size()), dying(schedule.steps.size());
  for (int buffer = 0; buffer < std::ssize(live); ++buffer) {
    if (size_in_arena(buffer) == 0) continue;
    born[live[buffer].first_step].push_back(buffer);
    dying[live[buffer].last_step].push_back(buffer);
  }

  Arena arena{std::vector<int64_t>(live.size())};
  FreeList free;
  for (size_t step = 0; step < schedule.steps.size(); ++step) {
    for (int buffer : born[step]) arena.offsets[buffer] = free.take(size_in_arena(buffer));
    for (int buffer : dying[step]) free.give(arena.offsets[buffer], size_in_arena(buffer));
  }
  arena.bytes = free.end();
  return arena;
}

}  // namespace alnico
