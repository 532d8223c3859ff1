#include "einsum/problem.h"

#include <algorithm>
#include <cstring>

#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"
#include "tulle/topi/graph/ops.h"
#include "tulle/topi/promotion.h"

namespace tulle::topi::notation {
namespace {

using graph::Expression;
using graph::Indexed;
using runtime::Shape;
using Output = EinsumOptions::Output;

constexpr size_t kMostOperands = 64;

std::string text_of(const Shape& shape) {
  return runtime::shape_text(shape.data(), static_cast<int>(shape.size()));
}

Shape shape_of(const Indexed& x, const std::string& name) {
  if (x.values ? x.values->is_sparse() : !x.tensor)
    throw TypeError("einsum: ", name, " must be a tensor, an array, or a tensor with a vector");
  if (!x.tensor) return x.values->type().shape;
  if (x.values && x.values->type().shape != Shape{x.tensor->entries()}) {
    throw ValueError("einsum: ", name, " has ", x.tensor->entries(),
                     " entries, but values of shape ", text_of(x.values->type().shape));
  }
  Shape shape = x.tensor->shape();
  if (x.has_parallel_terms) shape.pop_back();
  return shape;
}

Subscripts subscripts_of(const Expression& expression) {
  const size_t count = expression.operands.size();
  if (count == 0 || count > kMostOperands)
    throw ValueError("einsum: there must be 1 to ", kMostOperands, " operands, but there are ",
                     count);
  std::vector<Shape> shapes;
  for (const Indexed& operand : expression.operands)
    shapes.push_back(shape_of(operand, concat("operand ", shapes.size())));
  return read_subscripts(expression.subscripts, shapes);
}

/// A pattern only counts, so it takes the floating type of the others, or else 64 bits.
DataType promoted_type(const Expression& expression) {
  std::vector<DataType> types;
  for (const auto& [tensor, values, has_parallel_terms] : expression.operands) {
    if (values) types.push_back(values->dtype());
    if (!values && tensor && !tensor->last_level().is_pattern()) types.push_back(tensor->dtype());
  }
  const DataType type = promoted(types);
  if (types.size() == expression.operands.size() || type.is_inexact() || type.bits == 64)
    return type;
  const bool counts = !types.empty() || expression.options.semiring.name() == "plus_times";
  return counts ? DataType::signed_int(64) : DataType::floating(32);
}

/// Its levels have the indices of their axes.
Factor factor_of(const Indexed& x, const Indices& indices) {
  if (!x.tensor) return {nullptr, {}, indices, x.values};
  Factor factor{x.tensor->contents(), {}, {}, x.values};
  for (const int axis : x.tensor->order()) factor.sparse.push_back(indices[axis]);
  return factor;
}

}  // namespace

Problem::Problem(const Expression& given)
    : expression(given),
      subscripts(subscripts_of(given)),
      type(promoted_type(given)),
      arithmetic(given.options.semiring.arithmetic(type)) {
  if (!type.is_inexact() || !arithmetic.type.is_inexact()) type = arithmetic.type;
  if (given.options.top_k < 1 && given.options.top_k)
    throw ValueError("einsum: top_k must be at least 1, but is ", *given.options.top_k);
  for (size_t i = 0; i < given.operands.size(); ++i)
    add_operand(given.operands[i], subscripts.operands[i]);
  if (given.mask) add_mask(*given.mask);
  if (!given.mask && given.options.complement) throw ValueError("einsum: complement needs a mask");
  is_dense = gives_dense();
  const auto check_device = [&](const Factor& factor) {
    if (!factor.tensor || factor.tensor->last.device() == model().device()) return;
    throw ValueError("einsum: the sparse operands are on ", model().device().name(), " and on ",
                     factor.tensor->last.device().name(), ". Move them to one with to().");
  };
  std::for_each(factors.begin(), factors.end(), check_device);
  if (filter) check_device(*filter);
}

/// An index that comes again becomes a new one, and a diagonal mask ties the two.
void Problem::add_operand(const Indexed& operand, Indices indices) {
  IndexSet seen = 0;
  std::vector<Factor> diagonals;
  for (int axis = 0; axis < static_cast<int>(indices.size()); ++axis) {
    const int index = indices[axis];
    if (has(seen, index)) {
      indices[axis] =
          subscripts.add_index(subscripts.names[index] + "'", subscripts.lengths[index]);
      const runtime::NDArray along =
          operand.tensor ? operand.tensor->coordinates(axis)
                         : sparse::numbers_below(operand.values.value().length(axis));
      diagonals.push_back(new_factor({index, indices[axis]}, {along, along}));
      diagonals.back().is_mask = true;
    }
    seen |= only(index);
  }
  if (operand.tensor && operand.has_parallel_terms)
    indices.push_back(subscripts.add_index("(edge)", operand.tensor->shape().back()));
  Factor& factor = factors.emplace_back(factor_of(operand, indices));
  if (factor.values) {
    factor.values = graph::astype(*factor.values, arithmetic.type);
  } else if (factor.tensor->last.dtype() != arithmetic.type || factor.tensor->last.is_pattern()) {
    factor.tensor = tensor::SharedContents(factor.tensor->converted(arithmetic.type));
  }
  factors.insert(factors.end(), diagonals.begin(), diagonals.end());
}

void Problem::add_mask(const Indexed& mask) {
  const Shape shape = subscripts.lengths_of(subscripts.result);
  if (shape_of(mask, "mask") != shape) {
    throw ValueError("einsum: mask must have the result's shape ", text_of(shape), ", but has ",
                     text_of(shape_of(mask, "mask")));
  }
  Factor factor = factor_of(mask, subscripts.result);
  if (!factor.tensor) {
    const DataType own = factor.values.value().dtype();
    if (!own.is_bool()) throw TypeError("einsum: a dense mask must be of bool, but is of ", own);
    filter = factor;
    return;
  }
  const SparseMatrix& last = factor.tensor->last;
  if (factor.values && factor.values->dtype().is_bool())
    throw ValueError("einsum: the entries of a mask of bool are not known until the function runs");
  if (!factor.values && last.dtype().is_bool() &&
      std::memchr(last.data().data(), 0, last.entries()) != nullptr)
    factor.tensor = tensor::Contents::of(factor.tree().selected(last.data(), true).tree);
  factor = {factor.tensor, factor.sparse, {}, {}, true};
  if (expression.options.complement || expression.options.top_k) {
    filter = factor;
  } else {
    factors.push_back(factor);
  }
}

bool Problem::gives_dense() const {
  const IndexSet result = set_of(subscripts.result);
  const Output output = expression.options.output;
  if (output == Output::kSparse && result == 0)
    throw ValueError("einsum: a result without axes cannot be sparse");
  if (output != Output::kUsual) return output == Output::kDense;
  const bool is_masked =
      expression.mask && expression.mask->tensor && !expression.options.complement;
  IndexSet sparse = is_masked ? result : 0;
  bool has_dense = false;
  for (size_t i = 0; i < expression.operands.size(); ++i) {
    sparse |= expression.operands[i].tensor ? set_of(subscripts.operands[i]) : 0;
    has_dense |= !expression.operands[i].tensor;
  }
  return result == 0 || (result & ~sparse) != 0 || (size_of(result) == 1 && has_dense);
}

SparseMatrix Problem::model() const {
  for (const Indexed& operand : expression.operands) {
    if (operand.tensor) return operand.tensor->last_level();
  }
  if (expression.mask && expression.mask->tensor) return expression.mask->tensor->last_level();
  return SparseMatrix::from_csr(0, 0, {}, sparse::numbers_below(0), sparse::numbers_below(1));
}

Factor Problem::new_factor(const Indices& indices, const sparse::Columns& coordinates) const {
  const SparseMatrix like = model();
  const MatrixOptions options{{}, like.target(), like.device().id};
  return {
      SparseTensor::from_coo(subscripts.lengths_of(indices), {}, coordinates, options).contents(),
      indices};
}

Goal Problem::goal() const {
  return {subscripts, arithmetic.is_ordinary(), arithmetic.type.is_inexact(),
          arithmetic.distributes, expression.evaluate && !expression.needs_gradients};
}

std::vector<Outline> Problem::outlines() const {
  // Measuring takes a pass over a new tensor, which only a choice between splits is worth.
  IndexSet all = 0;
  IndexSet needed = set_of(subscripts.result);
  for (const Factor& factor : factors) {
    const IndexSet own = set_of(factor.sparse) | set_of(factor.block);
    needed |= all & own;
    all |= own;
  }
  const auto sparse = std::count_if(factors.begin(), factors.end(),
                                    [](const Factor& x) { return x.tensor != nullptr; });
  const bool measures = sparse > 1 && (factors.size() > 2 || all != needed);

  std::vector<Outline> outlines;
  for (const Factor& factor : factors) {
    Outline& own =
        outlines.emplace_back(Outline{factor.sparse, {}, set_of(factor.block), !factor.is_mask});
    if (!factor.tensor) continue;
    own.is_known = !factor.values || (goal().evaluates && factor.block.empty());
    own.identity = &factor.tree();
    const sparse::Levels& levels = factor.tree().levels();
    const auto entries = static_cast<double>(factor.tree().entries());
    for (size_t level = 0; level < levels.size(); ++level) {
      const auto count = static_cast<double>(sparse::position_count(levels, level + 1));
      const double distinct = std::min({static_cast<double>(levels[level].length), count, entries});
      const sparse::Spread even{distinct, entries / std::max(distinct, 1.0)};
      own.levels.push_back(
          {count, measures ? factor.tree().spread(level) : even, !levels[level].pattern});
    }
  }
  return outlines;
}

}  // namespace tulle::topi::notation
