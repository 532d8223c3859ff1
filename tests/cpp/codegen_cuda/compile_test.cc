// Hand-built kernels, as text and through NVRTC. The Python tests run generated code.
#include "codegen/cuda/compile.h"

#include <future>

#include "ir/expect_error.h"
#include "ir/walk.h"
#include "runtime/cuda/library.h"
#include "tulle/base/error.h"
#include "tulle/driver/build.h"

namespace tulle {
namespace {

using ir::BinaryOp;
using ir::BufferRef;
using ir::Intrinsic;
using ir::Team;

constexpr DataType kFloat32 = DataType::floating(32);
constexpr DataType kInt32 = DataType::signed_int(32);

std::vector<DataType> all_types() {
  std::vector<DataType> types;
  for (const char* name : {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
                           "uint64", "float16", "bfloat16", "float32", "float64"}) {
    types.push_back(DataType::parse(name));
  }
  return types;
}

BufferRef array(const std::string& name, DataType type = kFloat32) {
  return std::make_shared<const ir::Buffer>(name, type);
}
Expr load(const BufferRef& buffer, const Expr& offset, const Expr& mask = {}) {
  return ir::Load::make(buffer, {offset}, mask);
}
Stmt store(const BufferRef& buffer, const Expr& offset, const Expr& value, const Expr& mask = {}) {
  return ir::Store::make(buffer, {offset}, value, mask);
}
Expr ramp(const Expr& base, int lanes = 4) { return ir::Ramp::make(base, 1, lanes); }
const Expr& thread() { return ir::thread_variable(0); }

ir::Kernel kernel_of(const Stmt& body, const std::vector<BufferRef>& arrays,
                     const std::vector<Expr>& scalars = {},
                     const std::vector<Expr>& block = {32, 4, 1}) {
  ir::Kernel kernel{"f", {}, ir::Launch::make(block, body)};
  int32_t slot = 1;
  for (const BufferRef& buffer : arrays) {
    kernel.arrays.push_back({buffer, slot++, buffer->dtype.bytes(), false});
  }
  for (const Expr& scalar : scalars) kernel.scalars.push_back({scalar, slot++});
  ir::for_each_stmt(body, [&](const Stmt& node) {
    if (ir::as<ir::Assert>(node) != nullptr) kernel.messages[node.get()] = 7;
  });
  return kernel;
}

int count(const std::string& text, const std::string& part) {
  int found = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

#define EXPECT_COUNT(text, part, expected) EXPECT_EQ(count(text, part), expected) << (text)

class CudaCodegen : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    const auto& nvrtc = runtime::cuda::Library::get(runtime::cuda::Library::Kind::kNvrtc);
    if (!nvrtc.found()) GTEST_SKIP() << nvrtc.problem();
  }

  struct Compiled {
    runtime::CudaCode code;
    std::string cu;
  };

  static Compiled compile(const std::vector<ir::Kernel>& kernels) {
    const runtime::Program program =
        codegen::compile_for_cuda(kernels, make_target(concat("cuda -arch=sm_", GetParam())));
    return {program.cuda.value_or(runtime::CudaCode()), program.source("cu")};
  }
  static Compiled compile(const ir::Kernel& kernel) { return compile(std::vector{kernel}); }

