#include "einsum/planner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tulle::topi::notation {
namespace {

// Costs, of which the unit is one step of a walk.
constexpr double kStageCost = 2000;
constexpr double kCopyCost = 8;         // An entry of a copy in another order.
constexpr double kListedTermCost = 40;  // Storing, sorting and gathering it.
constexpr double kProductTermCost = 3;
constexpr double kNewEntryCost = 4;
constexpr double kVectorCost = 0.12;  // A factor of a term, in a loop that is vectorized.
constexpr double kMatmulCost = 0.03;
constexpr double kStoreCost = 0.5;

// All splits of so many factors are tried. With more, the cheapest stage comes first.
constexpr size_t kMostSearched = 5;
// The loops that one search for an order may try.
constexpr int kMostTries = 500;

/// Finds the order of a walk's loops that takes the fewest steps and copies.
class LoopSearch {
 public:
  /// With a `target`, the `kept` indices must be its leading levels, and one of them the first
  /// loop.
  LoopSearch(const Outlines& walkers, const Outline* target, IndexSet kept)
      : walkers_(walkers), target_(target), kept_(kept) {
    for (const Outline* walker : walkers) all_ |= set_of(walker->sparse);
    extend({}, 0, 0);
  }

  Indices loops;
  double steps = 0;
  double cost = HUGE_VAL;

 private:
  struct Turn {
    int index;
    double points;
    double copies;
  };

  std::vector<Turn> turns_after(const Indices& outer) const {
    const IndexSet bound = set_of(outer);
    IndexSet open = all_ & ~bound;
    if (target_ != nullptr && (kept_ & ~bound) != 0)
      open &= bound == 0 ? kept_ : kept_ | ~set_of(target_->sparse);
    std::vector<Turn> turns;
    for (const int index : listed(open)) {
      Turn& turn = turns.emplace_back(Turn{index, common_tuples(walkers_, bound | only(index)), 0});
      for (const Outline* walker : walkers_) {
        if (!has(set_of(walker->sparse), index)) continue;
        const Indices own = among(outer, set_of(walker->sparse));
        const bool is_in_order = std::equal(own.begin(), own.end(), walker->sparse.begin());
        if (is_in_order && walker->sparse[own.size()] != index)
          turn.copies += kCopyCost * walker->entries();
      }
    }
    std::stable_sort(turns.begin(), turns.end(), [](const Turn& a, const Turn& b) {
      return a.points + a.copies < b.points + b.copies;
    });
    return turns;
  }

  void extend(const Indices& outer, double visited, double copies) {
    if (!loops.empty() && (visited + copies >= cost || ++tries_ > kMostTries)) return;
    if (set_of(outer) == all_)
      std::tie(loops, steps, cost) = std::tuple(outer, visited, visited + copies);
    for (const Turn& turn : turns_after(outer))
      extend(joined(outer, {turn.index}), visited + turn.points, copies + turn.copies);
  }

  const Outlines& walkers_;
  const Outline* target_;
  IndexSet kept_;
  IndexSet all_ = 0;
  int tries_ = 0;
};

/// Works out how some of the factors would become one.
class StagePlanner {
 public:
  StagePlanner(const std::vector<Outline>& factors, std::vector<size_t> members, const Goal& goal)
      : goal_(goal) {
    IndexSet needed = set_of(goal.subscripts.result);
    for (size_t factor = 0; factor < factors.size(); ++factor) {
      const bool is_member = std::binary_search(members.begin(), members.end(), factor);
      (is_member ? all_ : needed) |= factors[factor].indices();
      if (is_member) members_.push_back(&factors[factor]);
    }
    stage.members = std::move(members);
    stage.kept = all_ & needed;
    find_walkers();
    choose_method();
    const IndexSet sparse =
        sparse_ | (stage.bystander ? set_of(members_[*stage.bystander]->sparse) : 0);
    const Indices order = joined(listed(sparse & ~sparse_), stage.loops);
    stage.result = outline_of_result(members_, among(order, stage.kept), stage.kept & ~sparse);
    const bool is_eager = stage.method == Method::kProduct || stage.method == Method::kReduce;
    stage.result.is_known = is_eager || (goal.evaluates && stage.result.block == 0);
    if (walkers_.size() == 1 && stage.result.sparse == walkers_[0]->sparse)
      stage.result.identity = walkers_[0]->identity;
    stage.cost += kStageCost + stage.result.entries() * volume(stage.result.block) * kStoreCost;
  }

  Stage stage;

 private:
  double volume(IndexSet set) const {
    double product = 1;
    for (const int index : listed(set))
      product *= static_cast<double>(goal_.subscripts.lengths[index]);
    return product;
  }

  IndexSet indices_without(const Outline* skipped) const {
    IndexSet others = 0;
    for (const Outline* member : members_) others |= member == skipped ? 0 : member->indices();
    return others;
  }

  size_t position_of(const Outline* member) const {
    return std::find(members_.begin(), members_.end(), member) - members_.begin();
  }

