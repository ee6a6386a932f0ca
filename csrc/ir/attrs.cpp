#include "ir/attrs.h"

#include <bit>

namespace alnico {

size_t Attr::hash() const {
  size_t result = value_.index();
  const auto mix = [&](size_t part) { result = hash_combine(result, part); };
  if (kind() == Kind::integer) mix(dim().hash());
  if (kind() == Kind::integers) std::ranges::for_each(dims(), mix, &Dim::hash);
  if (kind() == Kind::real) mix(std::bit_cast<uint64_t>(real()));
  if (kind() == Kind::text) mix(std::hash<std::string>()(text()));
  if (kind() == Kind::enumeration) mix(enumeration().number);
  if (kind() == Kind::tensor) mix(reinterpret_cast<uintptr_t>(tensor().data()));
  return result;
}

bool Attr::operator==(const Attr& other) const {
  if (kind() != Kind::real || other.kind() != Kind::real) return value_ == other.value_;
  return std::bit_cast<uint64_t>(real()) == std::bit_cast<uint64_t>(other.real());
}

std::string to_string(Attr::Kind kind) {
  constexpr const char* kNames[] = {"None",     "a bool",   "an integer", "a sequence of integers",
                                    "a number", "a string", "a dtype",    "a tensor",
                                    "a string"};
  return kNames[static_cast<int>(kind)];
}

const Attr* Attrs::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? nullptr : &found->value;
}

const Attr& Attrs::operator[](std::string_view name) const {
  const Attr* found = find(name);
  if (!found) fail(ErrorKind::type, "missing argument '", name, "'");
  return *found;
}

void Attrs::set(std::string_view name, Attr value) {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  if (found == entries_.end()) {
    entries_.reserve(4);  // Most operations have no more, and entries are costly to move.
    entries_.push_back({name, std::move(value)});
  } else {
    found->value = std::move(value);
  }
}

void Attrs::for_each_symbol(FunctionRef<void(const Dim&)> visit) const {
  for (const auto& [name, value] : entries_) {
    if (value.kind() == Attr::Kind::integer) value.dim().for_each_symbol(visit);
    if (value.kind() != Attr::Kind::integers) continue;
    for (const Dim& dim : value.dims()) dim.for_each_symbol(visit);
  }
}

void Attrs::substitute(Bindings& sizes) {
  if (sizes.empty()) return;
  for (auto& [name, value] : entries_) {
    if (value.kind() == Attr::Kind::integer) value = sizes.substitute(value.dim());
    if (value.kind() == Attr::Kind::integers) value = sizes.substitute(value.dims());
  }
}

size_t Attrs::hash() const {
  size_t hash = 0;
  for (const Entry& entry : entries_) hash = hash_combine(hash, entry.value.hash());
  return hash;
}

}  // namespace alnico
