// Operators on the lengths of their operands, for graphs whose shapes are computed, as ONNX's are.
// Their attributes are formulas (Sizing::formula), and they read no element for those.
#include "graph/operators/parts.h"

namespace tulle::topi::graph {
namespace {

void relate_arange(Sizing& node) {
  node.give(node.formula(node.take("start")));
  node.give(node.sizes.greater(node.formula(node.take("count")), Length::of(0)));
}

Results define_arange(const Call& call) {
  const auto element = [&](const std::vector<Expr>& at) {
    return cast(call["dtype"].dtype(), call.lengths[0] + at[0] * call["step"].integer());
  };
  return compute({call.lengths[1]}, element, "arange");
}

/// The attribute "ordered" has pairs of formulas, of which the first is at most the second, and
/// "equal" has pairs that are equal.
void relate_require(Sizing& node) {
  for (const bool are_equal : {true, false}) {
    const Attribute pairs = node.take(are_equal ? "equal" : "ordered");
    for (const Attribute& pair : pairs.list()) {
      const Length a = node.formula(pair.list(2)[0]);
      const Length b = node.formula(pair.list(2)[1]);
      if (are_equal ? a.value != b.value : a.value > b.value)
        throw ValueError("require: ", a.value, are_equal ? " is not " : " is above ", b.value);
      are_equal ? node.equal(a, b) : node.sizes.require(a, b);
    }
  }
}

}  // namespace

void add_lengths(Table& table) {
  table.insert(table.end(),
               {{"arange", "|d*", "start count step dtype", relate_arange, define_arange},
                {"require", "d*", "equal ordered", relate_require,
                 [](const Call& call) { return call.x(); }}});
}

}  // namespace tulle::topi::graph
