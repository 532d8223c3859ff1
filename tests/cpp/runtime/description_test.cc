#include "runtime/module/description.h"

#include <cstring>
#include <random>

#include "runtime/module/checksum.h"
#include "runtime/plans.h"
#include "runtime/stored_descriptions.h"

namespace tulle::runtime {
namespace {

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (size_t i = 0; i < digits.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(std::string(digits.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

/// From an aligned copy of exactly that size, so that a sanitizer sees a read past the end.
Program read(const std::string& bytes) {
  constexpr std::align_val_t kAlignment{kConstantAlignment};
  const std::shared_ptr<void> copy(operator new(bytes.size(), kAlignment),
                                   [](void* memory) { operator delete(memory, kAlignment); });
  std::memcpy(copy.get(), bytes.data(), bytes.size());
  return read_description({static_cast<const char*>(copy.get()), bytes.size()}, copy);
}

std::string write(const Program& program) {
  std::string bytes;
  write_description(program, bytes);
  return bytes;
}

TEST(Checksum, MatchesTheReferenceImplementation) {
  EXPECT_EQ(checksum(""), 0xef46db3751d8e999);
  EXPECT_EQ(checksum("abc"), 0x44bc2cf5ad770999U);
  EXPECT_EQ(checksum("Nobody inspects the spammish repetition"), 0xfbcea83c8a378bf1);
}

TEST(Description, VersionOneOfACpuModuleStillRuns) {
  Program program = read(from_hex(kCpuDescription1));
  EXPECT_EQ(program.cpu.triple, "x86_64-linux-gnu");
  EXPECT_EQ(program.cpu.features, std::vector<std::string>{"sse2"});
  EXPECT_EQ(program.cpu.symbols, std::vector<std::string>{"kernel"});
  EXPECT_EQ(program.cpu.object, "object");
  program.kernels = {Twice::kernel};
  const Module module = make_module(std::move(program));
  const NDArray y = array_of({0, 0, 0});
  module(y);
  EXPECT_EQ(values_of(y), (std::vector<float>{2, 4, 6}));
  EXPECT_ERROR(module(array_of({0})), ValueError, "argument 1 (y) must have length n = 3");
}

TEST(Description, VersionOneOfAGpuModuleKeepsItsMeaning) {
  const Program program = read(from_hex(kGpuDescription1));
  const CudaCode code = program.cuda.value_or(CudaCode{});
  EXPECT_EQ(concat(code.arch, code.cubin, code.ptx), "90cubinptx");
  EXPECT_EQ(code.kernels.at(0).shared_bytes, 128);

  const plan::Steps& steps = program.functions.at(0).steps;
  EXPECT_EQ(std::get<plan::Assign>(steps.at(0).action).value.op, Op::kSelect);
  EXPECT_EQ(std::get<plan::Require>(steps.at(1).action).condition.op, Op::kLe);
  const auto& allocate = std::get<plan::Allocate>(steps.at(2).action);
  EXPECT_EQ(allocate.dtype, DataType::bfloat16());
  const auto& loop = std::get<plan::Loop>(allocate.body.at(0).action);
  EXPECT_EQ(loop.end.value, 7);
  const auto& branch = std::get<plan::Branch>(loop.body.at(0).action);
  EXPECT_EQ(std::get<plan::ReadBack>(branch.then_steps.at(0).action).array, 3);
  EXPECT_EQ(std::get<plan::LaunchGrid>(branch.else_steps.at(0).action).block[0].value, 4);
  const auto& call = std::get<plan::CallExtern>(steps.at(3).action);
  EXPECT_TRUE(std::get<plan::ArrayArgument>(call.arguments.at(0)).writable);
  EXPECT_EQ(std::get<plan::ScalarArgument>(call.arguments.at(1)).dtype, DataType::index());
  EXPECT_EQ(std::get<std::string>(call.arguments.at(2)), "word");
}

TEST(Description, IsWrittenAsItWasRead) {
  for (const std::string_view stored : {kCpuDescription1, kGpuDescription1}) {
    EXPECT_EQ(write(read(from_hex(stored))), from_hex(stored));
  }
}

TEST(Description, EveryOtherLengthIsAnError) {
  for (const std::string_view stored : {kCpuDescription1, kGpuDescription1}) {
    const std::string bytes = from_hex(stored);
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_ERROR(read(bytes.substr(0, size)), ValueError, "runs past its end") << size;
    }
    EXPECT_ERROR(read(bytes + "x"), ValueError, "bytes after its end");
  }
}

TEST(Description, ChangedBytesGiveAModuleOrAnError) {
  std::mt19937 random(1);
  for (const std::string_view stored : {kCpuDescription1, kGpuDescription1}) {
    const std::string original = from_hex(stored);
    int refused = 0;
    for (int trial = 0; trial < 3000; ++trial) {
      std::string bytes = original;
      for (int i = 0; i <= trial % 3; ++i) {
        bytes[random() % bytes.size()] = static_cast<char>(random());
      }
      try {
        make_module(read(bytes));
      } catch (const ValueError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 1000);
  }
}

TEST(Description, RefusesNumbersThatLeadNowhere) {
  const auto store = [](const plan::Step& step) {
    Program program = read(from_hex(kCpuDescription1));
    program.functions[0].steps = {step};
    write(program);
  };
  EXPECT_ERROR(store(launch(slot(Twice::kSlotCount))), ValueError, "a slot outside the frame");
  EXPECT_ERROR(store(launch(slot(-1))), ValueError, "a slot outside the frame");
  EXPECT_ERROR(store(launch(constant(1), 1)), ValueError, "an unknown CPU kernel");
  EXPECT_ERROR(store({plan::LaunchGrid{}}), ValueError, "without GPU code");
  EXPECT_ERROR(store({plan::Require{}}), ValueError, "an unknown message");
  EXPECT_ERROR(store({plan::Assign{}}), ValueError, "a write to the thread count");
}

TEST(Description, BoundsTheDepthOfExpressions) {
  std::string bytes = from_hex(kCpuDescription1);
  const std::string launch_of_kernel_0("\1\0\0\0\6\0\0\0\0", 9);
  bytes.resize(bytes.rfind(launch_of_kernel_0) + launch_of_kernel_0.size());
  bytes.append(1 << 20, static_cast<char>(Op::kAdd));
  EXPECT_ERROR(read(bytes), ValueError, "nested too deeply");
}

TEST(CpuFeatures, AnUnknownOneCountsAsMissing) {
  Program program;
#if defined(__x86_64__)
  program.cpu.triple = "x86_64-linux-gnu";
#else
  program.cpu.triple = "aarch64-linux-gnu";
#endif
  EXPECT_EQ(why_cannot_run(program), "");
  program.cpu.features = {"warp9"};
  EXPECT_NE(why_cannot_run(program).find("lacks warp9 (unknown"), std::string::npos);
}

}  // namespace
}  // namespace tulle::runtime
