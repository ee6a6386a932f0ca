// Chains of elementwise operations, run one small tile at a time so that intermediates stay in L1.
#pragma once

#include <span>

#include "backends/cpu/kernels/readable.h"
#include "backends/cpu/simd/table.h"
#include "core/strided_loop.h"

namespace alnico::cpu {

// A straight-line program. Registers number the inputs and then the instructions' results, and the
// last register is the result.
class Formula {
 public:
  static constexpr int kMaxRegisters = 32;
  static constexpr int kMaxOperands = 3;
  static constexpr int kTileBytes = 2048;

  // Inputs come first. Each returns the new register.
  int add_input(DType dtype);
  int add_instruction(TileFunction function, DType dtype, std::span<const int> operands);

  DType dtype() const { return registers_.back().dtype; }
  // The most elements in a tile.
  int64_t tile_length() const { return kTileBytes / widest_; }
  // Evaluates one instruction on one tile, whose inputs are scalars or lie as `out` does, without
  // setting up loops. Returns false, having done nothing, in any other case.
  bool try_directly(std::span<const View> inputs, const View& out, int64_t size) const;

 private:
  friend class Evaluator;
  struct Register {
    DType dtype;
    TileFunction function = nullptr;
    std::array<uint8_t, kMaxOperands> operands = {};
    uint8_t operand_count = 0;
    uint8_t last_reader = 0;
  };

  SmallVector<Register, 4> registers_;
  int widest_ = 1;
};

// A formula's inputs, broadcast to one shape and seen as flat lists of elements.
class Sources {
 public:
  // `order` nests the axes, outermost first.
  Sources(std::span<const View> inputs, const Shape& shape, const Shape& order);

  // Whether it would copy such an input first, to transpose it.
  static bool transposes(const Layout& input, const Shape& shape, const Shape& order);

  // Where a tile that starts at `begin` had best end, at or before `limit`: with a row, so that a
  // strided input is read in place, or is the same as in the tile before.
  int64_t tile_end(int64_t begin, int64_t limit) const;

 private:
  friend class Evaluator;
  struct Source {
    const std::byte* data;
    StridedLoop<1> loop;
    Buffer copy;  // Holds `data` if the input had to be transposed.
  };

  SmallVector<Source, 3> sources_;
  int64_t row_ = 1;
};

// One thread's scratch space for a formula.
class Evaluator {
 public:
  Evaluator(const Formula& formula, const Sources& sources);

  // The results at positions [begin, begin + count), at most a tile. They are written to `out` if
  // it is given and the formula has instructions, and otherwise last until the next call.
  const void* evaluate(int64_t begin, int64_t count, void* out = nullptr);
  // The same for any count. An input that is the result is read in place if it can be, and
  // otherwise the results go to `scratch`.
  const void* evaluate_span(int64_t begin, int64_t count, std::byte* scratch);

  // Replaces `values` with the formula of them as its first input. All other inputs are scalars.
  void apply(float* values, int64_t count);

 private:
  const void* in_place(int input, int64_t begin, int64_t count) const;
  const void* read(int input, int64_t begin, int64_t count);
  const void* run(int64_t count, void* out);

  const Formula& formula_;
  const Sources& sources_;
  const void* values_[Formula::kMaxRegisters];
  uint8_t tile_of_[Formula::kMaxRegisters];
  // What each input's tile holds, so that a repeating input is gathered only once.
  struct {
    int64_t offset, count;
  } held_[Formula::kMaxRegisters];
  alignas(kAlignment) std::byte tiles_[Formula::kMaxRegisters][Formula::kTileBytes];
};

// `out` is dense, in any order of axes.
void map(const Formula& formula, std::span<const View> inputs, const View& out);

}  // namespace alnico::cpu
