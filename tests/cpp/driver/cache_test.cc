// What names an entry of the kernel cache.
#include "tulle/driver/cache.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <set>

#include "driver/build_id.h"
#include "driver/spell_kernels.h"
#include "tulle/runtime/stats.h"

namespace tulle {
namespace {

using runtime::NDArray;

LoweredFunction scale(int factor, const Target& target) {
  const Tensor x = placeholder({var("n")}, DataType::floating(32), "x");
  const Tensor y =
      compute(x.shape(), [&](const std::vector<Expr>& at) { return x(at) * factor; }, "y");
  return lower(Schedule({y.op()}), {x, y}, target, "scale");
}

float apply(const runtime::Module& module, float value) {
  const NDArray x = NDArray::empty({1}, DataType::floating(32));
  const NDArray y = NDArray::empty({1}, DataType::floating(32));
  *x.data<float>() = value;
  module.entry()(x, y);
  return *y.data<float>();
}

TEST(CacheTest, ARecipeIsLoweredOnlyOnceUnlessItsSourceIsWanted) {
  int lowerings = 0;
  const auto build_for = [&](int factor, const std::string& text) {
    const Target target = make_target(text);
    return build_cached(std::to_string(factor), target, [&lowerings, factor, target] {
      ++lowerings;
      return scale(factor, target);
    });
  };
  const runtime::Module cold = build_for(2, "llvm");
  const auto before = runtime::stats();
  const runtime::Module warm = build_for(2, "llvm -keys=cpu");
  EXPECT_EQ(lowerings, 1);
  EXPECT_EQ(apply(warm, 5), 10);
  EXPECT_EQ(warm.target(), "llvm -keys=cpu");
  EXPECT_EQ(warm.get_source("asm"), cold.get_source("asm"));
  EXPECT_EQ(runtime::stats().at("cache_hits"), before.at("cache_hits") + 1);
  EXPECT_EQ(runtime::stats().at("kernels_compiled"), before.at("kernels_compiled"));

  lowerings = 0;
  EXPECT_EQ(apply(build_for(3, "llvm"), 5), 15);
  build_for(2, "llvm -unchecked");
  build_for(2, "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a53");
  EXPECT_EQ(lowerings, 3);
}

TEST(CacheTest, KernelsThatPrintAlikeAreSpelledApart) {
  const DataType real = DataType::floating(64);
  const auto first = std::make_shared<const ir::Buffer>("a", real);
  const auto second = std::make_shared<const ir::Buffer>("a", real);
  const Expr i = var("i");
  const Expr other_i = var("i");
  const auto load = [](const ir::BufferRef& buffer, const Expr& at) {
    return ir::Load::make(buffer, {at});
  };
  const auto widened = [&](DataType type) {
    return ir::Cast::make(real, ir::Constant::make_real(type, 0.1));
  };
  const std::vector<Expr> values = {
      constant(real, 0.1),
      constant(real, std::nextafter(0.1, 1)),
      constant(real, 0.0),
      constant(real, -0.0),
      widened(DataType::floating(16)),
      widened(DataType::bfloat16()),
      load(first, i),
      load(second, i),
      load(first, other_i),
      load(first, thread_count()),
      load(first, var(ir::as<ir::Variable>(thread_count())->name)),
  };
  std::set<std::string> spellings;
  for (const Expr& value : values) {
    spellings.insert(driver::spell_kernels({{"k", i, ir::Store::make(first, {i}, value)}}));
  }
  EXPECT_EQ(spellings.size(), values.size());
}

TEST(CacheTest, EachLibraryHasItsOwnBuildId) {
  const std::string program = driver::build_id_at(reinterpret_cast<const void*>(&scale));
  EXPECT_NE(program, "");
  EXPECT_EQ(program, driver::build_id_at(reinterpret_cast<const void*>(&apply)));
  EXPECT_NE(driver::build_ids_of("libc.so"), "");
  EXPECT_NE(driver::build_ids_of("libc.so"), program);
  EXPECT_EQ(driver::build_id_at(&program), "");
}

}  // namespace
}  // namespace tulle
