// What graphs read of a SparseMatrix. Each is made once, and kept with its pattern or its values.
#pragma once

#include <any>

#include "ops/matrix_source.h"
#include "tulle/topi/matrix.h"

namespace tulle::topi::matrix {

/// All that it returns lives as long as the matrix.
class Derived {
 public:
  /// `device` is the host, or that of the matrix.
  static const runtime::NDArray& array(const SparseMatrix& matrix, MatrixArray name,
                                       runtime::Device device);
  static const SparseMatrix& shrunk(const SparseMatrix& matrix, SparseOperand::Shrinking shrinking);
  /// The same matrix for a target and its device.
  static const SparseMatrix& placed(const SparseMatrix& matrix, const std::string& target,
                                    runtime::Device device);
  /// What `make` gives for the pattern, which all matrices that share it ask for by this key.
  static const std::any& with_pattern(const SparseMatrix& matrix, const std::string& key,
                                      const std::function<std::any()>& make);

 private:
  static const runtime::NDArray& of_pattern(const SparseMatrix& matrix, MatrixArray name);
};

/// 1, 2, 3 and so on, one for each entry, as narrow as an index can be.
runtime::NDArray counted_entries(const SparseMatrix& matrix);

}  // namespace tulle::topi::matrix
