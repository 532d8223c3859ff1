#include "ops/shapes.h"
#include "tulle/topi/dense.h"

namespace tulle::topi {

Tensor contract(const Contraction& contraction, const std::string& name) {
  Shape shape = contraction.batch;
  shape.insert(shape.end(), {contraction.rows, contraction.columns});
  const auto element = [&](const std::vector<Expr>& at) {
    const std::vector<Expr> batch(at.begin(), at.end() - 2);
    const Axis k = reduce_axis(0, contraction.depth, "k");
    const Expr left = contraction.left(batch, at[batch.size()], k);
    const Expr right = contraction.right(batch, k, at.back());
    const DataType type = working_type((left * right).type());
    return sum(cast(type, left) * cast(type, right), {k});
  };
  return compute(shape, element, name);
}

}  // namespace tulle::topi
