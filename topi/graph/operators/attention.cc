// Dot products at the entries of a sparse matrix, and attention along them.
//
// Values for the entries are [entries] or [entries, heads]. Nothing else grows with the entries.
#include "tulle/topi/attention.h"

#include "graph/operators/parts.h"
#include "shapes.h"
#include "tulle/sparse/pattern.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;

constexpr DataType kFloat32 = DataType::floating(32);

/// An operand that must have a row for each row (axis 0) or column of the matrix, in `dtype`.
Tensor features(C call, const char* user, const char* role, int position, int axis,
                DataType dtype) {
  const Tensor& x = call.x(position);
  const Expr& wanted = call.matrix().length(axis);
  if (x.rank() > 0 && !provably_equal(wanted, x.shape()[0])) {
    throw ValueError(user, ": ", role, " must have ", wanted, " rows, one for each ",
                     axis == 0 ? "row" : "column", " of A, but has shape ", shape_text(x.shape()));
  }
  return in_type(dtype, x);
}

void relate_dots(Sizing& node) {
  node.equal(node.length(0, 0), node.length(1, 0));
  node.equal(node.length(0, 1), node.length(2, 0));
  for (int axis = 1; axis < node.rank(1); ++axis)
    node.equal(node.length(1, axis), node.length(2, axis));
  // The widths whose dot products gain from being unrolled. A batch size is seldom one of them.
  const Length width = node.length(1, -1);
  if (width.value >= 48 && width.value <= 128 && width.value % 16 == 0) node.sizes.fix(width);
}

Tensor dots(C call, DataType dtype) {
  const Tensor q = features(call, "sddmm", "q", 1, 0, dtype);
  return entry_dots(call.matrix(), q, features(call, "sddmm", "k", 2, 1, dtype));
}

Results define_sddmm(C call) {
  if (call.x(1).rank() != 2)
    throw ValueError("sddmm: q must be [rows, width], but has shape ",
                     shape_text(call.x(1).shape()));
  const DataType dtype = call["dtype"].dtype();
  const DataType working = promoted(dtype, kFloat32);
  const Tensor products =
      elementwise("multiply", {in_type(working, call.matrix().values()), dots(call, working)});
  return call.matrix().with_values(in_type(dtype, products));
}

int axis_of(const Attributes& attributes) { return attributes["axis"].integer() != 0 ? 1 : 0; }

void relate_neighbours(Sizing& node) {
  node.equal(node.entries(0), node.length(1, 0));
  node.equal(node.length(0, axis_of(node.attributes)), node.length(2, 0));
  node.fix(1, 1);
  node.fix(2, 1);
}

/// W · x for axis 1 and Wᵀ · x for axis 0, where W has the given weights: one set for each head.
Results define_neighbours(C call) {
  const int axis = axis_of(call.attributes);
  const DataType dtype = floating_type(call.types(1));
  const Tensor x = features(call, "weighted_neighbours", "x", 2, axis, dtype);
  return weighted_neighbours(axis == 1 ? call.matrix() : call.matrix().transposed(),
                             in_type(dtype, call.x(1)), x);
}

void relate_attention(Sizing& node) {
  for (int operand = 1; operand <= 3; ++operand) {
    node.equal(node.length(0, operand == 1 ? 0 : 1), node.length(operand, 0));
    node.fix(operand, 1);
  }
}

Results define_attention(C call) {
  const SparseOperand& matrix = call.matrix();
  const DataType dtype = call["dtype"].dtype();
  return topi::attention({matrix, features(call, "attention", "q", 1, 0, dtype),
                          features(call, "attention", "k", 2, 1, dtype),
                          features(call, "attention", "v", 3, 1, dtype), call.x(4)},
                         call.target);
}

/// Gives the node its "dtype", that of the products of the matrix with its `kFeatures` operands.
template <size_t kFeatures>
std::vector<Value> expand_typed(const Application& application) {
  const auto& [graph, op, arguments, attributes] = application;
  const Value matrix = application[0];
  if (!matrix.is_sparse()) throw TypeError(op.name, ": A must be a sparse matrix");
  std::vector<DataType> types;
  for (size_t i = 1; i <= kFeatures; ++i) {
    const Value x = application[i];
    if (x.is_sparse())
      throw TypeError(op.name, ": ", "qkv"[i - 1], " must be dense, but is a SparseMatrix");
    types.push_back(x.dtype());
  }
  const bool are_alike = types == std::vector(kFeatures, matrix.dtype());
  for (size_t i = 0; i < kFeatures; ++i) {
    if (!are_alike) types[i] = sparse_product_type(matrix, application[i + 1]);
    if (types[i].is_bool()) types[i] = kFloat32;
  }
  return Application{graph, op, arguments, attributes.with("dtype", floating_type(types))}.record();
}

