#include "backends/metal/arrange.h"

namespace alnico::metal {
namespace {

Shape replaced(const Shape& shape, int axis, const Shape& sizes) {
  Shape result = shape.slice(0, axis);
  result.append(sizes);
  result.append(shape.slice(axis + 1, shape.size()));
  return result;
}

// Applies a method to the middle axis of (outer, middle, inner), whose sizes then become `sizes`.
Term along(const Term& x, int axis, const Shape& sizes,
           FunctionRef<MPSGraphTensor*(const Term&)> method) {
  const Term result = by_parts({around(x, axis)}, [&](const Terms& parts) {
    return parts[0].with(method(parts[0]), replaced(parts[0].shape, 1, {element_count(sizes)}));
  });
  return reshape(result, replaced(x.shape, axis, sizes));
}

// The same for a gather. MPSGraph passes integers through float32 there, which rounds those above
// 2^24. So their bits travel as floats, and 64 bits as two neighbours along the inner axis.
Term gather_middle(const Term& x, int axis, const Shape& sizes,
                   FunctionRef<MPSGraphTensor*(const Term&)> method) {
  if (!x.is(kInteger) || size_of(x.dtype) < 4) return along(x, axis, sizes, method);
  const DType word = size_of(x.dtype) == 8 ? DType::uint32 : x.dtype;
  const Term floats = bitcast(bitcast(around(x, axis), word), DType::float32);
  const Term gathered = along(floats, 1, {element_count(sizes)}, method);
  return reshape(bitcast(bitcast(gathered, word), x.dtype), replaced(x.shape, axis, sizes));
}

MPSGraphTensor* reduce_middle(Reduce how, const Term& x) {
  MPSGraph* graph = x.graph;
  switch (how) {
    case Reduce::sum: return [graph reductionSumWithTensor:x.tensor axis:1 name:nil];
    case Reduce::prod: return [graph reductionProductWithTensor:x.tensor axis:1 name:nil];
    case Reduce::min:
      return x.is(kFloat) ? [graph reductionMinimumPropagateNaNWithTensor:x.tensor axis:1 name:nil]
                          : [graph reductionMinimumWithTensor:x.tensor axis:1 name:nil];
    default: break;
  }
  return x.is(kFloat) ? [graph reductionMaximumPropagateNaNWithTensor:x.tensor axis:1 name:nil]
                      : [graph reductionMaximumWithTensor:x.tensor axis:1 name:nil];
}

}  // namespace

Term reshape(const Term& x, const Shape& shape) {
  if (x.shape == shape) return x;
  if (x.size() != element_count(shape))
    fail(ErrorKind::runtime, "MPSGraph cannot reshape ", x.shape, " to ", shape);
  Term result = x.with([x.graph reshapeTensor:x.tensor withShape:to_mps(shape) name:nil], shape);
  result.hides_unit_axes =
      x.hides_unit_axes || (x.rank() > 4 && std::ranges::count(x.shape, 1) > 1);
  return result;
}

Term transpose(const Term& x, const Shape& axes) {
  if (std::ranges::is_sorted(axes)) return x;
  return x.with([x.graph transposeTensor:x.tensor permutation:to_numbers(axes) name:nil],
                select(x.shape, axes));
}

Term broadcast(const Term& x, const Shape& shape) {
  if (x.size() == element_count(shape)) return reshape(x, shape);
  return by_parts({x}, [&](const Terms& parts) {
    return parts[0].with([x.graph broadcastTensor:parts[0].tensor toShape:to_mps(shape) name:nil],
                         shape);
  });
}

Term slice(const Term& x, int axis, int64_t start, int64_t length, int64_t step) {
  if (length == 1) step = 1;
  if (step == 1 && length == x.shape[axis]) return x;
  const int64_t end = start + (length - 1) * step;
  return along(x, axis, {length}, [&](const Term& y) {
    MPSGraphTensor* rising =
        [y.graph sliceTensor:y.tensor
                      starts:to_numbers({0, std::min(start, end), 0})
                        ends:to_numbers({y.shape[0], std::max(start, end) + 1, y.shape[2]})
                     strides:to_numbers({1, std::abs(step), 1})
                        name:nil];
    return step > 0 ? rising : [y.graph reverseTensor:rising axes:to_numbers({1}) name:nil];
  });
}

Term concat(const Terms& parts, int axis) {
  Terms blocks;
  int64_t length = 0;
  for (const Term& part : parts) {
    if (part.tensor) blocks.push_back(around(part, axis));
    length += part.shape[axis];
  }
  const auto join = [&](const Terms& terms) {
    if (terms.size() == 1) return terms[0];
    NSMutableArray<MPSGraphTensor*>* tensors = [NSMutableArray array];
    for (const Term& term : terms) [tensors addObject:term.tensor];
    return terms[0].with([terms[0].graph concatTensors:tensors dimension:1 name:nil],
                         replaced(terms[0].shape, 1, {length}));
  };
  return reshape(by_parts(blocks, join), replaced(parts[0].shape, axis, {length}));
}

Shape around(const Shape& shape, int first, int last) {
  return {element_count(shape.slice(0, first)), element_count(shape.slice(first, last)),
          element_count(shape.slice(last, shape.size()))};
}

Term iota(MPSGraph* graph, int64_t count) {
  MPSGraphTensor* numbers = [graph coordinateAlongAxis:0 withShape:to_numbers({count}) name:nil];
  return Term{graph}.with(numbers, DType::int32, {count});
}

Term offsets(MPSGraph* graph, const Shape& shape, const Shape& strides) {
  Term total = scalar(graph, DType::int32, 0);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || strides[axis] == 0) continue;
    const Shape line = replaced(Shape(shape.size(), 1), axis, {shape[axis]});
    total = total + reshape(iota(graph, shape[axis]) * strides[axis], line);
  }
  return broadcast(total, shape);
}

Term gather(const Term& x, int axis, const Term& positions) {
  return gather_middle(x, axis, positions.shape, [&](const Term& y) {
    return [y.graph gatherWithUpdatesTensor:y.tensor
                              indicesTensor:reshape(positions, {positions.size()}).tensor
                                       axis:1
                            batchDimensions:0
                                       name:nil];
  });
}

Term gather_along(const Term& x, int axis, const Term& positions) {
  Term places = around(positions, axis);
  if (x.is(kInteger) && size_of(x.dtype) == 8) {  // Both halves come from the same place.
    const int64_t count = places.size();
    places = reshape(broadcast(reshape(places, {count, 1}), {count, 2}),
                     {places.shape[0], places.shape[1], 2 * places.shape[2]});
  }
  return gather_middle(x, axis, {positions.shape[axis]}, [&](const Term& y) {
    return [y.graph gatherAlongAxis:1
                  withUpdatesTensor:y.tensor
                      indicesTensor:places.tensor
                               name:nil];
  });
}

Term widened(const Term& x, FunctionRef<Term(const Term&)> function) {
  if (x.dtype == DType::uint64) return bitcast(function(bitcast(x, DType::int64)), x.dtype);
  const DType dtype = promote(x.dtype, x.is(kIntegral) ? DType::int32 : DType::float32);
  return cast(function(cast(x, dtype)), x.dtype);
}

Term reduce(Reduce how, const Term& x, int axis) {
  return widened(x, [&](const Term& wide) {
    return along(wide, axis, {1}, [&](const Term& y) { return reduce_middle(how, y); });
  });
}

}  // namespace alnico::metal
