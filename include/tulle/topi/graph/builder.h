// Records operators on example operands. docs/cpp.md has an introduction.
#pragma once

#include "tulle/topi/graph/graph.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi::graph {

class Builder;

/// What an input holds. An array or a matrix may be left out, if the caller runs the graph itself.
using Operand = std::variant<std::monostate, runtime::Value, runtime::NDArray, SparseMatrix>;

/// An array, a number or a sparse matrix in a Builder, which must outlive it.
class Value {
 public:
  Value(Builder& builder, Ref ref, bool has_spare_entries = false)
      : builder_(&builder), ref_(ref), has_spare_entries_(has_spare_entries) {}

  Builder& builder() const { return *builder_; }
  Ref ref() const { return ref_; }

  /// With the example's lengths. For one that goes into the graph as a number, use `length`.
  const Type& type() const;
  DataType dtype() const { return type().dtype; }
  int rank() const { return static_cast<int>(type().shape.size()); }
  bool is_sparse() const { return type().is_matrix(); }
  /// Notes that the graph holds for this length alone, so that `compile` will not leave it free.
  int64_t length(int axis) const;

  /// Absent for a dense value.
  std::optional<Pattern> pattern() const;
  /// Whether it stores zeros that it leaves out as a result, as a comparison of a matrix does.
  bool has_spare_entries() const { return has_spare_entries_; }
  /// That which gives it, until the next is recorded; null for an input.
  const Node* node() const;

 private:
  Builder* builder_;
  Ref ref_;
  bool has_spare_entries_;
};

/// A plain number, which as in NumPy takes the type of the arrays beside it.
struct Literal {
  runtime::Value number;
  /// The type that it has by itself: bool, int64, float64 or complex128.
  DataType dtype;
  /// For an integer beyond 64 bits, which `number` has as a float: how messages show it.
  std::string text;
  double imaginary = 0;
};

/// What an operator is applied to.
struct Argument : std::variant<Value, Literal> {
  // NOLINTBEGIN(google-explicit-constructor)
  Argument(Value value) : variant(value) {}
  Argument(Literal literal) : variant(std::move(literal)) {}
  Argument(bool flag) : variant(Literal{flag, DataType::boolean(), {}}) {}
  Argument(int number) : Argument(int64_t{number}) {}
  Argument(int64_t number) : variant(Literal{number, DataType::signed_int(64), {}}) {}
  Argument(double number) : variant(Literal{number, DataType::floating(64), {}}) {}
  // NOLINTEND(google-explicit-constructor)

  const Value* value() const { return std::get_if<Value>(this); }
  const Literal* literal() const { return std::get_if<Literal>(this); }
};

/// How two sparse values are put on one pattern.
struct Alignment {
  Pattern first;
  Pattern second;
  /// Otherwise on the union of their entries.
  bool intersects;
};

/// Two matrices on the pattern of the join, with the target of `first`. Their values say which
/// entry of `first` and of `second` lies there, counted from 1, or are 0 for none.
std::pair<SparseMatrix, SparseMatrix> entry_numbers(const SparseMatrix& first,
                                                    const SparseMatrix& second,
                                                    const Alignment& alignment);

/// A graph in the making, with the operand for each of its inputs. Operators check their operands
/// as they are applied, and throw TypeError or ValueError. It is for one thread at a time.
class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder();

  /// It shares the array's memory, which is read when the graph runs.
  Value input(const runtime::NDArray& array);
  Value input(const SparseMatrix& matrix);
  Value input(Type type, Operand operand = {});
  /// Throws ValueError, in a message that starts with `where`, if `dtype` cannot hold the number.
  Value number(const Literal& literal, DataType dtype, std::string_view where = "a number");

  /// The results of an operator of the table. ops.h has the usual ones as functions.
  std::vector<Value> apply(std::string_view name, const std::vector<Argument>& arguments,
                           const Attributes& attributes = {});
  /// The same as one node, whatever the operator would make of these operands.
  std::vector<Value> record(std::string_view name, const std::vector<Value>& operands,
                            const Attributes& attributes = {});

  Graph graph(const std::vector<Value>& outputs);

  int input_count() const;
  const Operand& operand(int input) const;

  // What operators ask about the operands. A front end that has the arrays itself answers instead.

  /// What an input without axes holds, if the graph may rely on that. By default, that is so for
  /// numbers and not for arrays.
  virtual std::optional<runtime::Value> known_number(int input);
  /// Inputs for the `entry_numbers` of two inputs.
  virtual std::pair<Value, Value> aligned(const Alignment& alignment);
  /// Whether a sparse product widens a floating factor to hold the integers of the other, as NumPy
  /// does and PyTorch does not.
  virtual bool widens_for_integers() { return true; }

  struct State;
  State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace tulle::topi::graph
