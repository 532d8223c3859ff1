#include "tulle/driver/export.h"

#include "driver/files.h"
#include "runtime/plans.h"
#include "tulle/driver/build.h"

namespace tulle::runtime {
namespace {

TEST(Export, ABoundFunctionLoadsAndOutlivesItsModuleAndFile) {
  if (!is_built_with(Target::Kind::kLlvm)) GTEST_SKIP() << "built without LLVM";
  const Tensor x = placeholder({3}, kFloat32, "x");
  const Tensor w = placeholder({3}, kFloat32, "w");
  const Tensor y = compute({3}, [&](const std::vector<Expr>& i) { return x(i) * w(i); }, "y");
  const Module built = build(Schedule({y.op()}), {x, w, y}, make_target("llvm"), "scale");

  const Function scale = [&] {
    const driver::TemporaryFolder folder;
    export_library(built.bind({{"w", array_of({1, 2, 3})}}), folder.path_of("scale.so"));
    return Module::load(folder.path_of("scale.so")).get_function("scale");
  }();
  const NDArray result = array_of({0, 0, 0});
  scale(array_of({5, 6, 7}), result);
  EXPECT_EQ(values_of(result), (std::vector<float>{5, 12, 21}));
}

}  // namespace
}  // namespace tulle::runtime
