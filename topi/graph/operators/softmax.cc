// Softmax and its gradient, over some axes of an array or along the lines of a sparse matrix.
//
// The dense ones may take alpha, beta and the former contents of the output as further operands.
// The others take the matrix for its pattern, and then [entries] or [entries, heads].
#include "tulle/topi/softmax.h"

#include "expect.h"
#include "graph/operators/parts.h"

namespace tulle::topi::graph {
namespace {

using S = const Step&;
using C = const Call&;

SoftmaxAlgorithm algorithm_of(const Attributes& attributes) {
  return static_cast<SoftmaxAlgorithm>(
      choice(attributes["algorithm"], {"fast", "accurate", "log"}, "softmax: algorithm"));
}

/// The operator has `kCount` arrays of its own: x, or y and dy.
template <int kCount>
Results define(C call) {
  const int first = std::holds_alternative<SparseOperand>(call.operands[0]) ? 1 : 0;
  const DataType dtype = floating_type({call.x(first).dtype(), call.x(first + kCount - 1).dtype()});
  const Tensor x = in_type(dtype, call.x(first));
  Softmax options{{0}, algorithm_of(call.attributes), {}, {}, {}, {}};
  if (first == 0) {
    options.axes = call["axes"].axes();
    options.alpha = call.optional(kCount);
    options.beta = call.optional(kCount + 1);
    options.previous = call.optional(kCount + 2);
  } else {
    if (x.rank() == 0 || !provably_equal(x.shape()[0], call.matrix().entries()))
      throw ValueError(call.name, ": there must be a value for each entry");
    options.pattern = call["axis"].integer() != 0 ? call.matrix() : call.matrix().transposed();
  }
  return kCount == 1 ? topi::softmax(x, options)
                     : softmax_gradient(x, in_type(dtype, call.x(first + kCount - 1)), options);
}

void relate_entries(Sizing& node) {
  node.equal(node.entries(0), node.length(1, 0));
  node.broadcast({1, node.count() - 1});
}

/// A matrix gives another with its pattern, in which only the stored entries take part. The values
/// for those follow it, or else are its own.
std::vector<Value> expand(const Application& application) {
  const auto& [graph, op, arguments, attributes] = application;
  const Value* matrix = arguments.empty() ? nullptr : arguments[0].value();
  if (matrix == nullptr || !matrix->is_sparse()) return application.record();
  std::vector<Value> operands;
  for (size_t i = arguments.size() > 1 ? 1 : 0; i < arguments.size(); ++i) {
    const Value x = application[i].is_sparse() ? values(application[i]) : application[i];
    operands.push_back(x.dtype().is_bool() ? astype(x, DataType::floating(32)) : x);
  }
  std::vector<int> axes = sorted_axes(op.name, attributes["axes"].axes(), 2);
  if (axes.size() != 1) {
    axes.resize(axes.size() / 2);  // All the entries together, or each by itself.
    return {
        with_values(*matrix, graph.record(op.name, operands, attributes.with("axes", axes))[0])};
  }
  operands.insert(operands.begin(), *matrix);
  const Attributes along{{"axis", axes[0]}, {"algorithm", attributes["algorithm"]}};
  return {with_values(*matrix, graph.record("entry_" + op.name, operands, along)[0])};
}

/// The gradient of a softmax, or of its gradient, whose own arrays are `x`.
class Gradient {
 public:
  Gradient(S s, std::vector<Value> x) : s_(s), x_(std::move(x)) {}

  /// For the array at `position`, given the result `y` and its gradient `g`.
  Value of(int position, const Value& y, const Value& g) const {
    if (x_.size() == 1) return backward(y, g, s_.attributes);
    const bool is_log = algorithm_of(s_.attributes) == SoftmaxAlgorithm::kLog;
    const Value& result = x_[0];
    const Value& dy = x_[1];
    if (position == 1)
      return is_log ? g - total(g * exp(result)) : backward(result, g, s_.attributes);
    if (is_log) return -g * exp(result) * total(dy);
    return g * (dy - total(result * dy)) - dy * total(g * result);
  }

 private:
  bool is_sparse() const { return s_.operands[0].is_sparse(); }

  Value backward(const Value& y, const Value& dy, const Attributes& attributes) const {
    return is_sparse() ? apply("entry_softmax_backward", {s_.operands[0], y, dy}, attributes)
                       : apply("softmax_backward", {y, dy}, attributes);
  }

  /// For each element, the sum over those that it is normalised with.
  Value total(const Value& x) const {
    if (!is_sparse()) return sum(x, s_["axes"].axes(), true);
    // That is what the gradient of the logarithm subtracts where its result is 0.
    return x - backward(zeros_like(x), x, s_.attributes.with("algorithm", "log"));
  }

  S s_;
  std::vector<Value> x_;
};

Value of_entries(S s) {
  return Gradient(s, {s.operands.begin() + 1, s.operands.end()}).of(s.position - 1, s.y(), s.dy());
}

template <int kCount>
Value of_dense(S s) {
  const std::vector<Value> own(s.operands.begin(), s.operands.begin() + kCount);
  if (s.operands.size() == kCount) return Gradient(s, own).of(s.position, s.y(), s.dy());
  const Value plain = s.y().builder().record(s.name, own, s.attributes)[0];
  if (s.position == kCount) return s.dy() * plain;
  // Each of beta and the former contents is the other's factor.
  if (s.position > kCount) return s.dy() * s.operands.at(2 * kCount + 3 - s.position);
  return Gradient(s, own).of(s.position, plain, astype(s.dy() * s.operands[kCount], s.y().dtype()));
}

}  // namespace

void add_softmax(Table& table) {
  table.insert(
      table.end(),
      {{"softmax", "d|ddd", "axes algorithm", broadcast_operands, define<1>, {of_dense<1>}, expand},
       {"softmax_backward",
        "dd|ddd",
        "axes algorithm",
        broadcast_operands,
        define<2>,
        {of_dense<2>},
        expand},
       {"entry_softmax", "sd", "axis algorithm", relate_entries, define<1>, {nullptr, of_entries}},
       {"entry_softmax_backward",
        "sdd",
        "axis algorithm",
        relate_entries,
        define<2>,
        {nullptr, of_entries}}});
}

}  // namespace tulle::topi::graph
