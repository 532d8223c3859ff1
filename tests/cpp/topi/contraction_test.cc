#include <numeric>

#include "lower/support.h"
#include "tulle/topi/dense.h"
#include "tulle/topi/schedules.h"

namespace tulle::testing {
namespace {

TEST(Contraction, ComputesItsOperandsWhilePacking) {
  // A padded convolution of two signals with seven filters.
  constexpr int kSignals = 2, kFilters = 7, kTaps = 3, kLength = 45;
  const Tensor x = placeholder({kSignals, kLength});
  const Tensor w = placeholder({kFilters, kTaps});
  const auto weight = [&](const std::vector<Expr>&, const Expr& filter, const Expr& tap) {
    return w(filter, tap);
  };
  const auto patch = [&](const std::vector<Expr>& batch, const Expr& tap, const Expr& at) {
    const Expr from = at + tap - 1;
    return select(from >= 0 && from < kLength, x(batch[0], from), 0);
  };
  const Tensor y = topi::contract({{kSignals}, kFilters, kLength, kTaps, weight, patch}, "y");

  std::vector<float> signals(size_t{kSignals} * kLength);
  std::vector<float> weights(size_t{kFilters} * kTaps);
  std::iota(signals.begin(), signals.end(), 1);
  std::iota(weights.begin(), weights.end(), -9);
  std::vector<float> expected;
  for (int n = 0; n < kSignals * kFilters * kLength; ++n) {
    const int at = n % kLength;
    float sum = 0;
    for (int from = std::max(at - 1, 0); from < std::min(at + 2, kLength); ++from) {
      sum += weights[n / kLength % kFilters * kTaps + from - at + 1] *
             signals[n / kLength / kFilters * kLength + from];
    }
    expected.push_back(sum);
  }

  const Target target = make_target("llvm");
  const auto result = runtime::NDArray::empty({kSignals, kFilters, kLength}, kFloat32);
  const runtime::Module module = build(topi::default_schedule({y}, target), {x, w, y}, target);
  module.get_function("default_function")(array_of(signals, {kSignals, kLength}),
                                          array_of(weights, {kFilters, kTaps}), result);
  EXPECT_EQ(values_of(result), expected);
}

}  // namespace
}  // namespace tulle::testing
