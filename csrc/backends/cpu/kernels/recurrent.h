// Recurrent layers in float32. The operands and results are those of ops/recurrent.h.
#pragma once

#include <span>

#include "core/cell_settings.h"
#include "core/tensor.h"

namespace alnico::cpu {

void rnn(const CellSettings& cell, std::span<const View> inputs, std::span<const View> outputs);
void lstm(const CellSettings& cell, std::span<const View> inputs, std::span<const View> outputs);
void gru(const CellSettings& cell, std::span<const View> inputs, std::span<const View> outputs,
         bool resets_after, bool flips);

}  // namespace alnico::cpu
