// Dense matrix products.
#include "schedule/contraction.h"

#include <algorithm>

#include "ops/matrix_views.h"
#include "shapes.h"
#include "tulle/topi/dense.h"

namespace tulle::topi {
namespace {

using Values = const std::vector<Expr>&;

/// The first `count` subscripts.
std::vector<Expr> leading(Values at, size_t count) {
  return {at.begin(), at.begin() + static_cast<ptrdiff_t>(count)};
}

ContractionOperand define_operand(const Shape& batch, const Shape& matrix,
                                  const MatrixElement& element, DataType type,
                                  const std::string& name) {
  const auto value = [&](Values at) {
    return cast(type, element(leading(at, batch.size()), at[batch.size()], at.back()));
  };
  return operand_of(compute(joined(batch, matrix), value, name));
}

/// The length of the pieces into which a long depth is cut, or 0. Pieces keep the sums accurate and
/// the panels in cache, and give a small result enough tasks.
int64_t piece_length(const Contraction& contraction) {
  constexpr int64_t kShortest = 1024;
  // So the pieces' sums take no more memory than the operands.
  const int64_t side = std::min(typical_value(contraction.rows).value_or(kShortest),
                                typical_value(contraction.columns).value_or(kShortest));
  const int64_t length = std::max(side / kShortest, int64_t{1}) * kShortest;
  return typical_value(contraction.depth).value_or(0) / 4 > length ? length : 0;
}

}  // namespace

Tensor contract(const Contraction& contraction, const std::string& name) {
  const Shape& batch = contraction.batch;
  const Expr& depth = contraction.depth;
  const Shape origin(batch.size(), 0);
  const DataType type =
      working_type((contraction.left(origin, 0, 0) * contraction.right(origin, 0, 0)).type());
  const ContractionOperand left =
      define_operand(batch, {contraction.rows, depth}, contraction.left, type, name + ".left");
  const ContractionOperand right =
      define_operand(batch, {depth, contraction.columns}, contraction.right, type, name + ".right");
  const int64_t length = piece_length(contraction);
  const auto terms = [length, depth, rank = batch.size()](const Tensor& a, const Tensor& b,
                                                          Values at) {
    const Axis k =
        length == 0 ? reduce_axis(0, depth, "k")
                    : reduce_axis(at[rank] * length, min(at[rank] * length + length, depth), "k");
    const std::vector<Expr> which = leading(at, rank);
    return sum(a(joined(which, {at[at.size() - 2], k})) * b(joined(which, {k, at.back()})), {k});
  };
  const auto element = [&](Values at) { return terms(left.tensor, right.tensor, at); };
  const auto nest = std::make_shared<const ContractionNest>(left, right, terms);
  const Shape matrix = {contraction.rows, contraction.columns};
  const Shape shape = joined(batch, matrix);
  if (length == 0) return compute(shape, element, with_nest(name, nest));

  const Expr count = ceil_div(depth, length);
  const Tensor pieces =
      compute(joined(joined(batch, {count}), matrix), element, with_nest(name + ".pieces", nest));
  const auto all_pieces = [&](std::vector<Expr> at) {
    const Axis piece = reduce_axis(0, count, "piece");
    at.insert(at.end() - 2, piece);
    return sum(cast(total_type(type), pieces(at)), {piece});
  };
  const Tensor total = compute(shape, all_pieces, name + ".total");
  return compute(shape, [&](Values at) { return cast(type, total(at)); }, name);
}

}  // namespace tulle::topi
