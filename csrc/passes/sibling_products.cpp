#include <map>

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/shape.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

// A wider product fills a GPU by itself, and joining it would only copy its weights.
constexpr int64_t kWidestSibling = 1536;
// Each sibling's columns then start at an aligned address.
constexpr int64_t kColumnsInPack = 8;

// x @ weight, or that plus a bias.
struct Projection {
  Match result, product;
  std::optional<Match> bias;

  const Dim& columns() const { return result.type().shape.back(); }
};

bool is_narrow_projection(const Match& product) {
  if (!product.is(ops::matmul) || product.node().is_constant || !product[1].node().is_constant ||
      product[1].type().rank() != 2)
    return false;
  const Dim& columns = product.type().shape.back();
  return columns.known() && columns.value() <= kWidestSibling &&
         columns.value() % kColumnsInPack == 0;
}

// By their left operand, and by whether they have a bias.
using Families = std::map<std::pair<ValueId, bool>, std::vector<Projection>>;

Families find_families(const Graph& graph) {
  const std::vector<int> uses = graph.use_counts();
  std::map<ValueId, Projection> projections;
  for (const Node& node : graph.nodes()) {
    if (!is_live(node, uses)) continue;
    const Match root{&graph, node.result()};
    if (is_narrow_projection(root)) projections.emplace(root.id, Projection{root, root, {}});
    root.either(ops::add, [&](Match product, Match bias) {
      const auto found = projections.find(product.id);
      const bool is_bias = found != projections.end() && uses[product.id] == 1 &&
                           bias.node().is_constant &&
                           bias.type().shape == Dims{found->second.columns()};
      if (is_bias) found->second = {root, product, bias};
      return is_bias;
    });
  }
  Families families;
  for (const auto& [id, own] : projections)
    families[{own.product[0].id, own.bias.has_value()}].push_back(own);
  std::erase_if(families, [](const auto& family) { return family.second.size() < 2; });
  return families;
}

// A result for each sibling.
Values joined_products(Rewriter& rewriter, const std::vector<Projection>& siblings) {
  Values weights, biases;
  for (const Projection& sibling : siblings) {
    weights.push_back(ops::matrix_transpose({rewriter[sibling.product[1].id]}));
    if (sibling.bias) biases.push_back(rewriter[sibling.bias->id]);
  }
  Value whole = ops::matmul({rewriter[siblings[0].product[0].id],
                             ops::matrix_transpose({ops::concat(weights, {{"axis", 0}})})});
  if (!biases.empty()) whole = whole + ops::concat(biases, {{"axis", 0}});

  Values results;
  Dim start = 0;
  for (const Projection& sibling : siblings) {
    results.push_back(ops::between(whole, whole.rank() - 1, start, start + sibling.columns()));
    start = start + sibling.columns();
  }
  return results;
}

// Replays what follows from constants alone, ahead of its turn.
void replay_constants(Rewriter& rewriter) {
  for (const Node& node : rewriter.source().nodes()) {
    const auto is_known = [&](ValueId id) { return !!rewriter[id]; };
    if (node.is_constant && !is_known(node.result()) && std::ranges::all_of(node.inputs, is_known))
      rewriter.define(node, emit(rewriter.translate(node)));
  }
}

}  // namespace

GraphPtr join_sibling_products(const Graph& graph) {
  const Families families = find_families(graph);
  if (families.empty()) return graph.shared_from_this();
  std::map<ValueId, const std::vector<Projection>*> family_of;
  for (const auto& [key, siblings] : families) {
    for (const Projection& sibling : siblings) family_of[sibling.result.id] = &siblings;
  }

  std::map<ValueId, Value> joined;
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const auto found = family_of.find(node.result());
    if (found == family_of.end()) return {};
    if (joined.empty()) replay_constants(rewriter);  // Later siblings' weights come later.
    if (!joined.contains(node.result())) {
      const std::vector<Projection>& siblings = *found->second;
      const Values results = joined_products(rewriter, siblings);
      for (int i = 0; i < results.size(); ++i) joined[siblings[i].result.id] = results[i];
    }
    return {joined[node.result()]};
  });
}

}  // namespace alnico
