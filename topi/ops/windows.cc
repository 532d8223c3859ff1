#include "ops/windows.h"

#include "tulle/base/error.h"

namespace tulle::topi {
namespace {

void expect_between(const Pooling& pooling, const char* role, int64_t value, int64_t least) {
  if (value < least || value > INT32_MAX) {
    throw ValueError(pooling.name, ": ", role, " must be from ", least, " to ", INT32_MAX,
                     ", but is ", value);
  }
}

Windows sliding(const Expr& count, const Expr& size, int64_t stride, int64_t before) {
  Windows windows{count, size, ceil_div(size, stride), stride};
  windows.start = [=](const Expr& window) { return window * stride - before; };
  windows.stop = [=](const Expr& window) { return window * stride - before + size; };
  windows.divisor = [=](const Expr&) { return size; };
  windows.last = [=](const Expr& element) { return (element + before) / stride; };
  return windows;
}

Windows regular(const Pooling& pooling, int d, const Expr& length) {
  const int64_t size = pooling.kernel[d];
  const int64_t stride = pooling.stride[d];
  const int64_t before = pooling.before[d];
  expect_between(pooling, "the kernel size", size, 1);
  expect_between(pooling, "stride", stride, 1);
  expect_between(pooling, "padding", before, 0);
  expect_between(pooling, "padding", pooling.after[d], 0);
  const Expr padded = length + before + pooling.after[d];
  const int64_t slack = pooling.overhang == Overhang::kDropped ? 0 : stride - 1;
  if (constant_value(padded + slack - size).value_or(0) < 0) {
    throw ValueError(pooling.name, ": the kernel size is ", size, ", but the padded ",
                     d == 0 ? "height" : "width", " is only ", *constant_value(padded));
  }
  Expr count = max((padded + slack - size) / stride + 1, 0);
  const bool is_cut = pooling.overhang == Overhang::kCut;
  if (is_cut) count = min(count, ceil_div(length + before, stride));

  Windows windows = sliding(count, size, stride, before);
  if (pooling.counts_padding && !is_cut) return windows;
  const Expr low = pooling.counts_padding ? -before : 0;
  const Expr high = pooling.counts_padding ? padded - before : length;
  windows.divisor = [=, start = windows.start](const Expr& window) {
    return max(min(start(window) + size, high) - max(start(window), low), 1);
  };
  return windows;
}

Windows adaptive(const Pooling& pooling, int64_t count, const Expr& length) {
  expect_between(pooling, "output_size", count, 1);
  const std::optional<int64_t> known = constant_value(length);
  if (count == 1) {
    const auto zero = [](const Expr&) { return Expr(0); };
    const auto whole = [=](const Expr&) { return length; };
    return {1, length, 1, 0, zero, whole, whole, zero};
  }
  if (known && *known % count == 0) return sliding(count, *known / count, *known / count, 0);
  Windows windows{count, min(ceil_div(length, count) + 1, length), ceil_div(count, length) + 1};
  windows.start = [=](const Expr& window) { return window * length / count; };
  windows.stop = [=](const Expr& window) { return ceil_div((window + 1) * length, count); };
  windows.divisor = [start = windows.start, stop = windows.stop](const Expr& window) {
    return stop(window) - start(window);
  };
  windows.last = [=](const Expr& element) { return ceil_div((element + 1) * count, length) - 1; };
  return windows;
}

}  // namespace

Windows windows_along(const Pooling& pooling, int d, const Expr& length) {
  if (constant_value(length) == 0)
    throw ValueError(pooling.name, ": the ", d == 0 ? "height" : "width", " of the input is 0");
  return pooling.output_size ? adaptive(pooling, (*pooling.output_size)[d], length)
                             : regular(pooling, d, length);
}

}  // namespace tulle::topi
