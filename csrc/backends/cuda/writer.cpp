#include "backends/cuda/writer.h"

#include <bit>

#include "backends/cuda/complex.h"

namespace alnico::cuda {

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

std::string Writer::input(const Operand& x) {
  step_.inputs.push_back(x);
  largest_ = std::max(largest_, lowering_.buffer_bytes(x) / size_of(x.layout.dtype));
  return cat("x", step_.inputs.size() - 1);
}

std::string Writer::output(const Operand& x) {
  step_.outputs.push_back(x);
  largest_ = std::max(largest_, lowering_.buffer_bytes(x) / size_of(x.layout.dtype));
  return cat("y", step_.outputs.size() - 1);
}

std::string Writer::word(int64_t value) {
  step_.numbers.push_back(value);
  return cat("given.words[", step_.numbers.size() - 1, "]");
}

std::string Writer::number(int64_t value) {
  largest_ = std::max(largest_, std::abs(value));
  return cat("Index(", word(value), ")");
}

std::string Writer::real(double value, DType dtype) {
  return cat("from_bits<", dtype, ">(",
             word(dtype == DType::float64 ? std::bit_cast<int64_t>(value)
                                          : std::bit_cast<uint32_t>(static_cast<float>(value))),
             ")");
}

std::string Writer::fault() {
  step_.may_fault = true;
  return "given.fault";
}

std::string Writer::round(int64_t rounds) {
  step_.rounds = rounds;
  return "Index(given.round)";
}

std::string Writer::offsets(const Walk& walk, std::string_view position, std::string_view name) {
  std::string code;
  for (size_t k = 0; k < walk.strides.size(); ++k) code += cat("Index ", name, k, " = 0; ");
  code += cat("{ Count rest = ", position, "; Index at;\n");
  for (int axis = walk.lengths.size() - 1; axis >= 0; --axis) {
    if (axis == 0) {
      code += "at = rest;";
    } else {
      const std::string length = number(walk.lengths[axis]);
      code += cat("at = rest % Count(", length, "); rest /= Count(", length, ");");
    }
    for (size_t k = 0; k < walk.strides.size(); ++k) {
      if (walk.strides[k][axis] != 0)
        code += cat(" ", name, k, " += at * ", number(walk.strides[k][axis]), ";");
    }
    code += "\n";
  }
  return code + "}\n";
}

Writer::Evaluation Writer::evaluate(const Chain& chain, const std::vector<std::string>& at,
                                    const std::vector<bool>& adjacent, int width) {
  Evaluation code;
  std::vector<DType> types;
  for (size_t j = 0; j < chain.inputs.size(); ++j) {
    const Operand& x = chain.inputs[j];
    types.push_back(x.layout.dtype);
    if (const auto bits = lowering_.immediate(x)) {
      code.loads +=
          cat("const auto v", j, " = from_bits<", x.layout.dtype, ">(", word(*bits), ");\n");
    } else if (adjacent[j]) {
      code.loads += cat("const auto v", j, " = load<", width, ">(", input(x), " + ", at[j], ");\n");
    } else {
      code.loads += cat("const auto v", j, " = ", input(x), "[", at[j], "];\n");
    }
    code.element += cat("const auto r", j, " = v", j, adjacent[j] ? ".at[k]" : "", ";\n");
  }
  for (const auto& [op, attrs, dtype, operands] : chain.instructions) {
    code.element += cat(dtype, " r", types.size(), "; { ");
    for (int n = 0; n < operands.size(); ++n)
      code.element += fill("const auto stored_$name = r$r; const auto $name = wide(r$r); ",
                           {{"name", std::string(1, 'a' + n)}, {"r", cat(operands[n])}});
    code.element += cat("r", types.size(), " = convert<", dtype, ">(",
                        find_rule(*op)->expression(types[operands.back()], *attrs), "); }\n");
    types.push_back(dtype);
  }
  code.element += cat("const auto r = r", types.size() - 1, ";\n");
  return code;
}

void Writer::for_each(int64_t count, const std::string& body) {
  launch(ceil_div(count, kThreads), kThreads, cat("if (i >= ", number(count), ") return;\n", body));
}

void Writer::launch(int64_t blocks, int threads, const std::string& body, double flops) {
  if (blocks > INT32_MAX) fail(ErrorKind::value, "the work is too large for one launch");
  // Division is several times quicker in 32 bits.
  const bool is_small = std::max(largest_, blocks * threads) < INT32_MAX / 2;
  std::string& source = step_.source =
      cat(is_small ? "using Index = int32; using Count = uint32;\n"
                   : "using Index = int64; using Count = uint64;\n",
          "struct Arguments { void* operands[", step_.inputs.size() + step_.outputs.size(),
          "]; int64* fault; int64 words[", step_.numbers.size(),
          "], round; };\nextern \"C\" __global__ __launch_bounds__(", threads,
          ") void run(const Arguments given) {\nconst Count i = blockIdx.x * Count(", threads,
          ") + threadIdx.x;\n");
  int slot = 0;
  for (const Operand& x : step_.inputs) {
    source += cat("const auto* x", slot, " = static_cast<const ", x.layout.dtype,
                  "*>(given.operands[", slot, "]);\n");
    ++slot;
  }
  for (size_t k = 0; k < step_.outputs.size(); ++k)
    source += cat("auto* y", k, " = static_cast<", step_.outputs[k].layout.dtype,
                  "*>(given.operands[", slot++, "]);\n");
  source += body + "}\n";
  if (source.find("complex") != source.npos) source.insert(0, kComplexFunctions);
  step_.numbers.push_back(0);
  step_.blocks = blocks;
  step_.threads = threads;
  step_.flops = flops;
  lowering_.add(std::move(step_));
}

std::string fill(std::string text,
                 std::initializer_list<std::pair<std::string_view, std::string>> values) {
  std::string filled;
  size_t done = 0;
  for (size_t at; (at = text.find('$', done)) != std::string::npos;) {
    const size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at + 1);
    const std::string_view name = std::string_view(text).substr(at + 1, end - at - 1);
    filled += text.substr(done, at - done);
    filled +=
        std::ranges::find(values, name, &std::pair<std::string_view, std::string>::first)->second;
    done = std::min(end, text.size());
  }
  return filled + text.substr(done);
}

}  // namespace alnico::cuda
