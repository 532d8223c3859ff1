// The C API, on hand-built modules. tests/python/test_c_api.py uses it on exported ones.
#include "tulle/c_api.h"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "runtime/c_api/module.h"
#include "runtime/plans.h"
#include "tulle/runtime/registry.h"
#include "tulle/runtime/tensor_view.h"

// A sanitizer needs its own operator new.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS
static thread_local int64_t allocations = 0;

[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(std::max<size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

namespace tulle::runtime {
namespace {

using Handle = std::unique_ptr<TulleFunction, decltype(&tulle_function_free)>;

/// The module's handle is freed at once, which its functions must survive.
Handle entry_of(const Module& module) {
  auto* handle = new TulleModule{module};
  TulleFunction* function = nullptr;
  EXPECT_EQ(tulle_module_get_function(handle, module.entry_name().c_str(), &function), TULLE_OK);
  tulle_module_free(handle);
  return {function, tulle_function_free};
}

::testing::AssertionResult fails(int status, TulleStatus expected, const std::string& words) {
  const std::string message = tulle_last_error();
  return ::testing::AssertionResult(status == expected && message.find(words) != message.npos)
         << "status " << status << ": " << message;
}

#define EXPECT_FAILS(call, status, words) EXPECT_TRUE(fails(call, status, words))

DLTensor scalar(const void* data, DataType dtype) {
  return {const_cast<void*>(data), {kDLCPU, 0}, 0, to_dl_type(dtype)};
}

/// store(value, y[1]) stores the slot of a scalar of `dtype` in y.
Module store(DataType dtype) {
  const CpuKernel kernel = [](const int64_t* frame, int64_t, int64_t, KernelContext*) {
    *array_in<int64_t>(frame, 2) = frame[1];
    return kKernelSucceeded;
  };
  return module_of({"store",
                    {{"value", ParameterKind::kScalar, dtype, 1},
                     {"y", ParameterKind::kOutput, kInt64, 2, {{constant(1), "1"}}}},
                    {},
                    {launch(constant(1))},
                    {},
                    4},
                   {kernel});
}

class CApi : public OnFourThreads {
 protected:
  int call() { return tulle_function_call(twice.get(), args.data(), 2, nullptr); }

  int call_store(DataType parameter, DLTensor value) {
    const TensorView output(&stored, {1});
    const DLTensor both[] = {value, output.tensor()};
    return tulle_function_call(entry_of(store(parameter)).get(), both, 2, nullptr);
  }

  Handle twice = entry_of(Twice::module());
  NDArray x = array_of({1, 2, 3});
  NDArray y = array_of({0, 0, 0});
  std::array<DLTensor, 2> args{x.tensor(), y.tensor()};
  int64_t stored = 0;
};

TEST_F(CApi, CallsAFunctionWhoseModuleIsFreed) {
  ASSERT_EQ(call(), TULLE_OK);
  EXPECT_EQ(values_of(y), (std::vector<float>{2, 4, 6}));
}

TEST_F(CApi, ListsFunctions) {
  TulleModule module{Twice::module()};
  int count = 0;
  const char* text = nullptr;
  ASSERT_EQ(tulle_module_function_count(&module, &count), TULLE_OK);
  EXPECT_EQ(count, 1);
  ASSERT_EQ(tulle_module_function_name(&module, 0, &text), TULLE_OK);
  EXPECT_STREQ(text, "twice");
  ASSERT_EQ(tulle_module_target(&module, &text), TULLE_OK);
  EXPECT_STREQ(text, "llvm");
  for (const int index : {-1, 1}) {
    EXPECT_FAILS(tulle_module_function_name(&module, index, &text), TULLE_ERROR_VALUE,
                 concat("there is no function ", index, " (valid: 0..0)"));
  }
  TulleFunction* function = twice.get();
  EXPECT_FAILS(tulle_module_get_function(&module, "thrice", &function), TULLE_ERROR_NOT_FOUND,
               "no function 'thrice' (valid: twice)");
  EXPECT_EQ(function, nullptr);
}

TEST_F(CApi, DescribesParameters) {
  const Handle function = entry_of(store(DataType::index()));
  int count = 0;
  const TulleParameter* found = nullptr;
  ASSERT_EQ(tulle_function_parameter_count(function.get(), &count), TULLE_OK);
  EXPECT_EQ(count, 2);
  ASSERT_EQ(tulle_function_parameter(function.get(), 0, &found), TULLE_OK);
  EXPECT_STREQ(found->name, "value");
  EXPECT_EQ(found->kind, TULLE_PARAMETER_SCALAR);
  EXPECT_EQ(dl_type_name(found->dtype), "int64");
  EXPECT_EQ(found->ndim, 0);
  ASSERT_EQ(tulle_function_parameter(function.get(), 1, &found), TULLE_OK);
  EXPECT_EQ(found->kind, TULLE_PARAMETER_OUTPUT);
  EXPECT_EQ(found->shape[0], 1);
  ASSERT_EQ(tulle_function_parameter(twice.get(), 0, &found), TULLE_OK);
  EXPECT_EQ(found->kind, TULLE_PARAMETER_INPUT);
  EXPECT_EQ(found->shape[0], -1);
  EXPECT_STREQ(found->shape_text[0], "n");
  EXPECT_FAILS(tulle_function_parameter(twice.get(), 2, &found), TULLE_ERROR_VALUE,
               "there is no parameter 2 (valid: 0..1)");
}

TEST_F(CApi, GivesOutputShapesWithoutData) {
  int64_t length = 0;
  const auto ask = [&](int count, int output, int64_t* shape, int capacity) {
    return tulle_function_output_shape(twice.get(), args.data(), count, output, shape, capacity);
  };
  args[0].data = nullptr;
  ASSERT_EQ(ask(1, 0, &length, 1), TULLE_OK);
  EXPECT_EQ(length, 3);
  EXPECT_FAILS(ask(2, 0, &length, 1), TULLE_ERROR_TYPE, "takes 1 input (x), but got 2");
  EXPECT_FAILS(ask(1, 1, &length, 1), TULLE_ERROR_VALUE, "there is no output 1");
  EXPECT_FAILS(ask(1, 0, &length, 0), TULLE_ERROR_VALUE, "has rank 1, but capacity is 0");
  EXPECT_FAILS(ask(1, 0, nullptr, 1), TULLE_ERROR_VALUE, "shape is null");
  args[0].shape = nullptr;
  EXPECT_FAILS(ask(1, 0, &length, 1), TULLE_ERROR_VALUE, "(x) has a null shape pointer");
}

TEST_F(CApi, RefusesNullPointers) {
  TulleModule module{Twice::module()};
  TulleModule* loaded = &module;
  TulleFunction* function = nullptr;
  const TulleParameter* parameter = nullptr;
  const char* text = nullptr;
  int count = 0;
  const auto is_null = [](int status, const std::string& name) {
    EXPECT_FAILS(status, TULLE_ERROR_VALUE, name + " is null");
  };
  is_null(tulle_module_load(nullptr, &loaded), "tulle_module_load: path");
  EXPECT_EQ(loaded, nullptr);
  is_null(tulle_module_load("a.so", nullptr), "out");
  is_null(tulle_module_function_count(nullptr, &count), "module");
  is_null(tulle_module_function_count(&module, nullptr), "out");
  is_null(tulle_module_function_name(nullptr, 0, &text), "module");
  is_null(tulle_module_function_name(&module, 0, nullptr), "out");
  is_null(tulle_module_target(nullptr, &text), "module");
  is_null(tulle_module_target(&module, nullptr), "out");
  is_null(tulle_module_get_function(nullptr, "twice", &function), "module");
  is_null(tulle_module_get_function(&module, nullptr, &function), "name");
  is_null(tulle_module_get_function(&module, "twice", nullptr), "out");
  is_null(tulle_function_parameter_count(nullptr, &count), "function");
  is_null(tulle_function_parameter_count(twice.get(), nullptr), "out");
  is_null(tulle_function_parameter(nullptr, 0, &parameter), "function");
  is_null(tulle_function_parameter(twice.get(), 0, nullptr), "out");
  is_null(tulle_function_output_shape(nullptr, args.data(), 1, 0, nullptr, 0), "function");
  is_null(tulle_function_output_shape(twice.get(), nullptr, 1, 0, nullptr, 0), "inputs");
  is_null(tulle_function_call(nullptr, args.data(), 2, nullptr), "function");
  is_null(tulle_function_call(twice.get(), nullptr, 2, nullptr), "arguments");
  is_null(tulle_get_num_threads(nullptr), "out");
  tulle_function_free(nullptr);
  tulle_module_free(nullptr);
}

TEST_F(CApi, RefusesMalformedTensors) {
  const auto call_with = [&](const auto& spoil) {
    args[0] = x.tensor();
    spoil(args[0]);
    return call();
  };
  int64_t negative = -3;
  int64_t huge = INT64_MAX;
  EXPECT_FAILS(call_with([](DLTensor& t) { t = {}; }), TULLE_ERROR_TYPE, "(x) must have dtype");
  EXPECT_FAILS(call_with([](DLTensor& t) { t.dtype.lanes = 0; }), TULLE_ERROR_TYPE, "lanes=0");
  EXPECT_FAILS(call_with([](DLTensor& t) { t.ndim = -1; }), TULLE_ERROR_VALUE, "has rank -1");
  EXPECT_FAILS(call_with([](DLTensor& t) { t.data = nullptr; }), TULLE_ERROR_VALUE, "null data");
  EXPECT_FAILS(call_with([](DLTensor& t) { t.shape = nullptr; }), TULLE_ERROR_VALUE, "null shape");
  EXPECT_FAILS(call_with([](DLTensor& t) { t.byte_offset = 1; }), TULLE_ERROR_VALUE, "aligned");
  EXPECT_FAILS(call_with([&](DLTensor& t) { t.shape = &negative; }), TULLE_ERROR_VALUE, "(-3,)");
  EXPECT_FAILS(call_with([&](DLTensor& t) { t.strides = &huge; }), TULLE_ERROR_VALUE, "no array");
  EXPECT_FAILS(call_with([](DLTensor& t) { t.device = {kDLCUDA, -7}; }), TULLE_ERROR_VALUE,
               "must be on cpu(0)");
  for (const int count : {-1, 0, 1000000}) {
    EXPECT_FAILS(tulle_function_call(twice.get(), args.data(), count, nullptr), TULLE_ERROR_TYPE,
                 concat("twice: takes 2 arguments (x, y), but got ", count));
  }
  EXPECT_EQ(values_of(y), (std::vector<float>{0, 0, 0}));
}

TEST_F(CApi, ReadsScalarsOfEveryType) {
  const auto integer = [&](auto value) {
    EXPECT_EQ(call_store(kInt64, scalar(&value, data_type_of<decltype(value)>())), TULLE_OK);
    EXPECT_EQ(stored, static_cast<int64_t>(value));
  };
  integer(true), integer(int8_t{-2}), integer(uint8_t{200}), integer(int16_t{-300});
  integer(uint16_t{60000}), integer(-70000), integer(4000000000u), integer(INT64_MIN);

  const auto real = [&](auto value, DataType dtype) {
    EXPECT_EQ(call_store(DataType::floating(64), scalar(&value, dtype)), TULLE_OK);
    double number = 0;
    std::memcpy(&number, &stored, sizeof number);
    return number;
  };
  const DataType half = DataType::floating(16);
  EXPECT_EQ(real(0.1, DataType::floating(64)), 0.1);
  EXPECT_EQ(real(0.1f, kFloat32), 0.1f);
  EXPECT_EQ(real(uint16_t{0xc100}, half), -2.5);
  EXPECT_EQ(real(uint16_t{0x0003}, half), 0x3p-24);
  EXPECT_EQ(real(uint16_t{0xfc00}, half), -INFINITY);
  EXPECT_TRUE(std::isnan(real(uint16_t{0x7e00}, half)));
  EXPECT_EQ(real(uint16_t{0x4049}, DataType::bfloat16()), 3.140625);
}

TEST_F(CApi, RefusesBadScalars) {
  const int64_t big = 300;
  DLTensor value = scalar(&big, kInt64);
  EXPECT_FAILS(call_store(DataType::signed_int(8), value), TULLE_ERROR_VALUE, "does not fit int8");
  EXPECT_FAILS(call_store(kInt64, scalar(&big, kFloat32)), TULLE_ERROR_TYPE, "of dtype int64");
  EXPECT_FAILS(call_store(kInt64, scalar(nullptr, kInt64)), TULLE_ERROR_VALUE, "null data");
  EXPECT_FAILS(call_store(kInt64, x.tensor()), TULLE_ERROR_TYPE, "(value) is a scalar and must");
  value.device = {kDLCUDA, 0};
  EXPECT_FAILS(call_store(kInt64, value), TULLE_ERROR_VALUE, "must be in host memory");
  value.dtype.code = kDLComplex;
  EXPECT_FAILS(call_store(kInt64, value), TULLE_ERROR_TYPE, "has dtype complex64");
}

TEST_F(CApi, TurnsEveryExceptionIntoAStatus) {
  const Handle function = entry_of(module_of({"f", {}, {}, {{plan::CallExtern{"thrower"}}}}));
  const auto throwing = [&](auto thrown) {
    register_extern("thrower", [=](const Value*, int) { throw thrown; }, IfRegistered::kOverride);
    return tulle_function_call(function.get(), nullptr, 0, nullptr);
  };
  EXPECT_FAILS(throwing(OSError("no disk")), TULLE_ERROR_OS, "no disk");
  EXPECT_FAILS(throwing(MemoryError("too big")), TULLE_ERROR_MEMORY, "too big");
  EXPECT_FAILS(throwing(std::bad_alloc()), TULLE_ERROR_MEMORY, "out of memory");
  EXPECT_FAILS(throwing(std::logic_error("bug")), TULLE_ERROR_OTHER, "bug");
  EXPECT_FAILS(throwing(42), TULLE_ERROR_OTHER, "no exception");
  remove_extern("thrower");
}

TEST_F(CApi, SetsTheNumberOfThreads) {
  int count = 0;
  ASSERT_EQ(tulle_set_num_threads(3), TULLE_OK);
  EXPECT_FAILS(tulle_set_num_threads(0), TULLE_ERROR_VALUE, "but is 0");
  ASSERT_EQ(tulle_get_num_threads(&count), TULLE_OK);
  EXPECT_EQ(count, 3);
}

TEST_F(CApi, ThreadsShareAFunctionAndKeepTheirOwnErrors) {
  const auto work = [&](int number) {
    EXPECT_STREQ(tulle_last_error(), "");
    const std::vector<float> input(100 + number, static_cast<float>(number));
    std::vector<float> output(input.size());
    const TensorView<1> views[] = {view(input), view(output)};
    const DLTensor own[] = {views[0].tensor(), views[1].tensor()};
    for (int round = 0; round < 200; ++round) {
      const int status = tulle_function_call(twice.get(), own, -number, nullptr);
      output.back() = -1;
      ASSERT_EQ(tulle_function_call(twice.get(), own, 2, nullptr), TULLE_OK);
      ASSERT_EQ(output, std::vector<float>(input.size(), 2.0f * number));
      ASSERT_TRUE(fails(status, TULLE_ERROR_TYPE, concat("but got ", -number)));
    }
  };
  std::vector<std::thread> threads;
  for (int number = 1; number <= 8; ++number) threads.emplace_back(work, number);
  for (std::thread& thread : threads) thread.join();
}

#ifdef COUNTS_ALLOCATIONS
TEST_F(CApi, AWarmCallAllocatesNothing) {
  ASSERT_EQ(call(), TULLE_OK);
  const int64_t before = allocations;
  EXPECT_GT(before, 0);
  EXPECT_EQ(call(), TULLE_OK);
  EXPECT_EQ(allocations, before);
}
#endif

}  // namespace
}  // namespace tulle::runtime
