// Apple's packages as executables. Both functions need the Metal back end.
#pragma once

#include "backends/metal/backend.h"
#include "runtime/executable.h"

namespace alnico {

// Whether a path names an MPSGraph or a Core ML package.
bool is_package(const std::string& path);

// Writes an MPSGraph package for inputs of these shapes. Variables become constants.
void export_package(const Executable& executable, std::span<const Shape> shapes,
                    const std::string& path, const metal::Deployment& deployment);

// It runs on Metal, whatever the options say. `inputs` are for a package that does not list them.
std::shared_ptr<Executable> load_package(const std::string& path, const std::vector<Type>& inputs,
                                         CompileOptions options);

}  // namespace alnico
