// Running an eager call that has no kernel as one fused program, in place of its parts one by one.
#pragma once

#include "core/function_ref.h"
#include "ir/op.h"

namespace alnico {

// What `expansion(call)` gives. On the CPU, calls that are large or frequent get a cached program,
// whose results have the same bits.
Values run_fused(const Call& call, FunctionRef<Values(const Call&)> expansion);

}  // namespace alnico
