#include "graph/sizes.h"

#include <algorithm>
#include <cmath>

#include "shapes.h"
#include "tulle/base/error.h"
#include "tulle/te/reads.h"
#include "tulle/te/values.h"

namespace tulle::topi::graph {
namespace {

// Lengths within this ratio share their code.
constexpr int kClassBits = 3;
// Each is an argument of the function, and perhaps of a GPU kernel.
constexpr int kMostParameters = 128;

}  // namespace

int64_t Sizes::class_of(int64_t length) {
  const double power = std::round(std::log2(static_cast<double>(length)) / kClassBits);
  return int64_t{1} << kClassBits * std::clamp(static_cast<int>(power), 1, 62 / kClassBits);
}

Length Sizes::variable(const std::string& name, int64_t value, int64_t typical) {
  const Expr self = vouched_size_var(name, typical, mode_ == Mode::kChecked ? kLeastFree : 0);
  variables_.emplace(self.get(), Variable{self, value, {}});
  return {self, value};
}

Length Sizes::of_input(int64_t value) {
  if (mode_ != Mode::kChecked || value < kLeastFree) return Length::of(value);
  return variable("n", value, class_of(value));
}

Length Sizes::parameter(int64_t value, bool is_position) {
  if (mode_ != Mode::kChecked || value < kLeastFree || ++parameters_ > kMostParameters)
    return Length::of(value);
  return variable("n", value, class_of(is_position ? 1 : value));
}

Expr Sizes::resolved(const Expr& size) const {
  if (variables_.empty()) return size;
  return with_variables(size, [this](const Expr& variable) {
    const Expr& meaning = variables_.at(variable.get()).meaning;
    return meaning.defined() ? resolved(meaning) : variable;
  });
}

std::vector<Expr> Sizes::variables_in(const Expr& size) const {
  std::vector<Expr> found;
  with_variables(resolved(size),
                 [&](const Expr& variable) { return found.emplace_back(variable); });
  return found;
}

int64_t Sizes::value_of(const Expr& size) const {
  const auto value = [this](const Expr& variable) { return variables_.at(variable.get()).value; };
  return constant_value(with_variables(size, value)).value_or(-1);
}

/// Tries to give `variable`, which is in `a`, the meaning that makes `a` equal to `b`.
bool Sizes::solve(const Expr& variable, const Expr& a, const Expr& b) {
  Variable& entry = variables_.at(variable.get());
  const Expr quotient = missing_length({b}, {missing_length({a}, {variable})});
  for (const Expr& guess : {variable + b - a, quotient}) {
    const Expr meaning = resolved(guess);
    const std::vector<Expr> others = variables_in(meaning);
    const auto is_itself = [&](const Expr& other) { return other.same_as(variable); };
    // A difference of typical lengths may be far from typical itself.
    const bool steers_well = typical_value(meaning).value_or(0) >= entry.value >> 2 * kClassBits &&
                             typical_value(meaning) > 0;
    if (std::any_of(others.begin(), others.end(), is_itself) || !steers_well) continue;
    entry.meaning = meaning;
    if (same_count({resolved(a)}, {resolved(b)})) return true;
    entry.meaning = {};
  }
  return false;
}

void Sizes::equal(const Length& a, const Length& b) {
  if (a.value != b.value || a.size.same_as(b.size) || variables_.empty()) return;
  const Expr first = resolved(a.size);
  const Expr second = resolved(b.size);
  if (provably_equal(first, second)) return;
  if (variables_.count(second.get()) != 0 && variables_.count(first.get()) != 0) {
    variables_.at(second.get()).meaning = first;
    return;
  }
  // A variable that stands alone on its side is the easiest to solve for.
  const bool is_second_alone = variables_.count(second.get()) != 0;
  const Expr& lead = is_second_alone ? second : first;
  const Expr& other = is_second_alone ? first : second;
  for (const auto& [own, rest] : {std::pair(lead, other), std::pair(other, lead)}) {
    for (const Expr& variable : variables_in(own)) {
      if (solve(variable, own, rest)) return;
    }
  }
  // Products are equal if their factors are.
  const std::vector<Expr> factors = factors_of(first);
  const std::vector<Expr> others = factors_of(second);
  for (size_t i = 0; factors.size() > 1 && others.size() == factors.size() && i < factors.size();
       ++i)
    equal({factors[i], value_of(factors[i])}, {others[i], value_of(others[i])});
  if (provably_equal(resolved(first), resolved(second))) return;
  fix(a);
  fix(b);
}

void Sizes::fix(const Length& length) {
  for (const Expr& variable : variables_in(length.size)) {
    Variable& entry = variables_.at(variable.get());
    entry.meaning = entry.value;
  }
}

void Sizes::assume(const Length& length) {
  if (mode_ != Mode::kChecked) fix(length);
}

void Sizes::require(const Length& low, const Length& high) {
  if (mode_ == Mode::kUnchecked) conditions_.push_back(to_index(low.size) <= to_index(high.size));
}

Length Sizes::lesser(const Length& a, const Length& b) {
  a.value <= b.value ? require(a, b) : require(b, a);
  return a.value <= b.value ? a : b;
}

Length Sizes::greater(const Length& a, const Length& b) {
  a.value >= b.value ? require(b, a) : require(a, b);
  return a.value >= b.value ? a : b;
}

Length Sizes::combined(const std::string& name, const Length& a, const Length& b) {
  const Expr x = to_index(a.size);
  int64_t value = 0;
  if (name == "+" && !__builtin_add_overflow(a.value, b.value, &value)) return {x + b.size, value};
  if (name == "-" && !__builtin_sub_overflow(a.value, b.value, &value)) return {x - b.size, value};
  if (name == "*" && !__builtin_mul_overflow(a.value, b.value, &value)) return {x * b.size, value};
  if (name != "//" || a.value < 0 || b.value < 1)
    throw ValueError("no length can be ", a.value, " ", name, " ", b.value);
  require(Length::of(0), a);
  require(Length::of(1), b);
  return {missing_length({resolved(x)}, {resolved(b.size)}), a.value / b.value};
}

Length Sizing::formula(const Attribute& given) const {
  Lengths stack;
  for (const Attribute& item : given.list()) {
    const auto* name = std::get_if<std::string>(&item.contents());
    if (name == nullptr) {
      stack.push_back(Length::of(item.integer()));
      continue;
    }
    if (stack.size() < 2) throw ValueError("a formula lacks an operand of ", *name);
    const Length b = stack.back();
    stack.pop_back();
    Length& a = stack.back();
    if (*name != "length") {
      a = sizes.combined(*name, a, b);
      continue;
    }
    const int operand = checked_axis("a formula", Attribute(a.value).axis(), count());
    a = shapes[operand][checked_axis("a formula", Attribute(b.value).axis(), rank(operand))];
  }
  if (stack.size() != 1) throw ValueError("a formula must give one length");
  return stack[0];
}

Length Sizing::length(int operand, int axis) const {
  const int d = axis < 0 ? axis + rank(operand) : axis;
  return d >= 0 && d < rank(operand) ? shapes[operand][d] : Length::of(1);
}

void Sizing::broadcast(const std::vector<int>& operands, int skipped) {
  Lengths met;
  for (const int operand : operands) {
    for (int d = 0; d < rank(operand) - skipped; ++d) {
      const Length own = length(operand, -1 - skipped - d);
      if (d == static_cast<int>(met.size())) met.push_back(own);
      if (met[d].value == 1) met[d] = own;
      equal(met[d], own);
    }
  }
}

void Sizing::fix(int operand, int first, int end) {
  for (int d = first; d < std::min(end, rank(operand)); ++d) sizes.fix(shapes[operand][d]);
}

Attribute Sizing::take(std::string_view name) {
  Attribute value = attributes[name];
  attributes = attributes.without(name);
  return value;
}

}  // namespace tulle::topi::graph
