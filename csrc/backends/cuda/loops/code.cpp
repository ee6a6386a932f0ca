// In the text, register i is `ri`, the pack that it is loaded from is `vi`, and `k` counts the
// elements of a pack. `at[j]` is the offset of access j.
#include "backends/cuda/loops/code.h"

#include <deque>
#include <map>

#include "backends/cuda/loops/tiling.h"
#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

using Register = Loop::Register;
using enum Register::Kind;

std::vector<Step> loop_kernels(Lowering& lowering, const Loop& loop);

// Of a large loop without packs.
constexpr int kElementsPerThread = 4;

// Without reductions, a loop is one row of packs, or else each single element is a row.
int rank_of_rows(const Loop& loop, int width) {
  if (loop.columns) return loop.row_rank();
  return width > 1 ? 0 : loop.shape.size();
}

// The loops that combine the parts of each kind of total.
using Sequels = std::map<Register::Kind, Loop>;

class LoopCode {
 public:
  LoopCode(Lowering& lowering, const Loop& loop, std::string_view header)
      : lowering_(lowering),
        loop_(loop),
        writer_(lowering, header),
        width_(pack_width(loop)),
        row_rank_(rank_of_rows(loop, width_)),
        stages_(register_stages(loop)) {
    for (const Register& r : loop.registers) {
      const auto varies = [&](int operand) { return varies_[operand]; };
      varies_.push_back((r.has_access() && varies_in_row(r.access)) ||
                        (r.kind != row_total && std::ranges::any_of(r.operands, varies)));
      access_numbers_.push_back(r.has_access() ? first_store_access_++ : -1);
      pointers_.push_back(r.reads_memory() ? writer_.input(r.access.operand) : "");
    }
  }

  // A thread for each pack.
  Step map() {
    for (const Loop::Store& store : loop_.stores)
      targets_.push_back(writer_.output(store.access.operand));
    writer_.mark_elementwise();
    const std::string locate = locator(0, loop_.shape.size(), width_);
    if (width_ == 1 && is_large(loop_)) {
      const int64_t blocks = ceil_div(loop_.size(), kElementsPerThread * Writer::kThreads);
      return writer_.launch(blocks, Writer::kThreads, several_elements(locate));
    }
    const std::string start = cat("const auto at = ", locate, "(i);\n", row_registers(0));
    return writer_.for_each(loop_.size() / width_, start + pack_code(0, "true"));
  }

  // A block for each square across the innermost axis and `axis`.
  Step transposed(int axis) {
    const std::vector<const Access*> accesses = loop_.accesses();
    const Access &source = *accesses[0], &target = *accesses[1];
    const int64_t rows = loop_.shape[axis], columns = loop_.shape.back();
    constexpr int kLargeSide = 64, kSmallSide = 32;
    const bool is_wide =
        std::min(rows, columns) > kSmallSide && size_of(source.operand.layout.dtype) <= 4;
    const int side = is_wide ? kLargeSide : kSmallSide;
    Shape others = axis_range(0, loop_.shape.size() - 1);
    others.erase(axis);
    const Walk matrices(loop_.shape, others, {source.strides, target.strides});

    std::string function = "[&](auto element) {\n", pointer;
    for (int i = 0; i < std::ssize(loop_.registers); ++i) {
      const bool is_load = loop_.registers[i].kind == load;
      function += is_load ? cat("const auto r", i, " = element;\n") : definition(i);
      if (is_load) pointer = pointers_[i];
    }
    function += cat("return r", loop_.stores[0].source, ";\n}");
    const auto line = [&](const std::string& first, int64_t step) {
      return cat("line(", first, ", ", writer_.number(step), ")");
    };
    return writer_.launch(
        matrices.size() * ceil_div(rows, side) * ceil_div(columns, side), Writer::kThreads,
        call("transpose",
             {cat(side), cat(transposed_width(source, axis)),
              cat(transposed_width(target, loop_.shape.size() - 1))},
             {line(pointer, source.strides.back()),
              line(writer_.output(target.operand), target.strides[axis]), writer_.number(rows),
              writer_.number(columns), writer_.locator(matrices), function}));
  }

