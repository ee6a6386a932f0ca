// Einstein summation, as matrix products of two operands at a time.
#include <cmath>
#include <map>

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/linalg.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace alnico::ops {
namespace {

// One for each axis: a letter's code, or within an ellipsis its negative position from the end.
using Labels = Shape;

constexpr std::string_view kEllipsis = "...", kArrow = "->";
// In choosing an order, an unknown size counts as this.
constexpr double kTypicalSize = 64;

std::string name_of(int64_t label) {
  return label < 0 ? "an axis of '...'" : cat("'", std::string(1, static_cast<char>(label)), "'");
}

Labels only(const Labels& labels, FunctionRef<bool(int64_t)> keeps) {
  Labels kept;
  std::ranges::copy_if(labels, std::back_inserter(kept), keeps);
  return kept;
}

int position_of(int64_t label, const Labels& labels) {
  return std::ranges::find(labels, label) - labels.begin();
}

// An ellipsis stands for `hidden` axes.
Labels parse(std::string_view subscripts, int hidden) {
  const size_t ellipsis = subscripts.find(kEllipsis);
  Labels labels;
  for (size_t i = 0; i < subscripts.size(); ++i) {
    const char letter = subscripts[i];
    if (i == ellipsis) {
      labels.append(axis_range(-hidden, 0));
      i += kEllipsis.size() - 1;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      fail(ErrorKind::value, "expected letters and at most one '...', got '", subscripts, "'");
    }
  }
  return labels;
}

struct Term {
  Value x;
  Labels labels;

  // Sums over the axes that are not wanted, and puts the others in that order.
  Value arranged(const Labels& wanted) const {
    const Shape summed = only(axis_range(0, labels.size()),
                              [&](int64_t axis) { return !wanted.contains(labels[axis]); });
    const Labels kept = only(labels, [&](int64_t label) { return wanted.contains(label); });
    Shape order;
    for (int64_t label : wanted) order.push_back(position_of(label, kept));
    return permute_dims({summed.empty() ? x : sum({x}, {{"axes", summed}})}, {{"axes", order}});
  }

  // Leaves one axis for each label.
  void take_diagonals() {
    for (int second = 1; second < labels.size(); ++second) {
      const int64_t label = labels[second];
      const int first = position_of(label, labels);
      if (first == second) continue;
      if (surely_differ(x.size(first), x.size(second))) {
        fail(ErrorKind::value, name_of(label), " has the sizes ", x.size(first), " and ",
             x.size(second), " in one operand");
      }
      Dims square = x.shape();
      square[second] = square[first];
      x = diagonal({expecting(x, square)}, {{"first", first}, {"second", second}});
      labels.erase(second);
      labels.erase(first);
      labels.push_back(label);
      second = 0;
    }
  }
};

class Contraction {
 public:
  explicit Contraction(Call call) {
    call.promote(kNumeric);
    std::string equation = call.attr("equation").text();
    std::erase(equation, ' ');
    const size_t arrow = equation.find(kArrow);
    read_operands(std::string_view(equation).substr(0, arrow), call.inputs);
    if (arrow == equation.npos) {
      imply_output();
    } else {
      read_output(equation.substr(arrow + kArrow.size()));
    }
    for (Term& term : terms_) term.take_diagonals();
    broadcast_terms();
  }

  Value result() {
    while (terms_.size() > 1) {
      const auto [i, j] = best_pair();
      terms_[i] = contracted(terms_[i], terms_[j], needed_beside(i, j));
      terms_.erase(terms_.begin() + j);
    }
    return terms_[0].arranged(output_);
  }

 private:
  void read_operands(std::string_view all, const Values& operands) {
    if (const int count = std::ranges::count(all, ',') + 1; count != operands.size())
      fail(ErrorKind::value, "'", all, "' describes ", count, " operands, got ", operands.size());
    for (const Value& x : operands) {
      const std::string_view own = all.substr(0, all.find(','));
      all.remove_prefix(std::min(own.size() + 1, all.size()));
      const int hidden = x.rank() - parse(own, 0).size();
      const Labels labels = parse(own, hidden);
      if (labels.size() != x.rank())
        fail(ErrorKind::value, "the subscripts '", own, "' do not fit shape ", x.shape());
      hidden_ = std::max(hidden_, hidden);
      for (int64_t label : labels) ++uses_[label];
      terms_.push_back({x, labels});
    }
  }

  // The ellipsis, and then the letters that occur once, in alphabetical order.
  void imply_output() {
    for (const auto& [label, count] : uses_) {
      if (label < 0 || count == 1) output_.push_back(label);
    }
  }

  void read_output(std::string_view subscripts) {
    output_ = parse(subscripts, hidden_);
    for (int64_t label : output_) {
      if (!uses_.contains(label))
        fail(ErrorKind::value, "the result's subscript ", name_of(label), " is in no operand");
      if (std::ranges::count(output_, label) > 1)
        fail(ErrorKind::value, "the result has the subscript ", name_of(label), " twice");
    }
  }

  // An axis of size 1 that others outgrow is dropped, since nothing varies along it.
  void broadcast_terms() {
    for (const auto& [x, labels] : terms_) {
      for (int axis = 0; axis < labels.size(); ++axis) {
        Dim& size = sizes_.try_emplace(labels[axis], 1).first->second;
        const Dim& own = x.size(axis);
        if (surely_differ(size, own) && surely_differ(size, 1) && surely_differ(own, 1))
          fail(ErrorKind::value, name_of(labels[axis]), " has the sizes ", size, " and ", own);
        size = broadcast(size, own);
      }
    }
    for (auto& [x, labels] : terms_) {
      for (int axis = labels.size() - 1; axis >= 0; --axis) {
        if (x.size(axis) != 1 || sizes_[labels[axis]] == 1) continue;
        x = at_index(x, axis, 0);
        labels.erase(axis);
      }
      x = spread_to(x, shape_of(labels));
    }
  }

  Dims shape_of(const Labels& labels) const {
    Dims shape;
    for (int64_t label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  double volume(const Labels& labels) const {
    double count = 1;
    for (const Dim& size : shape_of(labels)) count *= size.known() ? size.value() : kTypicalSize;
    return count;
  }

  Labels needed_beside(size_t i, size_t j) const {
    Labels needed = output_;
    for (size_t k = 0; k < terms_.size(); ++k) {
      if (k != i && k != j) needed.append(terms_[k].labels);
    }
    return needed;
  }

  // The pair whose product frees the most elements, and of such pairs the cheapest to multiply.
  std::pair<size_t, size_t> best_pair() const {
    std::pair<size_t, size_t> best = {0, 1};
    std::pair<double, double> lowest = {HUGE_VAL, HUGE_VAL};
    for (size_t j = 1; j < terms_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const Labels &a = terms_[i].labels, &b = terms_[j].labels, needed = needed_beside(i, j);
        Labels all = a;
        all.append(only(b, [&](int64_t label) { return !a.contains(label); }));
        const Labels kept = only(all, [&](int64_t label) { return needed.contains(label); });
        const std::pair cost = {volume(kept) - volume(a) - volume(b), volume(all)};
        if (cost >= lowest) continue;
        lowest = cost;
        best = {i, j};
      }
    }
    return best;
  }

  Term contracted(const Term& a, const Term& b, const Labels& needed) const {
    const auto those = [&](const Term& own, const Term& other, bool is_shared, bool is_needed) {
      return only(own.labels, [&](int64_t label) {
        return other.labels.contains(label) == is_shared && needed.contains(label) == is_needed;
      });
    };
    const Labels batch = those(a, b, true, true), inner = those(a, b, true, false);
    const Labels rows = those(a, b, false, true), columns = those(b, a, false, true);
    const auto after_batch = [&](const Labels& down, const Labels& across) {
      Labels all = batch;
      all.append(down);
      all.append(across);
      return all;
    };
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      const Dims sides = {product(shape_of(down)), product(shape_of(across))};
      return with_shape(term.arranged(after_batch(down, across)), joined(shape_of(batch), sides));
    };

    const Value left = matrices(a, rows, inner);
    Value products;
    if (inner.empty()) {
      products = left * matrices(b, inner, columns);
    } else if (rows.empty() && columns.empty()) {
      products = vecdot({conjugate(left), matrices(b, columns, inner)});
    } else {
      products = matmul({left, matrices(b, inner, columns)});
    }
    const Labels labels = after_batch(rows, columns);
    return {with_shape(products, shape_of(labels)), labels};
  }

  std::vector<Term> terms_;
  Labels output_;
  int hidden_ = 0;  // The most axes that an ellipsis stands for.
  std::map<int64_t, int> uses_;
  std::map<int64_t, Dim> sizes_;
};

}  // namespace

const Op einsum({
    .name = "einsum",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"equation", Attr::Kind::text}},
    .decompose = [](const Call& call) -> Values { return {Contraction(call).result()}; },
    .is_public = true,
});

}  // namespace alnico::ops
