// Products of matrices, sparse or dense, and those that take the mean or an extreme of a row's
// terms.
#include <numeric>

#include "graph/operators/parts.h"
#include "ops/matrix_views.h"
#include "shapes.h"
#include "tulle/topi/aggregation.h"
#include "tulle/topi/dense.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;

constexpr DataType kFloat32 = DataType::floating(32);

// Dense products.

void relate_dense(Sizing& node) {
  node.equal(node.length(0, -1), node.length(1, std::max(node.rank(1) - 2, 0)));
  node.broadcast({0, 1}, 2);
}

Results define_dense(C call) {
  const DataType dtype = promoted(call.types());
  const DataType working = dtype.is_bool() ? DataType::signed_int(64) : dtype;
  const auto factor = [&](int position) {
    return seen_through(in_type(working, call.x(position)));
  };
  return in_type(dtype, topi::matmul(factor(0), factor(1)));
}

/// A matrix with a row for each position along `axis`.
Value lines_along(const Value& x, int axis) {
  if (x.rank() == 1) return expand_dims(x, {1});
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  return with_merged_axes(transpose(x, order), {1, x.rank()});
}

Value of_dense(S s) {
  Value a = s.operands[0];
  Value b = s.operands[1];
  Value dy = s.dy();
  if (b.rank() == 1) std::tie(b, dy) = std::pair(expand_dims(b, {1}), expand_dims(dy, {-1}));
  if (a.rank() == 1) std::tie(a, dy) = std::pair(expand_dims(a, {0}), expand_dims(dy, {-2}));
  // A factor without batch axes gets one product over the whole batch.
  if (s.position == 0) {
    if (a.rank() > 2) return matmul(dy, swapped(b, -1, -2));
    return matmul(lines_along(dy, dy.rank() - 2), transpose(lines_along(b, b.rank() - 2)));
  }
  if (b.rank() > 2) return matmul(swapped(a, -1, -2), dy);
  const Value gradient =
      matmul(lines_along(a, a.rank() - 1), transpose(lines_along(dy, dy.rank() - 1)));
  return s.x().rank() == 2 ? gradient : squeeze(gradient, {1});
}

// Sparse products. An extended one may have its alpha as a third operand.

void relate_sparse(Sizing& node) {
  const Side side = side_of(node.attributes);
  const int rank = node.rank(1);
  node.equal(node.length(0, side == Side::kRight ? 0 : 1), node.length(1, summed_axis(side, rank)));
  // An epilogue joins a product with batch axes if all but the first of those are constants.
  if (side == Side::kRight && node.sizes.is_checked()) node.fix(1, 1, rank - 1);
}

Results define_sparse(C call) {
  if (call.count() > 2 && call.x(2).rank() != 0)
    throw ValueError("matmul: alpha must be a number, but has shape ",
                     shape_text(call.x(2).shape()));
  return call.matrix().product(side_of(call.attributes), call.x(1), call["dtype"].dtype(),
                               options_of(call.attributes), call.optional(2));
}

Value of_stored_values(S s) {
  const Side side = side_of(s.attributes);
  const auto factor = [&](const Value& x) {
    return lines_along(astype(x, s["dtype"].dtype()), summed_axis(side, x.rank()));
  };
  const Value dense = factor(s.other());
  const Value dy = factor(s.dy());
  const Value dots = side == Side::kRight ? apply("entry_dots", {s.x(), dense, dy})
                                          : apply("entry_dots", {s.x(), dy, dense});
  return s.operands.size() > 2 ? dots * s.operands[2] : dots;
}

Value of_dense_factor(S s) {
  std::vector<Argument> operands{transpose(s.other()), s.dy()};
  operands.insert(operands.end(), s.operands.begin() + 2, s.operands.end());
  return graph::apply(s.name, operands, s.attributes);
}

Value of_alpha(S s) {
  return s.dy() * graph::apply(s.name, {s.operands[0], s.operands[1]}, s.attributes);
}

// Extremes. Of ties, the first term gets the whole gradient.

