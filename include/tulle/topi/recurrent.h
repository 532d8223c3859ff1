// A layer of long short-term memory, with PyTorch's formulas and gate order: input, forget, cell
// and output. The loop over time is a scan, so the number of steps may be a variable.
//
// All tensors are float32, or all are float64.
#pragma once

#include <optional>
#include <variant>

#include "tulle/topi/operand.h"

namespace tulle::topi {

using Weight = std::variant<Tensor, SparseOperand>;

/// What is absent is zero.
struct LstmOperands {
  Tensor x;                    ///< [N, T, D]
  Weight w_ih;                 ///< [4H, D]
  Weight w_hh;                 ///< [4H, H]
  std::optional<Tensor> bias;  ///< [4H]
  std::optional<Tensor> h;     ///< [N, H], before the first step.
  std::optional<Tensor> c;     ///< Likewise.
  /// Whether the steps run from the last position of x to the first.
  bool reverse = false;
};

struct LstmResults {
  Tensor y;  ///< [N, T, H]: the h of the step that read each position.
  Tensor h;  ///< [N, H], after the last step.
  Tensor c;
};

/// The gradients of the results. What is absent is zero.
struct LstmResultGradients {
  std::optional<Tensor> y;
  std::optional<Tensor> h;
  std::optional<Tensor> c;
};

/// The gradients of the operands. That of a sparse weight has one value for each entry.
struct LstmGradients {
  Tensor x;
  Tensor w_ih;
  Tensor w_hh;
  Tensor bias;
  Tensor h;
  Tensor c;
};

LstmResults lstm(const LstmOperands& operands);

/// Runs the steps forward again, and then backward.
LstmGradients lstm_backward(const LstmOperands& operands, const LstmResultGradients& gradients);

}  // namespace tulle::topi
