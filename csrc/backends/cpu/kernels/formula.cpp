#include "backends/cpu/kernels/formula.h"

#include <bit>
#include <cstring>

#include "core/threads.h"

namespace alnico::cpu {
namespace {

// From this size on, gathering a transposed input element by element would miss the cache.
constexpr int64_t kTransposeBytes = 64 << 10;

// Whether positions [begin, begin + count) are whole repeats of one row, as in a broadcast bias.
bool repeats(const StridedLoop<1>& loop, int64_t begin, int64_t count) {
  const auto& axes = loop.axes();
  if (axes.size() == 1) return loop.inner().strides[0] == 0;
  const auto& rows = axes[axes.size() - 2];
  const int64_t plane = rows.length * loop.inner().length;
  return rows.strides[0] == 0 && begin % loop.inner().length == 0 &&
         (axes.size() == 2 || begin % plane + count <= plane);
}

StridedLoop<1> loop_over(const Layout& input, const Shape& shape, const Shape& order) {
  if (input.shape == shape && std::ranges::is_sorted(order))
    return StridedLoop<1>(shape, {&input.strides});
  const Layout walked = input.broadcast_to(shape).permuted(order);
  return StridedLoop<1>(walked.shape, {&walked.strides});
}

bool is_worth_transposing(const Layout& input, const Shape& shape, const StridedLoop<1>& loop) {
  const auto is_adjacent = [](const auto& axis) { return axis.strides[0] == 1; };
  return loop.inner().strides[0] > 1 && input.shape == shape && input.bytes() >= kTransposeBytes &&
         std::ranges::any_of(loop.axes(), is_adjacent);
}

}  // namespace

int Formula::add_input(DType dtype) { return add_instruction(nullptr, dtype, {}); }

int Formula::add_instruction(TileFunction function, DType dtype, std::span<const int> operands) {
  const int index = registers_.size();
  Register result{dtype, function};
  for (int operand : operands) {
    result.operands[result.operand_count++] = operand;
    registers_[operand].last_reader = index;
  }
  registers_.push_back(result);
  widest_ = std::max(widest_, size_of(dtype));
  return index;
}

bool Formula::try_directly(std::span<const View> inputs, const View& out, int64_t size) const {
  if (size * widest_ > kTileBytes || registers_.size() != std::ssize(inputs) + 1) return false;
  const Register& instruction = registers_.back();
  alignas(kAlignment) std::byte tiles[kMaxOperands][kTileBytes];
  const void* operands[kMaxOperands];
  for (int k = 0; k < instruction.operand_count; ++k) {
    const View& input = inputs[instruction.operands[k]];
    if (input.rank() == 0 && size > 1) {
      copy_run(tiles[k], 1, input.data(), 0, size, size_of(input.dtype));
      operands[k] = tiles[k];
    } else if (size == 1 || (input.shape == out.shape && input.has_strides_of(out))) {
      operands[k] = input.data();
    } else {
      return false;
    }
  }
  instruction.function(out.data(), operands, size);
  return true;
}

bool Sources::transposes(const Layout& input, const Shape& shape, const Shape& order) {
  return is_worth_transposing(input, shape, loop_over(input, shape, order));
}

Sources::Sources(std::span<const View> inputs, const Shape& shape, const Shape& order) {
  for (const View& input : inputs) {
    Source& source =
        sources_.emplace_back(Source{input.data(), loop_over(input, shape, order), {}});
    if (is_worth_transposing(input, shape, source.loop)) {
      source.copy = Buffer(input.bytes());
      const View dense(Layout::dense(input.dtype, shape, order), source.copy.data());
      copy(dense, input);
      source.data = dense.data();
      source.loop = loop_over(dense, shape, order);
    }
    if (source.loop.axes().size() > 1) row_ = std::max(row_, source.loop.inner().length);
  }
}

int64_t Sources::tile_end(int64_t begin, int64_t limit) const {
  const int64_t end = row_ == 1 ? limit : limit - limit % row_;
  return end > begin ? end : limit;
}

Evaluator::Evaluator(const Formula& formula, const Sources& sources)
    : formula_(formula), sources_(sources) {
  // Inputs keep their tiles. A result takes the lowest free one, so that a long chain needs few.
  uint32_t taken = 0;
  for (int i = 0; i < formula.registers_.size(); ++i) {
    const Formula::Register& current = formula.registers_[i];
    held_[i] = {};
    tile_of_[i] = std::countr_one(taken);
    taken |= 1u << tile_of_[i];
    for (int k = 0; k < current.operand_count; ++k) {
      const Formula::Register& operand = formula.registers_[current.operands[k]];
      if (operand.function && operand.last_reader == i)
        taken &= ~(1u << tile_of_[current.operands[k]]);
    }
  }
}

// Null unless these elements of an input are adjacent.
const void* Evaluator::in_place(int input, int64_t begin, int64_t count) const {
  const auto& [data, loop, copy] = sources_.sources_[input];
  const auto& run = loop.inner();
  const bool is_one_run = loop.axes().size() == 1 || begin % run.length + count <= run.length;
  if (run.strides[0] != 1 || !is_one_run) return nullptr;
  return data + loop.at(begin)[0] * size_of(formula_.registers_[input].dtype);
}

const void* Evaluator::read(int input, int64_t begin, int64_t count) {
  if (const void* elements = in_place(input, begin, count)) return elements;
  const auto& [data, loop, copy] = sources_.sources_[input];
  const int size = size_of(formula_.registers_[input].dtype);
  std::byte* next = tiles_[input];
  const bool is_repeat = repeats(loop, begin, count);
  const int64_t offset = is_repeat ? loop.at(begin)[0] : 0;
  if (is_repeat && offset == held_[input].offset && count <= held_[input].count) return next;
  held_[input] = {offset, is_repeat ? count : 0};

  const auto gather = [&](const auto& at, int64_t rows, int64_t length) {
    copy_rows({next, length, 1},
              {data + at[0] * size, loop.rows().strides[0], loop.inner().strides[0]}, rows, length,
              size);
    next += rows * length * size;
  };
  loop.for_each_block(begin, begin + count, gather);
  return tiles_[input];
}

const void* Evaluator::run(int64_t count, void* out) {
  const int last = formula_.registers_.size() - 1;
  for (int i = sources_.sources_.size(); i <= last; ++i) {
    const Formula::Register& current = formula_.registers_[i];
    const void* operands[Formula::kMaxOperands];
    for (int k = 0; k < current.operand_count; ++k) operands[k] = values_[current.operands[k]];
    void* result = i == last && out ? out : tiles_[tile_of_[i]];
    current.function(result, operands, count);
    values_[i] = result;
  }
  return values_[last];
}

const void* Evaluator::evaluate(int64_t begin, int64_t count, void* out) {
  for (int i = 0; i < sources_.sources_.size(); ++i) values_[i] = read(i, begin, count);
  return run(count, out);
}

const void* Evaluator::evaluate_span(int64_t begin, int64_t count, std::byte* scratch) {
  const bool only_reads = formula_.registers_.size() == 1;
  if (const void* elements = only_reads ? in_place(0, begin, count) : nullptr) return elements;
  const int64_t tile = formula_.tile_length(), size = size_of(formula_.dtype());
  for (int64_t done = 0; done < count; done += tile) {
    const int64_t length = std::min(tile, count - done);
    const void* results = evaluate(begin + done, length, scratch + done * size);
    if (only_reads) std::memcpy(scratch + done * size, results, length * size);
  }
  return scratch;
}

void Evaluator::apply(float* values, int64_t count) {
  const int64_t tile = formula_.tile_length();
  for (int i = 1; i < sources_.sources_.size(); ++i) values_[i] = read(i, 0, std::min(tile, count));
  for (int64_t i = 0; i < count; i += tile) {
    values_[0] = values + i;
    run(std::min(tile, count - i), values + i);
  }
}

void map(const Formula& formula, std::span<const View> inputs, const View& out) {
  const int64_t size = out.size();
  if (size <= Formula::kTileBytes && formula.try_directly(inputs, out, size)) return;
  const Sources sources(inputs, out.shape,
                        out.is_contiguous() ? axis_range(0, out.rank()) : out.memory_order());
  const int64_t tile = formula.tile_length();
  parallel_for(ceil_div(size, tile), tile, [&](int64_t first, int64_t last) {
    Evaluator evaluator(formula, sources);
    const int64_t stop = std::min(last * tile, size);
    for (int64_t begin = first * tile, end; begin < stop; begin = end) {
      end = begin + tile >= stop ? stop : sources.tile_end(begin, begin + tile);
      evaluator.evaluate(begin, end - begin, out.data() + begin * size_of(out.dtype));
    }
  });
}

}  // namespace alnico::cpu
