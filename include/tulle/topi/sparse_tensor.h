// A sparse tensor of any rank, for index notation.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tulle/topi/matrix.h"

namespace tulle::topi {

namespace tensor {
class Contents;
}

/// How a tensor is stored. It has a *level* for each axis, from the outermost in.
struct TensorLayout {
  /// The axis of each level. Empty for the axes in turn.
  std::vector<int> order;
  /// Whether each level stores every coordinate, or else only those that occur. A dense last level
  /// stores zeros. If this is empty, Tulle chooses, and stores no such zeros.
  std::vector<bool> are_dense;
};

/// A cheap shared handle to an immutable tensor, which any number of threads may use at once. It
/// keeps what einsum derives from it, such as copies with the axes in another order.
class SparseTensor {
 public:
  /// There is a vector of integer coordinates for each axis. All else is as for
  /// SparseMatrix::from_coo.
  static SparseTensor from_coo(const std::optional<runtime::Shape>& shape,
                               const std::optional<runtime::NDArray>& data,
                               const std::vector<runtime::NDArray>& coordinates,
                               const MatrixOptions& options = {}, const TensorLayout& layout = {});
  /// Copies nothing.
  SparseTensor(const SparseMatrix& matrix);  // NOLINT(google-explicit-constructor)
  /// Level i of `contents` is the axis `order[i]`.
  explicit SparseTensor(std::shared_ptr<const tensor::Contents> contents,
                        std::vector<int> order = {});

  int rank() const { return static_cast<int>(order_.size()); }
  runtime::Shape shape() const;
  int64_t entries() const { return last_level().entries(); }
  DataType dtype() const { return last_level().dtype(); }
  TensorLayout layout() const;

  /// The entries are sorted by their coordinates, in the order of the levels. This has them all,
  /// with a row for each position of the level before. Its target is the tensor's.
  const SparseMatrix& last_level() const;
  const runtime::NDArray& data() const { return last_level().data(); }
  /// That of each entry on one axis, as a new int64 vector on the host.
  runtime::NDArray coordinates(int axis) const;
  /// For rank 2.
  SparseMatrix to_matrix() const;

  /// With the values of a matrix that has the pattern of `last_level`, and with its target.
  SparseTensor with_last_level(const SparseMatrix& values) const;
  SparseTensor with_values(const runtime::NDArray& data) const {
    return with_last_level(last_level().with_values(data));
  }
  SparseTensor to(const std::string& target, std::optional<int> device_id = {}) const {
    return with_last_level(last_level().to(target, device_id));
  }

  const std::shared_ptr<const tensor::Contents>& contents() const { return contents_; }
  const std::vector<int>& order() const { return order_; }

 private:
  std::shared_ptr<const tensor::Contents> contents_;
  std::vector<int> order_;
};

}  // namespace tulle::topi
