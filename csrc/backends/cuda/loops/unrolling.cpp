#include "backends/cuda/loops/unrolling.h"

namespace alnico::cuda {
namespace {

using Register = Loop::Register;
using enum Register::Kind;

// So few terms of a total are quicker side by side in one thread.
constexpr int64_t kMostUnrolledTerms = 4;

}  // namespace

std::optional<Loop> unrolled(const Loop& terms) {
  if (terms.has(row_total) == terms.has(column_total) || terms.has(position)) return {};
  Shape reduced = axis_range(0, terms.row_rank()),
        kept = axis_range(reduced.size(), terms.shape.size());
  if (terms.has(row_total)) std::swap(reduced, kept);
  const Shape lengths = select(terms.shape, reduced);
  const auto is_per_result = [&](const Loop::Store& store) {
    return select(store.access.strides, reduced) == Shape(reduced.size(), 0);
  };
  if (element_count(lengths) > kMostUnrolledTerms ||
      !std::ranges::all_of(terms.stores, is_per_result))
    return {};

  Loop loop(select(terms.shape, kept));
  std::vector<std::vector<int>> copies(element_count(lengths));  // For each term, of each register.
  const auto copy_for = [&](int64_t term, Register r) {
    for (int& operand : r.operands) operand = copies[term][operand];
    if (!r.has_access()) return loop.add(std::move(r));
    for (int i = reduced.size(); i-- > 0; term /= lengths[i])
      r.access.operand.layout.offset += term % lengths[i] * r.access.strides[reduced[i]];
    r.access.strides = select(r.access.strides, kept);
    return loop.add(std::move(r));
  };
  for (const Register& r : terms.registers) {
    if (r.kind != row_total && r.kind != column_total) {
      for (size_t term = 0; term < copies.size(); ++term) copies[term].push_back(copy_for(term, r));
      continue;
    }
    int total = loop.compute(r.dtype, cat(r.code, "::identity<", r.dtype, ">()"), {});
    for (const auto& own : copies)
      total = loop.compute(r.dtype, r.code + "()(a, b)", {total, own[r.operands[0]]});
    for (auto& own : copies) own.push_back(total);
  }
  for (const auto& [source, access] : terms.stores)
    loop.stores.push_back({copies[0][source], {access.operand, select(access.strides, kept)}});
  loop.arrange(axis_range(0, kept.size()));
  return loop;
}

}  // namespace alnico::cuda
