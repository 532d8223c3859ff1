// The LSTM and its gradient. The operands are x, w_ih and w_hh, and then those that the attribute
// "given" names, of "bias h c dy dh dc".
#include "tulle/topi/recurrent.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "graph/operators/parts.h"

namespace tulle::topi::graph {
namespace {

using C = const Call&;

std::vector<std::string> roles_of(const Attributes& attributes) {
  std::istringstream words("x w_ih w_hh " + attributes["given"].text());
  return {std::istream_iterator<std::string>(words), {}};
}

void relate(Sizing& node) {
  node.fix(0, 2);
  node.fix(1, 0, 2);
  node.fix(2, 0, 2);
  for (int operand = 3; operand < node.count(); ++operand) {
    const int last = node.rank(operand) - 1;
    for (int axis = 0; axis < last; ++axis)
      node.equal(node.length(0, axis), node.length(operand, axis));
    node.fix(operand, std::max(last, 0));
  }
  node.turns.push_back(node.length(0, 1));
}

Weight weight_of(const Defined& given, DataType dtype) {
  if (const auto* dense = std::get_if<Tensor>(&given)) return in_type(dtype, *dense);
  const auto& matrix = std::get<SparseOperand>(given);
  return promoted(matrix.dtype(), dtype) == dtype ? matrix : matrix.as_type(dtype);
}

Results define(C call) {
  const DataType dtype = promoted(call.types());
  if (!dtype.is_float())
    throw TypeError(call.name, ": x or a weight must be floating, but they promote to ", dtype);
  const DataType working = promoted(dtype, DataType::floating(32));
  const std::vector<std::string> roles = roles_of(call.attributes);
  if (std::ptrdiff_t(roles.size()) != call.count())
    throw TypeError(call.name, ": the attribute given must name each further operand");
  const auto named = [&](const char* role) -> std::optional<Tensor> {
    const auto position =
        static_cast<int>(std::find(roles.begin(), roles.end(), role) - roles.begin());
    return position < call.count() ? std::optional(in_type(working, call.x(position)))
                                   : std::nullopt;
  };
  const LstmOperands operands{in_type(working, call.x()),
                              weight_of(call.operands[1], working),
                              weight_of(call.operands[2], working),
                              named("bias"),
                              named("h"),
                              named("c"),
                              call["reverse"].flag()};
  std::vector<Tensor> results;
  if (call.name == "lstm") {
    const auto [y, h, c] = lstm(operands);
    results = {y, h, c};
  } else {
    const auto [x, w_ih, w_hh, bias, h, c] =
        lstm_backward(operands, {named("dy"), named("dh"), named("dc")});
    results = {x, w_ih, w_hh, bias, h, c};
  }
  for (Tensor& result : results) result = in_type(dtype, result);
  return results;
}

Value gradient(const Step& s) {
  constexpr std::array kSeeds = {"dy", "dh", "dc"};
  // The operands whose gradients "lstm_backward" gives, in its order.
  constexpr std::array kResults = {"x", "w_ih", "w_hh", "bias", "h", "c"};
  std::vector<Value> operands = s.operands;
  std::string given = s["given"].text();
  for (size_t i = 0; i < kSeeds.size(); ++i) {
    const std::optional<Value>& seed = s.gradients[i];
    if (!seed) continue;
    operands.push_back(*seed);
    given += concat(given.empty() ? "" : " ", kSeeds.at(i));
  }
  const std::string role = roles_of(s.attributes)[s.position];
  return s.y()
      .builder()
      .record("lstm_backward", operands, s.attributes.with("given", given))
      .at(std::find(kResults.begin(), kResults.end(), role) - kResults.begin());
}

}  // namespace

void add_recurrent(Table& table) {
  table.push_back({"lstm", "daa|ddd", "given reverse", relate, define, {gradient}});
  table.push_back({"lstm_backward", "daa|dddddd", "given reverse", relate, define});
}

}  // namespace tulle::topi::graph
