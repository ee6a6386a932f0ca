// Linear algebra on stacks of matrices. It computes in double precision, as NumPy does.
#include "ops/factorization.h"

#include <cmath>
#include <numbers>

#include "backends/cpu/kernel.h"
#include "backends/cpu/linalg/elimination.h"
#include "backends/cpu/linalg/householder.h"
#include "backends/cpu/linalg/spectra.h"
#include "core/strided_loop.h"
#include "ops/arithmetic.h"
#include "ops/solving.h"

namespace alnico::cpu {
namespace {

template <class T>
using Single = std::conditional_t<Complex<T>, std::complex<float>, float>;

// The matrices of an operand.
class Stack {
 public:
  explicit Stack(const View& view)
      : rows(view.shape[view.rank() - 2]),
        columns(view.shape.back()),
        view_(view),
        members_(view.shape.slice(0, view.rank() - 2), {&view.strides}) {}

  int64_t size() const { return members_.size(); }
  int64_t offset(int64_t index) const { return members_.at(index)[0]; }

  template <class T>
  void load(const Matrix<T>& target, int64_t index, bool transposed = false) const {
    const auto load_as = [&]<class Element>() {
      const Strided<Element> source{view_.data<Element>() + offset(index), rows, columns,
                                    view_.strides[view_.rank() - 2], view_.strides.back()};
      assign(target, transposed ? source.transposed() : source);
    };
    view_.dtype == dtype_of<T>() ? load_as.template operator()<T>()
                                 : load_as.template operator()<Single<T>>();
  }

  // Calls `body(first, last)` on parts of the stack. Each makes its workspaces once.
  void share_out(FunctionRef<void(int64_t, int64_t)> body) const {
    constexpr int64_t kOverhead = 200, kLargestSide = 1 << 10;
    const int64_t side = std::min(std::max(rows, columns), kLargestSide);
    parallel_for(size(), kOverhead + side * side * side, body);
  }

  const int64_t rows, columns;

