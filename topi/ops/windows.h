// Where the windows of a pooling lie along one axis.
#pragma once

#include <functional>

#include "tulle/topi/pooling.h"

namespace tulle::topi {

struct Windows {
  using Map = std::function<Expr(const Expr&)>;

  Expr count;
  /// No window is longer than `size`, and no element is in more than `overlap` windows.
  Expr size;
  Expr overlap;
  /// The distance between windows if that is a constant, and otherwise 0.
  int64_t stride = 0;
  /// Of a window: where it starts and stops, which may be outside the axis, and what its average
  /// divides by.
  Map start;
  Map stop;
  Map divisor;
  /// Of an element: the last window that starts at or before it, which may be past `count`.
  Map last;
};

/// Along the height for `d` = 0, and the width for 1. Throws if they do not fit `length`.
Windows windows_along(const Pooling& pooling, int d, const Expr& length);

}  // namespace tulle::topi
