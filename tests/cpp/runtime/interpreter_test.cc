#include <limits>
#include <numeric>

#include "runtime/call/arena.h"
#include "runtime/call/evaluate.h"
#include "runtime/plans.h"
#include "tulle/runtime/registry.h"
#include "tulle/runtime/stats.h"

namespace tulle::runtime {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

std::optional<int64_t> result_of(Op op, int64_t a, int64_t b) {
  return try_evaluate(binary(op, constant(a), constant(b)), nullptr);
}

TEST(Evaluate, RoundsDivisionDown) {
  EXPECT_EQ(result_of(Op::kDiv, -7, 2), -4);
  EXPECT_EQ(result_of(Op::kMod, -7, 2), 1);
  EXPECT_EQ(result_of(Op::kDiv, 7, -2), -4);
  EXPECT_EQ(result_of(Op::kMod, 7, -2), -1);
  EXPECT_EQ(result_of(Op::kDiv, 7, 0), 0);
  EXPECT_EQ(result_of(Op::kMod, 7, 0), 0);
  EXPECT_EQ(result_of(Op::kMod, kLowest, -1), 0);
}

TEST(Evaluate, ReportsOverflowOnlyWhereItIsEvaluated) {
  EXPECT_EQ(result_of(Op::kAdd, kLargest, 1), std::nullopt);
  EXPECT_EQ(result_of(Op::kSub, kLowest, 1), std::nullopt);
  EXPECT_EQ(result_of(Op::kDiv, kLowest, -1), std::nullopt);
  const plan::Expr overflow = binary(Op::kMul, constant(kLargest), constant(2));
  EXPECT_EQ(try_evaluate({Op::kSelect, 0, {constant(1), overflow, constant(5)}}, nullptr),
            std::nullopt);
  EXPECT_EQ(try_evaluate({Op::kSelect, 0, {constant(0), overflow, constant(5)}}, nullptr), 5);
  EXPECT_EQ(try_evaluate(binary(Op::kAnd, constant(0), overflow), nullptr), 0);
}

class Interpreter : public OnFourThreads {
 protected:
  enum : plan::Slot { kN = 1, kFirst, kSecond, kSlotCount };

  /// f(n) with one message, and two slots to spare.
  static Module with_steps(plan::Steps steps, std::vector<CpuKernel> kernels = {}) {
    const plan::Parameter n{"n", ParameterKind::kScalar, kInt64, kN};
    const plan::Message message{{"found ", " at ", "."}};
    return module_of({"f", {n}, {}, std::move(steps), {message}, kSlotCount}, std::move(kernels));
  }

  static plan::Step record(plan::Slot source) {
    return {plan::CallExtern{"record", {plan::ScalarArgument{source, kInt64}}}};
  }

  static plan::Step with_temporary(std::vector<plan::Expr> shape, plan::Steps body) {
    return {plan::Allocate{"buffer", kFirst, kInt64, std::move(shape), std::move(body)}};
  }

  Interpreter() {
    register_extern("record", [this](const Value* arguments, int) {
      recorded.push_back(arguments[0].as_int());
    });
  }
  ~Interpreter() override { remove_extern("record"); }

