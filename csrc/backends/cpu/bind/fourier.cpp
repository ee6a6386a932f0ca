#include "ops/fourier.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/fourier.h"

namespace alnico::cpu {
namespace {

void run_dft(const Launch& l) {
  dft(l.inputs[0], l.attrs["axis"].integer(), l.attrs["inverse"].flag(), l.outputs[0]);
}

const Registration fourier_operations = {
    {ops::dft, {.run = run_dft}},
    {ops::real_dft, {.run = run_dft}},
    {ops::hermitian_dft, {.run = run_dft}},
};

}  // namespace
}  // namespace alnico::cpu
