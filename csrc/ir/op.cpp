#include "ir/op.h"

#include "ir/builder.h"
#include "ir/registry.h"

namespace alnico {
namespace {

auto& registry() {
  static std::unordered_map<std::string_view, const Op*> ops;
  return ops;
}

}  // namespace

DType Call::common_dtype(int first) const {
  std::optional<DType> common;
  for (int i = first; i < inputs.size(); ++i) {
    if (!inputs[i].is_literal())
      common = alnico::promote(common.value_or(inputs[i].dtype()), inputs[i].dtype());
  }
  for (int i = first; i < inputs.size(); ++i) {
    if (inputs[i].is_literal())
      common = promote_literal(common.value_or(DType::bool_), inputs[i].dtype());
  }
  return *common;
}

DType Call::promote(Kinds kinds, int first) {
  DType dtype = common_dtype(first);
  if (is_kind(dtype, kIntegral) && (kinds & kFloat) && !(kinds & kInteger)) dtype = DType::float32;
  require_kind("operands", dtype, kinds);
  for (int i = first; i < inputs.size(); ++i) {
    if (inputs[i].is_literal() || inputs[i].dtype() != dtype) inputs[i] = cast(inputs[i], dtype);
  }
  return dtype;
}

int Call::axis(int rank) {
  const int normalized = normalize_axis(attr("axis").integer(), rank);
  attrs.set("axis", normalized);
  return normalized;
}

Shape Call::axes(int rank) {
  const Shape given = attr("axes").is_none() ? axis_range(0, rank) : attr("axes").integers();
  Shape normalized;
  for (int64_t axis : given) {
    axis = normalize_axis(axis, rank);
    if (normalized.contains(axis))
      fail(ErrorKind::value, "axes ", given, " name axis ", axis, " twice");
    normalized.push_back(axis);
  }
  attrs.set("axes", normalized);
  return normalized;
}

void require_kind(std::string_view what, DType dtype, Kinds kinds) {
  if (!is_kind(dtype, kinds))
    fail(ErrorKind::type, "expected ", what, " of ", kinds, " type, got ", dtype);
}

void require_rank(std::string_view what, const Value& value, int least, int most) {
  if (value.rank() >= least && value.rank() <= most) return;
  const std::string range = least == most      ? cat(least)
                            : most == kMaxRank ? cat("at least ", least)
                                               : cat(least, " to ", most);
  fail(ErrorKind::value, "expected ", what, " of rank ", range, ", got shape ", value.shape());
}

Op::Op(OpRecord record) : OpRecord(std::move(record)) {
  if (is_public) registry().emplace(name, this);
}

Value Op::operator()(Values operands, Attrs attrs) const {
  return std::move(emit({this, std::move(operands), std::move(attrs)})[0]);
}

const AttrSpec& Op::attribute(std::string_view attribute_name) const {
  const auto found = std::ranges::find(attributes, attribute_name, &AttrSpec::name);
  if (found == attributes.end())
    fail(ErrorKind::type, "unexpected argument '", attribute_name, "'");
  return *found;
}

std::vector<const Op*> public_ops() {
  std::vector<const Op*> ops;
  for (const auto& [name, op] : registry()) ops.push_back(op);
  std::ranges::sort(ops, {}, &Op::name);
  return ops;
}

const Op& find_op(std::string_view name) {
  const auto found = registry().find(name);
  if (found == registry().end()) fail(ErrorKind::value, "there is no operation named '", name, "'");
  return *found->second;
}

}  // namespace alnico
