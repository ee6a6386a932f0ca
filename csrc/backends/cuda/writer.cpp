#include "backends/cuda/writer.h"

#include <bit>

namespace alnico::cuda {
namespace {

// For `take_digit`. It divides every number below 2^31 exactly.
int64_t reciprocal_of(int64_t length) {
  const uint64_t divisor = std::clamp<int64_t>(length, 1, INT32_MAX);
  const uint64_t shift = 31 + std::bit_width(divisor - 1);
  return shift << 32 | ((uint64_t{1} << shift) + divisor - 1) / divisor;
}

}  // namespace

Walk::Walk(const Shape& shape, const Shape& order, const std::vector<Shape>& given)
    : strides(given.size()) {
  for (int64_t axis : order) {
    if (shape[axis] == 1) continue;
    bool merges = !lengths.empty();
    for (size_t k = 0; merges && k < given.size(); ++k)
      merges = strides[k].back() == given[k][axis] * shape[axis];
    if (!merges) lengths.push_back(1);
    lengths.back() *= shape[axis];
    for (size_t k = 0; k < given.size(); ++k) {
      strides[k].resize(lengths.size());
      strides[k].back() = given[k][axis];
    }
  }
  if (!lengths.empty()) return;
  lengths = {1};
  for (Shape& own : strides) own = {0};
}

void Walk::widen(int width) {
  lengths.back() /= width;
  for (Shape& own : strides) own.back() *= width;
}

int pack_width(DType dtype, int64_t length) {
  const int width = kBufferAlignment / size_of(dtype);
  return length % width == 0 ? width : 1;
}

std::string call(std::string_view function, Texts parameters, Texts arguments) {
  return cat(function, parameters.size() ? cat("<", join(parameters), ">") : "", "(",
             join(arguments), ");\n");
}

std::string with_entry_point(const KernelLaunch& kernel, std::string_view parameter,
                             std::string_view body) {
  constexpr std::string_view kStart = "extern \"C\" __global__";
  return cat(std::string_view(kernel.source).substr(0, kernel.source.rfind(kStart)), kStart,
             " __launch_bounds__(", kernel.threads, ") void run(", parameter, ") { ", body, " }\n");
}

std::string Writer::line(const std::string& pointer, const Operand& x, int axis) {
  return cat("line(", pointer, ", ", number(x.layout.strides[axis]), ")");
}

std::string Writer::input(const Operand& x) {
  inputs_.push_back(x);
  largest_ = std::max(largest_, lowering_.buffer_of(x).bytes / size_of(x.layout.dtype));
  return cat("x", inputs_.size() - 1);
}

std::string Writer::output(const Operand& x) {
  outputs_.push_back(x);
  largest_ = std::max(largest_, lowering_.buffer_of(x).bytes / size_of(x.layout.dtype));
  return cat("y", outputs_.size() - 1);
}

std::string Writer::word(int64_t value) {
  launch_.numbers.push_back(value);
  return cat("given.words[", launch_.numbers.size() - 1, "]");
}

std::string Writer::number(int64_t value) {
  largest_ = std::max(largest_, std::abs(value));
  return cat("Index(", word(value), ")");
}

std::string Writer::element(int64_t bits, DType dtype) {
  return cat("from_bits<", dtype, ">(", word(bits), ")");
}

std::string Writer::real(double value, DType dtype) {
  return element(dtype == DType::float64 ? std::bit_cast<int64_t>(value)
                                         : std::bit_cast<uint32_t>(static_cast<float>(value)),
                 dtype);
}

std::string Writer::fault() {
  launch_.may_fault = true;
  return "given.fault";
}

std::string Writer::round(int64_t rounds) {
  launch_.rounds = rounds;
  return "Index(given.round)";
}

std::string Writer::locator(const Walk& walk) {
  std::string code =
      cat("[&](Count rest) {\nOffsets<", walk.strides.size(), "> offsets = {};\nIndex at;\n");
  for (int axis = walk.lengths.size() - 1; axis >= 0; --axis) {
    if (axis == 0) {
      code += "at = rest;";
    } else {
      const int64_t length = walk.lengths[axis];
      code +=
          "at = " + call("take_digit", {}, {"rest", count(length), word(reciprocal_of(length))});
    }
    for (size_t k = 0; k < walk.strides.size(); ++k) {
      if (walk.strides[k][axis] != 0)
        code += cat(" offsets.of[", k, "] += at * ", number(walk.strides[k][axis]), ";");
    }
    code += "\n";
  }
  return code + "return offsets;\n}";
}

Step Writer::for_each(int64_t positions, const std::string& body) {
  return launch(ceil_div(positions, kThreads), kThreads,
                cat("if (i >= ", count(positions), ") return;\n", body));
}

Step Writer::launch(int64_t blocks, int threads, const std::string& body, double flops) {
  if (blocks > INT32_MAX) fail(ErrorKind::value, "the work is too large for one launch");
  std::string operands;
  int slot = 0;
  for (const Operand& x : inputs_) {
    operands += cat("const auto* x", slot, " = static_cast<const ", x.layout.dtype,
                    "*>(given.operands[", slot, "]);\n");
    ++slot;
  }
  for (size_t k = 0; k < outputs_.size(); ++k)
    operands += cat("auto* y", k, " = static_cast<", outputs_[k].layout.dtype, "*>(given.operands[",
                    slot++, "]);\n");

  // Division is several times quicker in 32 bits.
  const bool is_small = std::max(largest_, blocks * threads) < INT32_MAX / 2;
  const bool has_complex = (operands + body).find("complex") != std::string::npos;
  launch_.source = cat(is_small ? "using Index = int; using Count = unsigned;\n"
                                : "using Index = long long; using Count = unsigned long long;\n",
                       has_complex ? "#include \"complex.cuh\"\n" : "",
                       "#include \"arguments.cuh\"\n#include \"", header_,
                       "\"\nusing Arguments = KernelArguments<", slot, ", ", launch_.numbers.size(),
                       ">;\n__forceinline__ void work(const Arguments& given, const Count i) {\n",
                       operands, "await_previous_kernel();\n", body, "}\n");
  launch_.blocks = blocks;
  launch_.threads = threads;
  launch_.source =
      with_entry_point(launch_, "const Arguments given", "work(given, thread_index());");
  return {.inputs = std::move(inputs_),
          .outputs = std::move(outputs_),
          .work = std::make_shared<KernelLaunch>(std::move(launch_)),
          .flops = flops};
}

}  // namespace alnico::cuda
