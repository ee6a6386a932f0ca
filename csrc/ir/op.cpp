#include "ir/op.h"

#include "ir/builder.h"
#include "ir/registry.h"

namespace alnico {
namespace {

struct Registry {
  std::unordered_map<std::string_view, const Op*> by_name;
  // Records register before `main`, where an exception would abort. So lookups report this.
  std::string_view duplicate;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

const auto& ops_by_name() {
  if (!registry().duplicate.empty())
    fail(ErrorKind::runtime, "two operations are named '", registry().duplicate, "'");
  return registry().by_name;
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

const EnumValue& find_enum_value(const AttrSpec& spec, const Attr& given) {
  const bool is_text = given.kind() == Attr::Kind::text;
  const std::string_view name = is_text ? given.text() : given.enumeration().name;
  const bool by_number = !is_text && name.empty();
  for (const EnumValue& value : spec.values) {
    if (by_number ? value == given.enumeration() : value.name == name) return value;
  }
  std::vector<std::string_view> names;
  for (const EnumValue& value : spec.values.first(spec.values.size() - 1))
    names.push_back(value.name);
  fail(ErrorKind::value, "expected '", join(names, "', '"), "' or '", spec.values.back().name,
       "' for '", spec.name, "', got '", name, "'");
}

Op::Op(OpRecord record) : OpRecord(std::move(record)) {
  if (!registry().by_name.emplace(name, this).second) registry().duplicate = name;
  for (AttrSpec& spec : attributes) {
    if (spec.kind == Attr::Kind::enumeration && spec.fallback && !spec.fallback->is_none())
      spec.fallback = find_enum_value(spec, *spec.fallback);
  }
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
  for (const auto& [name, op] : ops_by_name()) {
    if (op->is_public) ops.push_back(op);
  }
  std::ranges::sort(ops, {}, &Op::name);
  return ops;
}

const Op& find_op(std::string_view name) {
  const auto& ops = ops_by_name();
  const auto found = ops.find(name);
  if (found == ops.end() || !found->second->is_public)
    fail(ErrorKind::value, "there is no operation named '", name, "'");
  return *found->second;
}

}  // namespace alnico
