#include "backends/cuda/loops/fusion.h"

#include <sstream>

#include "backends/cuda/loops/footprint.h"
#include "backends/cuda/loops/tiling.h"
#include "backends/cuda/loops/unrolling.h"
#include "core/arrangement.h"

namespace alnico::cuda {
namespace {

using Register = Loop::Register;
using enum Register::Kind;

// A GPU does about ten operations in the time that it moves a byte.
constexpr size_t kMostRecomputedRegisters = 32;
// Beyond these, a kernel would run out of registers.
constexpr size_t kMostRegisters = 192, kMostAccesses = 24;
// A loop looks this many steps back for one to merge with, which keeps the pass linear.
constexpr size_t kLookBack = 48;

// A step that can be undone must stay exactly as it is.
const Loop* fusable_loop(const Step& step) { return step.undo ? nullptr : loop_of(step); }

// Gives two loops of one size the same axes. That fails for shapes such as 2 x 3 and 3 x 2.
bool share_axes(Loop& a, Loop& b) {
  if (a.size() != b.size() || (a.columns && b.columns && a.columns != b.columns)) return false;
  Shape spans;
  for (const Loop* loop : {&a, &b}) {
    for (int axis = 0; axis < loop->shape.size(); ++axis) {
      const int64_t span = element_count(loop->shape.slice(axis, loop->shape.size()));
      if (!spans.contains(span)) spans.push_back(span);
    }
  }
  std::ranges::sort(spans);
  for (int i = 1; i < spans.size(); ++i) {
    if (spans[i] % spans[i - 1] != 0) return false;
  }
  a.refine(spans);
  b.refine(spans);
  a.columns = b.columns = std::max(a.columns, b.columns);
  return true;
}

// A reduction nests its axes as it needs them, but any order suits a loop without one. This makes
// such a loop follow another through a buffer that both walk whole.
void follow_order(Loop& follower, const Loop& leader) {
  const std::vector<const Access*> own = follower.accesses(), theirs = leader.accesses();
  const auto is_dense_in = [](const Loop& loop, const Access* access) {
    return access->operand.buffer >= 0 &&
           std::ranges::all_of(access->strides, [](int64_t s) { return s > 0; }) &&
           is_dense({DType::bool_, loop.shape, access->strides});
  };
  for (const Access* model : theirs) {
    // Another innermost axis would scatter the follower's other accesses.
    const auto shared = std::ranges::find_if(own, [&](const Access* access) {
      return access->operand.buffer == model->operand.buffer && is_dense_in(follower, access) &&
             (access->strides.empty() || access->strides.back() == 1);
    });
    if (!is_dense_in(leader, model) || shared == own.end()) continue;

    follower.arrange(Layout{DType::bool_, follower.shape, (*shared)->strides}.memory_order());
    Loop in_memory(
        select(leader.shape, Layout{DType::bool_, leader.shape, model->strides}.memory_order()));
    if (!share_axes(follower, in_memory)) return;
    const Shape steps = Layout::contiguous(DType::bool_, follower.shape).strides;
    Shape order;
    for (int axis = 0; axis < leader.shape.size(); ++axis) {
      const int64_t finest = model->strides[axis], end = finest * leader.shape[axis];
      for (int part = 0; part < steps.size(); ++part) {
        if (steps[part] >= finest && steps[part] < end) order.push_back(part);
      }
    }
    return follower.arrange(order);
  }
}

// Whether a small loop has a position for each row of another.
bool is_per_row(const Loop& small, const Loop& whole) {
  return small.columns == 0 && whole.columns > 1 && small.size() == whole.rows() &&
         has_whole_rows(whole);
}

// One loop that does the work of both, in which the second takes the first's results from
// registers. Its stores are the first's, and then the second's.
std::optional<Loop> joined(Loop first, Loop second) {
  if (first.size() == second.size() && first.columns && !second.columns)
    follow_order(second, first);
  // With one operand, such as a cast, it is no slower in any other order than its reader was.
  const bool can_follow = !first.columns && (second.columns || first.accesses().size() == 2);
  if (first.size() == second.size() && can_follow) follow_order(first, second);
  if (is_per_row(second, first)) second.repeat(first.columns);
  if (is_per_row(first, second)) first.repeat(second.columns);
  if (!share_axes(first, second)) return {};

  bool saves_memory_traffic = false;
  const int own_registers = first.registers.size();
  std::vector<int> renumbered;
  for (Register& r : second.registers) {
    for (int& operand : r.operands) operand = renumbered[operand];
    const bool is_load = r.kind == load;
    const auto store =
        std::ranges::find(first.stores, r.access.operand.buffer,
                          [](const Loop::Store& s) { return s.access.operand.buffer; });
    if (!r.reads_memory() || store == first.stores.end()) {
      const bool is_large = is_load && !r.access.strides.contains(0);
      renumbered.push_back(first.add(std::move(r)));
      saves_memory_traffic |= is_large && renumbered.back() < own_registers;
      continue;
    }
    // Otherwise the element would come from another thread.
    const Register::Kind kind = first.registers[store->source].kind;
    if (!is_load || !store->access.coincides(r.access) || kind == column_total ||
        (kind == row_total && !has_whole_rows(first)))
      return {};
    renumbered.push_back(store->source);
    saves_memory_traffic = true;
  }
  if (!saves_memory_traffic) return {};
  for (const Loop::Store& s : second.stores)
    first.stores.push_back({renumbered[s.source], s.access});
  first.arrange(axis_range(0, first.shape.size()));
  return first;
}

// Whether one kernel can do a loop, and no thread writes what another still needs.
bool is_feasible(const Loop& loop) {
  const std::vector<const Access*> accesses = loop.accesses();
  if (loop.registers.size() > kMostRegisters || accesses.size() > kMostAccesses) return false;
  for (const Loop::Store& store : loop.stores) {
    const auto is_harmless = [&](const Access* other) {
      if (other == &store.access || other->operand.buffer != store.access.operand.buffer)
        return true;
      // Without reductions, a thread loads all its elements before it stores any.
      const bool is_load = std::ranges::any_of(
          loop.registers, [&](const Register& r) { return &r.access == other && r.kind == load; });
      return is_load && loop.columns == 0 && other->coincides(store.access);
    };
    if (!std::ranges::all_of(accesses, is_harmless)) return false;
  }
  return loop.columns == 0 || choose_tiling(loop).has_value();
}

// Each operation is named once, or a norm's gradient would fill several lines of a report.
std::string joined_names(const std::string& first, const std::string& second) {
  std::string joined = "+";
  std::istringstream names(cat(first, "+", second));
  for (std::string name; std::getline(names, name, '+');) {
    if (joined.find(cat("+", name, "+")) == std::string::npos) joined += name + "+";
  }
  return joined.substr(1, joined.size() - 2);
}

Step fused_step(Loop loop, const Step& first, const Step& second) {
  Step step = loop_step(std::move(loop));
  step.name = joined_names(first.name, second.name);
  step.flops = first.flops + second.flops;
  return step;
}

void replace_loop(Step& step, Loop loop) {
  Step replacement = loop_step(std::move(loop));
  replacement.name = step.name;
  replacement.flops = step.flops;
  step = std::move(replacement);
}

// For each buffer, the steps that read it and those that write it, in order.
struct Users {
  std::vector<std::vector<size_t>> readers, writers;

