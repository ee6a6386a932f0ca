#include "backends/cpu/linalg/bands.h"

#include "core/interrupt.h"

namespace alnico::cpu {
namespace {

// Each reflection subtracts outer products from all the rest of the matrix. They are put off until
// there are enough for a matrix product, and until then each vector that is read gets corrected.
template <class T>
class Updates {
 public:
  // Stands for left adjoint(right). The vectors are indexed as the matrix is.
  struct Term {
    T *left, *right;
  };

  Updates(const Matrix<T>& columns, Extent extent)
      : columns_(columns),
        extent_(extent),
        side_(columns.rows),
        left_(std::min(kMostTerms, 2 * side_), side_),
        right_(left_.rows, side_) {}

  // Where the next term goes. It counts once it is added.
  Term next() const { return {left_[count_], right_[count_]}; }
  void add() { ++count_; }

  // Brings column k up to date, from the diagonal down.
  void update_column(int64_t k) const {
    for (int64_t j = 0; j < count_; ++j)
      axpy(columns_[k] + k, -conjugate(right_[j][k]), left_[j] + k, side_ - k);
  }

  // Writes the conjugate of row k, after the diagonal.
  void read_row(int64_t k, T* row) const {
    for (int64_t i = k + 1; i < side_; ++i) row[i] = conjugate(columns_[i][k]);
    for (int64_t j = 0; j < count_; ++j)
      axpy(row + k + 1, -conjugate(left_[j][k]), right_[j] + k + 1, side_ - k - 1);
  }

  // These correct the product of the matrix, or of its adjoint, with x, after position k.
  void correct(T* product, const T* x, int64_t k) const {
    subtract(left_, right_, product, k + 1, x, k + 1);
  }
  void correct_adjoint(T* product, const T* x, int64_t k) const {
    subtract(right_, left_, product, k + 1, x, k);
  }

  // Call this once row and column k are done with.
  void finish_step(int64_t k) {
    if (count_ < kMostTerms) return;
    poll_interrupt();
    const auto rest = [&](const Matrix<T>& terms) { return terms.from(0, k + 1).read(); };
    multiply_add(columns_.from(k + 1, k + 1), -1, rest(right_).adjoint(), rest(left_), extent_);
    count_ = 0;
  }

 private:
  static constexpr int64_t kMostTerms = 32;

  void subtract(const Matrix<T>& outer, const Matrix<T>& inner, T* y, int64_t first_y, const T* x,
                int64_t first_x) const {
    for (int64_t j = 0; j < count_; ++j) {
      const T overlap = dot(inner[j] + first_x, x + first_x, side_ - first_x);
      axpy(y + first_y, -overlap, outer[j] + first_y, side_ - first_y);
    }
  }

  Matrix<T> columns_;
  Extent extent_;
  int64_t side_, count_ = 0;
  Workspace<T> left_, right_;
};

// Turns x, from position `first` on, into a reflector. Its whole vector goes to `vector`.
template <class T>
T split_off_reflector(T* x, int64_t first, int64_t end, T* vector) {
  const T tau = make_reflector(x + first, end - first);
  std::copy(x + first, x + end, vector + first);
  vector[first] = 1;
  return tau;
}

template <class T>
void scale(T* x, int64_t first, int64_t end, T factor) {
  for (int64_t i = first; i < end; ++i) x[i] = times(x[i], factor);
}

}  // namespace

template <class T>
Reflectors<T> tridiagonalize(const Matrix<T>& columns, Band& band) {
  const int64_t n = columns.rows;
  Reflectors<T> q{columns.from(0, 1), {}};
  Updates<T> updates(columns, Extent::upper);
  for (int64_t k = 0; k < n; ++k) {
    updates.update_column(k);
    band.diagonal[k] = std::real(columns[k][k]);
    const int64_t next = k + 1, length = n - next;
    if (length == 0) break;

    // The step subtracts v adjoint(w) + w adjoint(v).
    const auto [v, w] = updates.next();
    const T tau = q.taus.emplace_back(split_off_reflector(columns[k], next, n, v));
    band.beside[k] = std::real(columns[k][next]);
    std::fill(w + next, w + n, T(0));
    for (int64_t i = next; i < n; ++i) {
      const T* const below = columns[i] + i + 1;
      w[i] += std::real(columns[i][i]) * v[i] + dot(below, v + i + 1, n - i - 1);
      axpy(w + i + 1, v[i], below, n - i - 1);
    }
    updates.correct(w, v, k);
    scale(w, next, n, tau);
    axpy(w + next, -0.5 * tau * dot(w + next, v + next, length), v + next, length);
    updates.add();
    std::copy(w + next, w + n, updates.next().left + next);
    std::copy(v + next, v + n, updates.next().right + next);
    updates.add();
    updates.finish_step(k);
  }
  return q;
}

template <class T>
std::pair<Reflectors<T>, Reflectors<T>> bidiagonalize(const Matrix<T>& columns,
                                                      const Matrix<T>& room, Band& band) {
  const int64_t n = columns.rows;
  Reflectors<T> q{columns, {}}, p{room.from(0, 1), {}};
  Updates<T> updates(columns, Extent::whole);
  for (int64_t k = 0; k < n; ++k) {
    // From the left, a reflection subtracts v adjoint(y).
    updates.update_column(k);
    const auto [v, y] = updates.next();
    const T left_tau = q.taus.emplace_back(split_off_reflector(columns[k], k, n, v));
    band.diagonal[k] = std::real(columns[k][k]);
    const int64_t next = k + 1;
    if (next == n) break;
    for (int64_t i = next; i < n; ++i) y[i] = dot(columns[i] + k, v + k, n - k);
    updates.correct_adjoint(y, v, k);
    scale(y, next, n, left_tau);
    updates.add();

    // From the right, another subtracts x adjoint(u).
    updates.read_row(k, room[k]);
    const auto [x, u] = updates.next();
    const T right_tau = p.taus.emplace_back(split_off_reflector(room[k], next, n, u));
    band.beside[k] = std::real(room[k][next]);
    std::fill(x + next, x + n, T(0));
    // Backwards, since the last columns are still in the cache.
    for (int64_t i = n - 1; i >= next; --i) axpy(x + next, u[i], columns[i] + next, n - next);
    updates.correct(x, u, k);
    scale(x, next, n, right_tau);
    updates.add();
    updates.finish_step(k);
  }
  return {std::move(q), std::move(p)};
}

template Reflectors<double> tridiagonalize(const Matrix<double>&, Band&);
template Reflectors<Complex128> tridiagonalize(const Matrix<Complex128>&, Band&);
template std::pair<Reflectors<double>, Reflectors<double>> bidiagonalize(const Matrix<double>&,
                                                                         const Matrix<double>&,
                                                                         Band&);
template std::pair<Reflectors<Complex128>, Reflectors<Complex128>> bidiagonalize(
    const Matrix<Complex128>&, const Matrix<Complex128>&, Band&);

}  // namespace alnico::cpu