  /// The sparse members that take part in the loops, with one for each pattern.
  void find_walkers() {
    for (const Outline* member : members_) {
      const auto is_twin = [&](const Outline* other) {
        return other->identity != nullptr && other->identity == member->identity &&
               other->sparse == member->sparse;
      };
      if (!member->sparse.empty() && std::none_of(walkers_.begin(), walkers_.end(), is_twin))
        walkers_.push_back(member);
    }
    const auto stands_by = [&](const Outline* walker) {
      return walker->block != 0 &&
             (set_of(walker->sparse) & (indices_without(walker) | ~stage.kept)) == 0;
    };
    const auto found = std::find_if(walkers_.begin(), walkers_.end(), stands_by);
    if (walkers_.size() > 1 && found != walkers_.end()) {
      stage.bystander = position_of(*found);
      width_ = (*found)->entries();
      walkers_.erase(found);
    }
    for (const Outline* walker : walkers_) sparse_ |= set_of(walker->sparse);
    width_ *= volume(all_ & ~sparse_ &
                     ~(stage.bystander ? set_of(members_[*stage.bystander]->sparse) : 0));
  }

  double cost_of_gathering(double points) const {
    const auto count = static_cast<double>(members_.size());
    return points * count * (width_ > 1 ? 0.5 + width_ * kVectorCost : 0.5);
  }

  void choose_method() {
    if (walkers_.empty()) {
      stage.steps = width_;
      const bool is_matmul = goal_.is_ordinary && members_.size() == 2 &&
                             (all_ & ~stage.kept & ~(members_[0]->block & members_[1]->block)) == 0;
      stage.cost =
          width_ * (is_matmul ? kMatmulCost : kVectorCost * static_cast<double>(members_.size()));
      return;
    }
    if (walkers_.size() == 1) return plan_gather(*walkers_[0]);
    const bool are_known = std::all_of(members_.begin(), members_.end(), [](const Outline* x) {
      return !x->sparse.empty() && (x->is_known || !x->has_values);
    });
    if (are_known && members_.size() == 2 && plan_product()) return;
    const LoopSearch listing(walkers_, nullptr, 0);
    const double terms = common_tuples(walkers_, sparse_);
    take(Method::kTerms, listing,
         2 * listing.cost + terms * kListedTermCost + cost_of_gathering(terms));
    for (size_t lead = 0; are_known && lead < (stage.kept == 0 ? 1 : members_.size()); ++lead) {
      const Outline* target = members_[lead];
      if ((stage.kept & ~set_of(target->sparse)) != 0) continue;
      const LoopSearch search(walkers_, target, stage.kept);
      const double cost = search.cost + (stage.kept == 0 ? 0 : fan_out(*target, 0, stage.kept));
      if (cost >= stage.cost) continue;
      take(Method::kReduce, search, cost);
      stage.lead = lead;
    }
  }

  void take(Method method, const LoopSearch& search, double cost) {
    std::tie(stage.method, stage.loops, stage.steps, stage.cost) =
        std::tie(method, search.loops, search.steps, cost);
  }

  void plan_gather(const Outline& pattern) {
    stage.method = Method::kGather;
    stage.lead = position_of(&pattern);
    stage.loops = joined(among(pattern.sparse, stage.kept), among(pattern.sparse, ~stage.kept));
    stage.steps = pattern.entries() * width_;
    stage.cost = cost_of_gathering(pattern.entries()) +
                 (stage.loops == pattern.sparse ? 0 : pattern.entries());
    if (!goal_.is_ordinary || pattern.block != 0 || stage.bystander) return;
    std::vector<IndexSet> dense;
    for (const Outline* member : members_) {
      if (member->sparse.empty()) dense.push_back(member->block);
    }
    if (dense.size() + 1 != members_.size()) return;
    const IndexSet summed = all_ & ~stage.kept;
    if (dense.size() == 1 && pattern.has_values && summed != 0 && summed != sparse_ &&
        (dense[0] & (sparse_ | summed)) == summed && (summed & ~sparse_) == 0) {
      stage.method = Method::kSparseDense;
      stage.cost /= 2;
    } else if (dense.size() == 2 && goal_.is_floating && pattern.sparse.size() == 2 &&
               (dense[0] ^ dense[1]) == sparse_ && size_of(dense[0]) == 2 &&
               size_of(dense[1]) == 2 && (dense[0] & dense[1] & summed) != 0) {
      stage.method = Method::kSampled;
    }
  }

