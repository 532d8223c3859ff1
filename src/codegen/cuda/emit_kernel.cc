// A kernel's signature, its opening lines and its variants.
#include <dmlc/logging.h>

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/cuda/emitter.h"

namespace tulle::codegen::cuda {
namespace {

using ir::as;

const ir::Launch& launch_of(const ir::Kernel& kernel) {
  const auto* launch = as<ir::Launch>(kernel.body);
  CHECK(launch != nullptr && launch->block().size() == 3) << kernel.name << " is no launch";
  return *launch;
}

template <typename Node>
bool contains(const Stmt& stmt) {
  return ir::any_stmt(stmt, [](const Stmt& node) { return as<Node>(node) != nullptr; });
}

bool calls(const Stmt& stmt, ir::Intrinsic intrinsic) {
  bool found = false;
  ir::for_each_expr(stmt, [&](const Expr& node) {
    const auto* call = as<ir::Call>(node);
    found |= call != nullptr && call->intrinsic == intrinsic;
  });
  return found;
}

int64_t most_threads(const ir::Launch& launch) {
  constexpr int64_t kMost = Target::kMaxBlockThreads;
  int64_t threads = 1;
  for (const Expr& length : launch.block()) {
    threads *= std::clamp<int64_t>(ir::Analyzer().upper_bound(length).value_or(kMost), 1, kMost);
  }
  return std::min(threads, kMost);
}

}  // namespace

Emitter::Emitter(const ir::Kernel& kernel, const Target& target, Prelude& prelude)
    : kernel_(kernel),
      launch_(launch_of(kernel)),
      target_(target),
      prelude_(prelude),
      arithmetic_(prelude),
      changing_(ir::written_buffers(kernel.body)),
      alignment_(kernel, changing_),
      checks_(contains<ir::Assert>(kernel.body)) {
  for (const ir::Kernel::Array& array : kernel.arrays) {
    if (array.aliased) changing_.insert(array.buffer.get());
  }
  analyzer_.set_changing_buffers(changing_);
}

Emitter::Scope::~Scope() {
  for (; emitter_.learned_.size() > size_; emitter_.learned_.pop_back()) {
    emitter_.known_.erase(emitter_.learned_.back());
  }
}

void Emitter::nested(const Action& body) {
  const Scope scope(*this);
  ++depth_;
  body();
  --depth_;
}

std::string Emitter::fresh_name(const std::string& hint) {
  // No keyword, built-in or helper ends in an underscore and a number, and the macros that do have
  // capitals or begin with an underscore.
  constexpr size_t kMaxLength = 40;
  std::string name;
  for (const char c : hint.substr(0, kMaxLength)) {
    if (c >= 'A' && c <= 'Z') {
      name += static_cast<char>(c - 'A' + 'a');
    } else if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9' && !name.empty())) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.empty()) return concat("t", names_++);
  return concat(name, name.back() == '_' ? "" : "_", names_++);
}

Operand Emitter::declare(DataType type, const std::string& value, const std::string& hint) {
  Operand name = fresh_name(hint);
  line("const ", register_type(type), " ", name, " = ", value, ";");
  return name;
}

std::string Emitter::bind_parameters() {
  const ir::BufferSet written = ir::written_buffers(kernel_.body);
  // A compiler may move an access through a restricted pointer across a barrier.
  const bool waits =
      contains<ir::Barrier>(kernel_.body) || calls(kernel_.body, ir::Intrinsic::kAnyInBlock);
  ir::BufferSet read;
  ir::for_each_expr(kernel_.body, [&](const Expr& node) {
    if (const auto* load = as<ir::Load>(node)) read.insert(load->buffer.get());
  });
  std::string list;
  for (const ir::Kernel::Array& array : kernel_.arrays) {
    const ir::Buffer& buffer = *array.buffer;
    const bool is_written = written.count(&buffer) != 0;
    const bool restricted = !array.aliased && !(is_written && waits);
    const Operand name = fresh_name(buffer.name);
    list += concat(is_written ? "" : "const ", memory_type(buffer.dtype), "* ",
                   restricted ? "__restrict__ " : "", name, ", ");
    storage_[&buffer] = {name, Storage::Space::kGlobal, array.alignment, 0,
                         !array.aliased && read.count(&buffer) == 0};
  }
  for (const ir::Kernel::Scalar& scalar : kernel_.scalars) {
    const DataType type = scalar.variable.type();
    const DataType slot_type = type.is_float() ? DataType::floating(64) : DataType::index();
    const std::string& hint = as<ir::Variable>(scalar.variable)->name;
    const Operand name = fresh_name(hint);
    list += concat(register_type(slot_type), " ", name, ", ");
    const std::string value = arithmetic_.cast(type, slot_type, name);
    remember(scalar.variable, {value == name ? name : declare(type, value, hint)});
  }
  return list + "long long* failed_call, long long* failure, long long call";
}

void Emitter::bind_threads() {
  for (int dimension = 0; dimension < 3; ++dimension) {
    const Expr& variable = ir::thread_variable(dimension);
    const Expr& length = launch_.block()[dimension];
    analyzer_.assume_within(variable, 0, min(length, Target::kMaxBlockThreads));
    if (!ir::uses(kernel_.body, variable)) continue;
    const char axis = "xyz"[dimension];
    remember(variable,
             {declare(DataType::index(), concat("threadIdx.", axis), concat("thread_", axis))});
  }

  const auto waits_for_lanes = [](const Stmt& node) {
    const auto* barrier = as<ir::Barrier>(node);
    return barrier != nullptr && barrier->team == ir::Team::kLanes;
  };
  if (!ir::any_stmt(kernel_.body, waits_for_lanes) &&
      !calls(kernel_.body, ir::Intrinsic::kAnyInLanes) &&
      !calls(kernel_.body, ir::Intrinsic::kExchange)) {
    return;
  }
  const int64_t lanes = ir::as_integer(launch_.block()[0]).value_or(0);
  CHECK(lanes > 0 && Target::kWarpSize % lanes == 0)
      << kernel_.name << " has lane groups of " << launch_.block()[0];
  // A group never straddles two warps, and a partial warp lacks only whole groups.
  lane_group_ =
      lanes == Target::kWarpSize
          ? "0xffffffffu"
          : declare(DataType::unsigned_int(32),
                    concat((1U << lanes) - 1, "u << ((threadIdx.y + blockDim.y * threadIdx.z) * ",
                           lanes, "u & 31u)"),
                    "lane_group");
}

bool Emitter::rely_on(const std::optional<Premises>& premises) {
  if (!premises || (!premises->empty() && !assumed_)) return false;
  if (assumed_) {
    assumed_->multiples.insert(assumed_->multiples.end(), premises->begin(), premises->end());
  }
  return true;
}

std::string Emitter::test_of(const Assumptions& assumptions) {
  std::set<std::string> remainders;
  for (const auto& [address, bytes] : assumptions.addresses) {
    remainders.insert(concat("((long long)", address, " & ", bytes - 1, ")"));
  }
  for (const auto& [value, factor] : assumptions.multiples) {
    remainders.insert(concat("(", scalar(value), " & ", factor - 1, ")"));
  }
  std::string all;
  for (const std::string& remainder : remainders) all += (all.empty() ? "" : " | ") + remainder;
  return concat("(", all, ") == 0");
}

/// Arguments promise only the alignment of one element. If more would allow wider accesses, the
/// body is written twice.
void Emitter::emit_variants() {
  const int first_name = names_;
  std::string opening = std::exchange(text_, "");
  assumed_ = Assumptions();
  nested([this] { emit(launch_.body()); });
  check_shared_memory();
  const Assumptions assumptions = std::exchange(assumed_, std::nullopt).value_or(Assumptions());
  const std::string aligned = std::exchange(text_, std::move(opening));
  shared_arrays_.clear();
  shared_bytes_ = 0;

  if (!assumptions.pay_off) {
    names_ = first_name;
    emit(launch_.body());
    return;
  }
  const std::string test = test_of(assumptions);
  line("if (", test, ") {");
  text_ += aligned;
  line("} else {");
  nested([this] { emit(launch_.body()); });
  line("}");
}

runtime::CudaKernel Emitter::emit_kernel(const std::string& symbol, std::string& text) {
  line("if (call > 0 && *failed_call == call) return;");
  const std::string parameters = bind_parameters();
  bind_threads();
  emit_variants();
  // Unless one resident block is said to be enough, the assembler saves registers for more: it
  // spills, and makes each load of an unrolled loop wait for the one before.
  text += concat("\nextern \"C\" __global__ void __launch_bounds__(", most_threads(launch_),
                 ", 1) ", symbol, "(", parameters, ") {\n", text_, "}\n");

  runtime::CudaKernel result{symbol, {}, static_cast<int32_t>(shared_bytes_), checks_};
  for (const ir::Kernel::Array& array : kernel_.arrays) result.slots.push_back(array.slot);
  for (const ir::Kernel::Scalar& scalar : kernel_.scalars) result.slots.push_back(scalar.slot);
  return result;
}

}  // namespace tulle::codegen::cuda
