#pragma once

#include "ir/backend.h"

namespace alnico::cpu {

const Backend& backend();

}  // namespace alnico::cpu
