// Giving a graph's values places in numbered buffers. Views cost nothing, and share their base's.
#pragma once

#include "ir/graph.h"

namespace alnico {

struct Operand {
  Layout layout;
  int buffer = -1;
};

std::vector<Type> types_of(const std::vector<Operand>& operands);

struct BufferInfo {
  enum class Kind { input, constant, temporary, output };
  Kind kind;
  int64_t bytes;
  int index = 0;                     // Of an input or output.
  const Storage* storage = nullptr;  // Of a constant.
};

// The base of a back end's scheduler, which adds the steps.
class Placer {
 protected:
  Placer() = default;
  ~Placer() = default;

  // Adds a step that copies, and returns its result.
  virtual Operand copied(const Operand& source, const Layout& layout) = 0;

  // The inputs get the first buffers, in order.
  void start(const Graph& graph);
  const Operand& operand(ValueId id);
  void add_view(const Node& node);
  // Places for the outputs: row-major, and each a buffer to itself.
  std::vector<Operand> finish();

  Operand add_buffer(const Layout& layout, const BufferInfo& info);
  Operand temporary(const Layout& layout);
  Operand row_major_copy(const Operand& source);

  std::vector<Operand> operands_;
  std::vector<BufferInfo> buffers_;

 private:
  const Graph* placed_ = nullptr;
};

}  // namespace alnico
