// The launcher keeps one kernel for each function and each choice of its parameters.
#include "kernels/launcher.h"

#include <gtest/gtest.h>

#include "tulle/te/tensor.h"

namespace tulle::topi {
namespace {

using runtime::NDArray;

constexpr DataType kFloat = DataType::floating(32);

Kernel define_scale(const Target& /*target*/, int factor, const std::optional<int>& addend) {
  const Tensor x = placeholder({1}, kFloat, "x");
  const auto value = [&](const std::vector<Expr>& at) {
    return x(at) * factor + addend.value_or(0);
  };
  const Tensor y = compute({1}, value, "y");
  return {"scale", {y}, {x, y}};
}

Kernel define_negated(const Target& target, int factor, const std::optional<int>& addend) {
  return define_scale(target, -factor, addend);
}

float at_five(const runtime::Function& function) {
  const NDArray x = NDArray::empty({1}, kFloat);
  const NDArray y = NDArray::empty({1}, kFloat);
  *x.data<float>() = 5;
  function(x, y);
  return *y.data<float>();
}

TEST(Launcher, TellsFunctionsAndParametersApart) {
  if (!is_built_with(Target::Kind::kLlvm)) GTEST_SKIP();
  const Target& target = unchecked_target("llvm");
  const runtime::Function& first = compiled(target, define_scale, 2, std::nullopt);
  EXPECT_EQ(at_five(first), 10);
  EXPECT_EQ(at_five(compiled(target, define_scale, 3, std::nullopt)), 15);
  EXPECT_EQ(at_five(compiled(target, define_scale, 2, 1)), 11);
  EXPECT_EQ(at_five(compiled(target, define_negated, 2, std::nullopt)), -10);
  EXPECT_EQ(&compiled(target, define_scale, 2, std::nullopt), &first);
}

TEST(Launcher, KeysKeepTheBoundsOfTheirParts) {
  using Texts = std::vector<std::string>;
  EXPECT_NE(KernelKey(Texts{"ab", "c"}).bytes(), KernelKey(Texts{"a", "bc"}).bytes());
  EXPECT_NE(KernelKey(Texts{"a"}, Texts{}).bytes(), KernelKey(Texts{}, Texts{"a"}).bytes());
  EXPECT_NE(KernelKey(kFloat).bytes(), KernelKey(DataType::signed_int(32)).bytes());
}

}  // namespace
}  // namespace tulle::topi
