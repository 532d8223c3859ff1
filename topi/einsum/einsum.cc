// Runs an expression stage by stage. Each is planned from the real sizes of the results before it.
#include "tulle/topi/einsum.h"

#include <algorithm>
#include <cstring>

#include "einsum/problem.h"
#include "graph/operators/parts.h"
#include "kernels/arrays.h"
#include "tulle/te/formula.h"

namespace tulle::topi {
namespace notation {
namespace {

using graph::Indexed;
using graph::Value;
using runtime::NDArray;
using tensor::Contents;

class Evaluation : Problem {
 public:
  Evaluation(graph::Builder& graph, const graph::Expression& given)
      : Problem(given), work_{graph, subscripts, arithmetic}, result_(subscripts.result) {}

  Indexed result() {
    if (is_dense && !sparse::volume(subscripts.lengths_of(result_)))
      throw MemoryError("einsum: the dense result has more than 2^62 elements");
    if (expression.options.top_k) check_top_k();
    bool is_void = false;
    while (true) {
      const Factor& first = factors[0];
      const bool is_done = factors.size() == 1 && (first.tensor == nullptr || !is_dense) &&
                           (set_of(first.sparse) | set_of(first.block)) == set_of(result_);
      if (is_done && (is_void || is_dense || !first.is_void)) break;
      if (!is_void && !expression.options.top_k && has_no_terms()) {
        is_void = true;
        add_void();
      }
      run(is_void ? whole_stage(outlines(), goal()) : plan_stages(outlines(), goal())[0]);
    }
    return is_dense ? dense_result() : sparse_result();
  }

 private:
  void check_top_k() const {
    if (factors.size() == 2 && !is_dense && result_.size() <= 2 &&
        expression.operands.size() == 2) {
      const Stage stage = whole_stage(outlines(), goal());
      const IndexSet shared = set_of(factors[0].sparse) & set_of(factors[1].sparse);
      if (stage.method == Method::kProduct && (shared & stage.kept) == 0 &&
          size_of(set_of(factors[1 - stage.lead].sparse) & stage.kept) == 1) {
        return;
      }
    }
    throw ValueError(
        "einsum: top_k needs the sparse product of two sparse matrices, or of a sparse "
        "vector and a matrix, with values that are neither traced nor trained");
  }

  bool has_no_terms() const {
    return std::any_of(factors.begin(), factors.end(), [&](const Factor& x) {
      return x.is_void || (x.tensor && x.tree().entries() == 0) ||
             sparse::volume(subscripts.lengths_of(x.block)) == 0;
    });
  }

  /// One more factor, which has every index and no entry, keeps all others from taking part.
  void add_void() {
    IndexSet all = only(subscripts.add_index("", 1));
    for (const Factor& factor : factors) all |= set_of(factor.sparse) | set_of(factor.block);
    const Factor pattern =
        new_factor(listed(all), sparse::Columns(size_of(all), sparse::numbers_below(0)));
    factors.push_back({pattern.tensor->converted(arithmetic.type), pattern.sparse});
  }

  NDArray evaluated(const Value& x) const {
    if (expression.evaluate) return expression.evaluate(x);
    throw ValueError(
        "einsum: the pattern of a sparse result cannot follow a dense mask inside a "
        "compiled function. Pass a sparse mask, or ask for a dense result.");
  }

  void run(const Stage& stage) {
    const bool is_last = stage.members.size() == factors.size();
    std::vector<Factor> members;
    members.reserve(stage.members.size());
    for (const size_t member : stage.members) members.push_back(factors[member]);
    if (stage.method != Method::kProduct && stage.method != Method::kReduce) {
      Factor result = record_stage(work_, stage, std::move(members), is_last && is_dense);
      return replace_members(factors, stage, is_last ? result : dense_if_full(result));
    }
    for (Factor& member : members) {
      if (member.values)
        member = {Contents::of(member.tensor->tree, evaluated(*member.values)), member.sparse};
    }
    std::optional<spgemm::Selection> selection;
    if (stage.method == Method::kProduct && is_last &&
        (result_.size() == 1 || expression.options.top_k))
      selection = take_selection();
    replace_members(factors, stage, run_stage(work_, stage, std::move(members), selection));
  }

  /// A product that selects applies the filter as it goes.
  spgemm::Selection take_selection() {
    spgemm::Selection selection{{}, {}, expression.options.complement, expression.options.top_k};
    if (!filter || is_dense) return selection;
    if (filter->tensor) {
      const int last = static_cast<int>(result_.size()) - 1;
      selection.mask =
          work_.arranged(*filter, result_).tree().unfolded({result_.size() - 1, true, {last}});
    } else {
      selection.flags = evaluated(filter->values.value());
    }
    filter.reset();
    return selection;
  }

  Factor dense_if_full(const Factor& x) const {
    if (!x.tensor || sparse::volume(x.tree().lengths()) != x.tree().entries()) return x;
    return {
        nullptr, {}, joined(x.sparse, x.block), split(work_.values_of(x), 0, x.tree().lengths())};
  }