  // Each row takes a pass for each stage of its totals.
  std::vector<Step> reduction() {
    const Tiling tiling = *choose_tiling(loop_);
    held_packs_ = loop_.has(row_total) ? tiling.trips : 0;
    has_parts_of_rows_ = tiling.tiles > 1;
    Sequels sequels;
    for (const Loop::Store& store : loop_.stores)
      targets_.push_back(writer_.output(target_of(store, tiling, sequels)));

    std::string code =
        cat("const Tiling<", tiling.threads, ", ", tiling.trips, "> tiling(",
            join(Texts{writer_.count(loop_.rows()), writer_.count(loop_.columns / width_),
                       writer_.number(tiling.lanes), writer_.count(tiling.tiles),
                       writer_.count(tiling.packs_per_tile), writer_.count(tiling.rows_per_slot)}),
            ");\n");
    code += cat("const auto locate_row = ", locator(0, row_rank_, 1), ";\n");
    code += cat("const auto locate_pack = ", locator(row_rank_, loop_.shape.size(), width_), ";\n");
    for_each_register(column_total, [&](int i, const Register& r) {
      code += cat(pack_type(r), " r", i, "[", tiling.trips, "];\nclear_totals<", r.code, ">(r", i,
                  ");\n");
    });

    // Without barriers, the loads of several rows can be in flight at once.
    const int unroll = loop_.has(row_total) ? 1 : 4;
    code += cat("tiling.for_each_row<", unroll, ">([&](Count row, bool has_row) {\n",
                "const auto row_at = locate_row(row), at = row_at;\n", held_loads());
    for (int stage = 0; stage <= std::ranges::max(stages_); ++stage) code += row_pass(stage);
    code += row_stores() + "});\n";

    for (size_t s = 0; s < loop_.stores.size(); ++s) {
      const int source = loop_.stores[s].source;
      if (const Register& r = loop_.registers[source]; r.kind == column_total)
        code += call("tiling.store_columns", {r.code}, {targets_[s], cat("r", source)});
    }

    std::vector<Step> steps = {writer_.launch(tiling.chunks * tiling.tiles, tiling.threads, code)};
    for (auto& [kind, sequel] : sequels) {
      sequel.arrange({0, 1});
      std::ranges::move(loop_kernels(lowering_, sequel), std::back_inserter(steps));
    }
    return steps;
  }

 private:
  // How many elements a transposing thread moves at once, along the axis where they are adjacent.
  int transposed_width(const Access& access, int axis) const {
    const int width = pack_width(access.operand.layout.dtype, loop_.shape[axis]);
    return takes_packs(access, axis, width) ? width : 1;
  }
  bool varies_in_row(const Access& access) const {
    return std::any_of(access.strides.begin() + row_rank_, access.strides.end(),
                       [](int64_t stride) { return stride != 0; });
  }
  bool is_adjacent(const Register& r) const {
    return varies_in_row(r.access) && r.access.strides.back() != 0;
  }
  // What has an element for every position stays in registers. The rest is in the cache.
  bool is_held(int i) const {
    const Register& r = loop_.registers[i];
    return held_packs_ > 0 && r.kind == load && varies_[i] && !r.access.strides.contains(0);
  }
  // Whether a store has a place for each column, and is not a total.
  bool is_per_element(const Loop::Store& store) const {
    return loop_.columns == 0 ||
           (varies_in_row(store.access) && loop_.registers[store.source].kind != column_total);
  }

  void for_each_register(Register::Kind kind, FunctionRef<void(int, const Register&)> visit) const {
    for (int i = 0; i < std::ssize(loop_.registers); ++i) {
      if (loop_.registers[i].kind == kind) visit(i, loop_.registers[i]);
    }
  }

  std::string pack_type(const Register& r) const {
    return cat("Pack<", r.dtype, ", ", width_, ">");
  }
  std::string offset(int i) const { return cat("at[", access_numbers_[i], "]"); }
  std::string pack_load(int i) const {
    return cat("load<", width_, ">(", pointers_[i], " + ", offset(i), ")");
  }

  std::string locator(int first_axis, int end_axis, int width) {
    std::vector<Shape> strides;
    for (const Access* access : loop_.accesses()) strides.push_back(access->strides);
    Walk walk(loop_.shape, axis_range(first_axis, end_axis), strides);
    walk.widen(width);
    return writer_.locator(walk);
  }

  // Where blocks share a total, they write its parts, and a sequel combines those.
  Operand target_of(const Loop::Store& store, const Tiling& tiling, Sequels& sequels) {
    const Register& r = loop_.registers[store.source];
    const bool by_row = r.kind == row_total && !is_per_element(store) && tiling.tiles > 1;
    if (!by_row && !(r.kind == column_total && tiling.chunks > 1)) return store.access.operand;

    const Shape shape =
        by_row ? Shape{loop_.rows(), tiling.tiles} : Shape{tiling.chunks, loop_.columns};
    Loop& sequel = sequels.try_emplace(r.kind, shape).first->second;
    sequel.columns = shape[1];
    const Operand parts = lowering_.temporary(Layout::contiguous(r.dtype, sequel.shape));
    const int total = sequel.add({r.kind, r.dtype, r.code, {sequel.load(parts)}});
    sequel.stores.push_back({total, {store.access.operand, by_row ? Shape{1, 0} : Shape{0, 1}}});
    return parts;
  }

