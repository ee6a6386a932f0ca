// The operation record: all that the rest of alnico knows about an operation.
#pragma once

#include <optional>
#include <span>

#include "ir/attrs.h"
#include "ir/value.h"

namespace alnico {

class Op;
// Nested graphs, for control flow. What they capture is passed among the node's inputs.
using Regions = std::vector<std::shared_ptr<const Graph>>;

// An operation applied to operands.
struct Call {
  const Op* op;
  Values inputs;
  Attrs attrs = {};
  Regions regions = {};

  const Value& operator[](int index) const { return inputs[index]; }
  const Attr& attr(std::string_view name) const { return attrs[name]; }

  // The rest serves shape rules, which validate a call and put it in canonical form.

  // The type in which the inputs from `first` on combine.
  DType common_dtype(int first = 0) const;
  // Casts the inputs from `first` on to their common type, which must be of one of `kinds`. If
  // those include floats but not that type, as for exp of integers, it is float32.
  DType promote(Kinds kinds = kAnyKind, int first = 0);
  // Checks the "axis" attribute against a rank, and makes it non-negative.
  int axis(int rank);
  // The same for "axes", which must be distinct. None means all.
  Shape axes(int rank);
};

// A call, as its gradient rule sees it. The cotangent of a value is the gradient, with respect to
// that value, of what is being differentiated.
struct Backward : Call {
  Values results;
  Values cotangents;            // One for each result, and null where it is zero.
  SmallVector<bool, 4> wanted;  // For each input. What else a rule gives is dead code.

  const Value& result() const { return results[0]; }
  const Value& cotangent() const { return cotangents[0]; }
};

void require_kind(std::string_view what, DType dtype, Kinds kinds);
void require_rank(std::string_view what, const Value& value, int least, int most = kMaxRank);

struct AttrSpec {
  std::string_view name;
  Attr::Kind kind;
  std::optional<Attr> fallback = {};       // Absent if the attribute is required.
  std::span<const EnumValue> values = {};  // Of an enumeration. A value may have several names.
};

// An attribute that callers give by name, and that rules and kernels read with `Attr::as`.
inline AttrSpec enum_attribute(std::string_view name, std::span<const EnumValue> values,
                               std::optional<Attr> fallback = {}) {
  return {name, Attr::Kind::enumeration, std::move(fallback), values};
}

// The value that a text names, or that an `EnumValue` stands for. Fails, listing the names.
const EnumValue& find_enum_value(const AttrSpec& spec, const Attr& given);

struct OpRecord {
  static constexpr int kAnyCount = 1 << 30;
  struct Arity {
    int least, most = least;
  };

  std::string_view name;
  Arity inputs;
  std::vector<AttrSpec> attributes = {};

  // The shape rule. It may canonicalise the call, and must then accept its own output. An operation
  // without one is shorthand: it decomposes at once and never becomes a node.
  Types (*infer)(Call&) = nullptr;
  // A composite in terms of other operations. Primitives have none.
  Values (*decompose)(const Call&) = nullptr;
  // For an operation that only re-describes its input's memory. Gives nothing if it cannot do so
  // for these strides, and must succeed for contiguous ones.
  std::optional<Layout> (*view)(const Layout& input, const Attrs&, const Shape& result) = nullptr;

  // The cotangents of the inputs, of which those that are zero may be null or left off the end. One
  // may have any shape that its input broadcasts to. Sizes may be unknown. A composite without a
  // rule is differentiated through its decomposition.
  Values (*gradient)(const Backward&) = nullptr;

  // Each element of the result depends only on the same element of the broadcast inputs.
  bool elementwise = false;
  // Its decomposition is elementwise work and reductions, and gives no view of an operand. Eager
  // calls may then run it as one fused program, as they do for an elementwise composite.
  bool fuses = false;
  // Its decomposition only picks among its operands' elements, so half types need no widening.
  bool selects = false;
  // The result's shape depends on data. The shape rule gives such sizes as `Dim::fresh()`.
  bool dynamic = false;
  // It turns a weight into the form that a kernel reads, so it is folded whatever its size.
  bool is_packing = false;
  // What reports call it, if it is a back end's form of another operation.
  std::string_view label = name;
  // Whether users and files may name it. Once a release has done so, that name is kept for good.
  bool is_public = false;
};

// For a record that a helper has made.
inline OpRecord selecting(OpRecord record) {
  record.selects = true;
  return record;
}

// A registered record, whose name no other has. Define each as a global constant, and call it like
// a function.
class Op : public OpRecord {
 public:
  Op(OpRecord record);
  Op(const Op&) = delete;

  // Emits the operation and returns its first result.
  Value operator()(Values operands, Attrs attrs = {}) const;

  const AttrSpec& attribute(std::string_view attribute_name) const;
};

// Looks up a public operation.
const Op& find_op(std::string_view name);

}  // namespace alnico
