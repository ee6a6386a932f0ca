// Sorting and searching. Half types are widened to float32 first.
#include "ops/sorting.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/sort.h"

namespace alnico::cpu {
namespace {

bool accepts(const Call& call) { return !is_half(call[0].dtype()); }

void run_sort(const Launch& l) {
  sort(l.inputs[0], l.attrs["axis"].integer(), l.attrs["descending"].flag(), l.outputs[0]);
}

void run_argsort(const Launch& l) {
  argsort(l.inputs[0], l.attrs["axis"].integer(), {l.attrs["descending"].flag()}, l.outputs[0]);
}

void run_argtopk(const Launch& l) {
  const bool largest = l.attrs["largest"].flag();
  argsort(l.inputs[0], l.attrs["axis"].integer(), {largest, largest}, l.outputs[0]);
}

void run_searchsorted(const Launch& l) {
  searchsorted(l.inputs[0], l.inputs[1], l.attrs["side"].as<ops::Side>() == ops::Side::right,
               l.outputs[0]);
}

const Registration sorting_operations = {
    {ops::sort, {.accepts = accepts, .run = run_sort}},
    {ops::argsort, {.accepts = accepts, .run = run_argsort}},
    {ops::argtopk, {.accepts = accepts, .run = run_argtopk}},
    {ops::searchsorted, {.accepts = accepts, .run = run_searchsorted}},
};

}  // namespace
}  // namespace alnico::cpu