  explicit Users(const Schedule& schedule)
      : readers(schedule.buffers.size()), writers(schedule.buffers.size()) {
    for (size_t i = 0; i < schedule.steps.size(); ++i) {
      const Step& step = schedule.steps[i];
      for (const Step* part : {&step, static_cast<const Step*>(step.undo.get())}) {
        if (!part) continue;
        for (const Operand& x : part->inputs) note(readers[x.buffer], i);
        for (const Operand& x : part->outputs) note(writers[x.buffer], i);
      }
    }
  }

  static void note(std::vector<size_t>& steps, size_t step) {
    if (steps.empty() || steps.back() != step) steps.push_back(step);
  }
};

bool is_temporary(const Schedule& schedule, int buffer) {
  return schedule.buffers[buffer].kind == BufferInfo::Kind::temporary;
}

bool is_cheaper_to_recompute(const Loop& loop) {
  if (loop.columns || loop.has(lookup) || loop.registers.size() > kMostRecomputedRegisters)
    return false;
  int64_t bytes_per_element = 0;
  for (const Register& r : loop.registers) {
    if (r.dtype == DType::float64 || is_kind(r.dtype, kComplex)) return false;  // Too slow.
    if (r.kind == load && !r.access.strides.contains(0)) bytes_per_element += size_of(r.dtype);
  }
  // A transposing copy is slow, and once is enough.
  const auto is_strided = [](const Access* a) {
    return !a->strides.empty() && std::abs(a->strides.back()) > 1;
  };
  return bytes_per_element <= size_of(loop.stores[0].access.operand.layout.dtype) &&
         std::ranges::none_of(loop.accesses(), is_strided);
}

// Keeps steps in an order in which they can run, and merges each that it is given if it can.
class Merger {
 public:
  explicit Merger(const Schedule& schedule) : schedule_(schedule), users_(schedule) {}

