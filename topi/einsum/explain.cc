#include <array>
#include <iomanip>
#include <sstream>

#include "einsum/problem.h"
#include "tulle/base/error.h"

namespace tulle::topi {
namespace notation {
namespace {

std::string explanation(const graph::Expression& expression) {
  // In the order of Method.
  constexpr std::array kMethods = {"dense loops",
                                   "one pass over the entries",
                                   "the product of a sparse and a dense matrix",
                                   "dot products at the entries, as in sddmm",
                                   "the product of two sparse matrices, with a workspace",
                                   "a walk that intersects the operands",
                                   "a walk that lists the terms, and one pass over those"};
  const Problem problem(expression);
  const Subscripts& names = problem.subscripts;
  std::vector<Outline> factors = problem.outlines();
  const auto shown = [&](const Outline& x) {
    const std::string indices = names.text(joined(x.sparse, listed(x.block)));
    return concat(!x.has_values      ? "mask"
                  : x.sparse.empty() ? "dense"
                                     : "sparse",
                  "[", indices, "]");
  };
  std::ostringstream text;
  text << std::setprecision(2) << expression.subscripts << " gives a "
       << (problem.is_dense ? "dense" : "sparse") << " result of " << problem.type << ".";
  int number = 0;
  for (const Stage& stage : plan_stages(factors, problem.goal())) {
    text << "\nStage " << ++number << ": ";
    for (const size_t member : stage.members)
      text << (member == stage.members[0] ? "" : ", ") << shown(factors[member]);
    const bool is_dense = problem.is_dense && stage.members.size() == factors.size();
    text << " -> " << shown(is_dense ? Outline{{}, {}, stage.kept} : stage.result)
         << "\n  method: " << kMethods.at(static_cast<size_t>(stage.method));
    if (!stage.loops.empty()) text << "\n  loops:  " << names.text(stage.loops);
    for (size_t i = 0; i < stage.members.size(); ++i) {
      const Outline& member = factors[stage.members[i]];
      Indices order = among(stage.loops, set_of(member.sparse));
      if (stage.method == Method::kProduct && i != stage.lead) {
        const ProductIndices indices(factors[stage.members[stage.lead]].sparse, member.sparse,
                                     stage.kept);
        order = joined(indices.inner(), indices.columns);
      }
      if (i != stage.bystander && order != member.sparse)
        text << "\n  copy:   " << shown(member) << " in the order " << names.text(order);
    }
    text << "\n  steps:  about " << stage.steps;
    replace_members(factors, stage, stage.result);
  }
  return text.str();
}

}  // namespace
}  // namespace notation

std::string graph::explain(const Expression& expression) {
  return notation::explanation(expression);
}

}  // namespace tulle::topi