  // The statement that gives a register its value, apart from totals.
  std::string definition(int i) {
    const Register& r = loop_.registers[i];
    const std::string start = cat("const ", r.dtype, " r", i, " = ");
    if (r.kind == immediate) return cat(start, writer_.element(r.bits, r.dtype), ";\n");
    const std::string place = r.has_access() ? offset(i) + (is_adjacent(r) ? " + k" : "") : "";
    if (r.kind == position) return cat(start, place, ";\n");
    if (r.kind == lookup)
      return cat(start, pointers_[i], "[", place, " + Index(r", r.operands[0], ") * ",
                 writer_.number(r.bits), "];\n");
    if (r.kind == load && !varies_[i]) return cat(start, pointers_[i], "[", place, "];\n");
    if (r.kind == load) return cat(start, "v", i, is_adjacent(r) ? ".at[k];\n" : ";\n");

    std::string code = cat(r.dtype, " r", i, "; { ");
    for (int n = 0; n < r.operands.size(); ++n) {
      const std::string name(1, 'a' + n);
      code += cat("const auto stored_", name, " = r", r.operands[n], "; const auto ", name,
                  " = wide(stored_", name, "); ");
    }
    return cat(code, "r", i, " = convert<", r.dtype, ">(", r.code, "); }\n");
  }

  // Those that are the same all along a row.
  std::string row_registers(int stage) {
    std::string code;
    for (int i = 0; i < std::ssize(loop_.registers); ++i) {
      const Register::Kind kind = loop_.registers[i].kind;
      if (stages_[i] == stage && !varies_[i] && kind != row_total && kind != column_total)
        code += definition(i);
    }
    return code;
  }

  // What a stage does with one pack: it adds to totals, and stores elements if `is_stored`.
  std::string pack_code(int stage, std::string_view is_stored) {
    std::vector<bool> is_needed(loop_.registers.size());
    std::string before, effects, after;
    for_each_register(row_total, [&](int i, const Register& r) {
      if (stages_[i] != stage + 1) return;
      is_needed[r.operands[0]] = true;
      effects += cat("if (has_pack) r", i, " = ", r.code, "()(r", i, ", r", r.operands[0], ");\n");
    });
    for_each_register(column_total, [&](int i, const Register& r) {
      if (stages_[i] != stage) return;
      is_needed[r.operands[0]] = true;
      const std::string total = cat("r", i, "[trip].at[k]");
      effects +=
          cat("if (has_row) ", total, " = ", r.code, "()(", total, ", r", r.operands[0], ");\n");
    });
    for (size_t s = 0; s < loop_.stores.size(); ++s) {
      const int source = loop_.stores[s].source;
      if (stages_[source] != stage || !is_per_element(loop_.stores[s])) continue;
      is_needed[source] = true;
      before += cat(pack_type(loop_.registers[source]), " stored", s, ";\n");
      effects += cat("stored", s, ".at[k] = r", source, ";\n");
      after += cat("if (", is_stored, ") store(", targets_[s], " + at[", first_store_access_ + s,
                   "], stored", s, ");\n");
    }
    if (effects.empty()) return {};

    for (size_t i = is_needed.size(); i-- > 0;) {
      if (!varies_[i]) is_needed[i] = false;
      for (int operand : loop_.registers[i].operands)
        is_needed[operand] = is_needed[operand] || is_needed[i];
    }
    std::string elements;
    for (int i = 0; i < std::ssize(is_needed); ++i) {
      if (!is_needed[i]) continue;
      elements += definition(i);
      const Register& r = loop_.registers[i];
      if (r.kind != load) continue;
      before += cat("const auto v", i, " = ",
                    is_held(i)       ? cat("held", i, "[trip]")
                    : is_adjacent(r) ? pack_load(i)
                                     : cat(pointers_[i], "[", offset(i), "]"),
                    ";\n");
    }
    return cat(before, "#pragma unroll\nfor (int k = 0; k < ", width_, "; ++k) {\n", elements,
               effects, "}\n", after);
  }

  // Without packs, a thread takes elements that lie a block apart. It stores them only at the end,
  // so that all their loads can be in flight at once.
  std::string several_elements(const std::string& locate) {
    std::string arrays, results, stores;
    for (size_t s = 0; s < loop_.stores.size(); ++s) {
      const int source = loop_.stores[s].source;
      arrays += cat(loop_.registers[source].dtype, " stored", s, "[", kElementsPerThread, "];\n");
      results += cat("stored", s, "[k] = r", source, ";\n");
      stores += cat(targets_[s], "[at[", first_store_access_ + s, "]] = stored", s, "[k];\n");
    }
    const std::string size = writer_.count(loop_.size());
    const auto for_each_element = [&](const std::string& code) {
      return cat("for_each_element<", kElementsPerThread, ">(i, ", size,
                 ", [&](int k, Count position, bool is_real) {\n",
                 "const auto at = locate(position);\n", code, "});\n");
    };
    return cat("const auto locate = ", locate, ";\n", arrays,
               for_each_element(row_registers(0) + results),
               for_each_element(cat("if (!is_real) return;\n", stores)));
  }

