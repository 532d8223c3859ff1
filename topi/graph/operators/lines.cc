// Reductions along the rows or the columns of a sparse matrix, in time for its entries alone.
#include "expect.h"
#include "graph/operators/parts.h"
#include "shapes.h"
#include "tulle/topi/aggregation.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;
using At = const std::vector<Expr>&;
using LineTerm = std::function<Expr(const Expr& row, const Expr& position)>;

constexpr DataType kInt64 = DataType::signed_int(64);
constexpr DataType kFloat64 = DataType::floating(64);

/// The matrix whose rows are the lines that the node reduces.
SparseOperand lines_of(C call) {
  return call["axis"].integer() != 0 ? call.matrix() : call.matrix().transposed();
}

Tensor as_numbers(const Tensor& x) {
  return x.dtype().is_bool() ? in_type(DataType::signed_int(8), x) : x;
}

Tensor lengths_of(const SparseOperand& lines) { return in_type(kInt64, lines.row_lengths()); }

Tensor folded(const SparseOperand& lines, const Reducer& reducer, const LineTerm& term,
              const char* name) {
  const auto element = [&](At at) {
    return lines.fold_row(
        at[0], [&](const Expr& position) { return term(at[0], position); }, reducer);
  };
  return compute({lines.length(0)}, element, name);
}

Results define_ones(C call) {
  const Expr one = constant(call["dtype"].dtype(), 1);
  return compute({lines_of(call).length(1)}, [&](At) { return one; }, "ones");
}

/// Along an axis that has some length.
Results define_extremes(C call) {
  const SparseOperand lines = lines_of(call);
  const auto which =
      static_cast<Extreme>(choice(call["which"], {"minimum", "maximum"}, "line_extremes: which"));
  const Reducer reducer = extreme_reducer(which);
  const Tensor values = as_numbers(lines.values());
  const LineTerm value = [&](const Expr&, const Expr& at) { return values(lines.entry_at(at)); };
  const Tensor stored = folded(lines, reducer, value, "stored_extremes");
  const Tensor lengths = lines.row_lengths();
  const auto with_absent = [&](At at) {
    return select(lengths(at) >= lines.length(1), stored(at),
                  reducer.combine({stored(at)}, {constant(values.dtype(), 0)})[0]);
  };
  return in_type(lines.dtype(), compute(stored.shape(), with_absent, "line_extremes"));
}

/// The first place in each line that has NaN, or its element of the second operand.
Results define_positions(C call) {
  const SparseOperand lines = lines_of(call);
  const Tensor wanted = as_numbers(call.x(1));
  if (!same_shape(wanted.shape(), {lines.length(0)}))
    throw ValueError("line_positions: there must be an element for each line");
  const Tensor values = as_numbers(lines.values());
  const auto place = [&](const Expr& at) {
    return cast(kInt64, lines.coordinates(1)(lines.entry_at(at)));
  };
  const Expr none = cast(kInt64, lines.length(1));
  const LineTerm if_stored = [&](const Expr& row, const Expr& at) {
    const Expr value = values(lines.entry_at(at));
    return select(value == wanted(row) || math("isnan", {value}), place(at), none);
  };
  // Coordinates rise, so the first that exceeds its rank has skipped that place.
  const LineTerm if_skipped = [&](const Expr& row, const Expr& at) {
    const Expr rank = cast(kInt64, at - lines.offsets()(row));
    return select(place(at) > rank, rank, none);
  };
  const Reducer least = extreme_reducer(Extreme::kMinimum);
  const Tensor stored = folded(lines, least, if_stored, "first_stored");
  const Tensor absent =
      elementwise("minimum", {folded(lines, least, if_skipped, "first_gap"), lengths_of(lines)});
  return elementwise("where", {elementwise("equal", {wanted, Expr(0)}),
                               elementwise("minimum", {stored, absent}), stored});
}

void relate_positions(Sizing& node) {
  node.equal(node.length(0, node.attributes["axis"].integer() != 0 ? 0 : 1), node.length(1, 0));
}

/// In a line that lacks an entry, each factor is times zero, which Inf and NaN survive.
Results define_products(C call) {
  const SparseOperand lines = lines_of(call);
  const DataType dtype = accumulated_type(lines.dtype());
  const DataType working = total_type(dtype);
  const Tensor values = in_type(working, lines.values());
  const Tensor is_full =
      in_type(working, elementwise("equal", {lengths_of(lines), lines.length(1)}));
  const LineTerm factor = [&](const Expr& row, const Expr& at) {
    return values(lines.entry_at(at)) * is_full(row);
  };
  const Reducer product{[](At a, At b) { return std::vector{a[0] * b[0]}; },
                        [](const auto& types) { return std::vector{constant(types[0], 1)}; }};
  return in_type(
      dtype, elementwise("multiply", {folded(lines, product, factor, "line_products"), is_full}));
}

/// For each entry, the element of `x` that belongs to its line.
Value per_entry(S s, const Value& x) {
  return at_each_entry(s.x(), expand_dims(x, {s["axis"].axis()}));
}

Value per_line(S s, const Value& x) {
  return sum(with_values(s.x(), x), std::vector{s["axis"].axis()});
}

/// Ties share the gradient, also with the zeros that are not stored.
Value of_extremes(S s) {
  const Value data = values(s.x());
  const Value is_chosen = (data == per_entry(s, s.y())) | apply("isnan", {data});
  const Value absent =
      s.x().length(s["axis"].axis()) - per_line(s, astype(ones_like(data), kFloat64));
  const Value ties = per_line(s, astype(is_chosen, kFloat64)) + where(s.y() == 0, absent, 0);
  return where(is_chosen, per_entry(s, s.dy() / ties), 0);
}

/// The product of the other elements, which is zero if any of them is.
Value of_products(S s) {
  const Value is_zero = values(s.x()) == 0;
  const Value nonzero = where(is_zero, 1, values(s.x()));
  const Value zeros = s.x().length(s["axis"].axis()) - per_line(s, ~is_zero);
  const Value products = apply("line_products", {with_values(s.x(), nonzero)}, s.attributes);
  return where(per_entry(s, zeros) == is_zero, per_entry(s, s.dy() * products) / nonzero, 0);
}

}  // namespace

void add_lines(Table& table) {
  table.insert(table.end(),
               {{"line_ones", "s", "axis dtype", nullptr, define_ones, {nullptr}},
                {"line_extremes", "s", "which axis", nullptr, define_extremes, {of_extremes}},
                {"line_positions", "sd", "axis", relate_positions, define_positions},
                {"line_products", "s", "axis", nullptr, define_products, {of_products}}});
}

}  // namespace tulle::topi::graph
