#include "tulle/topi/attention.h"

#include "expect.h"
#include "kernels/sums.h"
#include "ops/entry_nests.h"
#include "ops/line_totals.h"
#include "shapes.h"

namespace tulle::topi {
namespace {

using Subscripts = std::vector<Expr>;
using Values = const std::vector<Expr>&;

Subscripts with_first(Subscripts at, const Expr& first) {
  at[0] = first;
  return at;
}

Subscripts followed_by(Subscripts at, const Expr& last) {
  at.push_back(last);
  return at;
}

Subscripts all_but_last(Values at) { return {at.begin(), at.end() - 1}; }

Expr wide(const Expr& value) { return cast(working_type(value.type()), value); }

void expect_type(const char* user, const char* role, const Tensor& x, DataType type) {
  if (x.dtype() != type)
    throw TypeError(user, ": ", role, " must be ", type, ", but is ", x.dtype());
}

void expect_features(const char* user, const char* role, const Tensor& x) {
  if (!x.dtype().is_inexact())
    throw TypeError(user, ": ", role, " needs a floating type, but is ", x.dtype());
  if (x.rank() != 2 && x.rank() != 3) {
    throw ValueError(user, ": ", role, " must be [nodes, width] or [nodes, heads, width], but is ",
                     shape_text(x.shape()));
  }
}

/// `x` has the type and the heads of `q`.
void expect_beside_q(const char* user, const char* role, const Tensor& x, const Tensor& q) {
  expect_rank(user, role, x, q.rank());
  expect_type(user, role, x, q.dtype());
  if (q.rank() == 3) {
    expect_same(user, concat("the number of heads of ", role).c_str(), x.shape()[1], "that of q",
                q.shape()[1]);
  }
}

void expect_keys(const char* user, const Tensor& q, const Tensor& k) {
  expect_features(user, "q", q);
  expect_beside_q(user, "k", k, q);
  expect_same(user, "the width of k", k.shape().back(), "that of q", q.shape().back());
}

/// `at` has the head, after a first subscript that is ignored.
Expr dot(const Tensor& q, const Expr& row, const Tensor& k, const Expr& column, Values at) {
  const Axis r = reduce_axis(0, q.shape().back(), "r");
  const Subscripts element = followed_by(at, r);
  return sum(wide(q(with_first(element, row))) * wide(k(with_first(element, column))), {r});
}

Tensor rounded(const Tensor& sums, DataType type, const char* name, const SharedNest& nest) {
  return compute(
      sums.shape(), [&](Values at) { return cast(type, sums(at)); }, with_nest(name, nest));
}

/// The result. The greatest score has the weight 1, so only an empty row's `total` is less.
Tensor weighted_means(const Attention& x, const Tensor& sums,
                      const std::function<Expr(Values)>& total, const SharedNest& nest) {
  const auto mean = [&](Values at) {
    return cast(x.q.dtype(), sums(at) * (1 / max(total(at), 1)));
  };
  return compute(sums.shape(), mean, with_nest("attention", nest));
}

Expr score_of(const Attention& x, const Expr& entry, const Expr& product) {
  return cast(product.type(), x.a.values()(entry)) * product *
         cast(product.type(), x.scale(Subscripts()));
}

/// [entries, heads...]
Tensor all_dots(const SparseOperand& a, const Tensor& q, const Tensor& k, const char* name) {
  const Tensor rows = a.coordinates(0);
  const Tensor columns = a.coordinates(1);
  return compute(
      with_first(all_but_last(q.shape()), rows.shape()[0]),
      [&](Values at) { return dot(q, rows(at[0]), k, columns(at[0]), at); }, name);
}

/// For a GPU, where a long row must not hold up the others: the scores of all entries, then the
/// greatest of each row, and then the weighted sums.
Tensor from_stored_scores(const Attention& x) {
  const Tensor dots = all_dots(x.a, x.q, x.k, "attention.dots");
  const Tensor scores = compute(
      dots.shape(), [&](Values at) { return score_of(x, at[0], dots(at)); },
      with_nest("attention.scores", nest_of_dots(dots)));
  const auto score = [&](Values head, const Expr& position) {
    return scores(with_first(head, x.a.entry_at(position)));
  };
  const auto of_head = [&](Values head) {
    return x.a.fold_row(head[0], [&](const Expr& p) { return score(head, p); }, greatest_number());
  };
  const Tensor maxima = compute(with_first(dots.shape(), x.a.length(0)), of_head, "attention.max");
  const Tensor greatest =
      rounded(maxima, maxima.dtype(), "attention.greatest", nest_of_totals(x.a, maxima));

  const Shape shape = followed_by(maxima.shape(), x.v.shape().back());
  const std::vector<Axis> axes = make_axes(shape);
  const Subscripts own(axes.begin(), axes.end());
  const auto terms = [&](const Expr& p) {
    const Expr weight = math("exp", {score(all_but_last(own), p) - greatest(all_but_last(own))});
    const Expr neighbour = x.a.coordinates(1)(x.a.entry_at(p));
    return Subscripts{weight * wide(x.v(with_first(own, neighbour))), weight};
  };
  const std::vector<Tensor> sums =
      compute(axes, x.a.fold_row(own[0], terms, sums_side_by_side()), "attention.sums");
  return weighted_means(
      x, sums[0], [&](Values at) { return sums[1](at); }, nest_of_neighbours(x.a, sums[0]));
}

/// The stages of attention on a CPU. A subscript `head` is a row, and its head if there are
/// several.
class AttentionStages {
 public:
  explicit AttentionStages(const Attention& operands)
      : x_(operands),
        heads_(with_first(all_but_last(x_.q.shape()), x_.a.length(0))),
        shape_(followed_by(heads_, x_.v.shape().back())),
        dots_(for_each_position("attention.dots",
                                [&](Values head, const Expr& position) {
                                  return dot(x_.q, head[0], x_.k, neighbour(position), head);
                                })),
        scores_(for_each_position("attention.scores", [&](Values head, const Expr& position) {
          return score_of(x_, x_.a.entry_at(position), dots_(followed_by(head, position)));
        })) {}

