// Output shapes, and views of the caller's buffers.
#include "runtime/plans.h"
#include "tulle/runtime/tensor_view.h"

namespace tulle::runtime {
namespace {

/// f(y[n], x[2 * n + 1], z[m]) with the outputs y and z: a call takes n from y, and m from z.
plan::Function output_first() {
  enum : plan::Slot { kY = 1, kYLength, kX, kXLength, kZ, kZLength, kN, kM, kSlotCount };
  const plan::Expr odd = binary(Op::kAdd, binary(Op::kMul, constant(2), slot(kN)), constant(1));
  return {"f",
          {{"y", ParameterKind::kOutput, kFloat32, kY, {{slot(kN), "n"}}},
           {"x", ParameterKind::kInput, kFloat32, kX, {{odd, "2 * n + 1"}}},
           {"z", ParameterKind::kOutput, kFloat32, kZ, {{slot(kM), "m"}}}},
          {{kN, slot(kYLength)}, {kM, slot(kZLength)}},
          {},
          {},
          kSlotCount};
}

std::vector<Shape> shapes_for(const plan::Function& function, const Value& input) {
  return module_of(function).entry().output_shapes(&input, 1);
}

TEST(OutputShapes, FindASizeThatAnEarlierOutputHas) {
  plan::Function function = output_first();
  function.parameters.pop_back();
  EXPECT_EQ(shapes_for(function, NDArray::empty({7}, kFloat32)), std::vector<Shape>{{3}});
  EXPECT_ERROR(shapes_for(function, NDArray::empty({8}, kFloat32)), ValueError,
               "(y) has length n on axis 0, which the inputs do not determine");
}

TEST(OutputShapes, RefuseToGuess) {
  EXPECT_ERROR(shapes_for(output_first(), NDArray::empty({7}, kFloat32)), ValueError,
               "f: argument 3 (z) has length m on axis 0, which the inputs do not determine");
}

TEST(OutputShapes, CheckTheInputs) {
  plan::Function function = Twice::function();
  function.steps.clear();
  const NDArray x = NDArray::empty({3}, kFloat32);
  EXPECT_ERROR(shapes_for(function, 3), TypeError, "(x) must be an array of dtype float32");
  EXPECT_ERROR(shapes_for(function, NDArray::empty({3}, kInt64)), TypeError, "of dtype int64");
  EXPECT_ERROR(shapes_for(function, NDArray::empty({3, 1}, kFloat32)), ValueError, "have rank 1");
  EXPECT_ERROR(module_of(function).entry().output_shapes(nullptr, 0), TypeError,
               "twice: takes 1 input (x), but got 0");
  function.parameters[1].shape = {{binary(Op::kSub, slot(Twice::kN), constant(4)), "n - 4"}};
  EXPECT_ERROR(shapes_for(function, x), ValueError, "the negative length n - 4 = -1");
  function.parameters[0].shape = {{constant(5), "5"}};
  EXPECT_ERROR(shapes_for(function, x), ValueError, "must have length 5 on axis 0, but has 3");
}

TEST(TensorViews, PassContainersAndPointers) {
  const std::vector<float> x{1, 2, 3};
  float y[3] = {};
  Twice::module()(view(x), TensorView(y, {2 + 1}));
  EXPECT_EQ(y[2], 6);
  EXPECT_ERROR(Twice::module()(view(y), view(x)), ValueError, "is read-only");
  EXPECT_ERROR(view(x, {2, 2}), ValueError, "(2, 2) does not fit a container of 3 elements");
}

}  // namespace
}  // namespace tulle::runtime
