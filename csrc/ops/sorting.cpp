#include "ops/sorting.h"

#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/options.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

Values sort_gradient(const Backward& call) {
  return {scatter({zeros_like(call[0]), argsort({call[0]}, call.attrs), call.cotangent()},
                  {{"axis", call.attr("axis")}, {"reduce", Reduce::sum}})};
}

template <bool gives_positions>
OpRecord ordering(std::string_view name) {
  const auto infer = [](Call& call) -> Types {
    const DType dtype = call.promote(kOrdered);
    call.axis(call[0].rank());
    return {{gives_positions ? DType::int64 : dtype, call[0].shape()}};
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axis", integer, -1}, {"descending", flag, false}},
          .infer = infer,
          .gradient = gives_positions ? nullptr : sort_gradient,
          .is_public = true};
}

std::vector<AttrSpec> selection_attributes() {
  return {{"k", integer}, {"axis", integer, -1}, {"largest", flag, true}};
}

}  // namespace

const Op sort = ordering<false>("sort");
const Op argsort = ordering<true>("argsort");

const Op argtopk({
    .name = "argtopk",
    .inputs = {1},
    .attributes = selection_attributes(),
    .infer = [](Call& call) -> Types {
      call.promote(kOrdered);
      Dims shape = call[0].shape();
      Dim& size = shape[call.axis(shape.size())];
      const Dim& k = call.attr("k").dim();
      if (surely_less(k, 0) || surely_less(size, k)) {
        fail(ErrorKind::value, "expected 'k' from 0 to the axis's size, ", size, ", got ", k);
      }
      size = k;
      return {{DType::int64, shape}};
    },
    .is_public = true,
});

const Op topk({
    .name = "topk",
    .inputs = {1},
    .attributes = selection_attributes(),
    .decompose = [](const Call& call) -> Values {
      const Value positions = argtopk({call[0]}, call.attrs);
      return {take_along_axis({call[0], positions}, {{"axis", call.attr("axis")}}), positions};
    },
    .is_public = true,
});

constexpr EnumValue kSides[] = {{"left", Side::left}, {"right", Side::right}};

const Op searchsorted({
    .name = "searchsorted",
    .inputs = {2},
    .attributes = {enum_attribute("side", kSides, Side::left)},
    .infer = [](Call& call) -> Types {
      call.promote(kOrdered);
      require_rank("a sorted tensor", call[0], 1, 1);
      return {{DType::int64, call[1].shape()}};
    },
    .is_public = true,
});

}  // namespace alnico::ops
