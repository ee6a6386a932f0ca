// Reading and checking the options that callers compile with.
#pragma once

#include "ir/backend.h"

namespace alnico {

// Fails if an option is out of range, or the device is not usable.
const CompileOptions& validated(const CompileOptions& options);
// Read "exact" or "fast", and "performance" or "efficiency".
Precision parse_precision(std::string_view name);
std::string to_string(Precision precision);
bool is_efficiency(std::string_view profile);

}  // namespace alnico