  void add(Step step) {
    for (size_t back = 1; fusable_loop(step) && back <= std::min(kLookBack, steps_.size());
         ++back) {
      const size_t index = steps_.size() - back;
      if (try_merge(index, step)) return;
    }
    steps_.push_back(std::move(step));
  }

  std::vector<Step> take() { return std::exchange(steps_, {}); }

 private:
  static bool shares_buffer(const Step& earlier, const Step& later) {
    bool shares = false;
    earlier.for_each_operand([&](const Operand& x) {
      shares |= std::ranges::count(later.inputs, x.buffer, &Operand::buffer) > 0;
    });
    return shares;
  }

  // The quick kernel for a transpose has one operand and one result, and any other is several times
  // slower.
  bool spoils_transpose(const Loop& first, const Loop& second, const Loop& merged) const {
    if (!transposed_axis(first) && !transposed_axis(second)) return false;
    const auto is_handed_over = [&](const Loop::Store& store) {
      const int buffer = store.access.operand.buffer;
      return is_temporary(schedule_, buffer) && users_.readers[buffer].size() == 1 &&
             &store != &merged.stores.back();
    };
    return merged.accesses().size() - std::ranges::count_if(merged.stores, is_handed_over) > 2;
  }

  // Of the steps between the two, those that need the first go after the merged step.
  bool try_merge(size_t index, const Step& step) {
    const Loop *first = fusable_loop(steps_[index]), &second = *loop_of(step);
    if (!first || !shares_buffer(steps_[index], step)) return false;
    if (first->size() != second.size() && !is_per_row(second, *first) &&
        !is_per_row(*first, second))
      return false;

    Footprint of_first, of_followers;
    of_first.add(steps_[index]);
    std::vector<bool> follows;
    for (const Step& between : std::span(steps_).subspan(index + 1)) {
      follows.push_back(of_first.must_precede(between) || of_followers.must_precede(between));
      if (follows.back()) of_followers.add(between);
    }
    if (of_followers.must_precede(step)) return false;
    std::optional<Loop> loop = joined(*first, second);
    if (!loop || !is_feasible(*loop) || spoils_transpose(*first, second, *loop)) return false;

    Step merged = fused_step(std::move(*loop), steps_[index], step);
    std::vector<Step> followers;
    size_t kept = index;
    for (size_t i = 0; i < follows.size(); ++i)
      (follows[i] ? followers.emplace_back() : steps_[kept++]) = std::move(steps_[index + 1 + i]);
    steps_.resize(kept);
    add(std::move(merged));
    std::ranges::move(followers, std::back_inserter(steps_));
    return true;
  }

