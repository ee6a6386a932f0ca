#include "ops/subscript.h"

#include "ir/builder.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"

namespace alnico::ops {
namespace {

template <class Kind>
bool is(const Subscript& entry) {
  return std::holds_alternative<Kind>(entry);
}

bool is_mask(const Value& array) { return array.dtype() == DType::bool_; }

int axes_consumed(const Subscript& entry) {
  if (const Value* array = std::get_if<Value>(&entry)) return is_mask(*array) ? array->rank() : 1;
  return is<Dim>(entry) || is<Slice>(entry);
}

// The number of axes that an ellipsis stands for.
int axes_skipped(const Value& x, std::span<const Subscript> key) {
  if (std::ranges::count_if(key, is<Ellipsis>) > 1)
    fail(ErrorKind::index, "a key may hold only one '...'");
  int consumed = 0;
  for (const Subscript& entry : key) consumed += axes_consumed(entry);
  if (consumed > x.rank())
    fail(ErrorKind::index, "a key for ", consumed, " axes does not fit shape ", x.shape());
  return x.rank() - consumed;
}

// Beside arrays, integers count as arrays.
bool arrays_are_adjacent(std::span<const Subscript> key) {
  int runs = 0;
  const auto counts = [&](size_t i) { return is<Value>(key[i]) || is<Dim>(key[i]); };
  for (size_t i = 0; i < key.size(); ++i) runs += counts(i) && (i == 0 || !counts(i - 1));
  return runs == 1;
}

// A key of known integers and slices alone, on an eager tensor, needs no operations. Nothing for
// any other key, or for one that those would refuse.
std::optional<Layout> plain_view(const Value& x, std::span<const Subscript> key) {
  if (!x.tensor() || x.is_literal() || current_scope()) return {};
  Layout layout = x.tensor().layout();
  int axis = 0;
  for (const Subscript& entry : key) {
    if (const Dim* index = std::get_if<Dim>(&entry); index && index->known()) {
      const int64_t size = layout.shape[axis], at = index->value();
      if (at < -size || at >= size) return {};
      layout = layout.sliced(axis, at < 0 ? at + size : at, 1);
      layout.shape.erase(axis);
      layout.strides.erase(axis);
    } else if (const Slice* range = std::get_if<Slice>(&entry); range && range->step.is_none()) {
      const int64_t size = layout.shape[axis];
      const auto bound = [&](const Attr& given, int64_t fallback) {
        const int64_t at = given.is_none() ? fallback : given.integer();
        return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
      };
      const int64_t start = bound(range->start, 0);
      layout = layout.sliced(axis++, start, std::max<int64_t>(bound(range->stop, size) - start, 0));
    } else {
      return {};
    }
  }
  return layout;
}

// `shape` with `count` axes from `axis` on replaced by others.
Dims spliced(const Dims& shape, int axis, int count, const Dims& others) {
  Dims result = shape.slice(0, axis);
  result.append(others);
  result.append(shape.slice(axis + count, shape.size()));
  return result;
}

}  // namespace

Selection::Selection(const Value& x, std::span<const Subscript> key) : view_(x) {
  const int skipped = axes_skipped(x, key);
  if (const auto layout = plain_view(x, key)) {
    view_ = x.tensor().with(*layout);
    return;
  }
  int axis = 0;
  for (const Subscript& entry : key) {
    if (const Dim* index = std::get_if<Dim>(&entry)) {
      view_ = pick({view_}, {{"axis", axis}, {"index", *index}});
    } else if (const Slice* range = std::get_if<Slice>(&entry)) {
      if (!range->start.is_none() || !range->stop.is_none() || !range->step.is_none()) {
        view_ = slice({view_}, {{"axis", axis},
                                {"start", range->start},
                                {"stop", range->stop},
                                {"step", range->step}});
      }
      ++axis;
    } else if (is<NewAxis>(entry)) {
      view_ = expand_dims({view_}, {{"axes", axis++}});
    } else if (is<Ellipsis>(entry)) {
      axis += skipped;
    } else {
      add_array(std::get<Value>(entry), axis);
      axis += arrays_.back().rank;
    }
  }
  if (!has_arrays()) return;
  if (arrays_are_adjacent(key)) axis_ = arrays_[0].axis;
  for (const Array& array : arrays_)
    consumed_.append(axis_range(array.axis, array.axis + array.rank));
  for (int i = 0; i < view_.rank(); ++i) {
    if (!consumed_.contains(i)) order_.push_back(i);
  }
  for (int i = 0; i < consumed_.size(); ++i) order_.insert(axis_ + i, consumed_[i]);
}

void Selection::add_array(Value array, int axis) {
  if (!is_kind(array.dtype(), kIntegral)) {
    fail(ErrorKind::index, "expected indices of bool or integer type, got ", array.dtype());
  }
  if (!is_mask(array)) return arrays_.push_back({std::move(array), axis, 1});
  if (array.rank() == 0) {  // It keeps or drops a new axis.
    view_ = expand_dims({view_}, {{"axes", axis}});
    array = flatten(array);
  }
  Dims covered = view_.shape().slice(axis, axis + array.rank());
  for (int i = 0; i < covered.size(); ++i) {
    if (array.size(i) == 0) covered[i] = 0;  // An empty axis of a mask fits any.
  }
  if (shapes_differ(array.shape(), covered)) {
    fail(ErrorKind::index, "a mask of shape ", array.shape(), " does not fit axes of sizes ",
         covered);
  }
  if (array.shape() != covered) array = with_shape(array, covered);  // Checked later.
  arrays_.push_back({array, axis, array.rank()});
}

Value Selection::merged() const {
  const Value permuted =
      std::ranges::is_sorted(order_) ? view_ : permute_dims({view_}, {{"axes", order_}});
  if (consumed_.size() == 1) return permuted;
  const Dim size = product(select(view_.shape(), consumed_));
  return with_shape(permuted, spliced(permuted.shape(), axis_, consumed_.size(), {size}));
}

Value Selection::positions() const {
  Value total;
  for (const auto& [array, axis, rank] : arrays_) {
    const Dim size = product(view_.shape().slice(axis, axis + rank));
    const Value own = is_mask(array)        ? nonzero({flatten(array)})
                      : arrays_.size() == 1 ? array
                                            : wrap_indices({array}, {{"size", size}});
    try {
      total = total ? total * size + own : own;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::value) throw;
      fail(ErrorKind::index, "indices of shapes ", total.shape(), " and ", own.shape(),
           " do not broadcast");
    }
  }
  return total;
}

