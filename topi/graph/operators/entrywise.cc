#include "graph/operators/entrywise.h"

#include <algorithm>

#include "graph/definition.h"
#include "graph/operators/parts.h"
#include "graph/spelling.h"
#include "kernels/recent.h"
#include "tulle/sparse/convert.h"
#include "tulle/te/values.h"

namespace tulle::topi::graph {
namespace {

using Values = std::vector<Value>;
using Number = runtime::Value;

bool is_among(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::count(names.begin(), names.end(), name) != 0;
}

/// Whether its result is zero wherever either operand is.
bool is_factor(const std::string& name) {
  return is_among(name, {"multiply", "logical_and", "bitwise_and"});
}

int count_sparse(const Values& operands) {
  return static_cast<int>(
      std::count_if(operands.begin(), operands.end(), std::mem_fn(&Value::is_sparse)));
}

/// As in SciPy, an entry that is not stored then takes no part, even beside Inf or NaN.
bool acts_on_entries(const std::string& name, const Values& operands) {
  if (is_factor(name)) return true;
  if (!operands[0].is_sparse() || count_sparse(operands) > 1) return false;
  if (name == "power") return operands.back().rank() == 0;
  return is_among(name, {"constant_power", "divide", "floor_divide", "mod", "fmod", "left_shift",
                         "right_shift", "leaky_relu"});
}

/// As a kernel has it. A small number may become zero.
Number rounded(const Number& number, DataType dtype) {
  if (!dtype.is_float()) return number;
  const runtime::NDArray wide = runtime::NDArray::empty({1}, DataType::floating(64));
  *wide.data<double>() = number.as_float();
  const runtime::NDArray own = sparse::convert_values(wide, dtype, sparse::Overflow::kInfinity);
  return *sparse::convert_values(own, wide.dtype()).data<double>();
}

/// Whether the operator's definition gives zero for these numbers.
bool gives_zero(const std::string& name, const Values& operands, const std::vector<Number>& numbers,
                const Attributes& attributes) {
  thread_local Recent<bool> answers(256);
  std::string question = name;
  spell(question, attributes);
  for (size_t i = 0; i < operands.size(); ++i) {
    spell(question, Type{{}, {}, operands[i].dtype()});
    spell(question,
          numbers[i].is_integer() ? Attribute(numbers[i].as_int()) : numbers[i].as_float());
  }
  return answers.get(question, [&] {
    const Operator& op = find_operator(name);
    const Type dense;
    op.check(std::vector(operands.size(), &dense), attributes);
    std::vector<Defined> constants;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Expr value =
          number_constant(operands[i].dtype(), rounded(numbers[i], operands[i].dtype()));
      constants.emplace_back(compute(Shape(), [&](const std::vector<Expr>&) { return value; }));
    }
    return is_zero_formula(std::get<Tensor>(op.define({name, constants, attributes, {}, {}})[0]));
  });
}

/// What a complex literal holds, if its imaginary part is zero.
std::optional<Number> real_number(const Value& x) {
  if (x.node() == nullptr || x.node()->name != "complex" || x.rank() != 0) return {};
  const auto part = [&](size_t position) {
    const Ref ref = x.node()->operands[position];
    return ref.is_input() ? x.builder().known_number(ref.position) : std::nullopt;
  };
  const std::optional<Number> imaginary = part(1);
  return imaginary && imaginary->as_float() == 0 ? part(0) : std::nullopt;
}

/// Whether zeros in the matrices give zero, for all that is known of the other operands.
bool keeps_zero(const std::string& name, const Values& operands, const Attributes& attributes) {
  std::vector<std::optional<Number>> known;
  for (const Value& x : operands) {
    Ref ref = x.ref();
    if (x.node() != nullptr && x.node()->name == "detach") ref = x.node()->operands[0];
    const bool is_asked = ref.is_input() && x.rank() == 0;
    known.push_back(x.is_sparse() ? Number(0)
                    : is_asked    ? x.builder().known_number(ref.position)
                                  : real_number(x));
  }
  const auto is_zero = [](const std::optional<Number>& x) { return x && x->as_float() == 0; };
  if (name == "where" && known.size() == 3 && (!known[0] || is_zero(known[0])))
    return is_zero(known[2]) && (is_zero(known[0]) || is_zero(known[1]));
  std::vector<Number> numbers;
  for (const std::optional<Number>& number : known) {
    if (!number) return false;
    numbers.push_back(*number);
  }
  return gives_zero(name, operands, numbers, attributes);
}

/// Whether `x` broadcasts to the matrix's shape.
bool fits(const Value& x, const Value& matrix) {
  const runtime::Shape& shape = x.type().shape;
  const auto agree = [](int64_t own, int64_t full) { return own == 1 || own == full; };
  return x.rank() <= 2 &&
         std::equal(shape.rbegin(), shape.rend(), matrix.type().shape.rbegin(), agree);
}

/// Whether both are known to have the same entries in the same order.
bool same_pattern(const Builder& graph, const Pattern& a, const Pattern& b) {
  const auto* first = std::get_if<SparseMatrix>(&graph.operand(a.input));
  const auto* second = std::get_if<SparseMatrix>(&graph.operand(b.input));
  return a.transposed == b.transposed &&
         (a.input == b.input ||
          (first != nullptr && second != nullptr && first->shares_pattern(*second)));
}

/// Puts the matrices among the operands on their intersection, or else on their union.
Values on_one_pattern(Builder& graph, bool intersects, Values operands) {
  std::vector<Value*> earlier;
  for (Value& x : operands) {
    const std::optional<Pattern> own = x.pattern();
    if (!own) continue;
    const Pattern first = earlier.empty() ? *own : earlier[0]->pattern().value_or(*own);
    if (!same_pattern(graph, first, *own)) {
      const auto [of_earlier, of_own] = graph.aligned({first, *own, intersects});
      for (Value* each : earlier) *each = apply("spread", {of_earlier, *each});
      x = apply("spread", {of_own, x});
    }
    earlier.push_back(&x);
  }
  return operands;
}

Value with_spare_entries(const Value& matrix, bool has_some) {
  return {matrix.builder(), matrix.ref(), has_some};
}

/// A matrix times a sparse row or column, where both have an entry.
std::optional<Value> times_sparse_vector(const std::string& name, const Values& operands) {
  if (!is_factor(name) || operands.size() != 2 || count_sparse(operands) != 2) return {};
  const int first = fits(operands[1], operands[0]) ? 0 : 1;
  const Value& matrix = operands[first];
  const Value& vector = operands[1 - first];
  if (!fits(vector, matrix)) return {};
  const Value ones = apply("full_like", {values(vector)}, {{"value", 1}, {"dtype", "bool"}});
  const Value is_stored = to_dense(with_values(vector, ones));
  const Value product = graph::apply(name, {matrix, to_dense(vector)});
  return with_spare_entries(where(is_stored, product, false), true);
}

Value record_densely(Builder& graph, const std::string& name, Values operands,
                     const Attributes& attributes) {
  runtime::Shape shape;
  double stored = 0;
  bool is_misfit = false;
  for (const Value& x : operands) {
    const runtime::Shape& own = x.type().shape;
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    for (size_t d = 1; d <= own.size(); ++d) {
      int64_t& length = shape[shape.size() - d];
      if (length == 1) length = own[own.size() - d];
      is_misfit |= own[own.size() - d] != 1 && own[own.size() - d] != length;
    }
    double count = 1;
    for (const int64_t length : x.type().elements().shape) count *= static_cast<double>(length);
    stored += count;
  }
  // The definition words a misfit.
  if (!is_misfit) check_dense_size(name, shape, stored);
  for (Value& x : operands) x = to_dense(x);
  return graph.record(name, operands, attributes)[0];
}

}  // namespace

