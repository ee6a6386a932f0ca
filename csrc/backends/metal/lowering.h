// Building one MPSGraph.
#pragma once

#include "backends/metal/slice_write.h"

namespace alnico::metal {

// A row-major tensor that an executable takes or gives.
struct Slot {
  // The result that holds an index which was out of range, and the size of its axis, or else -1.
  static constexpr int kFault = -1;

  int position;  // Among the caller's tensors.
  DType dtype;
  Shape shape;
  bool is_nibbles = false;  // Whether MPSGraph sees each byte as two 4-bit integers, low first.

  MPSShape* mps_shape() const;
  MPSDataType mps_type() const;
  bool operator==(const Slot&) const = default;
};

// Whether a buffer can be fed for this view. A feed has no offset and no strides, so the graph
// transposes and broadcasts, and anything else must be copied first.
bool is_feedable(const Layout& layout);

// It must not outlive the autorelease pool in which it was made.
class Lowering {
 public:
  // Weights that are on the device are feeds after the inputs, so that all executables share one
  // copy. But a package holds its own, and keeps to the operations of macOS 14.
  Lowering(const CompileOptions& options, int input_count, bool is_for_package = false);

  MPSGraph* graph() const { return graph_; }
  const CompileOptions& options() const { return options_; }
  bool is_for_package() const { return is_for_package_; }

  Term input(int position, const Layout& layout);
  // A second feed of the same bytes, as nibbles. It is nil unless they are a feed as they stand.
  MPSGraphTensor* as_nibbles(const Term& bytes);
  Terms lower(const Call& call, Terms inputs, const Types& results);
  // The values `wanted` of a graph whose inputs are those of the executable.
  Terms lower(const Graph& source, const std::vector<ValueId>& wanted);
  // The outputs of the body of a branch.
  Terms lower_region(const Graph& body, const Terms& arguments);

  // Indices as positions from the start of an axis. MPSGraph passes over one that is out of range,
  // so it is noted in the fault, and replaced.
  Term checked(const Term& indices, int64_t size);
  Term fault();
  void set_fault(Term fault) { fault_ = std::move(fault); }
  bool has_fault() const { return fault_.tensor != nil; }

  // Remembers how a term was written, so that a reader of part of it can skip the rest.
  void note_update(const Term& result, const UpdatedTerm& updated) {
    updates_.emplace(result.tensor, updated);
  }
  const UpdatedTerm* find_update(const Term& term) const {
    const auto found = updates_.find(term.tensor);
    return found == updates_.end() ? nullptr : &found->second;
  }

  const std::vector<std::pair<MPSGraphTensor*, Slot>>& feeds() const { return feeds_; }
  const Tensors& weights() const { return weights_; }

 private:
  MPSGraphTensor* add_feed(const Slot& slot);
  Term weight(const Tensor& tensor);
  Terms lower_nodes(const Graph& source, const std::vector<ValueId>& wanted,
                    FunctionRef<Term(int input)> argument);

  MPSGraph* graph_;
  CompileOptions options_;
  int input_count_;
  bool is_for_package_, is_in_block_ = false;
  Term fault_;
  std::vector<std::pair<MPSGraphTensor*, Slot>> feeds_;
  Tensors weights_;
  std::map<MPSGraphTensor*, UpdatedTerm> updates_;
};

}  // namespace alnico::metal
