#include "backends/metal/lowering.h"

#include "ir/builtin.h"
#include "ops/shape.h"

namespace alnico::metal {
namespace {

// The distinct elements, with the axes in the order of memory.
std::pair<Layout, Shape> as_stored(const Layout& layout) {
  const Layout distinct = layout.without_repeats();
  const Shape order = distinct.memory_order();
  return {distinct.permuted(order), order};
}

}  // namespace

MPSShape* Slot::mps_shape() const {
  Shape sizes = shape;
  if (is_nibbles) sizes.back() *= 2;
  return to_mps(sizes);
}

MPSDataType Slot::mps_type() const {
#if ALNICO_HAS_SDK(15)
  if (@available(macOS 15.0, *)) {
    if (is_nibbles) return MPSDataTypeUInt4;
  }
#endif
  return to_mps(dtype);
}

bool is_feedable(const Layout& layout) {
  return layout.size() == 0 || (layout.offset == 0 && as_stored(layout).first.is_contiguous());
}

Lowering::Lowering(const CompileOptions& options, int input_count, bool is_for_package)
    : graph_([[MPSGraph new] autorelease]),
      options_(options),
      input_count_(input_count),
      is_for_package_(is_for_package) {}

MPSGraphTensor* Lowering::add_feed(const Slot& slot) {
  MPSGraphTensor* placeholder = [graph_ placeholderWithShape:slot.mps_shape()
                                                    dataType:slot.mps_type()
                                                        name:nil];
  return feeds_.emplace_back(placeholder, slot).first;
}

Term Lowering::input(int position, const Layout& layout) {
  const Term term = {graph_, nil, layout.dtype, layout.shape};
  if (layout.size() == 0) return term;
  const auto [stored, order] = as_stored(layout);
  MPSGraphTensor* placeholder = add_feed({position, layout.dtype, stored.shape});
  return broadcast(transpose(term.with(placeholder, stored.shape), ops::inverse_order(order)),
                   layout.shape);
}

MPSGraphTensor* Lowering::as_nibbles(const Term& bytes) {
  const auto feed = std::ranges::find(feeds_, bytes.tensor, &decltype(feeds_)::value_type::first);
  if (feed == feeds_.end() || is_in_block_) return nil;
  return add_feed({feed->second.position, bytes.dtype, bytes.shape, true});
}

Term Lowering::weight(const Tensor& tensor) {
  if (tensor.size() == 0) return {graph_, nil, tensor.dtype(), tensor.shape()};
  if (is_for_package_ || is_in_block_ || tensor.device() != kDevice)
    return constant(graph_, to_host(tensor));
  const int position = input_count_ + weights_.size();
  weights_.push_back(is_feedable(tensor.layout()) ? tensor : tensor.clone());
  return input(position, weights_.back().layout());
}

Terms Lowering::lower(const Call& call, Terms inputs, const Types& results) {
  Site site = {*this, call, std::move(inputs), {}};
  for (const Type& type : results)
    site.results.push_back({graph_, nil, type.dtype, to_shape(type.shape)});
  if (std::ranges::all_of(site.results, [](const Term& x) { return x.size() == 0; }))
    return site.results;
  const Converter* converter = find_converter(*call.op);
  if (!converter && !call.op->view) fail(ErrorKind::runtime, "MPSGraph has no ", call.op->name);
  Terms terms = converter ? converter->lower(site) : site.inputs;  // The other views only reshape.
  for (int i = 0; i < terms.size(); ++i) {
    if (terms[i].dtype != results[i].dtype)
      fail(ErrorKind::runtime, "MPSGraph would give ", terms[i].dtype, " for ", results[i]);
    terms[i] = reshape(terms[i], site.results[i].shape);
  }
  return terms;
}

Terms Lowering::lower_nodes(const Graph& source, const std::vector<ValueId>& wanted,
                            FunctionRef<Term(int)> argument) {
  const std::vector<int> uses = source.use_counts(wanted, [](ValueId) { return false; });
  std::vector<Term> terms(source.value_count());
  for (size_t i = 0; i < source.inputs.size(); ++i) {
    if (uses[source.inputs[i]] > 0) terms[source.inputs[i]] = argument(i);
  }
  for (const Node& node : source.nodes()) {
    if (!is_live(node, uses) || node.is(ops::placeholder)) continue;
    Terms inputs;
    Types types;
    for (ValueId value : node.inputs) inputs.push_back(terms[value]);
    for (ValueId value : node.results) types.push_back(source.type(value));
    const Tensor* tensor = source.constant(node.result());
    const Terms results = tensor ? Terms{weight(*tensor)} : lower(source.call(node), inputs, types);
    for (int i = 0; i < results.size(); ++i) terms[node.results[i]] = results[i];
  }
  Terms outputs;
  for (ValueId value : wanted) outputs.push_back(terms[value]);
  return outputs;
}

Terms Lowering::lower(const Graph& source, const std::vector<ValueId>& wanted) {
  return lower_nodes(source, wanted, [&](int position) {
    const Type& type = source.type(source.inputs[position]);
    return input(position, Layout::contiguous(type.dtype, to_shape(type.shape)));
  });
}

Terms Lowering::lower_region(const Graph& body, const Terms& arguments) {
  const bool outer = std::exchange(is_in_block_, true);  // A block has no placeholders.
  const Terms outputs = lower_nodes(body, body.outputs, [&](int i) { return arguments[i]; });
  is_in_block_ = outer;
  return outputs;
}

Term Lowering::fault() {
  constexpr int64_t kNone[] = {0, -1};
  return has_fault() ? fault_ : constant(graph_, Tensor::from_host(DType::int64, {2}, kNone));
}

Term Lowering::checked(const Term& indices, int64_t size) {
  const Term all = reshape(indices, {indices.size()}), before = fault();
  const Term least = reduce(Reduce::min, all, 0), most = reduce(Reduce::max, all, 0);
  const Term found = concat(
      {where(most >= size, most, least), reshape(scalar(graph_, DType::int64, size), {1})}, 0);
  fault_ = where(((most >= size) | (least < -size)) & (slice(before, 0, 1, 1) < 0), found, before);
  return maximum(minimum(where(indices < 0, indices + size, indices), size - 1), 0);
}

}  // namespace alnico::metal
