// What every suite shares: the two types, and checks that print the errors that they find.
#pragma once

#include <gtest/gtest.h>

#include <iostream>

#include "ir/expect_error.h"
#include "linalg/accuracy.h"
#include "linalg/examples.h"
#include "linalg/options.h"
#include "tulle/base/error.h"

namespace tulle::linalg_test {

using runtime::NDArray;
using Sums = std::vector<Sum>;

/// The part of a fixture that is compiled once for both types.
class Suite : public ::testing::Test {
 protected:
  explicit Suite(DataType type)
      : type_(type), alpha_(rounded(options().alpha, type)), beta_(rounded(options().beta, type)) {}

  void expect_within_bounds(const std::string& label, const Values& actual, const Sums& exact,
                            Precision precision = Precision::kWorking) const {
    const Accuracy accuracy = measure(actual, exact, type_, precision);
    if (!GTEST_FLAG_GET(brief)) std::cout << "             " << label << ": " << accuracy << "\n";
    EXPECT_EQ(accuracy.fault, "") << label;
  }

  void expect_within_bounds(const std::string& label, const NDArray& actual, const Sums& exact,
                            Precision precision = Precision::kWorking) const {
    EXPECT_EQ(actual.dtype(), type_) << label;
    expect_within_bounds(label, values_of(actual), exact, precision);
  }

  /// Values that were only moved pass through no rounding, so their bound is 0.
  void expect_exactly(const std::string& label, const Values& actual, const Values& exact) const {
    Sums sums;
    for (const double value : exact) sums.push_back({value});
    expect_within_bounds(label, actual, sums);
  }

  static void expect_same_pattern(const Example& actual, const Example& exact) {
    EXPECT_EQ(actual.rows, exact.rows) << exact.name;
    EXPECT_EQ(actual.columns, exact.columns) << exact.name;
    EXPECT_EQ(actual.indptr, exact.indptr) << exact.name;
    EXPECT_EQ(actual.indices, exact.indices) << exact.name;
  }

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
  const DataType type_;
  const double alpha_;
  const double beta_;
  // NOLINTEND(misc-non-private-member-variables-in-classes)
};

struct RealName {
  template <typename Real>
  static std::string GetName(int) {  // NOLINT(readability-identifier-naming)
    return sizeof(Real) == 4 ? "float" : "double";
  }
};

using Reals = ::testing::Types<float, double>;

}  // namespace tulle::linalg_test

/// Declares the suites `Name/float` and `Name/double` on a fixture that derives from Suite.
#define REAL_SUITE(Name, Base)                             \
  template <typename Real>                                 \
  class Name : public Base {                               \
   protected:                                              \
    Name() : Base(DataType::floating(8 * sizeof(Real))) {} \
  };                                                       \
  TYPED_TEST_SUITE(Name, Reals, RealName)
