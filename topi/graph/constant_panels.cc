#include "graph/constant_panels.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "schedule/contraction.h"
#include "shapes.h"

namespace tulle::topi::graph {

Panels panels_for(const Graph& graph, const Sketch& sketch, int input, const Target& target) {
  const Ref matrix{Ref::kInput, input};
  const Type& type = graph.type(matrix);
  if (target.is_cuda() || type.shape.size() != 2 || !type.dtype.is_float() || type.dtype.bits < 32)
    return {};
  // For the matrix and its transpositions, the axis of the matrix that is their last.
  std::map<Ref, int> last_axes{{matrix, 1}};
  std::set<int> column_axes;
  for (const Sketch::Step& step : sketch.steps) {
    const std::string& name = step.op->name;
    for (size_t position = 0; position < step.operands.size(); ++position) {
      const auto found = last_axes.find(step.operands[position]);
      if (found == last_axes.end() || (name == "take" && position == 0)) continue;
      if (name == "transpose") {
        const bool swaps = checked_axis(name, step.attributes["axes"].axes()[0], 2) == 1;
        last_axes[{step.position, 0}] = swaps ? 1 - found->second : found->second;
      } else if (name == "matmul" && position == 1 &&
                 graph.type(step.operands[0]).shape.size() > 1) {
        column_axes.insert(found->second);
      } else {
        return {};
      }
    }
  }
  if (column_axes.size() != 1) return {};
  const Panels panels{*column_axes.begin(), cpu::contraction_panel(type.dtype, target)};
  const bool gains = type.shape[panels.axis] > panels.width && type.shape[1 - panels.axis] > 1;
  return gains ? panels : Panels();
}

runtime::NDArray in_panels(const runtime::NDArray& matrix, const Panels& panels) {
  const auto [axis, width] = panels;
  const int64_t count = (matrix.shape()[axis] - 1) / width + 1;
  runtime::NDArray whole = matrix;
  if (count * width != matrix.shape()[axis]) {
    runtime::Shape shape = matrix.shape();
    shape[axis] = count * width;
    whole = runtime::NDArray::empty(shape, matrix.dtype());
    std::memset(whole.data(), 0, whole.size() * whole.dtype().bytes());
    whole.view(matrix.shape(), whole.strides()).copy_from(matrix);
  }
  const runtime::Shape& strides = whole.strides();
  return whole.view({count, matrix.shape()[1 - axis], width},
                    {strides[axis] * width, strides[1 - axis], strides[axis]});
}

std::pair<Tensor, Tensor> panelled_input(const Shape& shape, DataType dtype, const Panels& panels,
                                         const std::string& name) {
  const Tensor stored = placeholder(
      {ceil_div(shape[panels.axis], panels.width), shape[1 - panels.axis], panels.width}, dtype,
      name + ".panels");
  const auto element = [&](const std::vector<Expr>& at) {
    const Expr& column = at[panels.axis];
    return stored(column / panels.width, at[1 - panels.axis], column % panels.width);
  };
  return {stored, compute(shape, element, name)};
}

}  // namespace tulle::topi::graph