void relate_extreme(Sizing& node) {
  node.equal(node.length(0, 1), node.length(1, -2));
  for (int axis = 0; node.count() > 2 && axis < node.rank(2); ++axis) {
    const bool is_rows = axis == node.rank(2) - 2;
    node.equal(is_rows ? node.length(0, 0) : node.length(1, axis), node.length(2, axis));
  }
}

Tensor over_terms(C call,
                  Tensor (*define)(Extreme, const SparseOperand&, const Tensor&, DataType)) {
  const SparseOperand& matrix = call.matrix();
  const Tensor& x = call.x(1);
  if (x.rank() < 2 || !provably_equal(matrix.length(1), x.shape()[x.rank() - 2])) {
    throw ValueError("matmul: the shapes ", shape_text(matrix.shape()), " and ",
                     shape_text(x.shape()), " do not fit");
  }
  return define(static_cast<Extreme>(choice(call["reduce"], {"min", "max"}, "matmul: reduce")),
                matrix, x, call["dtype"].dtype());
}

/// The gradients of the matrix's values and of the dense operand. One that is not used is not
/// computed.
Results define_extreme_backward(C call) {
  const SparseOperand& matrix = call.matrix();
  const DataType dtype = call["dtype"].dtype();
  const Tensor winners = over_terms(call, extreme_columns);
  const Tensor dy = in_type(dtype, call.x(2));
  if (!same_shape(winners.shape(), dy.shape())) {
    throw ValueError("matmul: dy must have shape ", shape_text(winners.shape()), ", but has ",
                     shape_text(dy.shape()));
  }
  const Tensor of_values = extreme_backward_values(matrix, in_type(dtype, call.x(1)), winners, dy);
  return std::vector{in_type(dtype, of_values), extreme_backward_dense(matrix, winners, dy)};
}

Value of_extreme(S s) {
  return s.y().builder().apply("extreme_matmul_backward", {s.operands[0], s.operands[1], s.dy()},
                               s.attributes)[s.position];
}

Value extreme(const Value& matrix, const Value& x, const std::string& reduction) {
  const DataType dtype = sparse_product_type(matrix, x);
  const DataType working = dtype.is_bool() ? DataType::signed_int(32) : dtype;
  const Value result =
      astype(apply("extreme_matmul", {matrix, x.rank() == 1 ? expand_dims(x, {1}) : x},
                   {{"reduce", reduction}, {"dtype", working}}),
             dtype);
  return x.rank() == 1 ? squeeze(result, {1}) : result;
}

// Means. The rows are shrunk first, because a sum may overflow where the mean does not.

Results define_shrunk(C call) {
  choice(call["dtype"], {"float32", "float64"}, "shrunk: dtype");
  return call.matrix().shrunk(call["dtype"].dtype());
}

/// With "shrunk_in", what the sums of the shrunk rows are divided by, in that type.
Results define_row_lengths(C call) {
  const Tensor lengths = call.matrix().row_lengths();
  const Attribute* dtype = call.attributes.find("shrunk_in");
  if (dtype == nullptr) return lengths;
  const Tensor counts = in_type(dtype->dtype(), elementwise("maximum", {lengths, Expr(1)}));
  return elementwise("multiply", {counts, call.matrix().row_scales()});
}

Value of_shrunk(S s) {
  const Value shrunk = apply("row_lengths", {s.x()}, {{"shrunk_in", s["dtype"]}});
  const Value scales = shrunk / maximum(apply("row_lengths", {s.x()}), 1);
  return s.dy() * at_each_entry(s.x(), expand_dims(scales, {1}));
}

/// The attributes of a "sparse_matmul", with the `options` of a product.
Attributes sparse_attributes(bool on_right, DataType dtype, const Attributes& options) {
  Attributes attributes{{"on_right", on_right}, {"dtype", dtype}};
  for (const auto& [name, value] : options.items()) attributes.set(name, value);
  return attributes;
}

