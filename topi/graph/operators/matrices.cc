// The steps between a sparse matrix and dense arrays, of which its operators are made.
#include <numeric>

#include "expect.h"
#include "graph/operators/parts.h"
#include "shapes.h"
#include "tulle/runtime/operands.h"
#include "tulle/topi/elementwise.h"
#include "tulle/topi/sparse.h"
#include "tulle/topi/transform.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;

// An operator makes a matrix dense by itself up to so many elements, or so many for each entry.
constexpr double kMostDense = 1 << 26;
constexpr double kMostGrowth = 16;

Results define_with_values(C call) {
  const Tensor& data = call.x(1);
  if (!same_shape(data.shape(), {call.matrix().entries()})) {
    throw ValueError("with_values: data must have shape (", call.matrix().entries(),
                     ",), one value for each stored entry, but has shape ",
                     shape_text(data.shape()));
  }
  return call.matrix().with_values(data);
}

void relate_at_entries(Sizing& node) {
  node.equal(node.length(0, 0), node.length(1, -2));
  node.equal(node.length(0, 1), node.length(1, -1));
}

Results define_at_entries(C call) {
  const SparseOperand& matrix = call.matrix();
  const Tensor& x = call.x(1);
  if (!same_shape(broadcast_shape({matrix.shape(), x.shape()}, call.name), matrix.shape()))
    throw ValueError("at_entries: the shape ", shape_text(x.shape()), " does not fit the matrix");
  if (is_one(element_count(x.shape()))) return topi::reshape(x, {});
  std::vector<std::optional<Tensor>> coordinates;
  for (int d = 0; d < x.rank(); ++d) {
    coordinates.push_back(
        is_one(x.shape()[d]) ? std::nullopt : std::optional(matrix.coordinates(d + 2 - x.rank())));
  }
  const auto element = [&](const std::vector<Expr>& at) {
    std::vector<Expr> place;
    for (const std::optional<Tensor>& each : coordinates)
      place.push_back(each ? to_index((*each)(at)) : 0);
    return x(place);
  };
  return compute({matrix.entries()}, element, "at_entries");
}

std::vector<Value> expand_at_entries(const Application& application) {
  const Value x = application[1];
  if (x.is_sparse()) return {values(x)};
  return x.rank() == 0 ? std::vector{x} : application.record();
}

Value of_at_entries(S s) {
  Value gradient = s.dy();
  if (s.y().rank() != 0) {
    const runtime::Shape& shape = s.x().type().shape;
    std::vector<int> axes;
    if (shape.size() < 2 || shape[0] == 1) axes.push_back(0);
    if (shape.back() == 1) axes.push_back(1);
    const Value spread = with_values(s.other(), gradient);
    gradient = axes.empty() ? to_dense(spread) : sum(spread, axes);
  }
  return reshaped_like(gradient, s.x());
}

Tensor dense_elements(const SparseOperand& matrix, const Target& target) {
  if (matrix.is_transposed()) return topi::transpose(dense_elements(matrix.transposed(), target));
  const auto zero = [&](const std::vector<Expr>&) { return constant(matrix.dtype(), 0); };
  return in_type(matrix.dtype(), sparse_add(compute(matrix.shape(), zero, "zeros"),
                                            matrix.csr("to_dense"), target));
}

/// The first operand numbers the entries of the second from 1, and has 0 where there is none.
Results define_spread(C call) {
  const Tensor source = call.matrix(1).values();
  return call.matrix().with_values(take_or_zero(source, call.matrix().values()));
}

Value of_spread(S s) {
  const Attributes how{{"length", s.x().type().entries + 1}, {"axis", 0}};
  return sliced(apply("take_backward", {s.dy(), values(s.other())}, how), 0, 1, {});
}

std::vector<Value> expand_densify(const Application& application) {
  return {densified(application[0], application.attributes["user"].text())};
}

}  // namespace

void check_dense_size(const std::string& user, const runtime::Shape& shape, double stored) {
  const double count = std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
  if (count <= std::max(kMostDense, kMostGrowth * stored)) return;
  throw MemoryError(user, ": this has no sparse form, and would make a dense array of shape ",
                    runtime::shape_text(shape.data(), static_cast<int>(shape.size())), " from ",
                    static_cast<int64_t>(stored),
                    " stored values. Call toarray() first if that is ",
                    "meant. To change only the stored values, use A.with_values(f(A.data)).");
}

Value densified(const Value& x, const std::string& user) {
  if (x.is_sparse()) check_dense_size(user, x.type().shape, static_cast<double>(x.type().entries));
  return to_dense(x);
}

Value at_entries(const Value& matrix, const Value& x) { return apply("at_entries", {matrix, x}); }

Value at_each_entry(const Value& matrix, const Value& x) {
  const Value found = at_entries(matrix, x);
  if (found.rank() != 0) return found;
  return apply("broadcast_to", {found}, {{"shape", matrix.type().elements().shape}});
}

void add_matrices(Table& table) {
  table.insert(
      table.end(),
      {{"values", "s", "", nullptr, [](C call) { return call.matrix().values(); }, {passed}},
       {"with_values",
        "sd",
        "",
        [](Sizing& node) { node.equal(node.entries(0), node.length(1, 0)); },
        define_with_values,
        {nullptr, passed}},
       {"sparse_transpose",
        "s",
        "",
        nullptr,
        [](C call) { return call.matrix().transposed(); },
        {passed}},
       // As an output, its result leaves out the entries whose value is zero.
       {"without_zeros", "s", "", nullptr, [](C call) { return call.matrix(); }, {passed}},
       {"at_entries",
        "sd",
        "",
        relate_at_entries,
        define_at_entries,
        {nullptr, of_at_entries},
        expand_at_entries},
       {"to_dense",
        "s",
        "",
        nullptr,
        [](C call) { return dense_elements(call.matrix(), call.target); },
        {[](S s) { return at_each_entry(s.x(), s.dy()); }}},
       {"spread", "ss", "", nullptr, define_spread, {nullptr, of_spread}},
       // "to_dense", for an operator `user` that has no sparse form.
       {"densify", "a", "user", nullptr, nullptr, {}, expand_densify}});
}

}  // namespace tulle::topi::graph
