// Hand-built plans and kernels, which test the runtime without the compiler.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/expect_error.h"
#include "runtime/program.h"
#include "tulle/base/error.h"
#include "tulle/runtime/threads.h"

namespace tulle::runtime {

using Op = plan::Expr::Op;
using ParameterKind = plan::Parameter::Kind;

inline constexpr DataType kFloat32 = DataType::floating(32);
inline constexpr DataType kInt64 = DataType::signed_int(64);

inline plan::Expr constant(int64_t value) { return {Op::kConstant, value}; }
inline plan::Expr slot(plan::Slot position) { return {Op::kSlot, position}; }
inline plan::Expr binary(Op op, plan::Expr a, plan::Expr b) {
  return {op, 0, {std::move(a), std::move(b)}};
}

/// A launch with so much work that it uses every thread.
inline plan::Step launch(plan::Expr end, int32_t kernel = 0) {
  return {plan::Launch{kernel, constant(0), std::move(end), constant(int64_t{1} << 40)}};
}

template <typename Element>
Element* array_in(const int64_t* frame, plan::Slot position) {
  return reinterpret_cast<Element*>(frame[position]);
}

inline Module module_of(plan::Function function, std::vector<CpuKernel> kernels = {}) {
  Program program{"llvm", {std::move(function)}};
  program.kernels = std::move(kernels);
  return make_module(std::move(program));
}

/// twice(x[n], y[n]) stores 2 * x in y.
struct Twice {
  enum : plan::Slot { kX = 1, kXLength, kY, kYLength, kN, kSlotCount };

  static plan::Function function() {
    const plan::Expected n{slot(kN), "n"};
    return {"twice",
            {{"x", ParameterKind::kInput, kFloat32, kX, {n}},
             {"y", ParameterKind::kOutput, kFloat32, kY, {n}}},
            {{kN, slot(kXLength)}},
            {launch(slot(kN))},
            {},
            kSlotCount};
  }

  static int32_t kernel(const int64_t* frame, int64_t begin, int64_t end, KernelContext*) {
    for (int64_t i = begin; i < end; ++i) {
      array_in<float>(frame, kY)[i] = 2 * array_in<float>(frame, kX)[i];
    }
    return kKernelSucceeded;
  }

  static Module module() { return module_of(function(), {kernel}); }
};

inline NDArray array_of(const std::vector<float>& values) {
  NDArray array = NDArray::empty({static_cast<int64_t>(values.size())}, kFloat32);
  std::copy(values.begin(), values.end(), array.data<float>());
  return array;
}

/// In row-major order, whatever the strides.
inline std::vector<float> values_of(const NDArray& array) {
  const NDArray compact = array.copy();
  return {compact.data<float>(), compact.data<float>() + compact.size()};
}

/// Runs its tests on four threads, however many cores there are.
class OnFourThreads : public ::testing::Test {
 protected:
  static constexpr int kThreads = 4;

  void SetUp() override { set_num_threads(kThreads); }
  void TearDown() override { set_num_threads(before_); }

 private:
  int before_ = get_num_threads();
};

}  // namespace tulle::runtime
