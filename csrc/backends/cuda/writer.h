// Writing a kernel's source. Most of it is a call of a function in kernels/. Sizes and strides are
// arguments, so one kernel serves many shapes, and nothing that a user has named reaches its text.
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

using Texts = std::initializer_list<std::string>;
// `function<parameters>(arguments);`, and `{items}`.
std::string call(std::string_view function, Texts parameters, Texts arguments);
inline std::string braced(Texts items) { return cat("{", join(items), "}"); }
inline std::string boolean(bool value) { return value ? "true" : "false"; }

// A kernel's source with another entry point, which calls `work(given, i)` of the same file.
std::string with_entry_point(const KernelLaunch& kernel, std::string_view parameter,
                             std::string_view body);

// In a kernel's body, `i` is the thread's number.
class Writer {
 public:
  static constexpr int kThreads = 256, kWarpSize = 32;  // As in kernels/geometry.cuh.

  // `header` is the file of kernels/ that the body needs.
  explicit Writer(const Lowering& lowering, std::string_view header = "geometry.cuh")
      : lowering_(lowering), header_(header) {}

  // Each of these gives the text for an argument.
  std::string input(const Operand& x);
  std::string output(const Operand& x);
  // As a `Line` along an axis.
  std::string input(const Operand& x, int axis) { return line(input(x), x, axis); }
  std::string output(const Operand& x, int axis) { return line(output(x), x, axis); }
  std::string number(int64_t value);  // An Index.
  std::string count(int64_t value) { return cat("Count(", number(value), ")"); }
  std::string real(double value, DType dtype = DType::float32);
  std::string element(int64_t bits, DType dtype);
  std::string fault();
  // Has the kernel launched this often in a row, and gives the number of each launch.
  std::string round(int64_t rounds);
  // A function from a position of the walk to its `Offsets`.
  std::string locator(const Walk& walk);

  void set_rivals(Rivals rivals) { launch_.rivals = std::move(rivals); }
  void mark_elementwise() { launch_.is_elementwise = true; }

  // The finished step, with a thread for each of `count` positions.
  Step for_each(int64_t count, const std::string& body);
  // The same for whole blocks of threads. There is at least one.
  Step launch(int64_t blocks, int threads, const std::string& body, double flops = 0);

 private:
  std::string word(int64_t value);
  std::string line(const std::string& pointer, const Operand& x, int axis);

  const Lowering& lowering_;
  std::string_view header_;
  Operands inputs_, outputs_;
  KernelLaunch launch_;
  int64_t largest_ = 0;  // Of the numbers that the kernel computes with.
};

}  // namespace alnico::cuda