  /// A row's scores are read three times, so each costs a single lane of one exponential.
  Tensor from_kept_scores() const {
    const Tensor greatest = for_each_head("attention.max", scores_, greatest_number());
    const Tensor weights = for_each_position("attention.exp", [&](Values head, const Expr& p) {
      return math("exp", {score(head, p) - greatest(head)});
    });
    const Tensor total = for_each_head("attention.total", weights);
    const auto weighted = [&](Values at) {
      return x_.a.fold_row(at[0], [&](const Expr& p) {
        return weights(followed_by(all_but_last(at), p)) * value(at, p);
      });
    };
    const Tensor sums = compute(shape_, weighted, "attention.sums");
    return weighted_means(
        x_, sums, [&](Values at) { return total(all_but_last(at)); },
        nest_of_kept_scores(x_.a, {dots_, scores_, greatest, weights, total, sums}));
  }

 private:
  Expr neighbour(const Expr& position) const {
    return x_.a.coordinates(1)(x_.a.entry_at(position));
  }

  Expr value(Values at, const Expr& position) const {
    return wide(x_.v(with_first(at, neighbour(position))));
  }

  Expr score(Values head, const Expr& position) const {
    return scores_(followed_by(head, position));
  }

  Tensor for_each_position(const char* name,
                           const std::function<Expr(Values, const Expr&)>& element) const {
    return compute(
        followed_by(heads_, x_.a.entries()),
        [&](Values at) { return element(all_but_last(at), at.back()); }, name);
  }

  /// The reduction, or else the sum, of a stage from for_each_position.
  Tensor for_each_head(const char* name, const Tensor& terms,
                       const std::optional<Reducer>& reducer = {}) const {
    const auto total = [&](Values head) {
      return x_.a.fold_row(
          head[0], [&](const Expr& p) { return terms(followed_by(head, p)); }, reducer);
    };
    return compute(heads_, total, name);
  }

  const Attention& x_;
  Shape heads_;
  Shape shape_;
  Tensor dots_;
  /// Never inlined: a multiply-add would round the greatest otherwise than the maximum has it.
  Tensor scores_;
};

}  // namespace

Tensor entry_dots(const SparseOperand& a, const Tensor& q, const Tensor& k) {
  constexpr const char* kUser = "sddmm";
  expect_keys(kUser, q, k);
  const Tensor dots = all_dots(a, q, k, "sddmm.dots");
  return rounded(dots, q.dtype(), kUser, nest_of_dots(dots));
}

Tensor weighted_neighbours(const SparseOperand& a, const Tensor& weights, const Tensor& x) {
  constexpr const char* kUser = "weighted_neighbours";
  expect_features(kUser, "x", x);
  expect_type(kUser, "weights", weights, x.dtype());
  expect_rank(kUser, "weights", weights, x.rank() - 1);
  expect_same(kUser, "the number of weights", weights.shape()[0], "that of entries", a.entries());
  if (x.rank() == 3)
    expect_same(kUser, "the number of heads", weights.shape()[1], "that of x", x.shape()[1]);
  const auto weighted = [&](Values at) {
    return a.fold_row(at[0], [&](const Expr& position) {
      const Expr entry = a.entry_at(position);
      return wide(weights(with_first(all_but_last(at), entry))) *
             wide(x(with_first(at, a.coordinates(1)(entry))));
    });
  };
  const Tensor sums = compute(with_first(x.shape(), a.length(0)), weighted, "neighbours.sums");
  return rounded(sums, x.dtype(), kUser, nest_of_neighbours(a, sums));
}

Tensor attention(const Attention& operands, const Target& target) {
  constexpr const char* kUser = "attention";
  expect_keys(kUser, operands.q, operands.k);
  expect_beside_q(kUser, "v", operands.v, operands.q);
  expect_rank(kUser, "scale", operands.scale, 0);
  return target.is_cuda() ? from_stored_scores(operands)
                          : AttentionStages(operands).from_kept_scores();
}

}  // namespace tulle::topi
