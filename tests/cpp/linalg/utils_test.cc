// The tools of the other suites: a measure that accepted everything would make those worthless.
#include <cmath>

#include "linalg/suite.h"

namespace tulle::linalg_test {
namespace {

class Tools : public Suite {
 protected:
  using Suite::Suite;

  bool accepts(double actual, const Sum& exact, Precision precision) const {
    return measure({actual}, {exact}, type_, precision).fault.empty();
  }
};

REAL_SUITE(Utils, Tools);

TYPED_TEST(Utils, CountsStepsBetweenNumbers) {
  using Limits = std::numeric_limits<TypeParam>;
  for (const TypeParam start : {TypeParam{0}, Limits::min(), TypeParam{1}, Limits::max() / 3}) {
    TypeParam number = start;
    for (int steps = 0; steps < 4; ++steps, number = std::nextafter(number, Limits::max())) {
      EXPECT_EQ(ulp_error(number, start, this->type_), steps);
      EXPECT_EQ(ulp_error(-number, -start, this->type_), steps);
    }
  }
  EXPECT_EQ(ulp_error(1, 1 + Wide{Limits::epsilon()} / 4, this->type_), 0.25);
  EXPECT_EQ(ulp_error(NAN, 1, this->type_), INFINITY);
  EXPECT_EQ(ulp_error(INFINITY, Limits::max(), this->type_), INFINITY);
  EXPECT_EQ(ulp_error(INFINITY, Wide{Limits::max()} * 2, this->type_), 0);
}

TYPED_TEST(Utils, ReportsMinimumMaximumAndMean) {
  const double step = std::numeric_limits<TypeParam>::epsilon();
  const Accuracy accuracy = measure({1 + 2 * step, 1 + step, 1 + 6 * step}, Sums(3, Sum().add(1)),
                                    this->type_, Precision::kWorking);
  EXPECT_EQ(concat(accuracy), "min 1, max 6, mean 3 ULP over 3");
  EXPECT_EQ(accuracy.fault.find("element 0 is"), 0U) << accuracy.fault;
}

TYPED_TEST(Utils, BoundAcceptsRoundingButNoLostTerm) {
  const Values terms = random_values(200, this->type_, 1);
  Sum exact;
  TypeParam plain = 0;
  for (const double term : terms) {
    exact.add(term);
    plain += static_cast<TypeParam>(term);
  }
  EXPECT_TRUE(this->accepts(plain, exact, Precision::kWorking));
  for (const double term : terms)
    EXPECT_FALSE(this->accepts(plain - term, exact, Precision::kWorking));
  EXPECT_FALSE(this->accepts(NAN, exact, Precision::kWorking));
  EXPECT_FALSE(
      this->accepts(std::numeric_limits<TypeParam>::denorm_min(), Sum(), Precision::kTwice));
  EXPECT_NE(measure({}, {exact}, this->type_, Precision::kWorking).fault, "");
}

TYPED_TEST(Utils, ExtendedBoundRefusesThePlainResult) {
  const double step = std::numeric_limits<TypeParam>::epsilon();
  const double lost = rounded(1 + 0x1p-10 + step / 4, this->type_) - 1;
  const Sum three = Sum().add(1).add(0x1p-10 + step / 4).add(-1);
  EXPECT_TRUE(this->accepts(lost, three, Precision::kWorking));
  EXPECT_FALSE(this->accepts(lost, three, Precision::kTwice));
  EXPECT_TRUE(this->accepts(0x1p-10 + step / 4, three, Precision::kTwice));
  EXPECT_FALSE(this->accepts(1 + 2 * step, Sum().add(0.5).add(0.5), Precision::kTwice));
}

TYPED_TEST(Utils, MatricesReachTheTargetUnchanged) {
  for (const Example& example : examples(this->type_)) {
    const topi::SparseMatrix matrix = on_target(example, this->type_);
    EXPECT_EQ(matrix.device(), device());
    this->expect_same_pattern(example_of(matrix), example);
    this->expect_exactly(example.name, values_of(matrix.data()), example.values);
  }
}

TYPED_TEST(Utils, ReadsTheCommandLine) {
  const Options read = parse_options({"--path", "a.mtx", "--alpha=2", "--beta", "-3", "--extended",
                                      "--target=cuda -libs=cusparse"});
  EXPECT_EQ(
      concat(read.path, " ", read.alpha, " ", read.beta, " ", read.extended, " ", read.target),
      "a.mtx 2 -3 1 cuda -libs=cusparse");
  EXPECT_ERROR(parse_options({"--gamma"}), ValueError, "there is no option '--gamma'");
  EXPECT_ERROR(parse_options({"--path"}), ValueError, "--path needs a value");
  EXPECT_ERROR(parse_options({"--alpha=2x"}), ValueError, "--alpha must be a number");
  EXPECT_ERROR(parse_options({"--beta=nan"}), ValueError, "--beta must be a number");
}

}  // namespace
}  // namespace tulle::linalg_test
