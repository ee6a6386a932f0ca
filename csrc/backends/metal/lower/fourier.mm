#include "ops/fourier.h"

#include "backends/metal/converter.h"

namespace alnico::metal {
namespace {

Terms lower_dft(const Site& site) {
  const Term x = around(site[0], site.axis());
  MPSGraphFFTDescriptor* descriptor = [MPSGraphFFTDescriptor descriptor];
  descriptor.inverse = site.attr("inverse").flag();
  descriptor.scalingMode = MPSGraphFFTScalingModeNone;
  return {x.with([x.graph fastFourierTransformWithTensor:x.tensor
                                                    axes:to_numbers({1})
                                              descriptor:descriptor
                                                    name:nil])};
}

const Registration fourier_operations = {{ops::dft, {.lower = lower_dft}}};

}  // namespace
}  // namespace alnico::metal
