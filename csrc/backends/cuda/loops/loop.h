// Elementwise operations and reductions as data. They stay in this form until the schedule is
// complete, so that neighbours can be fused, and only then become kernels.
#pragma once

#include "passes/schedule.h"

namespace alnico::cuda {

// An operand, and how a loop's axes step through it.
struct Access {
  Operand operand;
  Shape strides;

  // Whether both reach the same memory at each position of the loop.
  bool coincides(const Access& other) const;
};

// What is computed at each position of a shape. A loop with reductions sees that shape as a matrix:
// the innermost axes number its columns, and the others its rows.
struct Loop final : Work {
  struct Register {
    enum class Kind {
      immediate,  // One number, which the kernel takes as an argument.
      position,   // The offset that its access would have, which has no buffer.
      load,
      lookup,        // A load that lies its operand times `bits` elements further on.
      compute,       // `code` is an expression of its operands, as in `Implementation`.
      row_total,     // `code` names a combiner. Later registers may use the total.
      column_total,  // The same, but it can only be stored.
    };
    Kind kind;
    DType dtype;
    std::string code = {};
    SmallVector<int, 3> operands = {};
    Access access = {};
    int64_t bits = 0;

    bool reads_memory() const { return kind == Kind::load || kind == Kind::lookup; }
    bool has_access() const { return reads_memory() || kind == Kind::position; }
  };
  struct Store {
    int source;  // A register.
    Access access;
  };

  explicit Loop(Shape positions) : shape(std::move(positions)) {}

  Shape shape;          // Outermost first.
  int64_t columns = 0;  // 0 if it has no reductions.
  std::vector<Register> registers;
  std::vector<Store> stores;

  int64_t size() const { return element_count(shape); }
  int64_t rows() const { return size() / columns; }
  int row_rank() const;
  bool has(Register::Kind kind) const;
  // Whether they differ in nothing but their operands' buffers.
  bool is_like(const Loop& other) const;
  // Those of the registers, and then those of the stores.
  std::vector<const Access*> accesses() const;

  // Each of these gives a register, which is an earlier one if that holds the same.
  int add(Register added);
  int load(const Operand& x);
  int position(int axis);
  int immediate(DType dtype, int64_t bits);
  int integer(int64_t value) { return immediate(DType::int64, value); }
  int compute(DType dtype, std::string code, SmallVector<int, 3> operands);
  void store(int source, const Operand& target);

  // Nests the axes in `order`, and merges those that every access crosses evenly.
  void arrange(const Shape& order);
  // Cuts the axes so that the innermost ones span each of `spans`, which divide one another.
  void refine(const Shape& spans);
  // Makes each position a row of this many columns, along which nothing varies.
  void repeat(int64_t count);
  void drop_unused_registers();

 private:
  void for_each_access(FunctionRef<void(Access&)> visit);
};

// The step's inputs are the loop's loads, and its outputs are the stores.
Step loop_step(Loop loop);
// The same for a loop without reductions, which stores one register and follows its target's order.
Step map_step(Loop loop, int result, const Operand& target);
// Null for any other work.
inline const Loop* loop_of(const Step& step) { return dynamic_cast<const Loop*>(step.work.get()); }
// A step's loop, with the buffers that its operands have by now.
Loop current_loop(const Step& step);

}  // namespace alnico::cuda
