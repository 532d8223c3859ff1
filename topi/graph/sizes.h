// The lengths in a graph's code. Each starts as a variable of its own, and the rules of the
// operators tie variables together or make constants of them. No two share a variable because
// their values happen to be equal.
#pragma once

#include <unordered_map>

#include "tulle/te/tensor.h"
#include "tulle/topi/graph/graph.h"

namespace tulle::topi::graph {

/// A length as the code has it, and as it is in the call at hand.
struct Length {
  Expr size;
  int64_t value;

  static Length of(int64_t constant) { return {constant, constant}; }
};

using Lengths = std::vector<Length>;

/// The variables of one graph, and what is known of them.
class Sizes {
 public:
  enum class Mode : uint8_t {
    /// Every length is a constant.
    kConstants,
    /// The code is passed each variable, by a caller that has checked the graph for their values.
    kChecked,
    /// The code finds its variables in the shapes of its arguments, and nobody checks beforehand.
    kUnchecked,
  };

  /// Loops up to this length gain from being unrolled, or from being held in registers.
  static constexpr int64_t kLongestShort = 32;

  /// Shorter ones are constants: broadcasting tells 1 from others, and 0 needs no code.
  static constexpr int64_t kLeastFree = 2;

  /// The typical length of all that share their code with this one.
  static int64_t class_of(int64_t length);

  explicit Sizes(Mode mode) : mode_(mode) {}

  bool is_checked() const { return mode_ == Mode::kChecked; }

  /// A new variable. Its `typical` value steers the schedule.
  Length variable(const std::string& name, int64_t value, int64_t typical);
  /// For a length of an input: a variable, if the mode passes those.
  Length of_input(int64_t value);
  /// Likewise for a length that an attribute gives, or for a position, whose size steers nothing.
  Length parameter(int64_t value, bool is_position = false);

  /// The two are one length. It does nothing if their values differ, which a definition reports.
  void equal(const Length& a, const Length& b);
  /// The length is a constant.
  void fix(const Length& length);
  /// The code is right only for the values that the operator has checked, such as this one.
  void assume(const Length& length);

  /// The code is right only while `low` is at most `high`, as it is in the call at hand.
  void require(const Length& low, const Length& high);
  /// Each is that of the call at hand, or `a` for a tie, and requires that it stays so.
  Length lesser(const Length& a, const Length& b);
  Length greater(const Length& a, const Length& b);
  /// With "+", "-", "*" or "//". The last needs a dividend of at least 0 and a divisor above 0.
  Length combined(const std::string& name, const Length& a, const Length& b);
  /// What has been required, unless the caller checks the graph.
  const std::vector<Expr>& conditions() const { return conditions_; }

  /// In the variables that are still free.
  Expr resolved(const Expr& size) const;
  /// The free variables in it.
  std::vector<Expr> variables_in(const Expr& size) const;
  int64_t value_of(const Expr& size) const;

 private:
  struct Variable {
    Expr self;
    int64_t value;
    /// Undefined while it is free.
    Expr meaning;
  };

  bool solve(const Expr& variable, const Expr& a, const Expr& b);

  Mode mode_;
  int parameters_ = 0;
  std::vector<Expr> conditions_;
  std::unordered_map<const void*, Variable> variables_;
};

/// One node, as the rule for its operator's sizes sees it.
///
/// A rule states which lengths are equal, and which the definition needs as constants. It may also
/// replace an attribute by `lengths`, so that one kernel serves any value of it.
struct Sizing {
  Sizes& sizes;
  /// The shape of each operand. That of a matrix is followed by the number of its entries.
  std::vector<Lengths> shapes;
  /// Whether each operand lies in memory in row-major order, and so costs nothing to reshape.
  std::vector<bool> are_stored;
  /// The definition gets these two.
  Attributes attributes;
  Shape lengths = {};
  /// Those that count the turns of a loop on the host, and so gain nothing as constants.
  Lengths turns = {};

  int count() const { return static_cast<int>(shapes.size()); }
  int rank(int operand) const { return static_cast<int>(shapes[operand].size()); }
  /// A negative axis counts from the end. One that is not there, as the definition will report, has
  /// the length 1.
  Length length(int operand, int axis) const;
  Length entries(int matrix) const { return length(matrix, 2); }

  void equal(const Length& a, const Length& b) { sizes.equal(a, b); }
  /// Ties the lengths that meet when shapes broadcast. Their last `skipped` axes take no part.
  void broadcast(const std::vector<int>& operands, int skipped = 0);
  /// Makes constants of an operand's lengths, from axis `first` up to `end`.
  void fix(int operand, int first = 0, int end = runtime::kMaxRank);
  /// What an attribute computes from the operands' lengths. It lists integers and operators in
  /// postfix order: those of `combined`, and "length", which takes an operand and an axis.
  Length formula(const Attribute& given) const;
  /// Removes an attribute.
  Attribute take(std::string_view name);
  void give(const Length& length) { lengths.push_back(length.size); }
};

}  // namespace tulle::topi::graph