Value record_elementwise(Builder& graph, const std::string& name,
                         const std::vector<Value>& operands, const Attributes& attributes) {
  const auto first_sparse = [](const Values& all) {
    return std::find_if(all.begin(), all.end(), std::mem_fn(&Value::is_sparse));
  };
  if (first_sparse(operands) == operands.end()) return graph.record(name, operands, attributes)[0];
  const auto is_mask = [](const Value& x) { return x.is_sparse() && x.dtype().is_bool(); };
  if (name == "subtract" && std::all_of(operands.begin(), operands.end(), is_mask))
    return record_elementwise(graph, "logical_xor", operands, attributes);  // As in SciPy.

  const Value model = *first_sparse(operands);
  const bool all_fit = std::all_of(operands.begin(), operands.end(), [&](const Value& x) {
    return x.is_sparse() ? x.type().shape == model.type().shape : fits(x, model);
  });
  if (!all_fit || !(acts_on_entries(name, operands) || keeps_zero(name, operands, attributes))) {
    const std::optional<Value> product = times_sparse_vector(name, operands);
    return product ? *product : record_densely(graph, name, operands, attributes);
  }
  const Values joined = on_one_pattern(graph, is_factor(name), operands);
  const Value matrix = *first_sparse(joined);
  Values entries;
  for (const Value& x : joined) entries.push_back(at_entries(matrix, x));
  const Value result = with_values(matrix, graph.record(name, entries, attributes)[0]);
  // As in SciPy, a comparison stores only what is true.
  return with_spare_entries(result, (result.dtype().is_bool() && name != "astype") ||
                                        std::any_of(joined.begin(), joined.end(),
                                                    std::mem_fn(&Value::has_spare_entries)));
}

}  // namespace tulle::topi::graph
