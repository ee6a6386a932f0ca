#pragma once

#include "ir/backend.h"

namespace alnico::cpu {

std::unique_ptr<Program> compile_program(GraphPtr graph, bool fuse);

}  // namespace alnico::cpu