Value mean_of_terms(const Value& matrix, const Value& x, const Attributes& options) {
  DataType dtype = sparse_product_type(matrix, x);
  if (!dtype.is_float()) dtype = DataType::floating(64);
  const DataType wide = promoted(dtype, kFloat32);  // A count may be beyond half precision.
  const Value shrunk = apply("shrunk", {matrix}, {{"dtype", wide}});
  const Value sums = apply("sparse_matmul", {shrunk, x}, sparse_attributes(false, wide, options));
  const Value divisors = apply("row_lengths", {matrix}, {{"shrunk_in", wide}});
  return astype(sums / (x.rank() == 1 ? divisors : expand_dims(divisors, {1})), dtype);
}

/// With one sparse factor it also takes the attributes "reduce", "extended" and "schedule", and
/// alpha as a third operand.
std::vector<Value> expand_matmul(const Application& application) {
  const Value a = application[0];
  const Value b = application[1];
  const Attribute* reduction = application.attributes.find("reduce");
  const Attributes options = application.attributes.without("reduce");
  if (a.is_sparse() == b.is_sparse() && !options.items().empty())
    throw ValueError("matmul: extended and schedule need one sparse and one dense factor");
  if (reduction != nullptr) {
    const std::string& name = reduction->text();
    if (!a.is_sparse() || b.is_sparse())
      throw ValueError("matmul: reduce='", name, "' needs a sparse a and a dense b");
    if (name == "mean") return {mean_of_terms(a, b, options)};
    if (!options.items().empty())
      throw ValueError("matmul: reduce='", name, "' takes neither extended nor schedule");
    return {extreme(a, b, name)};
  }
  if (a.is_sparse() && b.is_sparse())
    throw TypeError("matmul: a graph cannot multiply two sparse matrices; use spgemm beforehand");
  if (!a.is_sparse() && !b.is_sparse()) return application.record();
  const bool on_right = b.is_sparse();
  std::vector<Value> operands{on_right ? b : a, on_right ? a : b};
  const DataType dtype = sparse_product_type(operands[0], operands[1]);
  if (application.arguments.size() > 2) operands.push_back(application[2]);
  return application.graph.record("sparse_matmul", operands,
                                  sparse_attributes(on_right, dtype, options));
}

}  // namespace

Side side_of(const Attributes& attributes) {
  return attributes["on_right"].flag() ? Side::kRight : Side::kLeft;
}

ProductOptions options_of(const Attributes& attributes) {
  const Attribute* extended = attributes.find("extended");
  const Attribute* schedule = attributes.find("schedule");
  if (schedule != nullptr) choice(*schedule, {"vector", "adaptive"}, "matmul: schedule");
  return {extended != nullptr && extended->flag(), schedule != nullptr ? schedule->text() : ""};
}

DataType sparse_product_type(const Value& matrix, const Value& dense) {
  Builder& graph = matrix.builder();
  const auto* known = matrix.ref().is_input()
                          ? std::get_if<SparseMatrix>(&graph.operand(matrix.ref().position))
                          : nullptr;
  const DataType own = matrix.dtype();
  const DataType other = dense.dtype();
  const DataType result = known != nullptr                   ? known->result_type(other)
                          : own.is_bool() && other.is_bool() ? own
                                                             : product_type(own, other);
  const DataType widened = widened_product_type(result, own, other);
  return widened != result && graph.widens_for_integers() ? widened : result;
}

void add_products(Table& table) {
  table.insert(
      table.end(),
      {{"matmul", "dd", "", relate_dense, define_dense, {of_dense}, expand_matmul},
       {"sparse_matmul",
        "sd|d",
        "on_right dtype extended? schedule?",
        relate_sparse,
        define_sparse,
        {of_stored_values, of_dense_factor, of_alpha}},
       {"extreme_matmul",
        "sd",
        "reduce dtype",
        relate_extreme,
        [](C call) { return over_terms(call, extreme_product); },
        {of_extreme}},
       {"extreme_matmul_backward", "sdd", "reduce dtype", relate_extreme, define_extreme_backward},
       {"shrunk", "s", "dtype", nullptr, define_shrunk, {of_shrunk}},
       {"row_lengths", "s", "shrunk_in?", nullptr, define_row_lengths, {nullptr}}});
}

}  // namespace tulle::topi::graph
