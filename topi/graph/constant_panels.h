// The dense weights of a module, laid out once as a CPU's products read them.
#pragma once

#include "graph/sketch.h"
#include "tulle/base/target.h"
#include "tulle/runtime/ndarray.h"

namespace tulle::topi::graph {

/// The panels for `input`, an array that is to be a constant. None unless it is a matrix that
/// products take as their right factor, and that nothing else reads but `take`.
Panels panels_for(const Graph& graph, const Sketch& sketch, int input, const Target& target);

/// A matrix on the host as [panels, its other axis, width], with zeros after its end. This may be a
/// view of it.
runtime::NDArray in_panels(const runtime::NDArray& matrix, const Panels& panels);

/// The placeholder for that array, and the matrix of `shape` that it holds.
std::pair<Tensor, Tensor> panelled_input(const Shape& shape, DataType dtype, const Panels& panels,
                                         const std::string& name);

}  // namespace tulle::topi::graph