  const Schedule& schedule_;
  const Users users_;
  std::vector<Step> steps_;
};

void drop_unread_stores(Schedule& schedule) {
  const Users users(schedule);
  for (Step& step : schedule.steps) {
    const Loop* old = fusable_loop(step);
    const auto is_unread = [&](const Loop::Store& store) {
      const int buffer = store.access.operand.buffer;
      return is_temporary(schedule, buffer) && users.readers[buffer].empty() &&
             users.writers[buffer].size() == 1;
    };
    if (!old || std::ranges::all_of(old->stores, is_unread)) continue;
    Loop loop = *old;
    if (std::erase_if(loop.stores, is_unread) == 0) continue;
    loop.drop_unused_registers();
    // Its tiling depends on its stores and totals, so it may now have none.
    if (loop.has(row_total) != old->has(row_total) || !is_feasible(loop)) continue;
    replace_loop(step, std::move(loop));
  }
}

// Gives whether it found any.
bool unroll_short_totals(Schedule& schedule) {
  bool has_found = false;
  for (Step& step : schedule.steps) {
    std::optional<Loop> loop = fusable_loop(step) ? unrolled(*loop_of(step)) : std::nullopt;
    if (!loop || !is_feasible(*loop)) continue;
    replace_loop(step, std::move(*loop));
    has_found = true;
  }
  return has_found;
}

}  // namespace

void recompute_cheap_results(Schedule& schedule) {
  std::vector<Step>& steps = schedule.steps;
  const Users users(schedule);
  std::vector<Step> kept;
  size_t abandonable = 0;

  // The readers of a step's result with the step inside them, or nothing unless all can take it.
  const auto inlined_in_readers = [&](size_t index) -> std::vector<Step> {
    const Loop* producer = fusable_loop(steps[index]);
    if (!producer || !is_cheaper_to_recompute(*producer)) return {};
    const int result = steps[index].outputs[0].buffer;
    const std::vector<size_t>& readers = users.readers[result];
    if (!is_temporary(schedule, result) || users.writers[result].size() > 1 || readers.empty())
      return {};
    // Its operands must stay as they are until the last of them.
    for (const Operand& x : steps[index].inputs) {
      const auto next_write = std::ranges::upper_bound(users.writers[x.buffer], index);
      if (next_write != users.writers[x.buffer].end() && *next_write <= readers.back()) return {};
    }
    std::vector<Step> replacements;
    for (size_t reader : readers) {
      const Loop* consumer = fusable_loop(steps[reader]);
      if (!consumer || consumer->size() != producer->size()) return {};
      std::optional<Loop> loop = joined(*producer, *consumer);
      if (!loop) return {};
      loop->stores.erase(loop->stores.begin());
      if (!is_feasible(*loop)) return {};
      replacements.push_back(fused_step(std::move(*loop), steps[index], steps[reader]));
    }
    return replacements;
  };

  for (size_t i = 0; i < steps.size(); ++i) {
    std::vector<Step> replacements = inlined_in_readers(i);
    for (size_t n = 0; n < replacements.size(); ++n)
      steps[users.readers[steps[i].outputs[0].buffer][n]] = std::move(replacements[n]);
    if (!replacements.empty()) continue;
    abandonable += i < schedule.commit_step;
    kept.push_back(std::move(steps[i]));
  }
  steps = std::move(kept);
  schedule.commit_step = abandonable;
}

void offer_dying_operands(Schedule& schedule) {
  const std::vector<LiveRange> live = live_ranges(schedule);
  for (int i = 0; i < std::ssize(schedule.steps); ++i) {
    Step& step = schedule.steps[i];
    step.donor = -1;
    const Loop* loop = fusable_loop(step);
    if (!loop || loop->columns) continue;
    int input = 0;
    for (const Register& r : loop->registers) {
      const int buffer = r.access.operand.buffer;
      const Access& result = loop->stores[0].access;
      if (r.kind == load && live[buffer].last_step == i && is_temporary(schedule, buffer) &&
          r.access.strides == result.strides &&
          size_of(r.dtype) == size_of(result.operand.layout.dtype))
        step.donor = input;
      input += r.reads_memory();
    }
  }
}

void merge_loops(Schedule& schedule) {
  // A short total first takes in the loops before it, and once unrolled, those after it.
  do {
    Merger merger(schedule);
    rewrite_phases(schedule, [&](std::vector<Step> steps) {
      for (Step& step : steps) merger.add(std::move(step));
      return merger.take();
    });
    drop_unread_stores(schedule);
  } while (unroll_short_totals(schedule));
}

}  // namespace alnico::cuda
