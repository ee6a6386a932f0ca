#include "ops/host_call.h"

#include <mutex>

namespace alnico::ops {
namespace {

std::mutex host_functions_mutex;
// Never destroyed, since a function may belong to an interpreter that has ended by then.
auto& host_functions = *new std::vector<HostFunction>;

}  // namespace

int64_t add_host_function(HostFunction function) {
  const std::lock_guard lock(host_functions_mutex);
  host_functions.push_back(std::move(function));
  return std::ssize(host_functions) - 1;
}

HostFunction find_host_function(int64_t number) {
  const std::lock_guard lock(host_functions_mutex);
  return host_functions.at(number);
}

bool stays_on(Device device, const Op& op, const Attrs& attrs) {
  return &op == &host_call && device.kind == Device::Kind::cuda && attrs["takes_cuda"].flag();
}

const Op host_call({
    .name = "host_call",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"function", Attr::Kind::integer}, {"takes_cuda", Attr::Kind::flag, false}},
    .infer =
        [](Call& call) {
          Types types;
          for (const Value& input : call.inputs) types.push_back(input.type());
          return types;
        },
});

}  // namespace alnico::ops
