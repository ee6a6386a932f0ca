// Fourier transforms by cuFFT.
#include "ops/fourier.h"

#include "backends/cuda/schedule.h"

namespace alnico::cuda {
namespace {

struct Plan {
  Plan(int length, int lines, bool is_double) {
    cufft().cufftCreate(&handle);
    cufft().cufftSetAutoAllocation(handle, false);
    cufft().cufftMakePlan1d(handle, length, is_double ? CUFFT_Z2Z : CUFFT_C2C, lines,
                            &workspace_bytes);
  }
  Plan(const Plan&) = delete;
  ~Plan() { cufft().cufftDestroy.unchecked(handle); }

  int handle;
  size_t workspace_bytes;
};

Operands lower_fourier(Lowering& lowering, Site& site) {
  const Layout& result = site.results[0];
  const int axis = site.attrs["axis"].integer(), length = result.shape[axis],
            lines = result.size() / length;
  const Shape order = with_innermost(axis, result.rank());
  Step step{{lowering.dense(site.inputs[0], order)},
            {lowering.temporary(Layout::dense(result.dtype, result.shape, order))}};
  const Operands results = step.outputs;
  const bool is_double = result.dtype == DType::complex128;
  const int direction = site.attrs["inverse"].flag() ? 1 : -1;  // The sign of the exponent.
  step.work = std::make_shared<LibraryCall>(
      [=, plan = std::shared_ptr<Plan>()](Stream& owner, Handle stream,
                                          std::span<void* const> operands) mutable {
        if (!plan) plan = std::make_shared<Plan>(length, lines, is_double);
        cufft().cufftSetWorkArea(plan->handle, owner.workspace(plan->workspace_bytes));
        cufft().cufftSetStream(plan->handle, stream);
        (is_double ? cufft().cufftExecZ2Z : cufft().cufftExecC2C)(plan->handle, operands[0],
                                                                  operands[1], direction);
      });
  lowering.add(std::move(step));
  return results;
}

const Registration fourier_operations = {
    {ops::dft,
     {.accepts = [](const Call& call) { return !surely_less(INT32_MAX, product(call[0].shape())); },
      .lower = lower_fourier}},
};

}  // namespace
}  // namespace alnico::cuda
