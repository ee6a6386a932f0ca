#include "runtime/eager_fusion.h"

#include <atomic>
#include <cstring>

#include "core/cache.h"
#include "core/device_memory.h"
#include "ir/builtin.h"
#include "ir/observer.h"
#include "ir/origin.h"
#include "passes/passes.h"
#include "runtime/devices.h"

namespace alnico {
namespace {

// Compiling takes about as long as unfused work on this many elements, and a small call as long as
// work on the second number.
constexpr int64_t kCompilingElements = 64 << 10, kCallElements = 4 << 10;
constexpr size_t kKeptKinds = 512;

// All that a program depends on: the operands' types and shapes, and the values of literals.
struct CallKind {
  explicit CallKind(const Call& call) : op(call.op), attrs(call.attrs) {
    for (const Value& input : call.inputs) {
      const Tensor& tensor = input.tensor();
      numbers.push_back(static_cast<int64_t>(tensor.dtype()));
      numbers.push_back(input.is_literal() ? -1 : tensor.rank());
      for (int64_t size : tensor.shape()) numbers.push_back(size);
      if (!input.is_literal()) continue;
      int64_t bits[2] = {};
      std::memcpy(bits, tensor.data(), size_of(tensor.dtype()));
      for (int64_t word : bits) numbers.push_back(word);
    }
  }

  bool operator==(const CallKind&) const = default;

  const Op* op;
  Attrs attrs;
  SmallVector<int64_t, 16> numbers;
};

struct HashCallKind {
  size_t operator()(const CallKind& kind) const {
    return hash_numbers(hash_combine(std::hash<const Op*>()(kind.op), kind.attrs.hash()),
                        kind.numbers);
  }
};

struct FusedCall {
  ~FusedCall() { delete program.load(); }

  std::atomic<int64_t> work = 0;  // In elements, so far.
  std::atomic<const Program*> program = nullptr;
};

// A program reads row-major operands. An observer must see each part.
bool suits_program(const Call& call) {
  return !eager_observer() && std::ranges::all_of(call.inputs, [](const Value& input) {
    return input.tensor() && is_host(input.tensor()) && input.tensor().layout().is_contiguous();
  });
}

std::unique_ptr<Program> compile_call(Call call, FunctionRef<Values(const Call&)> expansion) {
  static const Origin& nowhere = *new Origin;  // Later callers share the program.
  const OriginScope origin(nowhere);
  const auto graph = std::make_shared<Graph>();
  const Scope inside(*graph);
  for (Value& input : call.inputs) {
    if (!input.is_literal())
      graph->inputs.push_back((input = graph->placeholder(input.type())).id());
  }
  for (const Value& result : expansion(call)) graph->outputs.push_back(graph->adopt(result).id());
  const Backend& cpu = backend_for(Device());
  return cpu.compile(specialize(*graph, {}, cpu, {}), {});
}

}  // namespace

Values run_fused(const Call& call, FunctionRef<Values(const Call&)> expansion) {
  static auto& kinds = *new Cache<CallKind, std::shared_ptr<FusedCall>, HashCallKind>(kKeptKinds);
  if (!suits_program(call)) return expansion(call);
  const auto fused = kinds.get(CallKind(call), [] { return std::make_shared<FusedCall>(); });

  Tensors operands;
  for (const Value& input : call.inputs) {
    if (!input.is_literal()) operands.push_back(input.tensor());
  }
  if (!fused->program) {
    int64_t work = kCallElements;
    for (const Tensor& operand : operands) work += operand.size();
    if (fused->work + work < kCompilingElements) {
      const Values results = expansion(call);
      fused->work += work + results[0].tensor().size();
      return results;
    }
    std::unique_ptr<Program> program = compile_call(call, expansion);
    // Another thread may have been quicker.
    if (const Program* none = nullptr; fused->program.compare_exchange_strong(none, program.get()))
      static_cast<void>(program.release());
  }
  Values results;
  for (Tensor& result : fused->program.load()->run(operands))
    results.emplace_back(std::move(result));
  return results;
}

}  // namespace alnico
