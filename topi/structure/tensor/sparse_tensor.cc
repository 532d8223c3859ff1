#include "tulle/topi/sparse_tensor.h"

#include <algorithm>

#include "structure/tensor/tree.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"
#include "tulle/sparse/convert.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;
using runtime::Shape;
using tensor::Contents;

constexpr DataType kInt64 = DataType::signed_int(64);

void expect_vector(const NDArray& array, const std::string& name, int64_t length) {
  if (array.rank() == 1 && array.size() == length) return;
  throw ValueError("sparse: ", name, " must have shape (", length,
                   ",), with one for each entry, but the shape is ",
                   runtime::shape_text(array.shape().data(), array.rank()));
}

/// A checked copy. An absent `length` becomes the least that fits.
NDArray checked_column(const NDArray& given, size_t axis, std::optional<int64_t>& length) {
  if (!given.dtype().is_integer()) {
    throw TypeError("sparse: the coordinates of axis ", axis, " must be integers, but are ",
                    given.dtype());
  }
  if (length < 0 && length) throw ValueError("sparse: axis ", axis, " has the length ", *length);
  NDArray column = sparse::convert_values(given, kInt64);
  const int64_t* first = column.data<int64_t>();
  const int64_t* end = first + column.size();
  const int64_t limit = length.value_or(INT64_MAX);
  const int64_t* bad = std::find_if(first, end, [=](int64_t x) { return x < 0 || x >= limit; });
  if (bad != end) {
    throw ValueError("sparse: entry ", bad - first, " has the coordinate ", *bad, " on axis ", axis,
                     length ? concat(", whose length is ", *length) : "");
  }
  if (!length) length = first == end ? 0 : *std::max_element(first, end) + 1;
  return column;
}

std::vector<int> checked_order(const TensorLayout& layout, size_t rank) {
  std::vector<int> all = tensor::levels_from(0, rank);
  if (!layout.are_dense.empty() && layout.are_dense.size() != rank) {
    throw ValueError("sparse: levels must name one kind for each of ", rank, " axes, but names ",
                     layout.are_dense.size());
  }
  if (layout.order.empty()) return all;
  if (!std::is_permutation(all.begin(), all.end(), layout.order.begin(), layout.order.end()))
    throw ValueError("sparse: order must list each axis from 0 to ", rank - 1, " once");
  return layout.order;
}

}  // namespace

SparseTensor SparseTensor::from_coo(const std::optional<Shape>& shape,
                                    const std::optional<NDArray>& data,
                                    const std::vector<NDArray>& coordinates,
                                    const MatrixOptions& options, const TensorLayout& layout) {
  const size_t rank = coordinates.size();
  if (rank == 0 || rank > runtime::kMaxRank)
    throw ValueError("sparse: a tensor has 1 to ", runtime::kMaxRank, " axes, but this has ", rank);
  if (shape && shape->size() != rank) {
    throw ValueError("sparse: shape has ", shape->size(), " axes, but there are coordinates for ",
                     rank);
  }
  const int64_t count = coordinates[0].size();
  const std::vector<int> order = checked_order(layout, rank);
  sparse::Columns columns;
  Shape lengths;
  for (const int axis : order) {
    std::optional<int64_t> length = shape ? std::optional((*shape)[axis]) : std::nullopt;
    expect_vector(coordinates[axis], concat("the coordinates of axis ", axis), count);
    columns.push_back(checked_column(coordinates[axis], axis, length));
    lengths.push_back(length.value_or(0));
  }
  if (data) expect_vector(*data, "data", count);
  const NDArray sources = sparse::sorting_order(columns, lengths);
  for (NDArray& column : columns) column = sparse::gather(column, sources);
  const auto [levels, entries] = sparse::levels_of(columns, lengths, layout.are_dense);

  // As one row, whose columns are the entries, the values are checked and added as any matrix's.
  std::optional<NDArray> values;
  if (data) values = sparse::gather(sparse::convert_values(*data, data->dtype()), sources);
  const int64_t stored = sparse::position_count(levels, rank);
  const NDArray ends = sparse::numbers_below(2);
  ends.data<int64_t>()[1] = count;
  MatrixOptions placed = options;
  const runtime::Device device = (data ? *data : coordinates[0]).device();
  if (!options.target && !device.is_cpu())
    std::tie(placed.target, placed.device_id) = std::pair("cuda", device.id);
  const SparseMatrix row = SparseMatrix::from_csr(1, stored, values, entries, ends, placed);
  const SparseMatrix last = row.with_entries(
      sparse::last_pattern(levels),
      row.entries() == stored ? row.data() : row.to_dense().view({stored}, {1}), row.is_pattern());
  return SparseTensor(Contents::of(std::make_shared<tensor::Tree>(levels, last)), order);
}

SparseTensor::SparseTensor(const SparseMatrix& matrix) : SparseTensor(Contents::of(matrix)) {}

SparseTensor::SparseTensor(std::shared_ptr<const Contents> contents, std::vector<int> order)
    : contents_(std::move(contents)),
      order_(order.empty() ? tensor::levels_from(0, contents_->tree->rank()) : std::move(order)) {}

Shape SparseTensor::shape() const {
  Shape lengths(order_.size());
  for (size_t level = 0; level < order_.size(); ++level)
    lengths[order_[level]] = contents_->tree->levels()[level].length;
  return lengths;
}

TensorLayout SparseTensor::layout() const {
  TensorLayout own{order_, {}};
  for (const sparse::Level& level : contents_->tree->levels())
    own.are_dense.push_back(!level.pattern);
  return own;
}

const SparseMatrix& SparseTensor::last_level() const { return contents_->last; }

NDArray SparseTensor::coordinates(int axis) const {
  const auto level = std::find(order_.begin(), order_.end(), axis);
  if (level == order_.end()) throw ValueError("a tensor of rank ", rank(), " has no axis ", axis);
  return sparse::coordinates(contents_->tree->levels(), level - order_.begin());
}

SparseMatrix SparseTensor::to_matrix() const {
  if (rank() != 2) throw ValueError("a tensor of rank ", rank(), " is no matrix");
  const SparseMatrix& matrix = contents_->unfolded({1, true, {1}});
  return order_[0] == 0 ? matrix : matrix.transposed();
}

SparseTensor SparseTensor::with_last_level(const SparseMatrix& values) const {
  const SparseMatrix& own = last_level();
  if (!values.shares_pattern(own))
    throw ValueError("with_last_level: the matrix does not share the pattern of the last level");
  tensor::SharedTree tree = contents_->tree;
  if (values.target() != own.target() || values.device() != own.device())
    tree = std::make_shared<tensor::Tree>(tree->levels(), values);
  return SparseTensor(std::make_shared<Contents>(tree, values), order_);
}

}  // namespace tulle::topi
