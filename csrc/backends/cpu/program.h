#pragma once

#include "ir/backend.h"

namespace alnico::cpu {

std::unique_ptr<Program> compile_program(GraphPtr graph, const CompileOptions& options);

}  // namespace alnico::cpu