  const BufferRef x_ = array("x");
  const BufferRef y_ = array("y");
  const Expr n_ = var("n");
  const Expr i_ = var("i");
};

INSTANTIATE_TEST_SUITE_P(Arch, CudaCodegen, ::testing::Values(80, 90));

TEST_P(CudaCodegen, KernelsFollowTheCallingConvention) {
  const Expr factor = var("factor", kFloat32);
  const Stmt body =
      ir::For::make(i_, 0, n_, LoopKind::kBlockY, store(y_, i_, load(x_, i_) * factor + 1));
  const ir::Kernel kernel = kernel_of(body, {x_, y_}, {n_, factor});
  const auto [code, cu] = compile({kernel, kernel});
  EXPECT_EQ(code.arch, GetParam());
  EXPECT_FALSE(code.cubin.empty());
  ASSERT_EQ(code.kernels.size(), 2U);
  EXPECT_NE(code.kernels[0].name, code.kernels[1].name);
  EXPECT_EQ(code.kernels[1].slots, (std::vector<int32_t>{1, 2, 3, 4}));
  EXPECT_FALSE(code.kernels[1].checks);
  EXPECT_COUNT(code.ptx, concat(".entry ", code.kernels[1].name, "("), 1);
  EXPECT_COUNT(cu, "__launch_bounds__(128, 1)", 2);
  EXPECT_COUNT(cu, "+= gridDim.y", 2);
  EXPECT_COUNT(code.ptx, "ld.global.nc.f32", 2);
  EXPECT_COUNT(code.ptx, "fma.rn.f32", 2);
}

TEST_P(CudaCodegen, EveryOperationCompilesForEveryType) {
  std::vector<ir::Kernel> kernels;
  for (const DataType type : all_types()) {
    const BufferRef in = array("in", type);
    const Expr a = load(in, thread());
    const Expr b = load(in, thread() + 32);
    std::vector<Expr> values = {ir::Call::make(Intrinsic::kExchange, {a, 4}), min_value(type),
                                max_value(type)};
    for (int code = 0; code <= static_cast<int>(BinaryOp::kLe); ++code) {
      const auto op = static_cast<BinaryOp>(code);
      const bool integral =
          op == BinaryOp::kMod || (op >= BinaryOp::kAnd && op <= BinaryOp::kShiftRight);
      if (!integral || !type.is_float()) values.push_back(ir::Binary::make(op, a, b));
    }
    for (const Intrinsic any : {Intrinsic::kAbs, Intrinsic::kNegate, Intrinsic::kRound,
                                type.is_float() ? Intrinsic::kErf : Intrinsic::kPopcount}) {
      values.push_back(ir::Call::make(any, {a}));
    }
    for (const DataType to : all_types()) values.push_back(ir::Cast::make(to, a));

    std::vector<BufferRef> arrays = {in};
    std::vector<Stmt> stores;
    for (const Expr& value : values) {
      arrays.push_back(array("out", value.type()));
      stores.push_back(store(arrays.back(), thread(), value));
    }
    kernels.push_back(kernel_of(ir::Sequence::make(stores), arrays));
  }
  EXPECT_COUNT(compile(kernels).code.ptx, ".entry ", 13);
}

TEST_P(CudaCodegen, AConstantIsRoundedOnceToItsType) {
  const auto text_of = [](DataType type, double value) {
    const BufferRef out = array("out", type);
    return compile(kernel_of(store(out, 0, ir::Constant::make_real(type, value)), {out})).cu;
  };
  EXPECT_COUNT(text_of(kFloat32, 0.1), "0x1.99999ap-4f", 1);
  // As a float32, this would be a tie, and go down.
  EXPECT_COUNT(text_of(DataType::floating(16), 1 + 0x1p-11 + 0x1p-40), "0x1.004p+0f", 1);
  EXPECT_COUNT(text_of(DataType::floating(16), -65520), "(-__uint_as_float(0x7f800000u))", 1);
}

TEST_P(CudaCodegen, AlignedVectorsMoveInOnePiece) {
  const Expr start = var("start");
  const Stmt copy = store(y_, ramp(start), load(x_, ramp(start)));
  const auto copy_from = [&](const Expr& first) {
    const Stmt body =
        ir::For::make(i_, 0, 99, LoopKind::kBlockX, ir::Let::make(start, first, copy));
    return compile(kernel_of(body, {x_, y_}, {n_}));
  };
  const auto [code, cu] = copy_from(i_ * n_ + thread() * 4);
  EXPECT_COUNT(code.ptx, "ld.global.nc.v4", 1);
  EXPECT_COUNT(code.ptx, "st.global.v2.u64", 1);
  EXPECT_COUNT(cu, "& 15)", 2);
  EXPECT_COUNT(cu, "& 3)", 1);
  EXPECT_COUNT(copy_from(thread() * 4 + 2).code.ptx, "ld.global.nc.v2", 2);
  EXPECT_COUNT(copy_from(i_ + thread() * 4).cu, "tulle_pack", 0);
}

TEST_P(CudaCodegen, ATailOfWholeVectorsIsWideToo) {
  const auto copy = [&](const Expr& left) {
    const Expr numbers = ir::Ramp::make(constant(kInt32, 0), constant(kInt32, 1), 4);
    const Expr mask =
        ir::Binary::make(BinaryOp::kLt, numbers, ir::Broadcast::make(cast(kInt32, left), 4));
    const Expr offsets = ramp(thread() * 4);
    const Stmt body = ir::If::make(left > 0, store(y_, offsets, load(x_, offsets, mask), mask));
    return compile(kernel_of(body, {x_, y_}, {n_})).code.ptx;
  };
  EXPECT_COUNT(copy(min(n_ - thread() * 4, 4)), "ld.global.nc.v4", 1);
  EXPECT_COUNT(copy(min(n_ - thread(), 4)), ".v4", 0);
}

TEST_P(CudaCodegen, SharedArraysAreAlignedAndApart) {
  const BufferRef first = array("first");
  const BufferRef second = array("second");
  const auto staged = [&](const BufferRef& tile, int64_t extent) {
    return ir::Allocate::make(
        tile, {extent},
        ir::Sequence::make({store(tile, thread(), load(x_, thread())),
                            ir::Barrier::make(Team::kBlock),
                            store(y_, ramp(thread()), load(tile, ramp(thread() * 4)))}),
        Team::kBlock);
  };
  const auto with = [&](int64_t extent) {
    return compile(
        kernel_of(ir::Sequence::make({staged(first, 129), staged(second, extent)}), {x_, y_}));
  };
  const auto [code, cu] = with(128);
  EXPECT_EQ(code.kernels[0].shared_bytes, 528 + 512);
  EXPECT_COUNT(cu, "tulle_shared + 528", 1);
  EXPECT_COUNT(code.ptx, "ld.shared.v4", 2);
  EXPECT_ERROR(with(60000), ScheduleError,
               "240528 bytes of shared memory (first: 528, second: 240000)");
}

TEST_P(CudaCodegen, ALocalArrayLivesInRegisters) {
  const BufferRef sums = array("sums");
  const BufferRef offsets = array("offsets", kInt32);
  const Stmt add = store(sums, ramp(0),
                         ir::Binary::make(BinaryOp::kAdd, load(sums, ramp(0)), load(x_, ramp(i_))));
  const Stmt body =
      ir::Sequence::make({store(sums, ramp(0), ir::Broadcast::make(constant(kFloat32, 0), 4)),
                          ir::For::make(i_, to_index(load(offsets, 0)), to_index(load(offsets, 1)),
                                        LoopKind::kSerial, add),
                          store(y_, ramp(0), load(sums, ramp(0)))});
  const auto with = [&](int64_t extent) {
    return compile(kernel_of(ir::Allocate::make(sums, {extent}, body), {offsets, x_, y_}));
  };
  const auto [code, cu] = with(4);
  EXPECT_COUNT(code.ptx, ".local", 0);
  EXPECT_COUNT(cu, "for (long long", 0);
  EXPECT_ERROR(with(INT64_MAX), ScheduleError, "with sums, each thread needs");
}

TEST_P(CudaCodegen, ALaneGroupNamesOnlyItsOwnLanes) {
  const Expr any = var("any", DataType::boolean());
  const Stmt body = ir::Let::make(
      any, ir::Call::make(Intrinsic::kAnyInLanes, {load(x_, thread()) > 0}),
      ir::Sequence::make({ir::Barrier::make(Team::kLanes), store(y_, 0, cast(kFloat32, any))}));
  EXPECT_COUNT(compile(kernel_of(body, {x_, y_}, {}, {8, 3, 1})).cu, "255u << ", 1);
  EXPECT_COUNT(compile(kernel_of(body, {x_, y_})).cu, "(0xffffffffu", 2);
}

TEST_P(CudaCodegen, ACheckReportsItsMessageAndValues) {
  const BufferRef columns = array("columns", kInt32);
  const Expr column = to_index(load(columns, thread()));
  const Stmt check = ir::Assert::make(column, 0, n_ - 1, {"at ", thread(), " is ", column});
  const auto [code, cu] = compile(kernel_of(check, {columns}, {n_}));
  EXPECT_TRUE(code.kernels[0].checks);
  EXPECT_COUNT(cu, "failure[1] = 7;", 1);
  EXPECT_COUNT(cu, "failure[3] = ", 1);
  EXPECT_COUNT(code.ptx, "atom.global.exch.b64", 1);
}

TEST_P(CudaCodegen, AnyNameIsOnlyText) {
  std::vector<BufferRef> arrays;
  std::vector<Stmt> stores;
  for (const char* name : {"int", "threadIdx", "call", "", "9", "t0", "x", "x", "__syncthreads",
                           "caf\xc3\xa9", "*/\n#error \\"}) {
    arrays.push_back(array(name));
    const Expr variable = var(name);
    stores.push_back(ir::Let::make(variable, thread() + 1,
                                   store(arrays.back(), variable, constant(kFloat32, 1))));
  }
  EXPECT_COUNT(compile(kernel_of(ir::Sequence::make(stores), arrays)).code.ptx, "st.global", 11);
}

TEST_P(CudaCodegen, ThreadsCompileAtOnce) {
  const ir::Kernel kernel = kernel_of(store(y_, thread(), load(x_, thread())), {x_, y_});
  const auto ptx = [&] { return compile(kernel).code.ptx; };
  std::future<std::string> first = std::async(std::launch::async, ptx);
  std::future<std::string> second = std::async(std::launch::async, ptx);
  EXPECT_EQ(first.get(), second.get());
}

TEST(CudaSource, AModuleWithoutKernelsHasOnlyItsText) {
  // No NVRTC could compile for this one.
  Target target = make_target("cuda -arch=sm_90");
  target.arch = 10;
  const runtime::Program program = codegen::compile_for_cuda({}, target);
  EXPECT_EQ(program.source("ptx"), "");
  EXPECT_ERROR(program.source("ll"), ValueError, "no source format 'll' (valid: cu, ptx)");
}

}  // namespace
}  // namespace tulle
