// SpGEMM as plain loops, which insist on the order of its steps and on their workspaces.
#pragma once

#include <cstdint>
#include <vector>

#include "product.h"

namespace tulle::emulator {

/// c = a · b. Each step throws Refusal<cusparseStatus_t> or Refusal<CUresult>.
class SparseProduct {
 public:
  /// Without a workspace, these two only give the bytes that it needs.
  uint64_t estimate(const SparseMatrix& a, const SparseMatrix& b, uint64_t workspace);
  uint64_t compute(const SparseMatrix& a, const SparseMatrix& b, uint64_t workspace);

  bool is_computed() const { return workspaces_.size() == 2; }
  int64_t entries() const { return static_cast<int64_t>(values_.size()); }
  void copy_to(const SparseMatrix& c) const;

 private:
  struct Workspace {
    uint64_t address, bytes;
  };

  uint64_t take(size_t step, Workspace workspace);

  std::vector<Workspace> workspaces_;
  std::vector<int32_t> offsets_, coordinates_;
  std::vector<Scalar> values_;
};

}  // namespace tulle::emulator