  bool plan_product() {
    const IndexSet first = members_[0]->indices();
    const IndexSet second = members_[1]->indices();
    const IndexSet summed = all_ & ~stage.kept;
    if (summed == 0 || (summed & ~(first & second)) != 0 || first == second ||
        !members_[0]->has_values || !members_[1]->has_values) {
      return false;
    }
    // A factor without indices of its own comes first, and else that with the result's first.
    const IndexSet own = first ^ second;
    const bool is_turned =
        (second & own) == 0 || ((first & own) != 0 && has(second, listed(own)[0]));
    const Outline& left = *members_[is_turned ? 1 : 0];
    const Outline& right = *members_[is_turned ? 0 : 1];
    const ProductIndices indices(left.sparse, right.sparse, stage.kept);
    const double inner = volume(first & second);
    const bool has_rows = right.levels[0].is_dense && (first & second) == only(right.sparse[0]);
    if ((!has_rows && !is_short(inner, right.entries())) ||
        volume(set_of(indices.columns)) > 0x1p62)
      return false;
    stage.method = Method::kProduct;
    stage.lead = is_turned ? 1 : 0;
    stage.loops = joined(joined(indices.rows, indices.summed), indices.columns);
    stage.steps = common_tuples(walkers_, sparse_);
    stage.cost = left.entries() + stage.steps * kProductTermCost +
                 std::min(stage.steps, common_tuples(walkers_, stage.kept)) * kNewEntryCost;
    if (!left.starts_with(stage.kept)) stage.cost += left.entries();
    if (!right.starts_with(first & second)) stage.cost += right.entries();
    return true;
  }

  const Goal& goal_;
  Outlines members_;
  Outlines walkers_;
  IndexSet all_ = 0;
  IndexSet sparse_ = 0;
  /// The dense elements at each point of the loops.
  double width_ = 1;
};

using Members = std::vector<size_t>;

/// The sets of factors that may be the next stage.
std::vector<Members> candidates(const std::vector<Outline>& factors, IndexSet result) {
  std::vector<Members> sets;
  const auto add_where = [&](const auto& is_member) {
    Members members;
    IndexSet own = 0;
    IndexSet needed = result;
    IndexSet valued = 0;
    for (size_t i = 0; i < factors.size(); ++i) {
      (is_member(i) ? own : needed) |= factors[i].indices();
      if (!is_member(i)) continue;
      members.push_back(i);
      valued |= factors[i].has_values ? factors[i].indices() : 0;
    }
    const auto is_stray = [&](size_t i) {
      return !factors[i].has_values && (factors[i].indices() & valued) == 0;
    };
    if (std::none_of(members.begin(), members.end(), is_stray) &&
        (members.size() > 1 || (own & ~needed) != 0))
      sets.push_back(members);
  };
  if (factors.size() <= kMostSearched) {
    for (IndexSet set = only(static_cast<int>(factors.size())) - 1; set > 0; --set)
      add_where([=](size_t i) { return has(set, static_cast<int>(i)); });
    return sets;
  }
  // Those that have an index which is summed, with or without all that lie within their indices.
  for (const int index : listed(~result)) {
    IndexSet span = 0;
    for (const Outline& factor : factors)
      span |= has(factor.indices(), index) ? factor.indices() : 0;
    if (span == 0) continue;
    add_where([&](size_t i) { return (factors[i].indices() & ~span) == 0; });
    add_where([&](size_t i) { return has(factors[i].indices(), index); });
  }
  if (sets.empty()) add_where([](size_t) { return true; });
  return sets;
}

class SplitSearch {
 public:
  SplitSearch(const std::vector<Outline>& factors, const Goal& goal) : goal_(goal) {
    extend(factors, 0);
  }

  std::vector<Stage> best;

 private:
  void extend(const std::vector<Outline>& factors, double cost) {
    if (factors.size() == 1 && !path_.empty()) {
      std::tie(best, least_) = std::pair(path_, cost);
      return;
    }
    std::vector<Stage> stages;
    for (Members& members : candidates(factors, set_of(goal_.subscripts.result)))
      stages.push_back(StagePlanner(factors, std::move(members), goal_).stage);
    std::stable_sort(stages.begin(), stages.end(),
                     [](const Stage& a, const Stage& b) { return a.cost < b.cost; });
    if (factors.size() > kMostSearched) stages.resize(1);
    for (const Stage& stage : stages) {
      if (!best.empty() && cost + stage.cost >= least_) return;
      std::vector<Outline> rest = factors;
      replace_members(rest, stage, stage.result);
      path_.push_back(stage);
      extend(rest, cost + stage.cost);
      path_.pop_back();
    }
  }

  const Goal& goal_;
  std::vector<Stage> path_;
  double least_ = HUGE_VAL;
};

}  // namespace

ProductIndices::ProductIndices(const Indices& left, const Indices& right, IndexSet kept)
    : rows(among(left, kept)),
      batch(among(right, kept & set_of(left))),
      summed(among(left, ~kept)),
      columns(among(right, ~set_of(left))) {}

Stage whole_stage(const std::vector<Outline>& factors, const Goal& goal) {
  Members all(factors.size());
  std::iota(all.begin(), all.end(), 0);
  return StagePlanner(factors, all, goal).stage;
}

std::vector<Stage> plan_stages(const std::vector<Outline>& factors, const Goal& goal) {
  if (!goal.distributes || factors.size() == 1) return {whole_stage(factors, goal)};
  return SplitSearch(factors, goal).best;
}

}  // namespace tulle::topi::notation
