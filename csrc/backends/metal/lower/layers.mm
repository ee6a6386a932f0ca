// Softmax, normalisation and recurrent layers.
#include "backends/metal/converter.h"
#include "ops/activation.h"
#include "ops/normalization.h"
#include "ops/recurrent.h"

namespace alnico::metal {
namespace {

Terms lower_softmax(const Site& site) {
  const Term x = around(site[0], site.axis());
  return {x.with([x.graph softMaxWithTensor:x.tensor axis:1 name:nil])};
}

Term normalize(const Site& site, const Term& x, MPSGraphTensor* mean, MPSGraphTensor* variance,
               MPSGraphTensor* weight = nil, MPSGraphTensor* bias = nil) {
  return x.with([x.graph normalizationWithTensor:x.tensor
                                      meanTensor:mean
                                  varianceTensor:variance
                                     gammaTensor:weight
                                      betaTensor:bias
                                         epsilon:site.attr("eps").real()
                                            name:nil]);
}

Terms lower_layer_norm(const Site& site) {
  const Term rows =
      reshape(site[0], around(site[0].shape, site.axis(), site[0].rank()).slice(0, 2));
  const Term x = rows - slice(rows, 1, 0, 1);  // So that the mean of a constant row is exact.
  MPSGraphTensor* mean = [x.graph meanOfTensor:x.tensor axes:to_numbers({1}) name:nil];
  MPSGraphTensor* variance = [x.graph varianceOfTensor:x.tensor
                                            meanTensor:mean
                                                  axes:to_numbers({1})
                                                  name:nil];
  Term y = reshape(normalize(site, x, mean, variance), site[0].shape);
  if (site.inputs.size() > 1) y = y * site[1];
  return {site.inputs.size() > 2 ? y + site[2] : y};
}

Terms lower_batch_norm(const Site& site) {
  const auto channels = [&](int i) -> MPSGraphTensor* {
    return i < site.inputs.size() ? reshape(site[i], {1, site[i].size(), 1}).tensor : nil;
  };
  return {normalize(site, around(site[0], 1), channels(1), channels(2), channels(3), channels(4))};
}

// MPSGraph does not define its hard sigmoid, or where a mask or a peephole applies.
bool accepts_steps(const Call& call) {
  return call.inputs.size() == call.op->inputs.least &&
         !ops::CellOptions(*call.op, call.attrs).activations.contains(Activation::hardsigmoid);
}

MPSGraphRNNActivation to_mps(Activation activation) {
  constexpr MPSGraphRNNActivation kAll[] = {MPSGraphRNNActivationNone, MPSGraphRNNActivationRelu,
                                            MPSGraphRNNActivationTanh,
                                            MPSGraphRNNActivationSigmoid};
  return kAll[static_cast<int>(activation)];
}

NSArray<MPSGraphTensor*>* run_cells(const Site& site, const ops::CellOptions& options,
                                    const Term& z, const Term& weight) {
  const auto activation = [&](int i) { return to_mps(options.activations[i]); };
  if (site.call.op == &ops::rnn_steps) {
    MPSGraphSingleGateRNNDescriptor* descriptor = [MPSGraphSingleGateRNNDescriptor descriptor];
    descriptor.activation = activation(0);
    return [z.graph singleGateRNNWithSourceTensor:z.tensor
                                  recurrentWeight:weight.tensor
                                        initState:site[2].tensor
                                       descriptor:descriptor
                                             name:nil];
  }
  MPSGraphLSTMDescriptor* descriptor = [MPSGraphLSTMDescriptor descriptor];
  descriptor.inputGateActivation = activation(0);
  descriptor.forgetGateActivation = activation(1);
  descriptor.cellGateActivation = activation(2);
  descriptor.outputGateActivation = activation(3);
  descriptor.activation = activation(4);
  descriptor.produceCell = YES;
  return [z.graph LSTMWithSourceTensor:z.tensor
                       recurrentWeight:weight.tensor
                             initState:site[2].tensor
                              initCell:site[3].tensor
                            descriptor:descriptor
                                  name:nil];
}

// Gates and steps are put in MPSGraph's default order here, so that its options play no part.
Terms lower_steps(const Site& site) {
  const ops::CellOptions options(*site.call.op, site.call.attrs);
  const int64_t steps = site[0].shape[0], units = site[1].shape[1];
  const auto by_gate = [&](const Term& x, int axis) {
    if (std::ranges::is_sorted(options.places)) return x;
    Terms gates;
    for (int64_t place : options.places) gates.push_back(slice(x, axis, place * units, units));
    return concat(gates, axis);
  };
  const auto in_time = [&](const Term& x) {
    return options.reverse ? slice(x, 0, steps - 1, steps, -1) : x;
  };
  Terms last, all;
  for (MPSGraphTensor* tensor in run_cells(site, options, in_time(by_gate(site[0], 2)),
                                           by_gate(site[1], 0))) {
    const Term states = site.results.back().with(tensor);
    last.push_back(slice(states, 0, steps - 1, 1));
    all.push_back(in_time(states));
  }
  last.append(all);
  return last;
}

// A GRU is decomposed, since Apple's two accounts of `flipZ` contradict each other.
const Registration layers_operations = {
    {ops::softmax, {.lower = lower_softmax}},
    {ops::layer_norm, {.lower = lower_layer_norm}},
    {ops::batch_norm, {.lower = lower_batch_norm}},
    {ops::rnn_steps, {.lower = lower_steps, .accepts = accepts_steps}},
    {ops::lstm_steps, {.lower = lower_steps, .accepts = accepts_steps}},
};

}  // namespace
}  // namespace alnico::metal
