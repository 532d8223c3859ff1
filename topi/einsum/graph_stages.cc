// The stages that become operators of a graph, and so are fused, exported and differentiated. The
// entries of a pattern are one more dense axis, along which each factor is read. A product and a
// reduction of dense arrays follow, and last that of the entries which share their kept indices.
#include <algorithm>

#include "einsum/factor.h"
#include "graph/operators/parts.h"

namespace tulle::topi::notation {
namespace {

using graph::Value;
using tensor::Contents;
using tensor::levels_from;

/// The axis of a stage's entries, and that of a bystander's.
constexpr int kEntry = kMostIndices;
constexpr int kBystander = kMostIndices + 1;

/// A dense value, with an index for each axis.
struct Array {
  Value value;
  Indices indices;

  /// With the axes of each group together, in that order, as one axis.
  Value grouped(const std::vector<Indices>& groups) const {
    Indices order;
    std::vector<int> ends;
    for (const Indices& group : groups) {
      order = joined(order, group);
      ends.push_back(static_cast<int>(order.size()));
    }
    return graph::with_merged_axes(in_order(order), ends);
  }

  Value in_order(const Indices& order) const {
    return graph::transpose(value, positions_in(indices, order));
  }
};

std::vector<Indices> singly(const Indices& indices) {
  std::vector<Indices> groups;
  for (const int index : indices) groups.push_back({index});
  return groups;
}

runtime::Shape lengths_in(const Array& x, const Indices& indices) {
  runtime::Shape lengths;
  for (const int axis : positions_in(x.indices, indices))
    lengths.push_back(indices.size() > 1 ? x.value.length(axis) : 0);
  return lengths;
}

std::optional<Array> as_matmul(const Array& a, const Array& b, IndexSet kept) {
  const IndexSet shared = set_of(a.indices) & set_of(b.indices);
  const Indices batch = among(a.indices, shared & kept);
  const Indices summed = among(a.indices, ~kept);
  const Indices rows = among(a.indices, ~shared);
  const Indices columns = among(b.indices, ~shared);
  // What is read for each entry would have to be stored for a product with those as its batch.
  if (summed.empty() || (set_of(joined(rows, columns)) & ~kept) != 0 ||
      (rows.empty() && columns.empty()) || has(shared & kept, kEntry)) {
    return {};
  }
  const auto matrix = [&](const Array& x, const Indices& first, const Indices& second) {
    std::vector<Indices> groups = singly(batch);
    groups.insert(groups.end(), {first, second});
    return x.grouped(groups);
  };
  const auto axis = static_cast<int>(batch.size());
  const Value product = graph::matmul(matrix(a, rows, summed), matrix(b, summed, columns));
  return Array{split(split(product, axis + 1, lengths_in(b, columns)), axis, lengths_in(a, rows)),
               joined(joined(batch, rows), columns)};
}

graph::Attributes reducer_of(const Arithmetic& arithmetic) {
  return {{"reducer", arithmetic.reducer}, {"identity", arithmetic.identity}};
}

Array contracted(const std::vector<Array>& factors, IndexSet kept, const Arithmetic& arithmetic) {
  if (arithmetic.is_ordinary() && factors.size() == 2) {
    if (std::optional<Array> product = as_matmul(factors[0], factors[1], kept)) return *product;
  }
  const auto is_smaller = [](const Array& a, const Array& b) {
    return a.indices.size() < b.indices.size();
  };
  Indices all = std::max_element(factors.begin(), factors.end(), is_smaller)->indices;
  for (const Array& factor : factors) all = joined(all, among(factor.indices, ~set_of(all)));
  all = joined(among(all, only(kEntry)), among(all, ~only(kEntry)));
  std::optional<Value> term;
  for (const Array& factor : factors) {
    const IndexSet own = set_of(factor.indices);
    const Value x =
        graph::expand_dims(factor.in_order(among(all, own)), positions_in(all, among(all, ~own)));
    term = !term ? x
           : arithmetic.is_ordinary()
               ? *term * x
               : graph::apply("combine", {*term, x}, {{"formula", arithmetic.combine}});
  }
  const std::vector<int> summed = positions_in(all, among(all, ~kept));
  if (summed.empty()) return {term.value(), all};
  return {arithmetic.is_ordinary()
              ? graph::astype(graph::sum(term.value(), summed), arithmetic.type)
              : graph::apply("fold", {term.value()}, reducer_of(arithmetic).with("axis", summed)),
          among(all, kept)};
}

/// One stage whose entries are those of `pattern`, of which the kept indices are the leading
/// levels.
class Gathering {
 public:
  Gathering(const Work& work, const Stage& stage, Factor pattern, bool is_dense)
      : work_(work),
        stage_(stage),
        pattern_(std::move(pattern)),
        rows_(among(pattern_.sparse, stage.kept)),
        is_dense_(is_dense) {}

