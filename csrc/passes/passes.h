// The rewrites that all back ends share. Each returns a new graph without the dead nodes of the
// old.
#pragma once

#include "ir/backend.h"

namespace alnico {

enum class Folding {
  small,    // Scalars, shapes and views: what patterns match on, and what each plan may keep.
  weights,  // Also whatever is not much larger than the constants it comes from.
};

// Evaluates nodes that depend only on constants, by eager dispatch.
GraphPtr fold_constants(const Graph& graph, Folding extent);
// The results of one node, if they are small and its inputs are constants, and otherwise none.
Values fold_small(const Graph& graph, const Node& node);

// A result that eager dispatch has just made, as a constant that graphs share without a copy.
Value frozen_in_place(const Value& result);
// Evaluates the operations with which `Backend::store_weights` replaced constants.
GraphPtr restore_weights(const Graph& graph);

// Whether a node of known sizes gives results that are worth keeping in place of its inputs.
bool is_compact(const Graph& graph, const Node& node);

// Removes identities and common subexpressions, and merges neighbouring views.
GraphPtr simplify(const Graph& graph);

// Replaces the exported spellings of layer norm, RMS norm, rotary embedding, GELU, SiLU and softmax
// with those operations.
GraphPtr recognize_layers(const Graph& graph);
GraphPtr recognize_attention(const Graph& graph, const Backend& backend);

// Replaces a product with a constant that `dequantize` expands by a `quantized_matmul`. Products
// and lookups that use all of a `quantized_take` go to its codes too.
GraphPtr recognize_quantized_weights(const Graph& graph);
// Lets quantised products and attention round their activations.
GraphPtr round_activations(const Graph& graph);

// Folds the per-channel scales and shifts that follow a convolution, such as a batch norm, into
// its weights and one bias.
GraphPtr fold_into_convolutions(const Graph& graph);

// Makes one product of several narrow ones that share their left operand and have constant weights,
// as the queries, keys and values of attention do.
GraphPtr join_sibling_products(const Graph& graph);

// Runs float32 products in a half type, and also the mild operations between them.
GraphPtr narrow_products(const Graph& graph, DType half);

// Whether `expand` has a way to express a call. What has none, and no kernel, runs on the CPU.
bool can_expand(const Call& call);
// Why a back end leaves a node to the CPU, or nothing if it does not.
std::string_view why_foreign(const Graph& graph, const Node& node, const Backend& backend);
// Whether a node needs a stage to itself, though its shapes may not depend on data.
bool interrupts_program(const Graph& graph, const Node& node, const Backend& backend,
                        const CompileOptions& options);

// The whole pipeline: once for each executable, and then once for each set of sizes.
GraphPtr optimize(GraphPtr graph, const Backend& backend, const CompileOptions& options);
GraphPtr specialize(const Graph& graph, const Bindings& sizes, const Backend& backend,
                    const CompileOptions& options);

}  // namespace alnico
