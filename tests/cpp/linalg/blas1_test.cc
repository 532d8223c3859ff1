// Operations on vectors.
#include "tulle/topi/blas1.h"

#include <cmath>
#include <functional>

#include "linalg/suite.h"

namespace tulle::linalg_test {
namespace {

namespace blas1 = topi::blas1;
using Array = const NDArray&;

class Vectors : public Suite {
 protected:
  using Suite::Suite;

  /// Lengths around a vector, a block and a task; or the values of the matrix of --path.
  std::vector<Values> inputs() const {
    if (!options().path.empty()) return {examples(type_)[0].values};
    std::vector<Values> vectors;
    for (const int64_t length : {0, 1, 37, device().is_cpu() ? 70'001 : 2051})
      vectors.push_back(random_values(length, type_, 1));
    return vectors;
  }

  Values beside(const Values& x) const {
    return random_values(static_cast<int64_t>(x.size()), type_, 2);
  }

  NDArray scalar(double value) const { return to_device({value}, type_, {}); }

  /// Runs into a separate array, and then in place on each operand, which must give the same bits.
  void check_elements(const std::function<void(Array x, Array y, Array out)>& routine,
                      const std::function<Sum(Wide x, Wide y)>& reference) const {
    for (const Values& x : inputs()) {
      const Values y = beside(x);
      Sums exact;
      for (size_t i = 0; i < x.size(); ++i) exact.push_back(reference(x[i], y[i]));
      const NDArray first = to_device(x, type_);
      const NDArray second = to_device(y, type_);
      const NDArray out = to_device(Values(x.size(), NAN), type_);
      routine(first, second, out);
      expect_within_bounds(concat("length ", x.size()), out, exact);
      routine(first, second, second);
      EXPECT_EQ(values_of(second), values_of(out));
      routine(first, to_device(y, type_), first);
      EXPECT_EQ(values_of(first), values_of(out));
    }
  }

  void check_sum(const std::function<void(Array x, Array y, Array out)>& routine,
                 Wide (*term)(Wide x, Wide y)) const {
    for (const Values& x : inputs()) {
      const Values y = beside(x);
      Sum exact;
      for (size_t i = 0; i < x.size(); ++i) exact.add(term(x[i], y[i]));
      const NDArray out = scalar(NAN);
      routine(to_device(x, type_), to_device(y, type_), out);
      expect_within_bounds(concat("length ", x.size()), out, {exact}, Precision::kFloat64);
    }
  }

  void check_nrm2(const std::string& label, const Values& x) const {
    Sum squares;
    for (const Wide element : x) squares.add(element * element);
    const Wide root = square_root(squares.value);
    const NDArray out = scalar(NAN);
    blas1::nrm2(to_device(x, type_), out);
    expect_within_bounds(label, out, {{root, root, squares.roundings}}, Precision::kFloat64);
  }

  void check_extreme_norms() const {
    for (const double size : type_.bits == 32 ? Values{1e30, 1e-30} : Values{1e200, 1e-200}) {
      Values x = random_values(100, type_, 3);
      for (double& element : x) element = rounded(element * size, type_);
      check_nrm2(concat("elements near ", size), x);
    }
  }
};

REAL_SUITE(Blas1, Vectors);

TYPED_TEST(Blas1, Scale) {
  const double alpha = this->alpha_;
  this->check_elements([&](Array x, Array, Array out) { blas1::scale(alpha, x, out); },
                       [&](Wide x, Wide) { return Sum().add(alpha * x); });
}

TYPED_TEST(Blas1, Axpy) {
  const double alpha = this->alpha_;
  this->check_elements([&](Array x, Array y, Array out) { blas1::axpy(alpha, x, y, out); },
                       [&](Wide x, Wide y) { return Sum().add(alpha * x).add(y); });
}

TYPED_TEST(Blas1, AxpbyWithAlphaOnTheDevice) {
  const NDArray alpha = this->scalar(this->alpha_);
  this->check_elements(
      [&](Array x, Array y, Array out) { blas1::axpby(alpha, x, this->beta_, y, out); },
      [&](Wide x, Wide y) { return Sum().add(this->alpha_ * x).add(this->beta_ * y); });
  const NDArray y = to_device({NAN, INFINITY}, this->type_);
  blas1::axpby(this->scalar(2), to_device({3, 4}, this->type_), 0, y, y);
  EXPECT_EQ(values_of(y), (Values{6, 8}));
}

TYPED_TEST(Blas1, Add) {
  this->check_elements(blas1::add, [](Wide x, Wide y) { return Sum().add(x + y); });
}

TYPED_TEST(Blas1, Subtract) {
  this->check_elements(blas1::subtract, [](Wide x, Wide y) { return Sum().add(x - y); });
}

TYPED_TEST(Blas1, Multiply) {
  this->check_elements(blas1::multiply, [](Wide x, Wide y) { return Sum().add(x * y); });
}

TYPED_TEST(Blas1, Divide) {
  this->check_elements(blas1::divide, [](Wide x, Wide y) { return Sum().add(x / y); });
}

TYPED_TEST(Blas1, Dot) {
  this->check_sum(blas1::dot, [](Wide x, Wide y) { return x * y; });
}

TYPED_TEST(Blas1, Sum) {
  this->check_sum([](Array x, Array, Array out) { blas1::sum(x, out); },
                  [](Wide x, Wide) { return x; });
}

TYPED_TEST(Blas1, Nrm1) {
  this->check_sum([](Array x, Array, Array out) { blas1::nrm1(x, out); },
                  [](Wide x, Wide) { return magnitude_of(x); });
}

TYPED_TEST(Blas1, Nrm2) {
  for (const Values& x : this->inputs()) this->check_nrm2(concat("length ", x.size()), x);
  this->check_extreme_norms();
}

TYPED_TEST(Blas1, RefusesVectorsThatDoNotFit) {
  const NDArray x = to_device({1, 2, 3}, this->type_);
  const NDArray other = to_device({1, 2, 3}, DataType::floating(96 - this->type_.bits));
  const NDArray head = x.view({2}, {1});
  EXPECT_ERROR(blas1::add(x, head, x), ValueError, "the length of x is 3, but that of y is 2");
  EXPECT_ERROR(blas1::add(x, other, x), TypeError, "but y has float");
  EXPECT_ERROR(blas1::add(x, 1, x), TypeError, "add: y must be an array");
  EXPECT_ERROR(blas1::scale(2, head, x.view({2}, {1}, 1)), ValueError, "out overlaps x");
  EXPECT_ERROR(blas1::nrm2(x, x), ValueError, "nrm2: out must have rank 0, but has rank 1");
}

}  // namespace
}  // namespace tulle::linalg_test
