#include "te/reducer_laws.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "ir/evaluate.h"
#include "ir/walk.h"
#include "te/operation.h"
#include "tulle/base/error.h"
#include "tulle/te/order.h"

namespace tulle::te {
namespace {

using ir::as;
using ir::Number;
using Tuple = std::vector<Number>;
using Terms = std::vector<Tuple>;

constexpr size_t kTrialsPerScale = 16;
constexpr size_t kTerms = 4;
/// Far above the rounding of doubles, and below that of a float32.
constexpr double kTolerance = 1e-8;
/// What a `var` in a reducer is taken to be.
constexpr int64_t kAnyVar = 7;

double size_of(Number number) {
  return std::max(std::abs(number.real), std::abs(static_cast<double>(number.integer)));
}

Tuple evaluate_all(const std::vector<Expr>& formulas, const ir::Combiner& combiner,
                   const Tuple& left, const Tuple& right) {
  const std::function<Number(const Expr&)> value_of = [&](const Expr& variable) {
    for (size_t i = 0; i < left.size(); ++i) {
      if (variable.get() == combiner.left[i].get()) return left[i];
      if (variable.get() == combiner.right[i].get()) return right[i];
    }
    return Number::of(variable.type(), kAnyVar);
  };
  Tuple result;
  result.reserve(formulas.size());
  for (const Expr& formula : formulas) result.push_back(ir::evaluate(formula, value_of));
  return result;
}

Tuple combine(const ir::Combiner& combiner, const Tuple& left, const Tuple& right) {
  return evaluate_all(combiner.combined, combiner, left, right);
}

Tuple identity_of(const ir::Combiner& combiner) {
  return evaluate_all(combiner.identity, combiner, {}, {});
}

/// Rounding is judged against the results, or against `scale` where they are smaller.
bool agree(const Tuple& a, const Tuple& b, double scale) {
  return std::equal(a.begin(), a.end(), b.begin(), [scale](Number x, Number y) {
    const double room = kTolerance * std::max(scale, std::min(size_of(x), size_of(y)));
    const auto is_near = [room](double p, double q) { return p == q || std::abs(p - q) <= room; };
    return x.integer == y.integer && is_near(x.real, y.real) && is_near(x.imaginary, y.imaginary);
  });
}

/// Terms like those that a reduction may meet. They are the same in every run.
class Samples {
 public:
  explicit Samples(const ir::Reduce& reduction)
      : values_(reduction.values()),
        identity_(identity_of(*reduction.combiner)),
        is_count_(values_.size()) {
    const ir::Combiner& combiner = *reduction.combiner;
    for (const Expr& formula : combiner.combined) {
      ir::for_each_expr(formula, [&](const Expr& node) {
        if (const auto* constant = as<ir::Constant>(node)) {
          const double size = size_of({constant->integer, constant->real});
          const bool is_new = std::count(scales_.begin(), scales_.end(), size) == 0;
          if (is_new && size > 0 && size < 1e15) scales_.push_back(size);
        }
        const ir::Binary* division = ir::as_binary(node, ir::BinaryOp::kDiv);
        for (size_t i = 0; division != nullptr && i < values_.size(); ++i)
          is_count_[i] = is_count_[i] || ir::uses(division->b(), combiner.right[i]);
      });
    }
  }

  size_t count() const { return kTrialsPerScale * scales_.size(); }

  /// Some terms of about one size. A reducer's own constants say where it may change its mind.
  Terms next() {
    const double scale = scales_[trial_++ % scales_.size()];
    Terms terms(kTerms);
    for (size_t i = 0; i < values_.size(); ++i) {
      Tuple taken{identity_[i]};
      for (Tuple& term : terms) term.push_back(taken.emplace_back(draw(i, scale, taken)));
    }
    return terms;
  }

 private:
  Number draw(size_t component, double scale, const Tuple& taken) {
    const DataType type = values_[component].type();
    if (const auto* constant = as<ir::Constant>(values_[component]))
      return {constant->integer, constant->real};
    if (type.is_bool()) return {static_cast<int64_t>(random_() % 2)};
    for (;; scale += 1) {
      double value = scale * (static_cast<double>(random_()) * 0x1p-30 - 2);
      if (random_() % 4 == 0) value = scale * std::round(value / scale);
      if (is_count_[component]) value = std::abs(value) + 1;
      Number number = type.is_inexact() ? Number{0, value} : Number::of(type, std::llround(value));
      if (type.is_complex()) number.imaginary = scale * static_cast<double>(random_()) * 0x1p-32;
      // Among tuples that tie, as in an argmax, any may win.
      const auto ties = [&](Number other) { return size_of(other) == size_of(number); };
      if (values_.size() == 1 || std::none_of(taken.begin(), taken.end(), ties)) return number;
    }
  }

