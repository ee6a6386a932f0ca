// What matrix products and attention share.
#pragma once

#include "backends/metal/lowering.h"

namespace alnico::metal {

// Matrices with the given batch axes, as (outer, last of those axes, rows, columns). Where all
// share one matrix, those two sizes stay 1 if `may_share`.
Term batched(const Term& x, Shape batch, bool may_share);

// The product of two real terms, both of rank 2 or both of rank 4.
Term multiply(const Site& site, const Term& a, const Term& b);

// The least inner size for which some GPUs must not multiply.
inline constexpr int64_t kFirstBadDepth = 32767;
// Why this GPU must not multiply matrices of these sizes, or nothing.
std::string_view refuse_sizes(int64_t rows, int64_t depth, int64_t columns);

}  // namespace alnico::metal
