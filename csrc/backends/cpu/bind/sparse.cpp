#include "ops/sparse.h"

#include <numeric>

#include "backends/cpu/bind/indices.h"
#include "backends/cpu/kernel.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// The entries are sorted by row and otherwise keep their order, so threads share no sum.
template <class T>
void multiply(const T* values, const int64_t* rows, const int64_t* columns, int64_t count,
              const View& x, const View& out) {
  const int64_t height = out.shape[0], width = out.shape[1];
  std::vector<int64_t> ends(height + 1);
  for (int64_t i = 0; i < count; ++i) ++ends[checked_index(rows[i], height) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<std::pair<T, const T*>> terms(count);
  for (int64_t i = 0; i < count; ++i) {
    const T* source = x.data<T>() + checked_index(columns[i], x.shape[0]) * x.strides[0];
    terms[ends[checked_index(rows[i], height)]++] = {values[i], source};
  }

  parallel_for(height, (count / height + 1) * width, [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      T* sums = out.data<T>() + row * width;
      std::fill_n(sums, width, 0);
      for (int64_t i = row > 0 ? ends[row - 1] : 0; i < ends[row]; ++i) {
        const auto [value, source] = terms[i];
        for (int64_t j = 0; j < width; ++j) sums[j] += value * source[j];
      }
    }
  });
}

void run_sparse_matmul(const Launch& launch) {
  const Readable values = Readable::contiguous(launch.inputs[0]),
                 rows = Readable::contiguous(launch.inputs[1]),
                 columns = Readable::contiguous(launch.inputs[2]),
                 x = Readable::rows(launch.inputs[3]);
  const auto run = [&]<class T>(const T* data) {
    multiply(data, rows.data<int64_t>(), columns.data<int64_t>(), values.size(), x,
             launch.outputs[0]);
  };
  x.dtype == DType::float32 ? run(values.data<float>()) : run(values.data<double>());
}

void run_expand_offsets(const Launch& launch) {
  const Readable given = Readable::contiguous(launch.inputs[0]);
  const std::span<const int64_t> offsets(given.data<int64_t>(), given.size());
  const View& out = launch.outputs[0];
  if (offsets.empty() || offsets.front() != 0 || offsets.back() != out.size() ||
      !std::ranges::is_sorted(offsets)) {
    fail(ErrorKind::value, "expected offsets that rise from 0 to the number of entries, ",
         out.size());
  }
  for (size_t i = 0; i + 1 < offsets.size(); ++i)
    std::fill(out.data<int64_t>() + offsets[i], out.data<int64_t>() + offsets[i + 1], i);
}

const Registration sparse_operations = {
    {ops::sparse_matmul,
     {.accepts =
          [](const Call& call) { return is_float32(call) || call[0].dtype() == DType::float64; },
      .run = run_sparse_matmul}},
    {ops::expand_offsets, {.run = run_expand_offsets}},
};

}  // namespace
}  // namespace alnico::cpu
