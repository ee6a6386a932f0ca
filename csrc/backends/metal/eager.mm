#include "backends/metal/eager.h"

#include "backends/metal/compiled.h"
#include "backends/metal/storage.h"
#include "core/cache.h"
#include "ops/indexing.h"
#include "ops/shape.h"

namespace alnico::metal {
namespace {

// Numbers are feeds, so they are no part of it. Reals among the attributes compare by their bits.
struct Key {
  const Op* op;
  std::vector<Layout> layouts;
  Attrs attrs = {};

  bool operator==(const Key&) const = default;
};

struct Hash {
  size_t operator()(const Key& key) const {
    size_t hash = hash_combine(std::hash<const Op*>()(key.op), key.attrs.hash());
    for (const Layout& layout : key.layouts) hash = hash_numbers(hash, layout.shape);
    return hash;
  }
};

auto& graphs() {
  constexpr size_t kMaxGraphs = 512;
  static auto& cache = *new Cache<Key, std::shared_ptr<const Compiled>, Hash>(kMaxGraphs);
  return cache;
}

void run_graph(const Key& key, FunctionRef<Terms(Lowering&)> build, std::span<const Tensor> inputs,
               std::span<const Tensor> outputs) {
  const auto compile = [&] {
    Lowering lowering({kDevice}, key.layouts.size());
    return std::make_shared<const Compiled>(lowering, build(lowering));
  };
  graphs().get(key, compile)->run(inputs, outputs, true);
}

bool can_hold(DType dtype, const Shape& shape) {
  return refusal(Type{dtype, to_dims(shape)}).empty();
}

// Reads any view into a row-major tensor that starts another buffer.
void gather_view(const Tensor& target, const Tensor& source, const Layout& whole) {
  Layout view = source.layout();
  if (is_feedable(view)) {
    const auto build = [&](Lowering& lowering) { return Terms{lowering.input(0, view)}; };
    return run_graph({&ops::copy, {view}}, build, {&source, 1}, {&target, 1});
  }
  // The offset is a feed, so that a view may move without a new graph.
  const int32_t offset = std::exchange(view.offset, 0);
  const Tensors inputs = {source.with(whole),
                          to_device(Tensor::from_host(DType::int32, {}, &offset), kDevice)};
  const auto build = [&](Lowering& lowering) {
    const Term first = lowering.input(1, inputs[1].layout());
    return Terms{gather(lowering.input(0, whole), 0,
                        first + offsets(lowering.graph(), view.shape, view.strides))};
  };
  run_graph({&ops::copy, {whole, view}}, build, inputs, {&target, 1});
}

// Returns false, having done nothing, if the GPU has no way to.
bool try_on_gpu(const Tensor& given_target, const Tensor& given_source) {
  const Shape order = given_target.layout().memory_order();
  const Tensor target = given_target.with(given_target.layout().permuted(order)),
               source = given_source.with(given_source.layout().permuted(order));
  if (!target.layout().is_contiguous()) return false;  // MPSGraph would leave it unwritten.
  if (source.layout().is_contiguous() && is_aligned(target) && is_aligned(source)) {
    blit(target, source);
    return true;
  }
  if (is_kept_on_cpu(ops::copy) || is_kept_on_cpu(ops::take)) return false;  // It would gather.
  const DType dtype = source.dtype();
  const Layout whole = Layout::contiguous(dtype, {source.storage()->bytes / size_of(dtype)});
  const bool is_direct = target.layout().offset == 0 && target.data() != source.storage()->data;
  if (!can_hold(dtype, whole.shape) || !can_hold(dtype, source.shape()) ||
      !(is_direct || is_aligned(target)))
    return false;
  const Tensor dense =
      is_direct ? target : allocate(Layout::contiguous(dtype, target.shape()), Writer::gpu);
  gather_view(dense, source, whole);
  if (!is_direct) blit(target, dense);
  return true;
}

}  // namespace

Tensors evaluate(const Call& call, const Types& results) {
  Tensors inputs, outputs;
  for (const Type& type : results)
    outputs.push_back(allocate(Layout::contiguous(type.dtype, to_shape(type.shape)), Writer::gpu));
  if (call.op == &ops::copy) {
    copy_elements(outputs[0], call[0].tensor());
    return outputs;
  }
  Key key = {call.op, {}, call.attrs};
  for (const Value& input : call.inputs) {
    const Tensor x = to_device(input.tensor(), kDevice);
    key.layouts.push_back(inputs.emplace_back(is_feedable(x.layout()) ? x : x.clone()).layout());
  }
  const auto build = [&](Lowering& lowering) {
    Terms terms;
    for (const Layout& layout : key.layouts) terms.push_back(lowering.input(terms.size(), layout));
    return lowering.lower(call, terms, results);
  };
  run_graph(key, build, inputs, outputs);
  return outputs;
}

void copy_elements(const Tensor& target, const Tensor& source) {
  if (target.size() == 0 || (!is_host(target) && !is_host(source) && try_on_gpu(target, source)))
    return;
  const Tensor from = is_host(source) ? source : to_read(source);
  const Tensor to = is_host(target) ? target : to_write(target);
  // The host's side may be a map of the other.
  if (to.data() == from.data() && to.layout().has_strides_of(from.layout())) return;
  copy(to, may_overlap(to, from) ? from.clone() : from);
}

void forget_graphs() { graphs().clear(); }

}  // namespace alnico::metal
