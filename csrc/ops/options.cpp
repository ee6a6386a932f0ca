#include "ops/options.h"

#include "ops/arrange.h"

namespace alnico::ops {
namespace {

std::string spatial_letters(int count) { return std::string("tdhw").substr(4 - count); }

}  // namespace

Dims per_axis(const Attrs& attrs, std::string_view name, int count, int64_t least) {
  Dims values = attrs[name].dims();
  if (values.size() == 1) values.resize(count, Dim(values[0]));
  if (values.size() != count ||
      std::ranges::any_of(values, [&](const Dim& value) { return surely_less(value, least); })) {
    fail(ErrorKind::value, "expected '", name, "' of at least ", least, " for ", count,
         " axes, got ", attrs[name].dims());
  }
  return values;
}

void require_shape(std::string_view what, const Value& value, const Dims& shape) {
  if (shapes_differ(value.shape(), shape))
    fail(ErrorKind::value, "expected ", what, " of shape ", shape, ", got ", value.shape());
}

std::optional<double> number(const Value& value) {
  if (!value.is_literal() || !value.tensor()) return {};
  return value.tensor().item();
}

NamedLayout::NamedLayout(const Attrs& attrs, std::string_view name, std::string standard,
                         std::string_view optional)
    : name_(attrs[name].is_none() ? standard : attrs[name].text()) {
  bool fits = true;
  for (size_t i = 0; i < standard.size(); ++i) {
    if (name_.find(standard[i]) != name_.npos) continue;
    fits &= optional.find(standard[i]) != optional.npos;
    absent_.push_back(i);
  }
  if (!fits || name_.size() + absent_.size() != standard.size()) {
    fail(ErrorKind::value, "expected the letters of '", standard, "' in some order for '", name,
         "', got '", name_, "'");
  }
  for (char letter : name_) axes_.push_back(standard.find(letter));
}

Value NamedLayout::to_standard(std::string_view what, const Value& x) const {
  if (x.rank() != axes_.size()) {
    fail(ErrorKind::value, "expected ", what, " of rank ", axes_.size(), " (", name_,
         "), got shape ", x.shape());
  }
  Shape order = absent_;
  order.append(axes_);
  const Value whole = absent_.empty() ? x : with_axes(x, axis_range(0, absent_.size()));
  return in_order(whole, inverse_order(order));
}

Value NamedLayout::from_standard(const Value& x) const {
  // An axis that was left out may have grown, as the channels of a convolution do.
  for (int64_t axis : absent_) {
    if (surely_differ(x.size(axis), 1))
      fail(ErrorKind::value, "a result of shape ", x.shape(), " has no layout '", name_, "'");
  }
  Shape order = absent_;
  order.append(axes_);
  const Value result = in_order(x, order);
  return absent_.empty() ? result : with_shape(result, select(x.shape(), axes_));
}

NamedLayout data_layout(const Attrs& attrs, int spatial_axes) {
  return {attrs, "layout", "nc" + spatial_letters(spatial_axes), "nc"};
}

NamedLayout weight_layout(const Attrs& attrs, int spatial_axes, std::string_view leading) {
  return {attrs, "weight_layout", cat(leading, spatial_letters(spatial_axes)), leading};
}

}  // namespace alnico::ops
