#include "core/numeric_errors.h"

namespace alnico {

LinAlgError::LinAlgError(std::string message) : Error(ErrorKind::value, std::move(message)) {}
LinAlgError::~LinAlgError() = default;

FloatingPointError::FloatingPointError(std::string message)
    : Error(ErrorKind::value, std::move(message)) {}
FloatingPointError::~FloatingPointError() = default;

}  // namespace alnico
