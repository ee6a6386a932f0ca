// Division that rounds down, and its remainder.
#include <bit>
#include <cmath>

#include "backends/cpu/bind/tiles.h"
#include "ops/elementwise.h"

namespace alnico::cpu {
namespace {

// Python's divmod. Where Python raises, this gives what NumPy does.
template <class T>
std::pair<T, T> divide_down(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return {0, 0};
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return {static_cast<T>(0 - wrapping(a)), 0};
    const T quotient = a / b, rest = a % b;
    if (rest == 0 || (rest > 0) == (b > 0)) return {quotient, rest};
    return {quotient - 1, rest + b};
  } else {
    T rest = std::fmod(a, b);
    // The Array API departs from Python here: with an infinity it is the floor of the quotient.
    const bool is_plain = b != 0 && std::isfinite(a) && std::isfinite(b);
    T quotient = is_plain ? std::round((a - rest) / b) : std::floor(a / b);
    if (rest != 0 && (rest < 0) != (b < 0)) {
      rest += b;
      quotient -= is_plain;
    }
    return {quotient == 0 ? std::copysign(T{0}, a / b) : quotient,
            rest == 0 ? std::copysign(T{0}, b) : rest};
  }
}

// Division by one positive number, as a multiplication. This is the method of Granlund and
// Montgomery, "Division by invariant integers using multiplication".
template <class T>
class Divisor {
 public:
  explicit Divisor(T divisor) {
    const int bits = std::bit_width(Unsigned(divisor - 1));
    factor_ = (((Wide{1} << bits) - Unsigned(divisor)) << kBits) / Unsigned(divisor) + 1;
    first_shift_ = std::min(bits, 1);
    last_shift_ = std::max(bits - 1, 0);
  }

  // Below zero, the complement of the quotient is the quotient of the complement.
  T quotient(T x) const {
    const Unsigned flip = std::is_signed_v<T> ? x >> (kBits - 1) : 0, size = x ^ flip;
    const Unsigned high = Wide(size) * factor_ >> kBits;
    const Unsigned sum = high + (Unsigned(size - high) >> (first_shift_ & 1));
    return (sum >> (last_shift_ & (kBits - 1))) ^ flip;
  }

 private:
  using Unsigned = std::make_unsigned_t<T>;
  using Wide = std::conditional_t<sizeof(T) == 8, unsigned __int128,
                                  std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>>;
  static constexpr int kBits = 8 * sizeof(T);

  Unsigned factor_, first_shift_, last_shift_;
};

// For bytes, one product of 16 bits is precise enough.
template <class T>
  requires(sizeof(T) == 1)
class Divisor<T> {
 public:
  explicit Divisor(T divisor) : factor_(UINT16_MAX / divisor) {}

  T quotient(T x) const {
    const T flip = std::is_signed_v<T> ? x >> 7 : 0;
    const uint16_t next = uint8_t(x ^ flip) + 1;
    return uint16_t(uint32_t{next} * factor_ >> 16) ^ flip;
  }

 private:
  uint16_t factor_;
};

enum DivisionPart { kQuotient, kRemainder };

template <DivisionPart part>
struct DivideDown {
  auto operator()(auto a, auto b) const { return std::get<part>(divide_down(a, b)); }
};

// The rounded quotient is at most one too high, and FMA gives the remainder without error.
template <DivisionPart part>
struct QuicklyDivideDown {
  template <class T>
  T operator()(T a, T b) const {
    constexpr T kMostQuotient = 1 / std::numeric_limits<T>::epsilon();
    const T quotient = std::floor(a / b), rest = std::fma(-quotient, b, a);
    const bool overshoots = rest * std::copysign(T{1}, b) < 0;
    const T result = part == kQuotient ? (overshoots ? quotient - 1 : quotient)
                                       : std::copysign(overshoots ? rest + b : rest, b);
    return ((std::abs(quotient) < kMostQuotient) & (rest == rest)) ? result : T(NAN);
  }
};

template <class T, DivisionPart part>
void divide_integers(void* out, const void* const* in, int64_t count) {
  const T *a = static_cast<const T*>(in[0]), *b = static_cast<const T*>(in[1]);
  if (!is_uniform(b, count) || b[0] <= 0) return map_tile<T, DivideDown<part>>(out, in, count);
  const T divisor = b[0];
  const Divisor<T> by(divisor);
  for (int64_t i = 0; i < count; ++i) {
    const T quotient = by.quotient(a[i]);
    static_cast<T*>(out)[i] =
        part == kQuotient ? quotient
                          : static_cast<T>(wrapping(a[i]) - wrapping(quotient) * wrapping(divisor));
  }
}

template <DivisionPart part>
TileFunction find_division(DType dtype, const Attrs&) {
  return visit_dtype(dtype, []<class T>() -> TileFunction {
    if constexpr (is_kind(dtype_of<T>(), kInteger)) return widest<divide_integers<T, part>>();
    if constexpr (std::is_floating_point_v<T>)
      return widest<map_tile_twice<T, QuicklyDivideDown<part>, DivideDown<part>>>();
    return nullptr;
  });
}

const Registration division_operations = {
    {ops::floor_divide, {.tile = find_division<kQuotient>}},
    {ops::remainder, {.tile = find_division<kRemainder>}},
};

}  // namespace
}  // namespace alnico::cpu
