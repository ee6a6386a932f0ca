// Matrix products by cuBLASLt, with a bias and a residual. It is column-major, so it is given
// c.mT = b.mT @ a.mT.
#include "backends/cuda/lower/matmul.h"

#include <bit>
#include <map>

#include "backends/cuda/lower/gemv.h"
#include "backends/cuda/writer.h"
#include "ops/linalg.h"

namespace alnico::cuda {
namespace {

// A stack of matrices. Either the rows or the columns are adjacent, and `pitch` is the other
// stride.
struct Matrices {
  int64_t rows, columns, pitch, batch_stride;
  bool is_transposed;
  uint32_t alignment;

  auto operator<=>(const Matrices&) const = default;
};

struct Problem {
  DType dtype;
  int compute;
  int64_t batch;
  Matrices a, b, c;
  bool has_bias, has_residual;

  auto operator<=>(const Problem&) const = default;
};

class Product {
 public:
  // It uses the kernel of `like`, if there is one and that can do the work.
  Product(Context& context, const Problem& problem, const void* bias, const Product* like)
      : problem_(problem) {
    const bool is_double = problem.dtype == DType::float64;
    lt.cublasLtMatmulDescCreate(operation_.out(), problem.compute,
                                is_double ? CUDA_R_64F : CUDA_R_32F);
    set(CUBLASLT_MATMUL_DESC_TRANSA, int{problem.b.is_transposed});
    set(CUBLASLT_MATMUL_DESC_TRANSB, int{problem.a.is_transposed});
    if (problem.has_bias) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    }
    describe(a_, problem.a);
    describe(b_, problem.b);
    describe(c_, problem.c);

    if (like &&
        lt.cublasLtMatmulAlgoCheck.unchecked(context.blas(), operation_, b_, a_, c_, c_,
                                             like->choice_.algorithm, &choice_) == 0 &&
        std::cmp_less_equal(choice_.workspace, Stream::kWorkspaceBytes)) {
      choice_ = like->choice_;
      return;
    }
    const std::vector<MatmulChoice> best = best_guesses(context, 1);
    if (best.empty()) fail(ErrorKind::runtime, "cuBLASLt has no kernel for this product");
    choice_ = best[0];
  }

  std::vector<MatmulChoice> best_guesses(Context& context, int count) const {
    Owned wishes(lt.cublasLtMatmulPreferenceDestroy);
    lt.cublasLtMatmulPreferenceCreate(wishes.out());
    const auto wish = [&](int name, auto value) {
      lt.cublasLtMatmulPreferenceSetAttribute(wishes, name, &value, sizeof value);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, Stream::kWorkspaceBytes);
    // Partial sums stay in float32, and are added in a fixed order.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem_.b.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem_.a.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem_.c.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem_.c.alignment);
    std::vector<MatmulChoice> guesses(count);
    lt.cublasLtMatmulAlgoGetHeuristic(context.blas(), operation_, b_, a_, c_, c_, wishes, count,
                                      guesses.data(), &count);
    guesses.resize(count);
    return guesses;
  }

  // a, b, [bias], [residual], c
  void operator()(Stream& owner, Handle stream, std::span<void* const> operands,
                  const MatmulChoice* other = nullptr) {
    if (problem_.has_bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands[2]);
    static constexpr float kSingles[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    const auto factor = [&](bool one) -> const void* {
      if (problem_.dtype == DType::float64) return &kDoubles[one];
      return &kSingles[one];
    };
    lt.cublasLtMatmul(owner.context().blas(), operation_, factor(true), operands[1], b_,
                      operands[0], a_, factor(problem_.has_residual),
                      operands[operands.size() - 1 - problem_.has_residual], c_, operands.back(),
                      c_, (other ? *other : choice_).algorithm, owner.workspace(),
                      Stream::kWorkspaceBytes, stream);
  }

 private:
  void set(int name, auto value) {
    lt.cublasLtMatmulDescSetAttribute(operation_, name, &value, sizeof value);
  }

  void describe(Owned& layout, const Matrices& m) {
    const DType dtype = problem_.dtype;
    const int type = dtype == DType::float16    ? CUDA_R_16F
                     : dtype == DType::bfloat16 ? CUDA_R_16BF
                     : dtype == DType::float32  ? CUDA_R_32F
                                                : CUDA_R_64F;
    lt.cublasLtMatrixLayoutCreate(layout.out(), type, m.is_transposed ? m.rows : m.columns,
                                  m.is_transposed ? m.columns : m.rows, m.pitch);
    if (problem_.batch == 1) return;
    const auto batch = static_cast<int32_t>(problem_.batch);
    lt.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                        sizeof batch);
    lt.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                        &m.batch_stride, sizeof m.batch_stride);
  }

