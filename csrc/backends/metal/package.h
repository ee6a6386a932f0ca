// Apple's packages: writing an MPSGraph package, and running one or a Core ML package.
#pragma once

#include "backends/metal/backend.h"

namespace alnico::metal {

// A loaded package, as the one node of its graph.
extern const Op package_op;
Tensors run_package(const Call& call, const Types& results);

// As in `Gpu`.
void export_package(const Packaged& contents, const CompileOptions& options,
                    const std::string& path, const Deployment& deployment);
Packaged load_package(const std::string& path, const std::vector<Type>& inputs,
                      const CompileOptions& options);

}  // namespace alnico::metal
