// The one exception type, and the text helpers that build its messages.
#pragma once

#include <concepts>
#include <exception>
#include <string>
#include <string_view>

namespace alnico {

// Each kind maps to the Python exception, or the C status, of the same meaning.
enum class ErrorKind { value, type, index, overflow, memory, io, unsupported, runtime };

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)) {}

  ErrorKind kind() const { return kind_; }
  // Out of line, as a key function: the type's identity then exists only in the library. On arm64
  // macOS, a copy in the Python module would be another type, which no `catch` would match.
  const char* what() const noexcept override;

  // Says where the error happened, as it passes a caller that knows.
  void add_context(std::string_view where) { message_.insert(0, std::string(where) + ": "); }

 private:
  ErrorKind kind_;
  std::string message_;
};

std::string concatenated(std::initializer_list<std::string_view> parts);

// Joins text, numbers and anything with a `to_string` overload.
template <class... Parts>
std::string cat(const Parts&... parts) {
  [[maybe_unused]] const auto as_text = []<class Part>(const Part& part) {
    using std::to_string;
    if constexpr (std::convertible_to<const Part&, std::string_view>) {
      return std::string_view(part);
    } else {
      return to_string(part);
    }
  };
  return concatenated({as_text(parts)...});
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    text += cat(first ? "" : separator, item);
    first = false;
  }
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, cat(parts...));
}

}  // namespace alnico
