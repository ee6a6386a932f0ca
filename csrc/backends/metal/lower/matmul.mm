#include "backends/metal/lower/matmul.h"

#include "backends/metal/queue.h"
#include "ops/linalg.h"
#include "ops/quantization.h"

namespace alnico::metal {
namespace {

constexpr std::string_view kOverread =
    "on the M1 and M2, MPSGraph reads past matrices with an inner size of 32,767";

// The tiled kernel of those chips does not clip its last tile. Narrower matrices use another.
bool may_overread(int64_t rows, int64_t depth, int64_t columns) {
  constexpr int64_t kFirstTiledSide = 16;
  return depth >= kFirstBadDepth && std::min(rows, columns) >= kFirstTiledSide;
}

Term real_product(const Site& site, const Term& a, const Term& b, const Shape& batch) {
  const int64_t depth = a.shape.back(), columns = b.shape.back();
  // A linear layer. This is the quick form, and the one that takes half weights as they are stored.
  if (b.size() == depth * columns) {
    const Term rows = reshape(a, {a.size() / depth, depth});
    if (!rows.hides_unit_axes) return multiply(site, rows, reshape(b, {depth, columns}));
  }
  // On the M5, half products above rank 2 are wrong, and vary from run to run.
  const auto wide = [&](const Term& x) { return batched(cast(x, DType::float32), batch, true); };
  return cast(multiply(site, wide(a), wide(b)), a.dtype);
}

Terms lower_matmul(const Site& site) {
  Term a = site[0], b = site[1];
  if (a.rank() == 1) a = reshape(a, {1, a.size()});
  if (b.rank() == 1) b = reshape(b, {b.size(), 1});
  const Shape batch = site.shape().slice(0, std::max(a.rank(), b.rank()) - 2);
  const auto product = [&](const Term& x, const Term& y) {
    return real_product(site, x, y, batch);
  };
  if (!a.is(kComplex)) return {product(a, b)};
  // MPSGraph's complex product is wrong for an inner size above 2,048.
  return {complex(product(real(a), real(b)) - product(imag(a), imag(b)),
                  product(real(a), imag(b)) + product(imag(a), real(b)))};
}

std::string_view refuse_matmul(const Call& call, const Types&) {
  const Shape a = to_shape(call[0].shape()), b = to_shape(call[1].shape());
  if (a.size() == 1 || b.size() == 1) return {};
  const int64_t depth = a.back(), columns = b.back();
  const bool is_flattened = element_count(b) == depth * columns;
  return refuse_sizes(is_flattened ? element_count(a) / depth : a[a.size() - 2], depth, columns);
}

const Registration matmul_operations = {
    {ops::matmul,
     {.lower = lower_matmul, .kinds = kInexact, .takes_halves = true, .refusal = refuse_matmul}},
    {ops::integer_matmul, {.kinds = Kinds()}},  // The CPU's kernel beats the decomposition.
};

}  // namespace

Term batched(const Term& x, Shape batch, bool may_share) {
  const Shape matrix = x.shape.slice(x.rank() - 2, x.rank());
  if (batch.empty() || (may_share && x.size() == element_count(matrix))) batch = {1};
  const Shape merged = {element_count(batch) / batch.back(), batch.back(), matrix[0], matrix[1]};
  batch.append(matrix);
  return reshape(broadcast(x, batch), merged);
}

Term multiply(const Site& site, const Term& a, const Term& b) {
  Shape shape = a.shape;
  for (int axis = 0; axis < a.rank() - 2; ++axis)
    shape[axis] = std::max(shape[axis], b.shape[axis]);
  shape.back() = b.shape.back();
  // A package may run on another chip than this one.
  if (site.lowering.is_for_package() &&
      may_overread(shape[a.rank() - 2], a.shape.back(), shape.back()))
    fail(ErrorKind::unsupported, kOverread);
  return a.with([a.graph matrixMultiplicationWithPrimaryTensor:a.tensor
                                               secondaryTensor:b.tensor
                                                          name:nil],
                shape);
}

std::string_view refuse_sizes(int64_t rows, int64_t depth, int64_t columns) {
  const bool is_wrong = may_overread(rows, depth, columns) &&
                        ![CommandQueue::instance().device() supportsFamily:MTLGPUFamilyApple9];
  return is_wrong ? kOverread : "";
}

}  // namespace alnico::metal
