// Pooling of images, and its gradients.
//
// An average of up to 16 elements is summed in float32 or wider, and a larger one in float64.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "tulle/te/tensor.h"

namespace tulle::topi {

/// What becomes of a last window that reaches past the padding.
enum class Overhang : uint8_t {
  /// There is none: the number of windows rounds down.
  kDropped,
  /// As PyTorch's ceil_mode: it ends with the padding, and is kept if it starts before that.
  kCut,
  /// As TVM's ceil_mode: the padding grows to hold it.
  kPadded,
};

/// Pairs are for the height and the width.
struct Pooling {
  using Pair = std::array<int64_t, 2>;

  /// Otherwise the average, which needs a floating type.
  bool is_max = true;
  /// The axis of the height, among four. That of the width follows it.
  int height_axis = 2;
  Pair kernel{1, 1};
  Pair stride{1, 1};
  Pair before{};
  Pair after{};
  Overhang overhang = Overhang::kDropped;
  /// Whether an average divides by the elements of padding too.
  bool counts_padding = true;
  /// In place of all from `kernel` on: so many windows, spread evenly. {1, 1} is global pooling.
  std::optional<Pair> output_size;
  /// Starts the message of an error.
  std::string name = "pool";
};

/// A maximum is NaN if any element is, and never takes the padding.
Tensor pool(const Tensor& x, const Pooling& pooling);

/// The gradient for `x`, from the one for the result. That of a maximum goes to the window's last
/// NaN, or else to the first of its greatest elements.
Tensor pool_gradient(const Tensor& x, const Tensor& dy, const Pooling& pooling);

}  // namespace tulle::topi
