// Errors of the kind `value` that Python's users catch by a class of their own.
#pragma once

#include "core/error.h"

namespace alnico {

// A matrix is singular or indefinite, or an iteration on it does not converge.
class LinAlgError final : public Error {
 public:
  explicit LinAlgError(std::string message);
  ~LinAlgError() override;  // The key function, as in `Error`.
};

// An operation gave NaN or an infinity while that is being looked for.
class FloatingPointError final : public Error {
 public:
  explicit FloatingPointError(std::string message);
  ~FloatingPointError() override;
};

}  // namespace alnico