/// In the type that the operator worked in.
Value wide(S s, const Value& x) { return astype(x, promoted(s.y().dtype(), kFloat32)); }

Attributes along_rows() { return {{"axis", 1}, {"algorithm", "accurate"}}; }

Value softmax_of_rows(const Value& matrix, const Value& scores) {
  return apply("entry_softmax", {matrix, scores}, along_rows());
}

Value neighbours(const Value& matrix, const Value& weights, const Value& x, int axis) {
  return apply("weighted_neighbours", {matrix, weights, x}, {{"axis", axis}});
}

/// Whether one row of a matrix on the host would keep a thread busy long after the others.
bool has_giant_row(const Value& matrix) {
  constexpr int64_t kGiant = 1 << 16;
  const Pattern pattern = matrix.pattern().value_or(Pattern());
  const auto* known = std::get_if<SparseMatrix>(&matrix.builder().operand(pattern.input));
  if (known == nullptr || known->entries() < kGiant || !known->device().is_cpu()) return false;
  const SparseMatrix seen = pattern.transposed ? known->transposed() : *known;
  return sparse::row_statistics(seen.pattern()).longest >= std::max(kGiant, seen.entries() / 4);
}

/// One kernel takes whole rows. The steps of its gradient can share a row among threads.
std::vector<Value> expand_attention(const Application& application) {
  const Value whole = expand_typed<3>(application)[0];
  const Value matrix = application[0];
  if (!has_giant_row(matrix)) return {whole};
  const auto operand = [&](size_t position) {
    return astype(application[position], promoted(whole.dtype(), kFloat32));
  };
  const Value dots = apply("entry_dots", {matrix, operand(1), operand(2)});
  const Value own = astype(values(matrix), dots.dtype());
  const Value scores = (dots.rank() == 2 ? expand_dims(own, {1}) : own) * dots * operand(4);
  return {
      astype(neighbours(matrix, softmax_of_rows(matrix, scores), operand(3), 1), whole.dtype())};
}

/// The gradient of q or of k, which follow the matrix, given that of their dot products.
Value of_factor(S s, const Value& weights) {
  return neighbours(s.operands[0], weights, wide(s, s.operands[3 - s.position]), 2 - s.position);
}

Value dots_again(S s) {
  return apply("entry_dots", {s.operands[0], wide(s, s.operands[1]), wide(s, s.operands[2])});
}

Value of_weights(S s) {
  const Value& x = s.operands[2];
  return axis_of(s.attributes) == 1 ? apply("entry_dots", {s.operands[0], s.dy(), x})
                                    : apply("entry_dots", {s.operands[0], x, s.dy()});
}

Value of_neighbours(S s) {
  return neighbours(s.operands[0], s.operands[1], s.dy(), 1 - axis_of(s.attributes));
}

/// The steps of attention are computed again. A score is stored * dots * scale.
Value of_attention(S s) {
  const Value& matrix = s.operands[0];
  const Value dots = dots_again(s);
  const Value own = wide(s, values(matrix));
  const Value stored = dots.rank() == 2 ? expand_dims(own, {1}) : own;
  const Value scale = wide(s, s.operands[4]);
  const Value weights = softmax_of_rows(matrix, stored * dots * scale);
  if (s.position == 3) return neighbours(matrix, weights, wide(s, s.dy()), 0);
  const Value incoming = apply("entry_dots", {matrix, wide(s, s.dy()), wide(s, s.operands[3])});
  const Value of_scores =
      apply("entry_softmax_backward", {matrix, weights, incoming}, along_rows());
  if (s.position == 4) return of_scores * stored * dots;
  if (s.position != 0) return of_factor(s, of_scores * stored * scale);
  const Value terms = of_scores * dots * scale;
  return terms.rank() == 1 ? terms : sum(terms, std::vector{1});
}

}  // namespace

void add_attention(Table& table) {
  table.insert(table.end(),
               {// q[i] · k[j] for each entry (i, j), whatever its value.
                {"entry_dots",
                 "sdd",
                 "",
                 relate_dots,
                 [](C call) { return dots(call, floating_type(call.types(1))); },
                 {nullptr, [](S s) { return of_factor(s, s.dy()); }}},
                {"sddmm",
                 "sdd",
                 "dtype",
                 relate_dots,
                 define_sddmm,
                 {[](S s) { return s.dy() * dots_again(s); },
                  [](S s) { return of_factor(s, s.dy() * wide(s, values(s.operands[0]))); }},
                 expand_typed<2>},
                {"weighted_neighbours",
                 "sdd",
                 "axis",
                 relate_neighbours,
                 define_neighbours,
                 {nullptr, of_weights, of_neighbours}},
                {"attention",
                 "sdddd",
                 "dtype",
                 relate_attention,
                 define_attention,
                 {of_attention},
                 expand_attention}});
}

}  // namespace tulle::topi::graph