  std::vector<int64_t> recorded;
};

TEST_F(Interpreter, LoopsBranchesAndAssigns) {
  const plan::Step square{plan::Assign{kSecond, binary(Op::kMul, slot(kFirst), slot(kFirst))}};
  const plan::Step branch{plan::Branch{
      binary(Op::kMod, slot(kFirst), constant(2)), {square, record(kSecond)}, {record(kFirst)}}};
  with_steps({{plan::Loop{kFirst, constant(2), slot(kN), {branch}}}})(6);
  EXPECT_EQ(recorded, (std::vector<int64_t>{2, 9, 4, 25}));
}

TEST_F(Interpreter, FillsTheHolesOfAFailedRequirement) {
  const Module f = with_steps(
      {{plan::Require{binary(Op::kLt, slot(kN), constant(3)), 0, {slot(kN), constant(-1)}}}});
  EXPECT_NO_THROW(f(2));
  EXPECT_ERROR(f(3), ValueError, "f: found 3 at -1.");
}

TEST_F(Interpreter, RefusesASizeThatOverflows) {
  const Module f = with_steps({{plan::Assign{kFirst, binary(Op::kMul, slot(kN), slot(kN))}}});
  EXPECT_ERROR(f(int64_t{1} << 32), ValueError, "overflows 64 bits");
}

TEST_F(Interpreter, ReadsBackWhatAKernelComputed) {
  const CpuKernel count_down = [](const int64_t* frame, int64_t begin, int64_t end,
                                  KernelContext*) {
    EXPECT_EQ(frame[kFirst] % 64, 0);
    for (int64_t i = begin; i < end; ++i) array_in<int64_t>(frame, kFirst)[i] = frame[kN] - i;
    return kKernelSucceeded;
  };
  const plan::Steps body{launch(slot(kN)), {plan::ReadBack{kSecond, kFirst}}, record(kSecond)};
  with_steps({with_temporary({slot(kN)}, body)}, {count_down})(1000);
  EXPECT_EQ(recorded, std::vector<int64_t>{1000});
}

TEST_F(Interpreter, ReusesTheTemporariesOfAnEarlierCall) {
  const Module f = with_steps({with_temporary({slot(kN)}, {record(kFirst)})});
  f(100'000);
  const int64_t held = Arena::of_this_thread().held_bytes();
  f(10);
  f(100'000);
  EXPECT_EQ(recorded, std::vector<int64_t>(3, recorded[0]));
  EXPECT_EQ(Arena::of_this_thread().held_bytes(), held);
}

TEST_F(Interpreter, DoesNotKeepAHugeTemporary) {
  with_steps({with_temporary({slot(kN)}, {})})(Arena::kMaxCachedBytes / 4);
  EXPECT_LE(Arena::of_this_thread().held_bytes(), Arena::kMaxCachedBytes);
}

TEST_F(Interpreter, SurvivesATemporaryThatIsTooLarge) {
  const Module f = with_steps({with_temporary({slot(kN), slot(kN)}, {record(kN)})});
  EXPECT_ERROR(f(1 << 25), MemoryError,
               "f: cannot allocate 9007199254740992 bytes for the temporary buffer");
  EXPECT_ERROR(f(int64_t{1} << 32), MemoryError, "overflows 64 bits");
  f(2);
  EXPECT_EQ(recorded, std::vector<int64_t>{2});
}

TEST_F(Interpreter, SurvivesScratchSpaceThatIsTooLarge) {
  const CpuKernel fill = [](const int64_t* frame, int64_t, int64_t, KernelContext* context) {
    void* scratch = context->allocate(context, frame[kN]);
    if (scratch == nullptr) return kKernelOutOfMemory;
    std::fill_n(static_cast<char*>(scratch), frame[kN], 1);
    context->release(context, scratch);
    return kKernelSucceeded;
  };
  const Module f = with_steps({launch(constant(64))}, {fill});
  EXPECT_ERROR(f(int64_t{1} << 50), MemoryError,
               "1125899906842624 bytes for a kernel's scratch space");
  EXPECT_NO_THROW(f(4096));
}

TEST_F(Interpreter, ReportsTheLowestFailingIterationAndStops) {
  const CpuKernel check = [](const int64_t* frame, int64_t begin, int64_t end,
                             KernelContext* context) {
    if (end <= frame[kN]) return kKernelSucceeded;
    context->values[0] = 7;
    context->values[1] = std::max(begin, frame[kN]);
    return 0;
  };
  const Module f = with_steps({launch(constant(1000)), record(kN)}, {check});
  for (int first = 0; first < 1000; first += 7) {
    EXPECT_ERROR(f(first), ValueError, concat("f: found 7 at ", first, "."));
  }
  EXPECT_TRUE(recorded.empty());
}

TEST_F(Interpreter, RunsASmallLaunchInOnePiece) {
  const CpuKernel whole = [](const int64_t*, int64_t begin, int64_t end, KernelContext*) {
    EXPECT_EQ(end - begin, 100);
    return kKernelSucceeded;
  };
  const int64_t before = stats().at("kernels_launched");
  with_steps({{plan::Launch{0, constant(0), constant(100), constant(100)}}}, {whole})(0);
  EXPECT_EQ(stats().at("kernels_launched"), before + 1);
}

TEST_F(Interpreter, PassesArraysAndTextToAnExternFunction) {
  plan::Function function = Twice::function();
  const plan::ArrayArgument y{Twice::kY, kFloat32, {slot(Twice::kN)}, {}, true};
  function.steps = {{plan::CallExtern{"record", {y, std::string("5")}}}};
  const auto count_from = [](const Value* arguments, int count) {
    ASSERT_EQ(count, 2);
    const DLTensor& tensor = arguments[0].as_tensor();
    auto* data = static_cast<float*>(tensor.data);
    std::iota(data, data + tensor.shape[0], std::stof(arguments[1].as_string()));
  };
  EXPECT_THROW(register_extern("record", count_from), ValueError);
  register_extern("record", count_from, IfRegistered::kOverride);
  const NDArray output = array_of({0, 0});
  module_of(function)(array_of({0, 0}), output);
  EXPECT_EQ(values_of(output), (std::vector<float>{5, 6}));
}

TEST_F(Interpreter, KeepsItsFrameWhileAnExternFunctionCallsBack) {
  const NDArray y = array_of({0});
  register_extern("nested", [&](const Value*, int) { Twice::module()(array_of({4}), y); });
  const Module f = with_steps({{plan::CallExtern{"nested"}}, record(kN)});
  f(42);
  EXPECT_EQ(values_of(y), std::vector<float>{8});
  EXPECT_EQ(recorded, std::vector<int64_t>{42});
  EXPECT_TRUE(remove_extern("nested"));
  EXPECT_ERROR(f(42), ValueError, "'nested', which is not registered");
}

TEST(Modules, FindFunctionsByName) {
  plan::Function other = Twice::function();
  other.name = "other";
  const Module module = make_module({"llvm", {Twice::function(), other}, {}, {}, {Twice::kernel}});
  EXPECT_EQ(module.entry_name(), "twice");
  EXPECT_EQ(module.get_function("other").name(), "other");
  EXPECT_ERROR(module.get_function("f"), ValueError, "no function 'f' (valid: twice, other)");
  EXPECT_THROW(make_module({"llvm", {other, other}}), ValueError);
}

TEST(Modules, KeepTheirCodeAsLongAsAFunctionLives) {
  auto code = std::make_shared<int>();
  const std::weak_ptr<int> observer = code;
  std::optional<Function> function =
      make_module({"llvm", {Twice::function()}, {}, {}, {Twice::kernel}, std::move(code)}).entry();
  EXPECT_FALSE(observer.expired());
  function.reset();
  EXPECT_TRUE(observer.expired());
}

TEST(Modules, RefuseToRunCodeForAnotherMachine) {
  const Module module =
      make_module({"llvm", {Twice::function()}, {}, {}, {}, {}, {}, "it needs SVE"});
  EXPECT_ERROR(module(array_of({1}), array_of({1})), ValueError, "twice: it needs SVE");
}

}  // namespace
}  // namespace tulle::runtime
