// Sorting and searching. MPSGraph misplaces some NaNs, and its top-k is not stable, so everything
// is a rising sort of int32 keys along the last axis.
#include "ops/sorting.h"

#include <bit>

#include "backends/metal/converter.h"

namespace alnico::metal {
namespace {

// Integers in the order of the elements, in which -0 equals 0 and NaN is the largest.
Term keys_of(const Term& x) {
  if (size_of(x.dtype) == 8) return x;
  if (x.dtype == DType::uint32) return bitcast(x, DType::int32) ^ INT32_MIN;
  if (!x.is(kFloat)) return cast(x, DType::int32);
  const Term bits = bitcast(cast(x, DType::float32), DType::int32), size = bits & INT32_MAX;
  return where(is_nan(x), INT32_MAX, where(bits < 0, -size, size));
}

Term order_of(const Term& keys, int axis) {
  const Term lines = transpose(around(keys, axis), {0, 2, 1});
  const Term order = lines.with([lines.graph argSortWithTensor:lines.tensor
                                                          axis:2
                                                    descending:NO
                                                          name:nil]);
  return reshape(transpose(order, {0, 2, 1}), keys.shape);
}

Term sorted_order(const Site& site) {
  const Term keys = keys_of(site[0]);
  return order_of(site.attr("descending").flag() ? where(is_nan(site[0]), INT32_MAX, ~keys) : keys,
                  site.axis());
}

Terms lower_sort(const Site& site) {
  return {gather_along(site[0], site.axis(), sorted_order(site))};
}

Terms lower_argsort(const Site& site) { return {cast(sorted_order(site), DType::int64)}; }

Terms lower_argtopk(const Site& site) {
  const Term keys = keys_of(site[0]);
  const Term order = order_of(site.attr("largest").flag() ? ~keys : keys, site.axis());
  return {cast(slice(order, site.axis(), 0, site.attr("k").integer()), DType::int64)};
}

// A binary search, which decides one bit of the answer at each step.
Terms lower_searchsorted(const Site& site) {
  const Term sorted = keys_of(site[0]), keys = keys_of(site[1]);
  const int64_t size = sorted.size();
  Term count = broadcast(scalar(keys.graph, DType::int32, 0), keys.shape);
  for (int64_t step = std::bit_floor<uint64_t>(size); step > 0; step /= 2) {
    const Term more = minimum(count + step, size), last = gather(sorted, 0, more - 1);
    count = where(site.attr("side").as<ops::Side>() == ops::Side::left ? last < keys : last <= keys,
                  more, count);
  }
  return {cast(count, DType::int64)};
}

std::string_view refuse_wide_keys(const Call& call, const Types&) {
  return size_of(call[0].dtype()) == 8 ? "MPSGraph has sorted 64-bit keys wrongly" : "";
}

const Registration sorting_operations = {
    {ops::sort, {.lower = lower_sort, .takes_halves = true, .refusal = refuse_wide_keys}},
    {ops::argsort, {.lower = lower_argsort, .takes_halves = true, .refusal = refuse_wide_keys}},
    {ops::argtopk, {.lower = lower_argtopk, .takes_halves = true, .refusal = refuse_wide_keys}},
    {ops::searchsorted, {.lower = lower_searchsorted, .takes_halves = true}},
};

}  // namespace
}  // namespace alnico::metal
