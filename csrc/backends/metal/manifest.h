// What alnico records in a package that it exports, since MPSGraph keeps neither the names of the
// tensors nor the order in which they were given.
#pragma once

#include <filesystem>

#include "backends/metal/compiled.h"

namespace alnico::metal {

struct Manifest {
  struct Port {
    std::string name;
    Type type;

    bool operator==(const Port&) const = default;
  };

  std::vector<Port> inputs, outputs;
  Signature signature;

  bool operator==(const Manifest&) const = default;
};

void write_manifest(const std::filesystem::path& package, const Manifest& manifest);
// Nothing if the package is not alnico's.
std::optional<Manifest> read_manifest(const std::filesystem::path& package);

}  // namespace alnico::metal