  static std::string for_each_pack(const std::string& code) {
    if (code.empty()) return {};
    return cat("tiling.for_each_pack([&](int trip, Count pack, bool has_pack) {\n",
               "const auto at = row_at + locate_pack(pack);\n", code, "});\n");
  }

  std::string held_loads() const {
    std::string arrays, loads;
    for_each_register(load, [&](int i, const Register& r) {
      if (!is_held(i)) return;
      arrays += cat(pack_type(r), " held", i, "[", held_packs_, "];\n");
      loads += cat("held", i, "[trip] = ", pack_load(i), ";\n");
    });
    return arrays + for_each_pack(loads);
  }

  std::string row_pass(int stage) {
    std::string code = row_registers(stage), finish;
    for_each_register(row_total, [&](int i, const Register& r) {
      if (stages_[i] != stage + 1) return;
      code += cat(r.dtype, " r", i, " = ", r.code, "::identity<", r.dtype, ">();\n");
      finish += cat("r", i, " = ", call("tiling.across_row", {r.code}, {cat("r", i)}));
    });
    return code + for_each_pack(pack_code(stage, "has_row && has_pack")) + finish;
  }

  std::string row_stores() const {
    std::string code;
    for (size_t s = 0; s < loop_.stores.size(); ++s) {
      const int source = loop_.stores[s].source;
      if (is_per_element(loop_.stores[s]) || loop_.registers[source].kind == column_total) continue;
      const std::string place = has_parts_of_rows_ ? "tiling.place_of_part(row)"
                                                   : cat("at[", first_store_access_ + s, "]");
      code += cat("if (has_row && tiling.is_first_lane()) ", targets_[s], "[", place, "] = r",
                  source, ";\n");
    }
    return code;
  }

  Lowering& lowering_;
  const Loop& loop_;
  Writer writer_;
  const int width_, row_rank_;
  bool has_parts_of_rows_ = false;
  int held_packs_ = 0, first_store_access_ = 0;
  std::vector<std::string> targets_;  // For each store.

  // For each register:
  const std::vector<int> stages_;
  std::vector<bool> varies_;  // Along a row.
  std::vector<int> access_numbers_;
  std::vector<std::string> pointers_;
};

std::vector<Step> loop_kernels(Lowering& lowering, const Loop& loop) {
  if (loop.columns) return LoopCode(lowering, loop, "tiling.cuh").reduction();
  if (const std::optional<int> axis = transposed_axis(loop))
    return {LoopCode(lowering, loop, "transpose.cuh").transposed(*axis)};
  return {LoopCode(lowering, loop, "combine.cuh").map()};
}

// Every new set of sizes waits for its kernels' text, and a network's layers repeat their loops.
class RecentKernels {
 public:
  explicit RecentKernels(Lowering& lowering) : lowering_(lowering) {}

  // The step must outlive this.
  std::vector<Step> kernels_of(const Step& step) {
    for (const auto& [model, kernel] : recent_) {
      if (loop_of(step)->is_like(*loop_of(*model)) && buffer_sizes(step) == buffer_sizes(*model))
        return {{step.inputs, step.outputs, kernel}};
    }
    std::vector<Step> kernels = loop_kernels(lowering_, *loop_of(step));
    // A sequel needs temporaries of its own.
    if (kernels.size() == 1) recent_.emplace_front(&step, kernels[0].work);
    if (recent_.size() > kMostKept) recent_.pop_back();
    return kernels;
  }

 private:
  static constexpr size_t kMostKept = 32;

  // They decide the width of a kernel's offsets.
  Shape buffer_sizes(const Step& step) const {
    Shape sizes;
    step.for_each_operand([&](const Operand& x) { sizes.push_back(lowering_.buffer_of(x).bytes); });
    return sizes;
  }

  Lowering& lowering_;
  std::deque<std::pair<const Step*, std::shared_ptr<const Work>>> recent_;
};

}  // namespace

std::vector<Step> with_loops_written(Lowering& lowering, std::vector<Step> given) {
  std::vector<Step> steps;
  RecentKernels recent(lowering);
  for (Step& step : given) {
    if (step.undo && loop_of(*step.undo))
      *step.undo = loop_kernels(lowering, current_loop(*step.undo))[0];
    if (!loop_of(step)) {
      steps.push_back(std::move(step));
      continue;
    }
    for (Step& kernel : recent.kernels_of(step)) {
      kernel.name = step.name;
      kernel.flops = std::exchange(step.flops, 0);
      kernel.undo = step.undo;
      steps.push_back(std::move(kernel));
    }
  }
  return steps;
}

}  // namespace alnico::cuda
