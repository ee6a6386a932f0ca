// State that lasts from one run to the next.
#pragma once

#include <span>
#include <vector>

#include "ir/value.h"

namespace alnico {

// A tensor of fixed type. What `read` gives is frozen, so it stays as it is when the variable
// changes: a run writes in place only if nobody holds such a snapshot.
class Variable {
 public:
  // Copies `initial`.
  Variable(std::string name, const Tensor& initial);

  const Type& type() const { return type_; }
  // Waits for any run that is assigning to it.
  Tensor read();
  // Copies a tensor of the same type.
  void write(const Tensor& value);
  // Fails unless a value of this type could be assigned.
  void require_fit(const Type& given) const;

  // Checkpoints go by it. Nothing makes it unique.
  std::string name;
  // If it is set: the graph that operations on the variable join when nothing else decides.
  std::weak_ptr<Graph> home;

 private:
  friend class Transaction;

  Type type_;
  Tensor value_;
  uint64_t version_ = 0;
  bool is_claimed_ = false;
};

using Variables = std::vector<std::shared_ptr<Variable>>;

// A consistent view of some variables. It has the `assigned` ones to itself until it ends, and
// changes all of those or none. Both lists must outlive it.
class Transaction {
 public:
  explicit Transaction(const Variables& variables, std::span<const int> assigned = {});
  Transaction(const Transaction&) = delete;
  ~Transaction();

  // Row-major. Nobody else holds those of the assigned variables, so they may be overwritten.
  const std::vector<Tensor>& values() const { return values_; }
  // It grows whenever a variable that is not assigned here has changed.
  uint64_t version() const { return version_; }
  // Takes a row-major tensor for each assigned variable, which nobody else will write to.
  void commit(std::span<const Tensor> results);

 private:
  void release();

  const Variables& variables_;
  std::span<const int> claimed_;
  std::vector<Tensor> values_;
  uint64_t version_ = 0;
};

}  // namespace alnico