  const CublasLt& lt = cublas();
  Problem problem_;
  Owned operation_{lt.cublasLtMatmulDescDestroy};
  Owned a_{lt.cublasLtMatrixLayoutDestroy}, b_{lt.cublasLtMatrixLayoutDestroy},
      c_{lt.cublasLtMatrixLayoutDestroy};
  MatmulChoice choice_;
};

// cuBLASLt has hundreds of kernels, and loads each at its first use, in many milliseconds. So row
// counts, which vary with the batch, share the kernel of the next power of two.
Problem with_rounded_rows(Problem problem) {
  constexpr int64_t kFewestRows = 64;
  if (problem.batch == 1 && problem.a.rows > 1 && !problem.a.is_transposed)
    problem.a.rows = problem.c.rows =
        std::bit_ceil<uint64_t>(std::max(problem.a.rows, kFewestRows));
  return problem;
}

// Choosing a kernel takes longer than launching it, and a network's layers repeat their shapes.
std::shared_ptr<Product> find_product(Context& context, const Problem& problem, const void* bias) {
  constexpr size_t kMostKept = 4096;
  static std::mutex mutex;
  static auto& kept = *new std::map<std::pair<Context*, Problem>, std::shared_ptr<Product>>;
  const std::lock_guard lock(mutex);
  if (kept.size() >= kMostKept) kept.clear();
  const auto find = [&](const Problem& wanted, const Product* like) {
    auto& product = kept[{&context, wanted}];
    return product ? product : product = std::make_shared<Product>(context, wanted, bias, like);
  };
  return find(problem, find(with_rounded_rows(problem), nullptr).get());
}

Rivals rival_products(const Problem& problem) {
  constexpr int kRivals = 5;
  std::string text =
      cat("matmul ", problem.dtype, " ",
          Shape{problem.compute, problem.batch, problem.has_bias, problem.has_residual});
  for (const Matrices& m : {problem.a, problem.b, problem.c})
    text += cat(Shape{m.rows, m.columns, m.pitch, m.batch_stride, m.is_transposed, m.alignment});
  return {text, [problem](Stream& stream, std::span<void* const> operands) {
            const auto product = find_product(stream.context(), problem, operands[2]);
            std::vector<LaunchFunction> rivals;
            for (const MatmulChoice& guess : product->best_guesses(stream.context(), kRivals))
              rivals.push_back(
                  [product, guess](Stream& owner, Handle on, std::span<void* const> given) {
                    (*product)(owner, on, given, &guess);
                  });
            return rivals;
          }};
}

std::optional<Matrices> as_matrices(const Layout& layout, const Shape& stack) {
  const auto view = layout.reshaped(stack);
  if (!view) return {};
  const int64_t rows = stack[1], columns = stack[2], down = view->strides[1],
                across = view->strides[2];
  Matrices m{rows, columns, 0, stack[0] > 1 ? view->strides[0] : 0, false, 0};
  if ((across == 1 || columns == 1) && (rows == 1 || down >= columns)) {
    m.pitch = rows == 1 ? columns : down;
  } else if ((down == 1 || rows == 1) && (columns == 1 || across >= rows)) {
    m.pitch = columns == 1 ? rows : across;
    m.is_transposed = true;
  }
  if (m.pitch == 0 || m.batch_stride < 0) return {};
  const int64_t bytes =
      (view->offset | m.pitch | m.batch_stride) * size_of(layout.dtype) | kBufferAlignment;
  m.alignment = static_cast<uint32_t>(bytes & -bytes);
  return m;
}

