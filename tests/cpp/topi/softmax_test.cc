#include "tulle/topi/softmax.h"

#include <cmath>
#include <random>

#include "lower/support.h"
#include "tulle/topi/schedules.h"

namespace tulle::testing {
namespace {

using topi::SoftmaxAlgorithm;

constexpr int kImages = 2, kChannels = 11, kHeight = 3, kWidth = 5;
constexpr int kPixels = kHeight * kWidth;
constexpr int kElements = kImages * kChannels * kPixels;

/// The algorithm, whether a row is an image and not a pixel's channels, the type, whether alpha and
/// beta are used, and whether the direction is backward.
using Case = std::tuple<SoftmaxAlgorithm, bool, std::string, bool, bool>;

class Softmax : public ::testing::TestWithParam<Case> {
 protected:
  /// Multiples of 1/16 up to 4 in size, which every type holds exactly.
  std::vector<double> random_values() {
    std::vector<double> values(kElements);
    for (double& value : values) value = static_cast<double>(random_() % 129) / 16 - 4;
    return values;
  }

  /// The operands and the result are converted from and to float64 within the function.
  static std::vector<double> run(const std::array<std::vector<double>, 3>& operands) {
    const auto& [algorithm, is_instance, type, blends, is_backward] = GetParam();
    const DataType wide = DataType::floating(64);
    std::vector<Tensor> given;
    std::vector<Tensor> typed;
    std::vector<runtime::NDArray> arrays;
    for (const std::vector<double>& values : operands) {
      given.push_back(placeholder({kImages, kChannels, kHeight, kWidth}, wide));
      typed.push_back(topi::cast_elements(given.back(), DataType::parse(type)));
      arrays.push_back(runtime::NDArray::empty({kImages, kChannels, kHeight, kWidth}, wide));
      std::copy(values.begin(), values.end(), static_cast<double*>(arrays.back().data()));
    }
    topi::Softmax options{is_instance ? std::vector{1, 2, 3} : std::vector{1}, algorithm};
    if (blends) options = {options.axes, algorithm, Expr(0.75), Expr(-0.5), typed[2]};
    const Tensor y = is_backward ? topi::softmax_gradient(typed[0], typed[1], options)
                                 : topi::softmax(typed[0], options);
    EXPECT_EQ(y.dtype(), DataType::parse(type));

    const Tensor output = topi::cast_elements(y, wide);
    const Target target = make_target("llvm");
    const auto result = runtime::NDArray::empty({kImages, kChannels, kHeight, kWidth}, wide);
    build(topi::default_schedule({output}, target), {given[0], given[1], given[2], output}, target)
        .get_function("default_function")(arrays[0], arrays[1], arrays[2], result);
    const auto* first = static_cast<const double*>(result.data());
    return {first, first + kElements};
  }

 private:
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

TEST_P(Softmax, IsWithinOneRoundingOfTheWorkingType) {
  const auto& [algorithm, is_instance, type, blends, is_backward] = GetParam();
  const bool is_log = algorithm == SoftmaxAlgorithm::kLog;
  const std::array operands{random_values(), random_values(), random_values()};
  const auto& [x, dy, previous] = operands;
  const std::vector<double> result = run(operands);

  const long double working = type == "float64" ? 0x1p-52 : 0x1p-23;
  const long double rounding = type == "float16" ? 0x1p-11 : type == "bfloat16" ? 0x1p-8 : 0;
  const long double underflow = type == "float16" ? 0x1p-25 : 0;
  const auto row = [whole = is_instance](int i) {
    return i / (kChannels * kPixels) * kPixels + (whole ? 0 : i % kPixels);
  };
  for (int i = 0; i < kElements; ++i) {
    long double sum = 0;
    long double magnitudes = 0;
    for (int j = 0; j < kElements; ++j) {
      if (row(j) != row(i)) continue;
      const long double term = !is_backward ? expl(x[j]) : is_log ? dy[j] : x[j] * dy[j];
      sum += term;
      magnitudes += std::abs(term);
    }
    long double exact = is_log ? x[i] - logl(sum) : expl(x[i]) / sum;
    long double size = std::abs(exact);
    if (is_backward) {
      const long double weight = is_log ? expl(x[i]) : x[i];
      exact = (is_log ? 1 : weight) * dy[i] - weight * sum;
      size = std::abs(exact) + std::abs(weight) * magnitudes;
    }
    if (blends) exact = 0.75 * exact - 0.5 * previous[i];
    if (blends) size += std::abs(previous[i]);
    ASSERT_LE(std::abs(result[i] - exact),
              4 * working * size + rounding * std::abs(exact) + underflow)
        << "element " << i << " is " << result[i] << ", not " << exact;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Grid, Softmax,
    ::testing::Combine(::testing::Values(SoftmaxAlgorithm::kFast, SoftmaxAlgorithm::kAccurate,
                                         SoftmaxAlgorithm::kLog),
                       ::testing::Bool(),
                       ::testing::Values("float16", "bfloat16", "float32", "float64"),
                       ::testing::Bool(), ::testing::Bool()));

}  // namespace
}  // namespace tulle::testing