  /// A member with the pattern's own entries, or none, or else with its `picker`.
  Array read(const Factor& member, const std::optional<SparseMatrix>& picker = {}) const {
    const IndexSet loops = set_of(pattern_.sparse);
    const Indices own = member.tensor ? Indices{kEntry} : Indices();
    const Array whole{work_.values_of(member), joined(own, member.block)};
    const Indices gathered = among(member.block, loops);
    if (gathered.empty() && !picker) return whole;
    const Indices rest = among(member.block, ~loops);
    std::vector<Indices> groups = singly(rest);
    groups.insert(groups.begin(), joined(own, gathered));
    const tensor::Unfolding places{pattern_.sparse.size(), false,
                                   positions_in(pattern_.sparse, gathered)};
    const Value input = work_.graph.input(picker ? *picker : pattern_.tree().unfolded(places));
    return {graph::apply("at_columns", {input, whole.grouped(groups)}), joined({kEntry}, rest)};
  }

  Array sampled_dots(const Factor& a, const Factor& b) const {
    const auto rows_of = [&](int level) {
      const int index = pattern_.sparse[level];
      const Factor& x = has(set_of(a.block), index) ? a : b;
      return Array{work_.values_of(x), x.block}.in_order(
          joined({index}, among(x.block, ~only(index))));
    };
    const Value matrix = work_.graph.input(pattern_.tree().unfolded({1, true, {1}}));
    return {graph::apply("entry_dots", {matrix, rows_of(0), rows_of(1)}), {kEntry}};
  }

  Factor reduced(const std::vector<Array>& factors) const {
    const Arithmetic& arithmetic = work_.arithmetic;
    Array terms = contracted(factors, stage_.kept | (rows_.empty() ? 0 : only(kEntry)), arithmetic);
    if (rows_.empty())
      return {nullptr, {}, terms.indices, terms.value, false, pattern_.tree().entries() == 0};
    const Indices order = joined({kEntry}, among(terms.indices, ~only(kEntry)));
    terms = {terms.in_order(order), order};
    if (rows_ == pattern_.sparse && !is_dense_) return finished(terms);
    const Value runs = graph::transpose(
        work_.graph.input(pattern_.tree().unfolded({rows_.size(), is_dense_, {}})));
    terms.value = arithmetic.is_ordinary()
                      ? graph::apply("column_totals", {runs, terms.value}, {{"reduce", "sum"}})
                      : graph::apply("column_fold", {runs, terms.value}, reducer_of(arithmetic));
    return finished(terms);
  }

  Factor times_dense(const Factor& dense) const {
    const std::vector<int> inner = levels_from(rows_.size(), pattern_.sparse.size());
    const tensor::Unfolding unfolding{rows_.size(), is_dense_, inner};
    const Value matrix =
        pattern_.values ? graph::with_values(work_.graph.input(pattern_.tree().unfolded(unfolding)),
                                             work_.values_of(pattern_))
                        : work_.graph.input(pattern_.tensor->unfolded(unfolding));
    const Indices summed = among(pattern_.sparse, ~stage_.kept);
    Indices order = among(dense.block, stage_.kept);
    // A product sums over the last axis of the dense operand, or over the one before.
    const bool on_right = is_dense_ && !order.empty() && !has(stage_.kept, dense.block.back()) &&
                          order.back() < rows_[0];
    const auto axis =
        static_cast<std::ptrdiff_t>(order.size()) - (on_right || order.empty() ? 0 : 1);
    std::vector<Indices> groups = singly(order);
    groups.insert(groups.begin() + axis, summed);
    order.insert(order.begin() + axis, kEntry);
    const Value x = Array{work_.values_of(dense), dense.block}.grouped(groups);
    return finished(
        {graph::apply("sparse_matmul", {on_right ? graph::transpose(matrix) : matrix, x},
                      {{"on_right", on_right}, {"dtype", work_.arithmetic.type}}),
         order});
  }

 private:
  /// The entries of `x` are the rows of an unfolding.
  Factor finished(const Array& x) const {
    if (is_dense_) {
      const int axis = positions_in(x.indices, {kEntry})[0];
      Indices indices = among(x.indices, ~only(kEntry));
      indices.insert(indices.begin() + axis, rows_.begin(), rows_.end());
      return {nullptr, {}, indices, split(x.value, axis, work_.subscripts.lengths_of(rows_))};
    }
    const Indices block = among(x.indices, ~only(kEntry));
    const bool is_whole = rows_ == pattern_.sparse;
    return {Contents::of(is_whole ? pattern_.tensor->tree : pattern_.tree().prefix(rows_.size())),
            rows_, block, x.in_order(joined({kEntry}, block))};
  }