// For the types that cuBLASLt is not used for: a thread for each element of the result.
void add_plain_product(Lowering& lowering, Operand a, Operand b, const Operand& out) {
  Shape shape = out.layout.shape;
  const auto add_axis = [&](Layout& vector, int at, int of_result) {
    vector.shape.insert(at, 1);
    vector.strides.insert(at, 0);
    shape.insert(of_result, 1);
  };
  if (b.layout.rank() == 1) add_axis(b.layout, 1, shape.size());
  if (a.layout.rank() == 1) add_axis(a.layout, 0, shape.size() - 1);
  const int a_axis = a.layout.rank() - 1, b_axis = b.layout.rank() - 2;
  const auto strides_beside = [&](Layout layout, int depth_axis) {
    layout.shape[depth_axis] = 1;
    return layout.broadcast_to(shape).strides;
  };
  const Walk walk(shape, axis_range(0, shape.size()),
                  {strides_beside(a.layout, a_axis), strides_beside(b.layout, b_axis)});
  Writer w(lowering, "matmul.cuh");
  lowering.add(w.for_each(out.layout.size(),
                          call("plain_matmul", {},
                               {w.input(a, a_axis), w.input(b, b_axis),
                                w.number(a.layout.shape.back()), w.output(out), w.locator(walk)})));
}

Operands lower_matmul(Lowering& lowering, Site& site) { return {add_product(lowering, site)}; }

const Registration matmul_operations = {
    {ops::matmul,
     {.lower = lower_matmul,
      .bias_axis =
          [](const Call& call) {
            return call[1].rank() == 2 && call[0].dtype() != DType::float64 ? std::optional(-1)
                                                                            : std::nullopt;
          }}},
};

}  // namespace

Operand add_product(Lowering& lowering, Site& site) {
  if (const auto result = try_dense_gemv(lowering, site)) return *result;
  Operand a = site.inputs[0], b = site.inputs[1];
  const Operand out = lowering.temporary(site.results[0]);
  const Shape& shape = out.layout.shape;
  const Shape batch = shape.slice(0, shape.size() - (a.layout.rank() > 1) - (b.layout.rank() > 1));
  const int64_t depth = a.layout.shape.back(), columns = b.layout.rank() > 1 ? shape.back() : 1;
  site.low.reset();  // That of cuBLASLt turns NaN into 0.
  if (depth == 0 || !is_kind(out.layout.dtype, kFloat)) {
    site.bias = site.residual = std::nullopt;
    depth == 0 ? lowering.add_copy(out, lowering.zeros(out.layout.dtype, shape))
               : add_plain_product(lowering, a, b, out);
    return out;
  }
  // With one matrix on the right, the batch is just more rows.
  const int64_t count = b.layout.rank() <= 2 ? 1 : element_count(batch),
                rows = out.layout.size() / columns / count;
  const auto arrange = [&](Operand& x, const Shape& stack) {
    if (count > 1) {
      Shape whole = batch;
      whole.append(x.layout.shape.slice(std::max(x.layout.rank() - 2, 0), x.layout.rank()));
      x.layout = x.layout.broadcast_to(whole);
    }
    if (!as_matrices(x.layout, stack)) x = lowering.row_major(x);
    return *as_matrices(x.layout, stack);
  };
  const DType dtype = out.layout.dtype;
  const int compute = dtype == DType::float64 ? CUBLAS_COMPUTE_64F
                      : dtype == DType::float32 && lowering.precision == Precision::fast
                          ? CUBLAS_COMPUTE_32F_FAST_TF32
                          : CUBLAS_COMPUTE_32F;
  const Problem problem{dtype,
                        compute,
                        count,
                        arrange(a, {count, rows, depth}),
                        arrange(b, {count, depth, columns}),
                        *as_matrices(out.layout, {count, rows, columns}),
                        site.bias.has_value(),
                        site.residual.has_value()};
  Step step{{a, b}, {out}};
  if (site.bias) step.inputs.push_back(lowering.row_major(*site.bias));
  if (site.residual) step.inputs.push_back(lowering.row_major(*site.residual));
  step.flops = 2.0 * out.layout.size() * depth;
  step.work = std::make_shared<LibraryCall>(
      [problem, product = std::shared_ptr<Product>()](Stream& owner, Handle stream,
                                                      std::span<void* const> operands) mutable {
        if (!product) product = find_product(owner.context(), problem, operands[2]);
        (*product)(owner, stream, operands);
      },
      rival_products(problem));
  lowering.add(std::move(step));
  return out;
}

}  // namespace alnico::cuda
