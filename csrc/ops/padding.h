// What lies beyond the ends of an axis. For elements 1 2 3, the modes continue as follows.
//
//   "constant"  c c | 1 2 3 | c c      "symmetric"   2  1 | 1 2 3 |  3  2
//   "edge"      1 1 | 1 2 3 | 3 3      "wrap"        2  3 | 1 2 3 |  1  2
//   "reflect"   3 2 | 1 2 3 | 2 1      "antiwrap"   -2 -3 | 1 2 3 | -1 -2
#pragma once

#include "ir/op.h"

namespace alnico::ops {

enum class Boundary { constant, edge, reflect, symmetric, wrap, antiwrap };
inline constexpr EnumValue kBoundaries[] = {
    {"constant", Boundary::constant},   {"edge", Boundary::edge}, {"reflect", Boundary::reflect},
    {"symmetric", Boundary::symmetric}, {"wrap", Boundary::wrap}, {"antiwrap", Boundary::antiwrap}};

// The positions in an axis whose elements appear at any positions. A constant boundary has none,
// and gives the nearest.
Value fold_positions(const Value& positions, const Dim& size, Boundary boundary);

// x, c; before, after, with one count per axis or one for all; mode
extern const Op extend;

}  // namespace alnico::ops