  std::vector<Expr> values_;
  Tuple identity_;
  /// What is divided by is a count or a weight, and so is positive.
  std::vector<bool> is_count_;
  std::vector<double> scales_{0.5, 4, 100};
  size_t trial_ = 0;
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

bool holds_on_samples(const ir::Reduce& reduction, Law law) {
  const ir::Combiner& combiner = *reduction.combiner;
  const std::shared_ptr<const ir::Combiner> merger = merging(reduction.combiner);
  const Tuple identity = identity_of(combiner);
  const auto fold = [&](Terms::const_iterator first, Terms::const_iterator last) {
    Tuple state = identity;
    for (; first != last; ++first) state = combine(combiner, state, *first);
    return state;
  };
  Samples samples(reduction);
  for (size_t trial = 0; trial < samples.count(); ++trial) {
    Terms terms = samples.next();
    const Tuple whole = fold(terms.begin(), terms.end());
    const auto is_finite = [](Number number) { return std::isfinite(number.real); };
    if (!std::all_of(whole.begin(), whole.end(), is_finite)) continue;
    double scale = 0;
    for (const Tuple& term : terms) {
      for (const Number number : term) scale = std::max(scale, std::abs(number.real));
    }
    for (auto cut = terms.begin(); cut != terms.end(); ++cut) {
      // Each term in turn moves to the front, or starts the second part.
      if (law == Law::kOrderIsFree) std::rotate(terms.begin(), cut, cut + 1);
      const Tuple other = law == Law::kOrderIsFree
                              ? fold(terms.begin(), terms.end())
                              : combine(*merger, fold(terms.begin(), cut), fold(cut, terms.end()));
      if (!agree(whole, other, scale)) return false;
    }
    if (law == Law::kPartsMerge && !agree(whole, combine(*merger, whole, identity), scale))
      return false;
  }
  return true;
}

/// A stage is usually asked about several times in a row.
bool obeys(const ir::Reduce& reduction, Law law) {
  thread_local std::array<std::weak_ptr<const ir::Combiner>, 2> last_to_obey;
  std::weak_ptr<const ir::Combiner>& last = last_to_obey.at(static_cast<size_t>(law));
  if (last.lock() != reduction.combiner && !holds_on_samples(reduction, law)) return false;
  last = reduction.combiner;
  return true;
}

}  // namespace

void require_law(const Operation& op, Law law, const char* primitive) {
  if (obeys(*op->reduction(), law)) return;
  const bool is_order = law == Law::kOrderIsFree;
  throw ScheduleError(
      primitive, ": this would ", is_order ? "reorder" : "regroup", " the terms of stage ",
      op.name(), ", but its reducer is ",
      is_order ? "not commutative" : "not associative, or its identity changes a value",
      ", so the result would differ. Keep its reduction loops serial and in order, or define it "
      "with a reducer that merges two partial results, such as sum(x[k] * x[k]) for a + b * b");
}

std::shared_ptr<const ir::Combiner> merging(const std::shared_ptr<const ir::Combiner>& combiner) {
  const Tuple identity = identity_of(*combiner);
  if (agree(combine(*combiner, identity, identity), identity, 0)) return combiner;
  Expr is_empty = ir::make_bool(true);
  for (size_t i = 0; i < identity.size(); ++i)
    is_empty = is_empty & (combiner->right[i] == combiner->identity[i]);
  auto guarded = std::make_shared<ir::Combiner>(*combiner);
  for (size_t i = 0; i < identity.size(); ++i)
    guarded->combined[i] = select(is_empty, combiner->left[i], combiner->combined[i]);
  return guarded;
}

}  // namespace tulle::te

namespace tulle {

bool needs_serial_terms(const Operation& op) {
  const ir::Reduce* reduction = op->reduction();
  return reduction != nullptr && !(te::obeys(*reduction, te::Law::kOrderIsFree) &&
                                   te::obeys(*reduction, te::Law::kPartsMerge));
}

}  // namespace tulle