Value Selection::read() const {
  if (!has_arrays()) return view_;
  return take({merged(), positions()}, {{"axis", axis_}});
}

Selection::Write Selection::write(const Value& values, Reduce reduce) const {
  const auto& [array, axis, rank] = arrays_[0];
  // One value under one mask needs no positions, so a graph stays in one piece.
  const bool is_lone_mask = arrays_.size() == 1 && is_mask(array) && !array.shape().contains(0);
  if (is_lone_mask && values.rank() == 0 && reduce == Reduce::none) {
    const Value mask = expand_dims({array}, {{"axes", axis_range(rank, view_.rank() - axis)}});
    return {{&where, {mask, conform(values, {view_.dtype(), {}}), view_}}, view_};
  }
  const Value target = merged(), selected = positions(), listed = flatten(selected);
  const Value spread =
      conform(values, {target.dtype(), spliced(target.shape(), axis_, 1, selected.shape())});
  const Value slices = with_shape(spread, spliced(target.shape(), axis_, 1, listed.shape()));
  return {scatter_slices(target, listed, slices, {{"axis", axis_}, {"reduce", reduce}}), target};
}

Value Selection::after(const Write& write) const {
  const Value result = emit(write.call)[0];
  if (write.call.op == &where) return result;
  const Value permuted = with_shape(result, select(view_.shape(), order_));
  return permute_dims({permuted}, {{"axes", inverse_order(order_)}});
}

const Op index_put({
    .name = "index_put",
    .inputs = {3, Op::kAnyCount},
    .attributes = {{"accumulate", Attr::Kind::flag, false}},
    .decompose = [](const Call& call) -> Values {
      const std::vector<Subscript> key(call.inputs.begin() + 2, call.inputs.end());
      const Selection selection(call[0], key);
      const Value result = selection.after(
          selection.write(call[1], call.attr("accumulate").flag() ? Reduce::sum : Reduce::none));
      return {with_shape(result, call[0].shape())};
    },
    .is_public = true,
});

}  // namespace alnico::ops