 private:
  const View& view_;
  StridedLoop<1> members_;
};

// Writes one member of a result, whose members all have the size of `source`.
template <class T>
void store(const View& result, int64_t index, const Strided<T>& source) {
  const auto store_as = [&]<class Element>() {
    Element* const first = result.data<Element>() + index * source.rows * source.columns;
    assign(Matrix<Element>{first, source.rows, source.columns, source.columns}, source);
  };
  result.dtype == dtype_of<T>() ? store_as.template operator()<T>()
                                : store_as.template operator()<Single<T>>();
}

template <class T>
void store(const View& result, int64_t index, T number) {
  store(result, index, Strided<T>{&number, 1, 1, 1, 1});
}

// Without a second operand, it inverts.
template <class T>
void run_solve(const Launch& launch) {
  const Stack a(launch.inputs[0]), b(launch.inputs.back());
  a.share_out([&](int64_t first, int64_t last) {
    Elimination<T> elimination(a.rows);
    const Workspace<T> x(b.rows, b.columns);
    for (int64_t i = first; i < last; ++i) {
      // A matrix that broadcasting repeats is factored once.
      if (i == first || a.offset(i) != a.offset(i - 1)) {
        a.load(elimination.matrix(), i);
        elimination.factor();
      }
      launch.inputs.size() == 1 ? x.reset(1) : b.load<T>(x, i);
      elimination.solve(x);
      store(launch.outputs[0], i, x.read());
    }
  });
}

template <class T>
void run_solve_triangular(const Launch& launch) {
  const Stack a(launch.inputs[0]), b(launch.inputs[1]);
  const Triangle triangle = launch.attrs["lower"].flag() ? Triangle::lower : Triangle::upper;
  a.share_out([&](int64_t first, int64_t last) {
    const Workspace<T> t(a.rows, a.rows), x(b.rows, b.columns);
    for (int64_t i = first; i < last; ++i) {
      if (i == first || a.offset(i) != a.offset(i - 1)) a.load<T>(t, i);
      b.load<T>(x, i);
      require_regular<T>(t);
      solve_triangular<T>(t.read(), triangle, x);
      store(launch.outputs[0], i, x.read());
    }
  });
}

double scaled(double x, int exponent) { return std::ldexp(x, exponent); }
Complex128 scaled(Complex128 x, int exponent) {
  return {scaled(x.real(), exponent), scaled(x.imag(), exponent)};
}

// Moves the scale of a number into `exponent`.
template <class T>
T fraction_of(T x, int& exponent) {
  const double size = std::max(std::abs(std::real(x)), std::abs(std::imag(x)));
  const int own = std::isfinite(size) && size > 0 ? std::ilogb(size) : 0;
  exponent += own;
  return scaled(x, -own);
}

// With two results, these are the sign and the logarithm.
template <class T>
void run_determinant(const Launch& launch) {
  const Stack a(launch.inputs[0]);
  a.share_out([&](int64_t first, int64_t last) {
    Elimination<T> elimination(a.rows);
    for (int64_t i = first; i < last; ++i) {
      a.load(elimination.matrix(), i);
      elimination.factor();
      T fraction = elimination.has_odd_swaps() ? -1 : 1;
      int exponent = 0;
      for (int64_t k = 0; k < a.rows; ++k) {
        const T pivot = fraction_of(elimination.matrix()[k][k], exponent);
        fraction = fraction_of(times(fraction, pivot), exponent);
      }
      const double size = std::abs(fraction);
      if (launch.outputs.size() == 1) {
        store(launch.outputs[0], i, size == 0 ? T(0) : scaled(fraction, exponent));
        continue;
      }
      const bool is_real_infinity = !Complex<T> && std::isinf(size);
      const T sign = is_real_infinity ? T(std::copysign(1, std::real(fraction))) : fraction / size;
      store(launch.outputs[0], i, size == 0 ? T(0) : sign);
      store(launch.outputs[1], i, std::log(size) + exponent * std::numbers::ln2);
    }
  });
}

// The transpose of a Hermitian matrix has the transpose of its lower factor as its upper one.
template <class T>
void run_cholesky(const Launch& launch) {
  const Stack a(launch.inputs[0]);
  a.share_out([&](int64_t first, int64_t last) {
    const Workspace<T> columns(a.rows, a.rows);
    for (int64_t i = first; i < last; ++i) {
      a.load<T>(columns, i, true);
      factor_cholesky<T>(columns);
      columns.clear_below_diagonal();
      store(launch.outputs[0], i, columns.read().transposed());
    }
  });
}

template <class T>
void run_qr(const Launch& launch) {
  const Stack a(launch.inputs[0]);
  const View& of_r = launch.outputs.back();
  const int64_t inner = of_r.shape[of_r.rank() - 2];
  const bool wants_q = launch.outputs.size() > 1;
  a.share_out([&](int64_t first, int64_t last) {
    const Workspace<T> columns(a.columns, a.rows), q(wants_q ? inner : 0, a.rows);
    for (int64_t i = first; i < last; ++i) {
      a.load<T>(columns, i, true);
      const Reflectors<T> reflectors = factor_qr<T>(columns);
      if (wants_q) {
        reflectors.expand(q);
        store(launch.outputs[0], i, q.read().transposed());
      }
      for (int64_t j = 0; j < std::min(a.columns, inner); ++j)
        std::fill(columns[j] + j + 1, columns[j] + inner, T(0));
      store(of_r, i, columns.block(0, 0, a.columns, inner).read().transposed());
    }
  });
}

template <class T, class Eigenvalue>
void run_eigen(const Launch& launch, bool transposed,
               void (*spectrum)(const Matrix<T>&, Eigenvalue*, const Matrix<T>&)) {
  const Stack a(launch.inputs[0]);
  const bool wants_vectors = launch.outputs.size() > 1;
  a.share_out([&](int64_t first, int64_t last) {
    const Workspace<T> matrix(a.rows, a.rows), vectors(wants_vectors ? a.rows : 0, a.rows);
    const Workspace<Eigenvalue> values(1, a.rows);
    for (int64_t i = first; i < last; ++i) {
      a.load<T>(matrix, i, transposed);
      spectrum(matrix, values.data, vectors);
      store(launch.outputs[0], i, values.read());
      if (wants_vectors) store(launch.outputs[1], i, vectors.read().transposed());
    }
  });
}

template <class T>
void run_eigh(const Launch& launch) {
  run_eigen(launch, true, hermitian_spectrum<T>);
}

// A wide matrix is transposed, which swaps and conjugates its two sets of vectors.
template <class T>
void run_svd(const Launch& launch) {
  const Stack a(launch.inputs[0]);
  const bool is_tall = a.rows >= a.columns, wants_vectors = launch.outputs.size() > 1;
  const int64_t shorter = std::min(a.rows, a.columns), longer = std::max(a.rows, a.columns);
  const int64_t short_count = wants_vectors ? shorter : 0;
  const int64_t long_count = wants_vectors && launch.attrs["full"].flag() ? longer : short_count;
  a.share_out([&](int64_t first, int64_t last) {
    const Workspace<T> columns(shorter, longer);
    const Workspace<T> left(long_count, longer), right(short_count, short_count);
    const Workspace<double> values(1, shorter);
    for (int64_t i = first; i < last; ++i) {
      a.load<T>(columns, i, is_tall);
      shorter == 0 ? left.reset(1) : singular_spectrum<T>(columns, values.data, left, right);
      store(launch.outputs[wants_vectors ? 1 : 0], i, values.read());
      if (!wants_vectors) continue;
      store(launch.outputs[0], i, is_tall ? left.read().transposed() : right.read().adjoint());
      store(launch.outputs[2], i, is_tall ? right.read().conjugated() : left.read());
    }
  });
}

bool is_not_half(const Call& call) { return !is_half(call[0].dtype()); }

template <void (*for_reals)(const Launch&), void (*for_complex)(const Launch&)>
Kernel kernel(double (*flops)(Views, const Attrs&) = nullptr) {
  const auto run = [](const Launch& launch) {
    is_kind(launch.inputs[0].dtype, kComplex) ? for_complex(launch) : for_reals(launch);
  };
  return {.accepts = is_not_half, .run = run, .flops = flops};
}

double flops_of_inverse(Views inputs, const Attrs&) { return 2.0 * inputs[0].shape.back(); }

const Registration factorization_operations = {
    {ops::inv, kernel<run_solve<double>, run_solve<Complex128>>(flops_of_inverse)},
    {ops::solve, kernel<run_solve<double>, run_solve<Complex128>>()},
    {ops::solve_triangular,
     kernel<run_solve_triangular<double>, run_solve_triangular<Complex128>>()},
    {ops::det, kernel<run_determinant<double>, run_determinant<Complex128>>()},
    {ops::slogdet, kernel<run_determinant<double>, run_determinant<Complex128>>()},
    {ops::cholesky, kernel<run_cholesky<double>, run_cholesky<Complex128>>()},
    {ops::qr, kernel<run_qr<double>, run_qr<Complex128>>()},
    {ops::eigh, kernel<run_eigh<double>, run_eigh<Complex128>>()},
    {ops::svd, kernel<run_svd<double>, run_svd<Complex128>>()},
    {ops::eig, {.run = [](const Launch& launch) { run_eigen(launch, false, general_spectrum); }}},
};

}  // namespace
}  // namespace alnico::cpu
