// The operators that a graph may hold. Each is one row, in a file of operators/.
#pragma once

#include <functional>
#include <map>

#include "graph/input_matrix.h"
#include "graph/sizes.h"
#include "tulle/base/error.h"
#include "tulle/topi/graph/ops.h"
#include "tulle/topi/promotion.h"

namespace tulle::topi::graph {

/// A value in a definition. A number is a tensor without axes.
using Defined = std::variant<Tensor, SparseOperand>;

/// One node, as the definition of its operator sees it. The operands fit the row's signature.
struct Call {
  const std::string& name;
  std::vector<Defined> operands;
  /// As the rule for sizes left them.
  const Attributes& attributes;
  const Shape& lengths;
  const Target& target;

  int count() const { return static_cast<int>(operands.size()); }
  const Tensor& x(int position = 0) const { return std::get<Tensor>(operands[position]); }
  const SparseOperand& matrix(int position = 0) const {
    return std::get<SparseOperand>(operands[position]);
  }
  /// Absent if there are fewer operands.
  std::optional<Tensor> optional(int position) const {
    return position < count() ? std::optional(x(position)) : std::nullopt;
  }
  const Attribute& operator[](std::string_view attribute) const { return attributes[attribute]; }
  /// The types of the operands, from `first` on.
  std::vector<DataType> types(int first = 0) const;
};

/// What a definition gives.
struct Results : std::vector<Defined> {
  // NOLINTBEGIN(google-explicit-constructor)
  Results(const Tensor& tensor) : vector{tensor} {}
  Results(const SparseOperand& matrix) : vector{matrix} {}
  Results(const std::vector<Tensor>& tensors) : vector(tensors.begin(), tensors.end()) {}
  // NOLINTEND(google-explicit-constructor)
};

/// One node, as the rule for the gradient of one of its operands sees it.
struct Step {
  std::string name;
  std::vector<Value> operands;
  Attributes attributes;
  std::vector<Value> results;
  /// Those of the results. Of several, any may be absent, which stands for zeros.
  std::vector<std::optional<Value>> gradients;
  /// That of the operand whose gradient is asked for.
  int position;

  /// That operand, and the other one of the first two.
  const Value& x() const { return operands[position]; }
  const Value& other() const { return operands[1 - position]; }
  const Value& y() const { return results[0]; }
  Value dy() const { return gradients[0].value_or(y()); }
  const Attribute& operator[](std::string_view attribute) const { return attributes[attribute]; }
};

/// Gives the gradient of `step.x()`, in any floating type and in a shape that it broadcasts to.
/// What it records is kept for all operands of the same types, so it may depend on nothing else.
using Rule = Value (*)(const Step& step);

struct Operator;

/// An operator as it is applied, before it has become any node.
struct Application {
  Builder& graph;
  const Operator& op;
  const std::vector<Argument>& arguments;
  const Attributes& attributes;

  /// A literal becomes a number of its own type.
  Value operator[](size_t position) const;
  /// Makes it one node. A matrix where the row takes an array becomes dense first.
  std::vector<Value> record() const;
};

struct Operator {
  std::string name;
  /// A letter for each operand: "d" for dense, "s" for sparse and "a" for either. Those after "|"
  /// may be left out, and "*" repeats the last any number of times.
  std::string operands;
  /// Their names, with a space between. One that ends in "?" may be left out.
  std::string attributes;
  /// Null if it has no lengths that must agree or be constants.
  void (*sizes)(Sizing& node);
  /// It also gives the types and the lengths of the results, and throws for operands that do not
  /// fit. Null for an operator that only stands for others.
  std::function<Results(const Call& call)> define;
  /// A rule for each operand; the last also serves any further ones. Null says that the results do
  /// not vary with that operand, such as one that lends its pattern. Empty if it has no gradient.
  std::vector<Rule> gradient = {};
  /// Makes other nodes of an application, where that is not just this one.
  std::vector<Value> (*expand)(const Application& application) = nullptr;

  /// Whether each element of the result depends on those at its place in the operands alone.
  bool is_elementwise = false;
  /// Whether it uses the elements of an operand as subscripts, which must then be checked.
  bool takes_indices = false;

  /// The letter of an operand, or 0 if there can be none at that position.
  char kind_of(size_t position) const;
  /// Throws TypeError for a complex operand, unless the operator is known to be right for those.
  void check_type(DataType operand) const;
  /// Throws TypeError unless they fit the signature.
  void check(const std::vector<const Type*>& types, const Attributes& given) const;
};

using Table = std::vector<Operator>;

/// Throws ValueError if there is none.
const Operator& find_operator(std::string_view name);

// The files of operators/, each of which adds its rows.

void add_attention(Table& table);
void add_elementwise(Table& table);
void add_entry_features(Table& table);
void add_images(Table& table);
void add_indexing(Table& table);
void add_lengths(Table& table);
void add_level1(Table& table);
void add_lines(Table& table);
void add_matrices(Table& table);
void add_products(Table& table);
void add_recurrent(Table& table);
void add_reductions(Table& table);
void add_scans(Table& table);
void add_semirings(Table& table);
void add_shapes(Table& table);
void add_softmax(Table& table);

/// The rule for sizes of an operator whose operands all broadcast together.
void broadcast_operands(Sizing& node);

/// The rule of an operator that leaves the gradient as it is.
inline Value passed(const Step& step) { return step.dy(); }

/// The error for an operator without a gradient.
TypeError no_gradient(const std::string& what);

/// The position of `value` among `choices`. Throws ValueError, in the name of `what`, for any
/// other.
int choice(const Attribute& value, const std::vector<std::string_view>& choices, const char* what);

}  // namespace tulle::topi::graph