  const Work& work_;
  const Stage& stage_;
  Factor pattern_;
  Indices rows_;
  bool is_dense_;
};

Factor gather(const Work& work, const Stage& stage, std::vector<Factor> members, bool is_dense) {
  for (Factor& member : members) member = work.arranged(member, stage.loops);
  Factor pattern = members[stage.lead];
  std::vector<std::optional<SparseMatrix>> pickers(members.size());
  if (stage.method == Method::kTerms) {
    const Indices order = joined(among(stage.loops, stage.kept), among(stage.loops, ~stage.kept));
    const Joint joint = joint_of(members, stage, order);
    pattern = {Contents::of(joint.tree), order};
    pickers = joint.pickers;
  }
  const Gathering gathering(work, stage, pattern, is_dense);
  if (stage.method == Method::kSparseDense) return gathering.times_dense(members[1 - stage.lead]);
  std::vector<Array> factors;
  if (stage.method == Method::kSampled) {
    members.erase(members.begin() + static_cast<std::ptrdiff_t>(stage.lead));
    factors.push_back(gathering.sampled_dots(members[0], members[1]));
    members = {pattern};
  }
  for (size_t i = 0; i < members.size(); ++i) {
    if (!members[i].is_mask) factors.push_back(gathering.read(members[i], pickers[i]));
  }
  return gathering.reduced(factors);
}

/// The result has each of the bystander's entries beside each that the other members give.
Factor beside_bystander(const Work& work, Stage stage, std::vector<Factor> members) {
  Factor& member = members[stage.bystander.value()];
  const Factor own = member;
  member = {nullptr, {}, joined({kBystander}, own.block), own.values};
  stage.kept |= only(kBystander);
  const Factor rest = gather(work, stage, std::move(members), false);
  const Indices entries = rest.tensor ? Indices{kEntry} : Indices();
  const Indices block = among(rest.block, ~only(kBystander));
  std::vector<Indices> groups = singly(block);
  groups.insert(groups.begin(), joined({kBystander}, entries));
  Factor result{
      own.tensor, joined(own.sparse, rest.sparse),
      block,      Array{work.values_of(rest), joined(entries, rest.block)}.grouped(groups),
      false,      rest.is_void};
  if (!rest.tensor) return result;
  stage.loops = result.sparse;
  const std::vector<Factor> both{{own.tensor, own.sparse, {}, {}, true},
                                 {rest.tensor, rest.sparse, {}, {}, true}};
  result.tensor = Contents::of(joint_of(both, stage, stage.loops).tree);
  return result;
}

}  // namespace

Value split(const Value& x, int axis, const runtime::Shape& lengths) {
  if (lengths.size() < 2) return lengths.empty() ? graph::squeeze(x, {axis}) : x;
  runtime::Shape shape;
  for (int own = 0; own < x.rank(); ++own) {
    own == axis ? void(shape.insert(shape.end(), lengths.begin(), lengths.end()))
                : shape.push_back(x.length(own));
  }
  return graph::reshape(x, shape);
}

Value Work::values_of(const Factor& factor) const {
  return factor.values ? *factor.values : graph::values(graph.input(factor.tensor->last));
}

Factor Work::chosen(Factor factor, const tensor::Choice& choice) const {
  if (factor.values)
    factor.values = graph::apply("at_columns", {graph.input(choice.picker), *factor.values});
  factor.tensor =
      factor.values || factor.is_mask ? Contents::of(choice.tree) : factor.tensor->chosen(choice);
  return factor;
}

Factor Work::arranged(Factor factor, const Indices& loops) const {
  const Indices wanted = among(loops, set_of(factor.sparse));
  if (wanted == factor.sparse) return factor;
  const std::vector<int> order = positions_in(factor.sparse, wanted);
  factor.sparse = wanted;
  if (factor.values || factor.is_mask) return chosen(factor, factor.tree().arranged(order));
  factor.tensor = tensor::SharedContents(factor.tensor->arranged(order));
  return factor;
}

Factor record_stage(const Work& work, const Stage& stage, std::vector<Factor> members,
                    bool is_dense) {
  if (stage.bystander) return beside_bystander(work, stage, std::move(members));
  if (stage.method != Method::kDense) return gather(work, stage, std::move(members), is_dense);
  std::vector<Array> factors;
  factors.reserve(members.size());
  for (const Factor& member : members) factors.push_back({work.values_of(member), member.block});
  const Array result = contracted(factors, stage.kept, work.arithmetic);
  return {nullptr, {}, result.indices, result.value};
}

}  // namespace tulle::topi::notation
