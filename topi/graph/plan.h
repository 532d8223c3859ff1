// All that is worked out once for a graph, its operands' layouts and a target.
#pragma once

#include "graph/definition.h"
#include "tulle/topi/graph/run.h"

namespace tulle::topi::graph {

/// How an array that is not row-major lies in memory. Absent if it has gaps, or is not aligned.
std::optional<Order> order_of(const DLTensor& array);

/// Throws unless there is an operand of the right type for each input. It may have any length on
/// the `free` axes.
void check_operands(const Graph& graph, const std::vector<Lent>& operands,
                    const std::vector<NamedAxis>& free = {});

/// A sketch, and what it asks of the matrices.
class Plan {
 public:
  /// The sparse formats are planned for `values` of the sketch's variables.
  Plan(Sketch sketch, const std::vector<int64_t>& values, const std::string& target,
       bool is_flat = false);

  /// The one that `graph` keeps for such a call.
  static const Plan& of(const Graph& graph, const std::vector<Order>& orders,
                        const std::string& target);

  const Sketch& sketch() const { return sketch_; }
  const Target& target() const { return target_; }
  /// Whether the function takes its arrays with all their axes in one.
  bool is_flat() const { return is_flat_; }

  /// With `runs`, the arrays are on the place's device, and plans may be timed there. Without, they
  /// are on the host.
  Parts parts(const std::vector<Lent>& operands, const Place& place, bool runs,
              bool is_portable = false) const;

  /// It takes the variables, the arrays and numbers among the inputs, the parts' arrays, and the
  /// outputs.
  Kernel kernel(const Definition& definition) const;
  const runtime::Function& function(const Parts& parts) const;

 private:
  Sketch sketch_;
  std::string key_;
  const Target& target_;
  bool is_flat_;
  std::vector<InputDemand> demands_;
  /// By the recipes of the parts.
  Memo<std::string, runtime::Function> functions_;
};

Description describe(const Kernel& kernel, const Target& target);

}  // namespace tulle::topi::graph