  Value in_result_order(const Factor& x) const {
    return graph::transpose(work_.values_of(x), positions_in(x.block, result_));
  }

  Value filter_flags() const {
    Factor mask = filter.value();
    if (!mask.tensor) return work_.values_of(mask);
    const NDArray trues = NDArray::empty({mask.tree().entries()}, DataType::boolean());
    std::memset(trues.data(), 1, trues.size());
    mask = {Contents::of(mask.tensor->tree, trues), mask.sparse};
    const Stage stage{{0}, set_of(result_), Method::kGather, mask.sparse};
    const Work any{work_.graph, subscripts, Semiring("or_and").arithmetic(DataType::boolean())};
    return in_result_order(record_stage(any, stage, {mask}, true));
  }

  Indexed dense_result() const {
    Value x = in_result_order(factors[0]);
    if (filter) {
      const Value is_kept = expression.options.complement ? ~filter_flags() : filter_flags();
      const Expr flag = placeholder({}, DataType::boolean())(std::vector<Expr>());
      const Expr own = placeholder({}, arithmetic.type)(std::vector<Expr>());
      x = arithmetic.is_ordinary()
              ? graph::where(is_kept, x, 0)
              : graph::apply("combine", {is_kept, x},
                             {{"formula",
                               spell_formula(select(flag, own, arithmetic.zero()), {flag, own})}});
    }
    return {{}, graph::astype(x, type)};
  }

  /// With a dense level for each index of its block.
  Factor without_block(const Factor& x) const {
    if (x.block.empty()) return x;
    const Indices block = among(result_, set_of(x.block));
    std::vector<int> axes = positions_in(x.block, block);
    const runtime::Shape lengths = subscripts.lengths_of(block);
    tensor::SharedTree tree;
    if (x.tensor) {
      for (int& axis : axes) ++axis;
      axes.insert(axes.begin(), 0);
      tree = x.tree().extended(lengths);
    } else {
      sparse::Levels levels;
      for (const int64_t length : lengths) levels.push_back({length, {}});
      tree = tensor::Tree::like(model(), levels);
    }
    const Value values = graph::transpose(work_.values_of(x), axes);
    return {Contents::of(tree),
            joined(x.sparse, block),
            {},
            graph::with_merged_axes(values, {values.rank()})};
  }

  Factor filtered(const Factor& x) const {
    const bool wanted = !expression.options.complement;
    if (!filter.value().tensor) {
      const NDArray flags = evaluated(work_.values_of(*filter)).copy(runtime::Device::cpu());
      return work_.chosen(
          x, x.tree().selected(sparse::gather(flags, x.tree().places(result_)), wanted));
    }
    const tensor::Walk walk{
        {{x.tensor, result_}, {work_.arranged(*filter, result_).tensor, result_}},
        static_cast<double>(x.tree().entries())};
    return work_.chosen(
        x,
        x.tree().selected(tensor::reduce_terms(walk, 0, result_.size(), {}).are_reached, wanted));
  }

  Indexed sparse_result() const {
    Factor x = work_.arranged(without_block(factors[0]), result_);
    if (filter) x = filtered(x);
    if (x.values) x = {Contents::of(x.tensor->tree), x.sparse, {}, graph::astype(*x.values, type)};
    if (!x.values && type != arithmetic.type)
      x.tensor = Contents::of(x.tensor->tree,
                              converted(x.tensor->last.data(), type, sparse::Overflow::kInfinity));
    if (result_.size() == 2) x.tensor = Contents::of(x.tensor->unfolded({1, true, {1}}));
    return {SparseTensor(x.tensor), x.values};
  }

  Work work_;
  const Indices& result_;
};

}  // namespace
}  // namespace notation

graph::Indexed graph::einsum(Builder& graph, const Expression& expression) {
  return notation::Evaluation(graph, expression).result();
}

DenseOrSparse einsum(const std::string& subscripts, const std::vector<DenseOrSparse>& operands,
                     const EinsumOptions& options, const std::optional<DenseOrSparse>& mask) {
  graph::Builder builder;
  const auto indexed = [&](const DenseOrSparse& x) -> graph::Indexed {
    if (const auto* array = std::get_if<runtime::NDArray>(&x)) return {{}, builder.input(*array)};
    return {std::get<SparseTensor>(x), {}};
  };
  graph::Expression expression{subscripts, {}, options};
  for (const DenseOrSparse& operand : operands) expression.operands.push_back(indexed(operand));
  if (mask) expression.mask = indexed(*mask);
  expression.evaluate = [](const graph::Value& x) {
    return std::get<runtime::NDArray>(graph::run({x})[0]);
  };
  const auto [tensor, values, has_parallel_terms] = graph::einsum(builder, expression);
  if (!tensor) return expression.evaluate(values.value());
  if (!values) return *tensor;
  return tensor->with_last_level(tensor->last_level().adopting(expression.evaluate(*values)));
}

}  // namespace tulle::topi
