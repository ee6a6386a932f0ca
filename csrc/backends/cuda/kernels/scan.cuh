// Running totals. A line is cut into parts, and `lanes` threads share each part.
#pragma once

#include "combine.cuh"
#include "geometry.cuh"

struct ScanShape {
  Count tasks;  // The parts of all lines.
  Count parts;  // Of one line.
  int lanes;
  Index terms_per_lane, length;
};

// One thread's run of adjacent terms, with the totals of the lanes before it.
template <class Combine, class Total, class T>
class LaneScan {
 public:
  template <class Locator>
  LaneScan(Line<const T> x, const ScanShape& shape, Locator locate, Total* shared_totals)
      : totals_(shared_totals) {
    lane = threadIdx.x & (shape.lanes - 1);
    task = thread_index() / shape.lanes;
    part = task % shape.parts;
    first = (part * shape.lanes + lane) * shape.terms_per_lane;
    end = task < shape.tasks ? min(first + shape.terms_per_lane, shape.length) : 0;
    at = locate(task / shape.parts);
    x_ = x + at[0];
    if (shape.lanes == 1) return;

    // Each lane combines its own terms.
    for (Index k = first; k < end; ++k) total = k == first ? term(k) : joined(total, term(k));
    // Each round doubles the number of lanes that a total covers.
    totals_[threadIdx.x] = total;
    __syncthreads();
    for (int gap = 1; gap < shape.lanes; gap *= 2) {
      if (lane >= gap) total = joined(totals_[threadIdx.x - gap], total);
      __syncthreads();
      totals_[threadIdx.x] = total;
      __syncthreads();
    }
  }

  // Of equal extremes the later is kept, as on the CPU.
  static Total joined(Total earlier, Total later) { return Combine()(later, earlier); }
  Total term(Index k) const { return convert<Total>(x_[k]); }
  Total total_before() const { return totals_[threadIdx.x - 1]; }

  int lane;
  Count task, part;
  Index first, end;
  Offsets<2> at;
  Total total = {};  // Of the part, up to the end of this lane's terms.

 private:
  Line<const T> x_;
  Total* totals_;
};

// Writes the total of each part, as a matrix of lines and parts.
template <class Combine, class Total, class T, class Locator>
void scan_totals(Line<const T> x, Total* out, ScanShape shape, Locator locate) {
  __shared__ Total totals[kBlockThreads];
  const LaneScan<Combine, Total, T> own(x, shape, locate, totals);
  const bool ends_part = own.lane == shape.lanes - 1 || own.end == shape.length;
  if (own.first < own.end && ends_part) out[own.task] = own.total;
}

// `carries` is the scan of that matrix, or null if lines have one part.
template <class Combine, class Total, class T, class Locator>
void scan(Line<const T> x, Line<T> out, const Total* carries, ScanShape shape, Locator locate) {
  __shared__ Total totals[kBlockThreads];
  const LaneScan<Combine, Total, T> own(x, shape, locate, totals);
  if (own.first >= own.end) return;
  Total total = own.lane > 0 ? own.total_before() : Total{};
  if (own.part > 0) {
    const Total carry = carries[own.task - 1];
    total = own.lane > 0 ? own.joined(carry, total) : carry;
  }
  out = out + own.at[1];
  const auto result = [&](Index k) {
    total = k == 0 ? own.term(k) : own.joined(total, own.term(k));
    return convert<T>(total);
  };
  // Lanes that wrote single elements would each touch another sector every time.
  constexpr int N = sizeof(T) < 16 ? 16 / sizeof(T) : 1;
  Index k = own.first;
  for (; out.step == 1 && k + N <= own.end && reinterpret_cast<uint64>(&out[k]) % 16 == 0; k += N) {
    Pack<T, N> results;
#pragma unroll
    for (int i = 0; i < N; ++i) results.at[i] = result(k + i);
    store(&out[k], results);
  }
  for (; k < own.end; ++k) out[k] = result(k);
}
