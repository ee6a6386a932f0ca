// Writing a kernel. Sizes and strides are arguments, so one kernel serves many shapes, and nothing
// that a user has named reaches its text.
#pragma once

#include "backends/cuda/schedule.h"

namespace alnico::cuda {

// Positions over some axes, and the strides of several operands along them. Axes that all the
// operands cross evenly are merged.
struct Walk {
  // Takes the axes in `order`, outermost first.
  Walk(const Shape& shape, const Shape& order, const std::vector<Shape>& strides);

  int64_t size() const { return element_count(lengths); }
  // Makes each position `width` adjacent elements.
  void widen(int width);

  Shape lengths;
  std::vector<Shape> strides;
};

// The most adjacent elements, up to 16 bytes of `dtype`, that divide `length`.
int pack_width(DType dtype, int64_t length);

// In a kernel, `i` is the thread's number. It has the type Count, and offsets have the type Index.
class Writer {
 public:
  static constexpr int kThreads = 256;

  explicit Writer(Lowering& lowering) : lowering_(lowering) {}

  // Each of these gives the text for an argument.
  std::string input(const Operand& x);
  std::string output(const Operand& x);
  std::string number(int64_t value);
  std::string real(double value, DType dtype = DType::float32);
  std::string fault();
  // Has the kernel launched this often in a row, and gives the number of each launch.
  std::string round(int64_t rounds);

  // Declares the offsets `name`0, `name`1 and so on, of each operand at a position of a walk.
  std::string offsets(const Walk& walk, std::string_view position, std::string_view name);

  // Code for the elements k of a chain's result, as `r`. `at[j]` is the offset of input j, which
  // has `width` adjacent elements there if `adjacent[j]`, and otherwise one for all.
  struct Evaluation {
    std::string loads, element;
  };
  Evaluation evaluate(const Chain& chain, const std::vector<std::string>& at,
                      const std::vector<bool>& adjacent, int width);

  // Adds the step, with a thread for each of `count` positions.
  void for_each(int64_t count, const std::string& body);
  // The same for whole blocks of threads.
  void launch(int64_t blocks, int threads, const std::string& body, double flops = 0);

 private:
  std::string word(int64_t value);

  Lowering& lowering_;
  Step step_;
  int64_t largest_ = 0;
};

// Replaces each $name in `text` with its value.
std::string fill(std::string text,
                 std::initializer_list<std::pair<std::string_view, std::string>> values);

}  // namespace alnico::cuda
