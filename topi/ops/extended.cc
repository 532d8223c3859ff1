#include "extended.h"

#include <algorithm>

#include "schedule/loop_nest.h"

namespace tulle::topi {
namespace {

bool has(const std::vector<Tensor>& tensors, const Tensor& tensor) {
  return std::find(tensors.begin(), tensors.end(), tensor) != tensors.end();
}

/// Lists the stages up to `tensor` that are sums or read some. Returns whether it is one of them.
bool find_sums(const Tensor& tensor, const std::vector<Tensor>& operands,
               std::vector<Tensor>& found) {
  if (has(operands, tensor)) return false;
  if (has(found, tensor)) return true;
  bool follows_sum = !tensor.op().reduce_axes().empty();
  for (const Tensor& input : tensor.op().inputs()) follows_sum |= find_sums(input, operands, found);
  if (follows_sum) found.push_back(tensor);
  return follows_sum;
}

Tensor finish(const Tensor& sums, const Scaling& scaling, DataType working, DataType type,
              const Label& label) {
  const auto element = [&](const std::vector<Expr>& at) {
    Expr value = cast(working, sums(at));
    if (scaling.alpha.defined()) value = cast(working, scaling.alpha) * value;
    if (scaling.addend.defined()) {
      const Expr addend = cast(working, scaling.addend(at));
      value = value + (scaling.beta.defined() ? cast(working, scaling.beta) * addend : addend);
    }
    return cast(type, value);
  };
  return compute(sums.shape(), element, label);
}

}  // namespace

Tensor scaled_sums(const Tensor& sums, const Scaling& scaling, DataType type) {
  if (!scaling.alpha.defined() && !scaling.addend.defined() && type == sums.dtype()) return sums;
  return finish(sums, scaling, sums.dtype(), type, "product");
}

Tensor extended_sums(const Tensor& sums, const Scaling& scaling, DataType type,
                     const std::vector<Tensor>& operands) {
  // A float64 holds the product of two float32 exactly.
  ExtendedSums note{{},
                    sums.dtype().part().bits == 64 ? Summation::kCompensated : Summation::kWidened};
  find_sums(sums, operands, note.stages);
  return finish(sums, scaling, sums.dtype().with_precision(64), type, {"extended", "", note});
}

}  // namespace tulle::topi
