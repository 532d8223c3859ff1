// A computation on arrays and sparse matrices, as immutable data. builder.h makes one.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tulle/runtime/ndarray.h"

namespace tulle::topi::graph {

/// All that a graph knows of a value.
struct Type {
  enum class Kind : uint8_t { kArray, kNumber, kMatrix };

  Kind kind = Kind::kArray;
  runtime::Shape shape;
  DataType dtype;
  /// Those that a matrix stores.
  int64_t entries = 0;

  bool is_matrix() const { return kind == Kind::kMatrix; }
  /// That of the array which holds the value: for a matrix, of its stored values.
  Type elements() const { return is_matrix() ? Type{Kind::kArray, {entries}, dtype} : *this; }
};

/// A constant that an operator takes beside its operands: nothing, a bool, a number, a text, or a
/// list of such.
class Attribute {
 public:
  using List = std::vector<Attribute>;
  using Contents = std::variant<std::monostate, bool, int64_t, double, std::string, List>;

  Attribute() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Attribute(bool flag) : contents_(flag) {}
  Attribute(int number) : contents_(int64_t{number}) {}
  Attribute(int64_t number) : contents_(number) {}
  Attribute(double number) : contents_(number) {}
  Attribute(const char* text) : contents_(std::string(text)) {}
  Attribute(std::string text) : contents_(std::move(text)) {}
  Attribute(DataType dtype) : contents_(dtype.name()) {}
  template <typename Item>
  Attribute(const std::vector<Item>& items) : contents_(List(items.begin(), items.end())) {}
  template <typename Item>
  Attribute(const std::optional<Item>& item) : Attribute(item ? Attribute(*item) : Attribute()) {}
  // NOLINTEND(google-explicit-constructor)

  const Contents& contents() const { return contents_; }
  bool is_none() const { return contents_.index() == 0; }

  // Each throws TypeError for an attribute of another kind.

  bool flag() const;
  int64_t integer() const;
  /// An integer that fits an int.
  int axis() const;
  /// Integers convert.
  double number() const;
  const std::string& text() const;
  DataType dtype() const { return DataType::parse(text()); }
  /// With a `length`, it must have so many items.
  const List& list(std::optional<size_t> length = {}) const;
  std::vector<int64_t> integers(std::optional<size_t> length = {}) const;
  std::vector<int> axes() const;

 private:
  Contents contents_;
};

/// Attributes by name, in the order in which they were given.
class Attributes {
 public:
  using Item = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Item> items) : items_(items) {}

  const std::vector<Item>& items() const { return items_; }
  /// Null if there is none.
  const Attribute* find(std::string_view name) const;
  /// Throws TypeError if there is none.
  const Attribute& operator[](std::string_view name) const;

  /// Adds one, or replaces that of the same name.
  Attributes& set(std::string_view name, Attribute value);
  Attributes with(std::string_view name, Attribute value) const;
  Attributes without(std::string_view name) const;

 private:
  std::vector<Item> items_;
};

/// A result of a node, or one of the graph's inputs.
struct Ref {
  static constexpr int kInput = -1;

  int node = kInput;
  int position = 0;

  bool is_input() const { return node == kInput; }
  friend bool operator==(Ref a, Ref b) { return a.node == b.node && a.position == b.position; }
  friend bool operator<(Ref a, Ref b) {
    return std::pair(a.node, a.position) < std::pair(b.node, b.position);
  }
};

/// One application of an operator to inputs and to the results of earlier nodes.
struct Node {
  std::string name;
  std::vector<Ref> operands;
  Attributes attributes;
};

/// Every sparse value has the pattern of a matrix among the inputs, or of its transpose. Its values
/// keep that matrix's order.
struct Pattern {
  int input = 0;
  bool transposed = false;
  /// Whether, as an output, it leaves out the entries whose value is zero.
  bool sheds_zeros = false;
};

struct Contents;

/// A cheap shared handle. It holds no data: arrays, numbers and matrices are all inputs.
class Graph {
 public:
  /// Throws TypeError or ValueError unless all the nodes fit their operators.
  Graph(const std::vector<Type>& inputs, const std::vector<Node>& nodes,
        const std::vector<Ref>& outputs);
  explicit Graph(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  int input_count() const;
  int node_count() const;
  const Node& node(int position) const;
  int result_count(int node) const;
  const std::vector<Ref>& outputs() const;
  const Type& type(Ref value) const;
  /// Absent for a dense value.
  std::optional<Pattern> pattern(Ref value) const;

  /// The graph of these outputs alone, and where its inputs are among this one's.
  std::pair<Graph, std::vector<int>> pruned(const std::vector<Ref>& outputs) const;
  /// The graph that gives the values of each sparse output instead.
  Graph densely() const;

  /// Bytes that differ wherever graphs do.
  const std::string& key() const;
  const Contents& contents() const { return *contents_; }

 private:
  std::shared_ptr<const Contents> contents_;
};

/// A row of the table of operators, for those who list or test them.
struct OperatorInfo {
  std::string name;
  /// Otherwise it stands for other operators, and is never a node itself.
  bool is_primitive;
  bool has_gradient;
};

std::vector<OperatorInfo> list_operators();

}  // namespace tulle::topi::graph
