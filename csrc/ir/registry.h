#pragma once

#include "ir/op.h"

namespace alnico {

// All that `find_op` knows, in order of name.
std::vector<const Op*> public_ops();

}  // namespace alnico
