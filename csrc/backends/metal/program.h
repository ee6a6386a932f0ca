#pragma once

#include "ir/backend.h"

namespace alnico::metal {

// One MPSGraphExecutable for a graph of known sizes.
std::unique_ptr<Program> make_program(GraphPtr graph, const CompileOptions& options);

}  // namespace alnico::metal
