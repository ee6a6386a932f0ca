// The build defines ALNICO_SIMD_TABLE for each instruction set.
#include "backends/cpu/simd/typed.h"

#include "backends/cpu/simd/butterflies.h"
#include "backends/cpu/simd/reductions.h"
#include "backends/cpu/simd/trigonometry64.h"

namespace alnico::cpu {
namespace {

#if defined(__FMA__) || defined(__aarch64__)
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = false;
#endif

// Up to a vector of float32 or float64.
template <class T>
struct Part {
  typedef T Elements __attribute__((vector_size(sizeof(T) * kLanes64)));

  ALNICO_INLINE static Vec64 load(const void* first, int64_t index, int64_t count) {
    Elements x = {};
    __builtin_memcpy(&x, static_cast<const T*>(first) + index, count * sizeof(T));
#if defined(__AVX512F__)
    if constexpr (!kIsFloat64<T>) return _mm512_maskz_cvtps_pd(kAllLanes64, x);
#endif
    Vec64 wide;
    for (int i = 0; i < kLanes64; ++i) wide[i] = x[i];  // Becomes one instruction.
    return wide;
  }

  ALNICO_INLINE static void store(void* first, int64_t index, int64_t count, Vec64 wide) {
    const Elements x = __builtin_convertvector(wide, Elements);
    __builtin_memcpy(static_cast<T*>(first) + index, &x, count * sizeof(T));
  }
};

template <class Library, class... Operands>
[[gnu::noinline, gnu::cold]] Vec64 completed(Vec64 value, Mask64 holds, Operands... operands) {
  for (int i = 0; i < kLanes64; ++i) {
    if (!holds[i]) value[i] = Library()(operands[i]...);
  }
  return value;
}

template <class T, class Library, auto quick>
void map_floats(void* out, const void* const* in, int64_t count) {
  const auto complete = [](auto... operands) __attribute__((always_inline)) {
    const auto [value, holds] = quick(operands...);
    return __builtin_expect(any_lane(~holds), 0) ? completed<Library>(value, holds, operands...)
                                                 : value;
  };
  const auto step = [&](int64_t i, int64_t lanes) __attribute__((always_inline)) {
    const Vec64 x = Part<T>::load(in[0], i, lanes);
    if constexpr (requires { quick(x); }) {
      Part<T>::store(out, i, lanes, complete(x));
    } else {
      Part<T>::store(out, i, lanes, complete(x, Part<T>::load(in[1], i, lanes)));
    }
  };
  int64_t i = 0;
  for (; i + kLanes64 <= count; i += kLanes64) step(i, kLanes64);
  if (i < count) step(i, count - i);
}

// Only the type of `library` is used: without optimisation, Clang fails to link the object itself.
template <auto library, auto of_float64, auto... of_float32>
TileFunction floats([[maybe_unused]] DType dtype) {
  if constexpr (kHasFma) {
    if (dtype == DType::float64) return map_floats<double, decltype(library), of_float64>;
    if constexpr (sizeof...(of_float32) > 0) {
      if (dtype == DType::float32) return map_floats<float, decltype(library), of_float32...>;
    }
  }
  return nullptr;
}

// Calls `pick.operator()<T>()`. Bools are their bytes.
RowReduction by_type(DType dtype, auto pick) {
  switch (dtype) {
    case DType::int8: return pick.template operator()<int8_t>();
    case DType::int16: return pick.template operator()<int16_t>();
    case DType::int32: return pick.template operator()<int32_t>();
    case DType::int64: return pick.template operator()<int64_t>();
    case DType::bool_:
    case DType::uint8: return pick.template operator()<uint8_t>();
    case DType::uint16: return pick.template operator()<uint16_t>();
    case DType::uint32: return pick.template operator()<uint32_t>();
    case DType::uint64: return pick.template operator()<uint64_t>();
    case DType::float32: return pick.template operator()<float>();
    case DType::float64: return pick.template operator()<double>();
    default: return nullptr;
  }
}

template <class How>
RowReduction extremes(DType dtype) {
  return by_type(dtype, []<class T>() -> RowReduction { return reduce_rows<How, T>; });
}

template <class How>
RowReduction positions(DType dtype) {
  return by_type(dtype, []<class T>() -> RowReduction { return locate_extremes<How, T>; });
}

// Integers are combined without a sign, so that they wrap. Those below 32 bits are seldom summed in
// their own type.
template <class How>
RowReduction totals(DType dtype) {
  switch (dtype) {
    case DType::int32:
    case DType::uint32: return reduce_rows<How, uint32_t>;
    case DType::int64:
    case DType::uint64: return reduce_rows<How, uint64_t>;
    case DType::float32: return reduce_rows<How, float>;
    case DType::float64: return reduce_rows<How, double>;
    default: return nullptr;
  }
}

}  // namespace

// The C library's function, without its header's inline overloads.
#define ALNICO_LIBM(name) [](auto... x) { return __builtin_##name(x...); }

extern constinit const TypedKernels ALNICO_SIMD_TABLE = {
    .exp = floats<ALNICO_LIBM(exp), exp<double>>,
    .exp2 = floats<ALNICO_LIBM(exp2), exp2<double>, exp2<float>>,
    .expm1 = floats<ALNICO_LIBM(expm1), expm1<double>>,
    .sinh = floats<ALNICO_LIBM(sinh), sinh<double>, sinh<float>>,
    .cosh = floats<ALNICO_LIBM(cosh), cosh<double>, cosh<float>>,
    .tanh = floats<ALNICO_LIBM(tanh), tanh<double>>,
    .erf = floats<ALNICO_LIBM(erf), erf<double>>,
    .log = floats<ALNICO_LIBM(log), log<double>>,
    .log2 = floats<ALNICO_LIBM(log2), scaled_log<double, kLog2E64>>,
    .log10 = floats<ALNICO_LIBM(log10), scaled_log<double, kLog10E64>>,
    .log1p = floats<ALNICO_LIBM(log1p), log1p<double>>,
    .asinh = floats<ALNICO_LIBM(asinh), asinh<double>, asinh<float>>,
    .acosh = floats<ALNICO_LIBM(acosh), acosh<double>, acosh<float>>,
    .atanh = floats<ALNICO_LIBM(atanh), atanh<double>, atanh<float>>,
    .pow = floats<ALNICO_LIBM(pow), pow<double>>,
    .hypot = floats<ALNICO_LIBM(hypot), hypot<double>, hypot<float>>,
    .sin = floats<ALNICO_LIBM(sin), sin<double>>,
    .cos = floats<ALNICO_LIBM(cos), cos<double>>,
    .tan = floats<ALNICO_LIBM(tan), tan<double>, tan<float>>,
    .asin = floats<ALNICO_LIBM(asin), asin<double>, asin<float>>,
    .acos = floats<ALNICO_LIBM(acos), acos<double>, acos<float>>,
    .atan = floats<ALNICO_LIBM(atan), atan<double>, atan<float>>,
    .atan2 = floats<ALNICO_LIBM(atan2), atan2<double>, atan2<float>>,
    .sum = totals<Total>,
    .prod = totals<Product>,
    .max = extremes<Largest>,
    .min = extremes<Smallest>,
    .argmax = positions<Largest>,
    .argmin = positions<Smallest>,
    .fft_pass = fft_pass,
    .scale_points = scale_points,
};

}  // namespace alnico::cpu
