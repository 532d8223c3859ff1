#include "tulle/topi/graph/builder.h"

#include <cmath>

#include "graph/draft.h"
#include "graph/operators/parts.h"
#include "graph/spelling.h"
#include "shapes.h"
#include "tulle/topi/algebra.h"

namespace tulle::topi::graph {
namespace {

using Number = runtime::Value;

/// The number as an input of `dtype` holds it. Fractions are cut off for an integer type.
std::optional<Number> converted(const Literal& literal, DataType dtype) {
  Number number = literal.number;
  if (literal.imaginary != 0 && !dtype.is_complex()) return {};
  if (dtype.is_inexact()) {
    const bool is_too_large = !literal.text.empty() && std::isinf(number.as_float());
    return is_too_large ? std::nullopt : std::optional<Number>(number.as_float());
  }
  if (dtype.is_bool()) return number.as_float() != 0;
  if (!number.is_integer()) {
    const double whole = std::trunc(number.as_float());
    if (!literal.text.empty() || !(whole >= -0x1p63 && whole < 0x1p64)) return {};
    number = whole < 0 ? Number(static_cast<int64_t>(whole)) : Number(static_cast<uint64_t>(whole));
  }
  const int64_t bits = number.as_int();
  if (number.kind() == Number::Kind::kUInt)
    return dtype == DataType::unsigned_int(64) ? std::optional(number) : std::nullopt;
  const int64_t beyond = dtype.bits == 64 ? 0 : bits >> (dtype.bits - int{dtype.is_signed()});
  const bool fits = dtype.is_signed() ? beyond == 0 || beyond == -1 : bits >= 0 && beyond == 0;
  return fits ? std::optional(number) : std::nullopt;
}

const SparseMatrix& matrix_of(const Builder& graph, const Pattern& pattern) {
  if (const auto* matrix = std::get_if<SparseMatrix>(&graph.operand(pattern.input))) return *matrix;
  throw ValueError("joining two patterns needs their matrices, but input ", pattern.input,
                   " has none");
}

}  // namespace

bool holds(DataType dtype, const Literal& literal) { return converted(literal, dtype).has_value(); }

std::string shown(const Literal& literal) {
  const Number& number = literal.number;
  if (!literal.text.empty()) return literal.text;
  if (number.kind() == Number::Kind::kUInt) return concat(static_cast<uint64_t>(number.as_int()));
  return number.is_integer() ? concat(number.as_int()) : concat(number.as_float());
}

const Type& Value::type() const { return builder_->state().draft.type(ref_); }

int64_t Value::length(int axis) const {
  const int d = checked_axis("length", axis, rank());
  builder_->state().read_lengths.emplace_back(ref_, d);
  return type().shape[d];
}

std::optional<Pattern> Value::pattern() const { return builder_->state().draft.pattern(ref_); }

const Node* Value::node() const {
  return ref_.is_input() ? nullptr : &builder_->state().draft.nodes().at(ref_.node).node;
}

Value Application::operator[](size_t position) const {
  if (position >= arguments.size())
    throw TypeError(op.name, " cannot take ", arguments.size(), " operand(s)");
  if (const Value* value = arguments[position].value()) return *value;
  const Literal& literal = *arguments[position].literal();
  return graph.number(literal, literal.dtype, op.name + ": an operand");
}

std::vector<Value> Application::record() const {
  std::vector<Value> operands;
  operands.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    operands.push_back(op.kind_of(i) == 'd' ? densified((*this)[i], op.name) : (*this)[i]);
  return graph.record(op.name, operands, attributes);
}

Builder::Builder() : state_(std::make_unique<State>()) { state_->operands.reserve(8); }
Builder::~Builder() = default;

Value Builder::input(const runtime::NDArray& array) {
  return input({Type::Kind::kArray, array.shape(), array.dtype()}, array);
}

Value Builder::input(const SparseMatrix& matrix) {
  return input(
      {Type::Kind::kMatrix, {matrix.rows(), matrix.columns()}, matrix.dtype(), matrix.entries()},
      matrix);
}

Value Builder::input(Type type, Operand operand) {
  const Ref ref = state_->draft.add_input(std::move(type));
  state_->operands.push_back(std::move(operand));
  return {*this, ref};
}

Value Builder::number(const Literal& literal, DataType dtype, std::string_view where) {
  const std::optional<Number> number = converted(literal, dtype);
  if (!number)
    throw ValueError(std::string(where), " is ", shown(literal), ", beyond the range of ", dtype);
  // An input holds one real number.
  if (dtype.is_complex()) {
    const DataType part = dtype.part();
    const Value real = this->number({*number, part, {}}, part, where);
    return record("complex", {real, this->number({literal.imaginary, part, {}}, part, where)},
                  {})[0];
  }
  const Type type{Type::Kind::kNumber, {}, dtype};
  if (!state_->shared_numbers) return input(type, *number);
  std::string key;
  spell(key, type);
  spell(key, number->is_integer() ? Attribute(number->as_int()) : Attribute(number->as_float()));
  const auto [known, is_new] = state_->shared_numbers->try_emplace(key);
  if (is_new) known->second = input(type, *number).ref();
  return {*this, known->second};
}

std::vector<Value> Builder::apply(std::string_view name, const std::vector<Argument>& arguments,
                                  const Attributes& attributes) {
  const Application application{*this, find_operator(name), arguments, attributes};
  for (const Argument& argument : arguments) {
    if (argument.value() != nullptr && &argument.value()->builder() != this)
      throw ValueError(std::string(name), ": an operand belongs to another graph");
    application.op.check_type(argument.value() != nullptr ? argument.value()->dtype()
                                                          : argument.literal()->dtype);
  }
  const auto expand = application.op.expand;
  return expand != nullptr ? expand(application) : application.record();
}

std::vector<Value> Builder::record(std::string_view name, const std::vector<Value>& operands,
                                   const Attributes& attributes) {
  std::vector<Ref> refs;
  refs.reserve(operands.size());
  bool has_spare_entries = false;
  for (const Value& operand : operands) {
    if (&operand.builder() != this)
      throw ValueError(std::string(name), ": an operand belongs to another graph");
    refs.push_back(operand.ref());
    has_spare_entries |= operand.has_spare_entries();
  }
  std::string key;
  key.reserve(96);
  spell(key, name);
  spell(key, attributes);
  spell(key, refs);
  auto known = state_->positions.find(key);
  if (known == state_->positions.end()) {
    const int node = state_->draft.add_node(find_operator(name), std::move(refs), attributes);
    known = state_->positions.emplace(std::move(key), node).first;
  }
  std::vector<Value> results;
  for (const Type& type : state_->draft.nodes()[known->second].inference->types) {
    results.emplace_back(*this, Ref{known->second, static_cast<int>(results.size())},
                         has_spare_entries && type.is_matrix());
  }
  return results;
}

Graph Builder::graph(const std::vector<Value>& outputs) {
  std::vector<Ref> refs;
  refs.reserve(outputs.size());
  for (const Value& output : outputs) {
    if (&output.builder() != this) throw ValueError("an output belongs to another graph");
    refs.push_back(
        (output.has_spare_entries() ? record("without_zeros", {output})[0] : output).ref());
  }
  return state_->draft.graph(refs);
}

int Builder::input_count() const { return static_cast<int>(state_->operands.size()); }
const Operand& Builder::operand(int input) const { return state_->operands.at(input); }

std::optional<Number> Builder::known_number(int input) {
  const auto* number = std::get_if<Number>(&operand(input));
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

std::pair<Value, Value> Builder::aligned(const Alignment& alignment) {
  const auto [first, second] = entry_numbers(matrix_of(*this, alignment.first),
                                             matrix_of(*this, alignment.second), alignment);
  const Value earlier = input(first);
  return {earlier, input(second)};
}

std::pair<SparseMatrix, SparseMatrix> entry_numbers(const SparseMatrix& first,
                                                    const SparseMatrix& second,
                                                    const Alignment& alignment) {
  // The matrices' own targets may be those of another machine, for which a module is compiled.
  runtime::Device runner = runtime::Device::cpu();
  for (const runtime::Device device : {second.device(), first.device()}) {
    if (!device.is_cpu() && device.exists()) runner = device;
  }
  const auto numbered = [&](const SparseMatrix& matrix, const Pattern& pattern) {
    const SparseMatrix numbers = matrix.adopting(matrix::counted_entries(matrix))
                                     .to(runner.is_cpu() ? "llvm" : "cuda", runner.id);
    return pattern.transposed ? numbers.transposed() : numbers;
  };
  std::pair both(numbered(first, alignment.first), numbered(second, alignment.second));
  if (!both.first.shares_pattern(both.second))
    both =
        align(both.first, both.second, alignment.intersects ? Join::kIntersection : Join::kUnion);
  return {both.first.to(first.target(), first.device().id),
          both.second.to(first.target(), first.device().id)};
}

}  // namespace tulle::topi::graph
