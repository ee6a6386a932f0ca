#pragma once

#include "core/shape.h"
#include "core/threads.h"

namespace alnico::cpu {

// A batch of results, cut into blocks that suit the caches and keep every thread busy. Neighbouring
// blocks have the same rows.
class BlockGrid {
 public:
  struct Size {
    int64_t rows, columns;
  };
  struct Block {
    int64_t member, top, rows, left, right;
  };

  // A block is at most about `most`, and a multiple of `unit`.
  BlockGrid(int64_t batch, int64_t rows, int64_t columns, Size most, Size unit)
      : batch_(batch), whole_{rows, columns} {
    const auto part = [](int64_t total, int64_t parts, int64_t multiple) {
      return round_up(ceil_div(total, parts), multiple);
    };
    const int64_t threads = available_threads();
    int64_t down = ceil_div(rows, most.rows), across = ceil_div(columns, most.columns);
    const auto is_uneven = [&] {
      const int64_t blocks = batch * down * across;
      return blocks % threads != 0 && blocks < kEnoughPerThread * threads;
    };
    // Each block reads its rows and its columns, so the longer side is cut.
    while (is_uneven()) {
      const bool has_rows = rows / down > unit.rows, has_columns = columns / across > unit.columns;
      if (!has_rows && !has_columns) break;
      ++(!has_columns || (has_rows && rows / down >= columns / across) ? down : across);
    }
    block_ = {part(rows, down, unit.rows), part(columns, across, unit.columns)};
    counts_ = {ceil_div(rows, block_.rows), ceil_div(columns, block_.columns)};
  }

  int64_t count() const { return batch_ * counts_.rows * counts_.columns; }
  int64_t height() const { return block_.rows; }
  int64_t area() const { return block_.rows * block_.columns; }

  Block operator[](int64_t index) const {
    const int64_t strip = index / counts_.columns, top = strip % counts_.rows * block_.rows;
    const int64_t left = index % counts_.columns * block_.columns;
    return {strip / counts_.rows, top, std::min(block_.rows, whole_.rows - top), left,
            std::min(left + block_.columns, whole_.columns)};
  }

 private:
  static constexpr int64_t kEnoughPerThread = 8;  // Then one more or less matters little.

  int64_t batch_;
  Size whole_, block_, counts_;
};

}  // namespace alnico::cpu
