#include "graph/input_matrix.h"

#include <array>

#include "tulle/topi/elementwise.h"

namespace tulle::topi::graph {
namespace {

using Array = MatrixArray;

constexpr std::array kArrayNames = {"data",           "indices",    "indptr",     "rows",
                                    "column_offsets", "by_columns", "row_scales", "column_scales"};

}  // namespace

Tensor in_type(DataType dtype, const Tensor& x) {
  return x.dtype() == dtype ? x : cast_elements(x, dtype);
}

const Part* InputMatrix::answer(Demand demand) {
  demands_.push_back(std::move(demand));
  return parts_ ? &parts_->at(demands_.size() - 1) : nullptr;
}

Expr InputMatrix::length_of(Array name) const {
  switch (name) {
    case Array::kIndptr: return shape()[0] + 1;
    case Array::kColumnOffsets: return shape()[1] + 1;
    case Array::kRowScales: return shape()[0];
    case Array::kColumnScales: return shape()[1];
    default: return entries();
  }
}

Tensor InputMatrix::array(Array name) {
  Tensor& tensor = arrays_[name];
  if (tensor.defined()) return tensor;
  DataType type = name == Array::kData ? dtype() : DataType::signed_int(32);
  if (name == Array::kRowScales || name == Array::kColumnScales) type = DataType::floating(32);
  if (const Part* part = answer(name)) type = std::get<const runtime::NDArray*>(*part)->dtype();
  tensor = placeholder({length_of(name)}, type, kArrayNames.at(static_cast<size_t>(name)));
  return arguments_.emplace_back(tensor);
}

std::optional<PlannedMatrix> InputMatrix::laid_out(const LayoutDemand& demand,
                                                   const SparseOperand& rows,
                                                   const Target& /*target*/) {
  const Part* part = answer(demand);
  if (part == nullptr) return {};
  const auto values = demand.request.takes_values ? std::optional(rows.values()) : std::nullopt;
  const auto [planned, arguments] =
      std::get<PreparedProduct>(*part).lay_out(values, rows.length(0), rows.length(1));
  arguments_.insert(arguments_.end(), arguments.begin(), arguments.end());
  const std::vector<Tensor>& structure = planned.matrix.structure;
  inspected_.insert(inspected_.end(), structure.begin(), structure.end());
  return planned;
}

}  // namespace tulle::topi::graph
