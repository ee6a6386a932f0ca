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

const Op host_call({
    .name = "host_call",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"function", Attr::Kind::integer}},
    .infer =
        [](Call& call) {
          Types types;
          for (const Value& input : call.inputs) types.push_back(input.type());
          return types;
        },
});

}  // namespace alnico::ops
