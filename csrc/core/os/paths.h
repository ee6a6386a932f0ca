// What std::filesystem lacks.
#pragma once

#include <string>

namespace alnico::os {

// Swaps two files or folders in one step, so that neither name is ever missing.
void exchange_paths(const std::string& first, const std::string& second);

}  // namespace alnico::os
