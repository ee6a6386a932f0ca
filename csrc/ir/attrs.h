// The settings of an operation that are not tensors: axes, sizes, options.
#pragma once

#include <variant>
#include <vector>

#include "core/tensor.h"
#include "ir/dim.h"

namespace alnico {

// One value of an enum, under the name that callers and files give it.
struct EnumValue {
  template <class Enum>
    requires std::is_enum_v<Enum>
  constexpr EnumValue(std::string_view spelling, Enum value)
      : name(spelling), number(static_cast<int>(value)) {}

  bool operator==(const EnumValue& other) const { return number == other.number; }

  std::string_view name;
  int number;
};

// Integers are held as sizes, so any of them may be unknown until the graph is specialised.
class Attr {
 public:
  enum class Kind { none, flag, integer, integers, real, text, dtype, tensor, enumeration };
  using Variant =
      std::variant<std::monostate, bool, Dim, Dims, double, std::string, DType, Tensor, EnumValue>;

  Attr() = default;
  template <class T>
    requires std::is_constructible_v<Variant, T>
  Attr(T value) : value_(std::move(value)) {}
  // It gets its name when it is given to an operation.
  template <class Enum>
    requires(std::is_enum_v<Enum> && !std::is_constructible_v<Variant, Enum>)
  Attr(Enum value) : value_(EnumValue("", value)) {}
  Attr(const Shape& integers) : value_(to_dims(integers)) {}

  Kind kind() const { return static_cast<Kind>(value_.index()); }
  bool is_none() const { return kind() == Kind::none; }

  bool flag() const { return std::get<bool>(value_); }
  const Dim& dim() const { return std::get<Dim>(value_); }
  const Dims& dims() const { return std::get<Dims>(value_); }
  int64_t integer() const { return dim().value(); }
  Shape integers() const { return to_shape(dims()); }
  double real() const { return std::get<double>(value_); }
  const std::string& text() const { return std::get<std::string>(value_); }
  DType dtype() const { return std::get<DType>(value_); }
  const Tensor& tensor() const { return std::get<Tensor>(value_); }
  const EnumValue& enumeration() const { return std::get<EnumValue>(value_); }
  template <class Enum>
  Enum as() const {
    return static_cast<Enum>(enumeration().number);
  }

  size_t hash() const;
  // Reals compare by their bits, and tensors by identity.
  bool operator==(const Attr& other) const;

 private:
  Variant value_;
};

std::string to_string(Attr::Kind kind);

class Attrs {
 public:
  struct Entry {
    std::string_view name;  // Once emitted, this points into the operation's record.
    Attr value;
    bool operator==(const Entry&) const = default;
  };

  Attrs() = default;
  Attrs(std::initializer_list<Entry> entries) : entries_(entries) {}

  const Attr* find(std::string_view name) const;
  const Attr& operator[](std::string_view name) const;
  void set(std::string_view name, Attr value);

  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  void for_each_symbol(FunctionRef<void(const Dim&)> visit) const;
  void substitute(Bindings& sizes);

  size_t hash() const;
  bool operator==(const Attrs&) const = default;

 private:
  std::vector<Entry> entries_;
};

}  // namespace alnico
