#include "codegen/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "codegen/llvm/compile.h"
#include "ir/walk.h"
#include "tulle/driver/build.h"

namespace tulle::testing {
namespace {

/// The layout of an IEEE type.
struct Format {
  explicit Format(DataType type)
      : mantissa(type == kFloat64   ? 52
                 : type == kFloat32 ? 23
                 : type == kFloat16 ? 10
                                    : 7),
        bias((1 << (type.bits - mantissa - 2)) - 1) {}

  /// The exponent that `value` is stored with.
  int exponent(Number value) const { return std::max(std::ilogb(value), 1 - bias); }
  uint64_t infinity() const { return static_cast<uint64_t>(2 * bias + 1) << mantissa; }

  int mantissa;
  int bias;
};

Number decode(DataType type, uint64_t bits) {
  const Format format(type);
  const uint64_t sign = uint64_t{1} << (type.bits - 1);
  const uint64_t size = bits & (sign - 1);
  if (size > format.infinity()) return NAN;
  const uint64_t above_subnormal = std::max<uint64_t>(size >> format.mantissa, 1) - 1;
  const Number value =
      size == format.infinity()
          ? INFINITY
          : std::ldexp(static_cast<Number>(size - (above_subnormal << format.mantissa)),
                       static_cast<int>(above_subnormal) + 1 - format.bias - format.mantissa);
  return (bits & sign) != 0 ? -value : value;
}

uint64_t encode(DataType type, Number value) {
  const Format format(type);
  const uint64_t sign = std::signbit(value) ? uint64_t{1} << (type.bits - 1) : 0;
  // The NaN with the least payload is the easiest to lose.
  if (!std::isfinite(value)) return sign | format.infinity() | (std::isnan(value) ? 1 : 0);
  const int exponent = format.exponent(value);
  return sign + (static_cast<uint64_t>(exponent + format.bias - 1) << format.mantissa) +
         static_cast<uint64_t>(std::ldexp(std::abs(value), format.mantissa - exponent));
}

struct Context : runtime::KernelContext {
  static constexpr int64_t kMemoryLimit = 1 << 24;

  Context() : KernelContext{give, take_back, {}} {}

  static void* give(KernelContext* base, int64_t bytes) {
    auto& context = static_cast<Context&>(*base);
    context.requests.push_back(bytes);
    if (bytes > kMemoryLimit) return nullptr;
    return context.live.emplace_back(DataType::signed_int(8), (bytes / 64 + 1) * 64).data();
  }

  static void take_back(KernelContext* base, void* memory) {
    auto& context = static_cast<Context&>(*base);
    ASSERT_FALSE(context.live.empty());
    EXPECT_EQ(memory, context.live.back().data());
    context.live.pop_back();
  }

  std::vector<int64_t> requests;
  std::vector<Array> live;
};

}  // namespace

std::vector<DataType> integer_types() {
  std::vector<DataType> types = {kBool};
  for (const uint8_t bits : {8, 16, 32, 64}) {
    types.insert(types.end(), {DataType::signed_int(bits), DataType::unsigned_int(bits)});
  }
  return types;
}

std::vector<DataType> float_types() { return {kFloat16, kBFloat16, kFloat32, kFloat64}; }

std::vector<DataType> all_types() {
  std::vector<DataType> types = integer_types();
  for (const DataType type : float_types()) types.push_back(type);
  return types;
}

Number round_to(DataType type, Number value) {
  if (!std::isfinite(value)) return value;
  const Format format(type);
  const int unit = format.exponent(value) - format.mantissa;
  const Number rounded = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  return std::ilogb(rounded) > format.bias ? rounded * INFINITY : rounded;
}

bool same(Number a, Number b) { return a == b || (std::isnan(a) && std::isnan(b)); }

Array::Array(DataType type, size_t size, const std::string& name)
    : buffer_(std::make_shared<ir::Buffer>(name, type)), size_(size) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t bytes = size * type.bytes();
  const size_t usable = (bytes / page + 1) * page;
  void* start = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start, usable, PROT_READ | PROT_WRITE) != 0) {
    throw std::bad_alloc();
  }
  mapping_.reset(start, [total = usable + page](void* memory) { munmap(memory, total); });
  data_ = static_cast<char*>(start) + usable - bytes;
}

Array::Array(DataType type, const std::vector<Number>& values, const std::string& name)
    : Array(type, values.size(), name) {
  for (size_t i = 0; i < size_; ++i) set(i, values[i]);
}

Number Array::get(size_t position) const {
  const DataType type = buffer_->dtype;
  uint64_t bits = 0;
  std::memcpy(&bits, data_ + position * type.bytes(), type.bytes());
  if (type.is_float()) return decode(type, bits);
  const bool negative = type.is_signed() && (bits >> (type.bits - 1)) != 0;
  return static_cast<Number>(bits) - (negative ? std::ldexp(1.0L, type.bits) : 0);
}

void Array::set(size_t position, Number value) {
  const DataType type = buffer_->dtype;
  const uint64_t bits =
      type.is_float() ? encode(type, value) : static_cast<uint64_t>(static_cast<__int128>(value));
  std::memcpy(data_ + position * type.bytes(), &bits, type.bytes());
}

std::vector<Number> Array::values() const {
  std::vector<Number> result(size_);
  for (size_t i = 0; i < size_; ++i) result[i] = get(i);
  return result;
}

Expr Array::load(const Expr& offset, const Expr& mask) const {
  return ir::Load::make(buffer_, {offset}, mask);
}

Stmt Array::store(const Expr& offset, const Expr& value, const Expr& mask) const {
  return ir::Store::make(buffer_, {offset}, value, mask);
}

Expr ramp(const Expr& base, int lanes, int64_t stride) {
  return lanes == 1 ? base : ir::Ramp::make(base, index(stride), lanes);
}

Expr spread(const Expr& value, int lanes) {
  return lanes == 1 ? value : ir::Broadcast::make(value, lanes);
}

TestKernel::TestKernel(const Stmt& body, const std::vector<Array>& arrays,
                       const std::vector<Expr>& scalars, const Expr& iteration)
    : kernel{"test", iteration, body} {
  int32_t slot = 0;
  for (const Array& array : arrays) {
    kernel.arrays.push_back({array.buffer(), slot++, array.buffer()->dtype.bytes(), false});
    addresses_.push_back(reinterpret_cast<int64_t>(array.data()));
  }
  for (const Expr& scalar : scalars) kernel.scalars.push_back({scalar, slot++});
  ir::for_each_stmt(body, [this](const Stmt& stmt) {
    if (ir::as<ir::Assert>(stmt) != nullptr) {
      kernel.messages.emplace(stmt.get(), static_cast<int32_t>(kernel.messages.size()));
    }
  });
}

TestKernel& TestKernel::compile(const std::string& target) {
  program = codegen::compile_with_llvm({kernel}, make_target(target));
  return *this;
}

int32_t TestKernel::run(int64_t begin, int64_t end, const std::vector<int64_t>& scalars) {
  std::vector<int64_t> frame = addresses_;
  frame.insert(frame.end(), scalars.begin(), scalars.end());
  Context context;
  const int32_t status = program.kernels.at(0)(frame.data(), begin, end, &context);
  message_values.assign(std::begin(context.values), std::end(context.values));
  allocations = context.requests;
  unreleased = context.live.size();
  return status;
}

void OnEachCpu::SetUp() {
  const std::string reason = codegen::compile_with_llvm({}, make_target(GetParam())).cannot_run;
  if (!reason.empty()) GTEST_SKIP() << reason;
}

}  // namespace tulle::testing
