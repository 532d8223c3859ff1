#include "graph/draft.h"

#include "graph/spelling.h"
#include "kernels/recent.h"

namespace tulle::topi::graph {
namespace {

Type type_of(const Defined& value) {
  Type type;
  type.dtype = std::visit([](const auto& each) { return each.dtype().stored(); }, value);
  for (const Expr& size : sizes_of(value)) {
    const std::optional<int64_t> length = constant_value(size);
    if (!length || *length < 0) throw ValueError("no array can have the length ", size);
    type.shape.push_back(*length);
  }
  if (std::holds_alternative<SparseOperand>(value)) {
    type.kind = Type::Kind::kMatrix;
    type.entries = type.shape.back();
    type.shape.pop_back();
  }
  return type;
}

/// The definition itself says what it gives, on operands that stand for nothing.
Inference infer(const Operator& op, const std::vector<const Type*>& types,
                const Attributes& attributes) {
  op.check(types, attributes);
  Sizes sizes(Sizes::Mode::kConstants);
  Sizing node{sizes, {}, std::vector<bool>(types.size()), attributes};
  std::vector<Defined> operands;
  for (const Type* type : types) {
    const runtime::Shape lengths = lengths_of(*type);
    Lengths& shape = node.shapes.emplace_back();
    for (const int64_t length : lengths) shape.push_back(Length::of(length));
    operands.push_back(stand_in(*type, {lengths.begin(), lengths.end()}));
  }
  if (op.sizes != nullptr) op.sizes(node);
  Inference inference;
  for (const Defined& result : op.define({op.name, operands, node.attributes, node.lengths, {}})) {
    inference.types.push_back(type_of(result));
    const auto* matrix = std::get_if<SparseOperand>(&result);
    for (size_t i = 0; matrix != nullptr && i < operands.size(); ++i) {
      const auto* operand = std::get_if<SparseOperand>(&operands[i]);
      if (operand == nullptr || &operand->source() != &matrix->source()) continue;
      inference.pattern_operand = static_cast<int>(i);
      inference.turns = matrix->is_transposed();
    }
  }
  return inference;
}

}  // namespace

Defined stand_in(const Type& type, const Shape& sizes) {
  if (!type.is_matrix()) return placeholder(sizes, type.dtype, "operand");
  return SparseOperand(
      std::make_shared<InputMatrix>(Shape{sizes[0], sizes[1]}, sizes[2], type.dtype));
}

Shape sizes_of(const Defined& value) {
  const auto* matrix = std::get_if<SparseOperand>(&value);
  if (matrix == nullptr) return std::get<Tensor>(value).shape();
  return {matrix->length(0), matrix->length(1), matrix->entries()};
}

runtime::Shape lengths_of(const Type& type) {
  runtime::Shape lengths = type.shape;
  if (type.is_matrix()) lengths.push_back(type.entries);
  return lengths;
}

Draft::Draft() {
  nodes_.reserve(6);
  key_.reserve(256);
}

Ref Draft::add_input(Type type) {
  const size_t rank = type.shape.size();
  bool is_possible = type.is_matrix()
                         ? rank == 2 && type.entries >= 0
                         : rank <= (type.kind == Type::Kind::kArray ? runtime::kMaxRank : 0);
  for (const int64_t length : type.shape) is_possible &= length >= 0;
  if (!is_possible || type.dtype != type.dtype.element().stored())
    throw ValueError("input ", inputs_.size(), " has a type that no value can have");
  key_.push_back('i');
  spell(key_, type);
  inputs_.push_back(std::move(type));
  return {Ref::kInput, static_cast<int>(inputs_.size()) - 1};
}

int Draft::add_node(const Operator& op, std::vector<Ref> operands, const Attributes& attributes) {
  thread_local Recent<std::shared_ptr<const Inference>> inferences(8192);
  std::string question;
  question.reserve(128);
  spell(question, std::string_view(op.name));
  spell(question, attributes);
  const size_t without_types = question.size();
  for (const Ref operand : operands) spell(question, type(operand));
  std::shared_ptr<const Inference> inference = inferences.get(question, [&] {
    std::vector<const Type*> types;
    for (const Ref operand : operands) types.push_back(&type(operand));
    return std::make_shared<const Inference>(infer(op, types, attributes));
  });
  std::optional<Pattern> result;
  if (inference->pattern_operand >= 0) result = pattern(operands[inference->pattern_operand]);
  if (result) {
    result->transposed = result->transposed != inference->turns;
    result->sheds_zeros |= op.name == "without_zeros";
  }
  key_.push_back('n');
  key_.append(question, 0, without_types);
  spell(key_, operands);
  nodes_.push_back({{op.name, std::move(operands), attributes}, &op, std::move(inference), result});
  return static_cast<int>(nodes_.size()) - 1;
}

const Type& Draft::type(Ref value) const {
  const auto position = static_cast<size_t>(value.position);
  if (value.is_input() && position < inputs_.size()) return inputs_[position];
  if (static_cast<size_t>(value.node) < nodes_.size()) {
    const std::vector<Type>& types = nodes_[value.node].inference->types;
    if (position < types.size()) return types[position];
  }
  throw ValueError("the graph has no value (", value.node, ", ", value.position, ")");
}

std::optional<Pattern> Draft::pattern(Ref value) const {
  if (!type(value).is_matrix()) return {};
  return value.is_input() ? Pattern{value.position} : nodes_[value.node].pattern;
}

std::vector<bool> Draft::live(const std::vector<Ref>& values) const {
  std::vector<bool> flags(nodes_.size());
  const auto mark = [&](const std::vector<Ref>& refs) {
    for (const Ref ref : refs) {
      if (!ref.is_input()) flags[ref.node] = true;
    }
  };
  mark(values);
  for (size_t node = nodes_.size(); node-- > 0;) {
    if (flags[node]) mark(nodes_[node].node.operands);
  }
  return flags;
}

Graph Draft::graph(const std::vector<Ref>& outputs) const {
  thread_local Recent<Graph> graphs(1024);
  std::string key;
  key.reserve(key_.size() + 16);
  key.append(key_).push_back('o');
  spell(key, outputs);
  return graphs.get(key, [&] {
    for (const Ref output : outputs) type(output);
    return Graph(std::shared_ptr<const Contents>(new Contents{*this, outputs, key}));
  });
}

}  // namespace tulle::topi::graph
