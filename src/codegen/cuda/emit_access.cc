// Loads, stores and the arrays that a kernel allocates.
#include <dmlc/logging.h>

#include <algorithm>

#include "codegen/cuda/emitter.h"
#include "ir/fold.h"

namespace tulle::codegen::cuda {
namespace {

constexpr int kWidestAccessBytes = 16;
constexpr int kNarrowestWideAccessBytes = 4;
// The driver sets aside this much for every thread that the GPU can hold: gigabytes in all.
constexpr int64_t kMaxLocalBytes = int64_t{16} << 10;

std::string only_if(const Operand& condition) {
  return condition == "true" ? "" : concat("if (", condition, ") ");
}

/// Large enough to be refused, and small enough to be added up.
int64_t bytes_of(int64_t extent, DataType type) {
  return std::min(extent, int64_t{1} << 48) * type.bytes();
}

}  // namespace

const Emitter::Storage& Emitter::storage_of(const ir::Buffer& buffer) const {
  const auto found = storage_.find(&buffer);
  CHECK(found != storage_.end()) << kernel_.name << " gives no address to " << buffer.name;
  return found->second;
}

Emitter::Lanes Emitter::mask_of(const Expr& mask, int lanes) {
  return mask.defined() ? emit(mask) : Lanes(lanes, "true");
}

std::optional<std::pair<int, Expr>> Emitter::wide_access(const ir::Buffer& buffer,
                                                         const Expr& offset, const Lanes& mask) {
  const Storage& storage = storage_of(buffer);
  const std::optional<Line> line = alignment_.as_line(offset);
  if (storage.space == Storage::Space::kLocal || !line || !ir::is_integer(line->stride, 1) ||
      !std::equal(mask.begin() + 1, mask.end(), mask.begin())) {
    return std::nullopt;
  }
  for (int bytes = kWidestAccessBytes; bytes >= kNarrowestWideAccessBytes; bytes /= 2) {
    const int width = bytes / buffer.dtype.bytes();
    if (width < 2 || offset.type().lanes % width != 0) continue;
    const bool promised = storage.alignment % bytes == 0;
    if ((!promised && !assumed_) || !rely_on(alignment_.multiple_of(line->base, width))) continue;
    if (assumed_) {
      if (!promised) {
        int& needed = assumed_->addresses[storage.name];
        needed = std::max(needed, bytes);
      }
      assumed_->pay_off |= !promised || !assumed_->multiples.empty();
    }
    return std::pair(width, line->base);
  }
  return std::nullopt;
}

Emitter::Lanes Emitter::load(const ir::Load& node, bool as_bits) {
  const Storage& storage = storage_of(*node.buffer);
  const DataType type =
      as_bits ? DataType::unsigned_int(16).with_lanes(node.type.lanes) : node.type;
  const Lanes mask = mask_of(node.mask(), type.lanes);
  Lanes result;

  if (const auto wide = wide_access(*node.buffer, node.offset(), mask)) {
    const auto& [width, base] = *wide;
    const std::string pack = concat(prelude_.use("pack"), "<", memory_type(type), ", ", width, ">");
    const Operand start = scalar(base);
    for (int part = 0; part < type.lanes / width; ++part) {
      const Operand name = fresh_name("");
      const std::string value =
          concat("((const ", pack, "*)(", storage.name, " + ", start, "))[", part, "];");
      if (mask[0] == "true") {
        line("const ", pack, " ", name, " = ", value);
      } else {
        line(pack, " ", name, " = {};");
        line(only_if(mask[0]), name, " = ", value);
      }
      for (int lane = 0; lane < width; ++lane) {
        result.push_back(
            declare(type, arithmetic_.from_memory(type, concat(name, ".lane[", lane, "]"))));
      }
    }
    return result;
  }

  const Lanes offsets = emit(node.offset());
  const bool is_local = storage.space == Storage::Space::kLocal;
  // Any value will do in a lane that is off, so a register needs no guard.
  const std::optional<Line> lanes = is_local ? alignment_.as_line(node.offset()) : std::nullopt;
  const bool harmless = lanes && ir::is_integer(lanes->stride, 1) &&
                        is_within(lanes->base, 0, storage.extent - type.lanes);
  for (size_t lane = 0; lane < type.lanes; ++lane) {
    std::string value = concat(storage.name, "[", offsets[lane], "]");
    if (!is_local) value = arithmetic_.from_memory(type, value);
    if (!harmless && mask[lane] != "true") value = concat(mask[lane], " ? ", value, " : 0");
    result.push_back(declare(type, value));
  }
  return result;
}

void Emitter::store(const ir::Store& node) {
  const Storage& storage = storage_of(*node.buffer);
  const DataType type = node.value().type();
  const Lanes mask = mask_of(node.mask(), type.lanes);
  Lanes values = emit(node.value());
  if (storage.space != Storage::Space::kLocal) {
    for (Operand& value : values) value = arithmetic_.to_memory(type, value);
  }

  if (const auto wide = wide_access(*node.buffer, node.offset(), mask)) {
    const auto& [width, base] = *wide;
    const std::string pack = concat(prelude_.use("pack"), "<", memory_type(type), ", ", width, ">");
    const Operand start = scalar(base);
    for (int part = 0; part < type.lanes / width; ++part) {
      std::string list;
      for (int lane = 0; lane < width; ++lane) {
        list += (lane == 0 ? "" : ", ") + values[part * width + lane];
      }
      const std::string address =
          concat("(", pack, "*)(", storage.name, " + ", start, ") + ", part);
      const std::string value = concat(pack, "{{", list, "}}");
      if (storage.space != Storage::Space::kGlobal) {
        line(only_if(mask[0]), "*(", address, ") = ", value, ";");
        continue;
      }
      // The compiler may assume that an integer is none of the elements that the kernel reads.
      const char* fence = storage.is_only_written ? "" : R"( asm volatile("" ::: "memory");)";
      const int bytes = width * node.buffer->dtype.bytes();
      const char* word = bytes == 16 ? "__int128" : bytes == 8 ? "long long" : "int";
      line(only_if(mask[0]), "{", fence, " ", prelude_.use("store"), "<", word, ">(", address, ", ",
           value, ");", fence, " }");
    }
  } else {
    const Lanes offsets = emit(node.offset());
    for (size_t lane = 0; lane < type.lanes; ++lane) {
      line(only_if(mask[lane]), storage.name, "[", offsets[lane], "] = ", values[lane], ";");
    }
  }
  ++memory_version_;
}

void Emitter::prefetch(const ir::Prefetch& node) {
  const Storage& storage = storage_of(*node.buffer);
  if (storage.space != Storage::Space::kGlobal) return;
  const Operand offset = scalar(node.subscripts().at(0));
  line(prelude_.use("prefetch"), "(", storage.name, ", ", offset, ");");
}

void Emitter::allocate(const ir::Allocate& node) {
  const ir::Buffer& buffer = *node.buffer;
  CHECK(node.extents().size() == 1 && ir::as_integer(node.extents()[0])) << buffer.name;
  const int64_t extent = std::max<int64_t>(ir::as_integer(node.extents()[0]).value_or(0), 1);
  const Operand name = fresh_name(buffer.name);
  const int64_t outer_local_bytes = local_bytes_;

  if (node.team == ir::Team::kThread) {
    const DataType type = is_short_float(buffer.dtype) ? DataType::floating(32) : buffer.dtype;
    local_bytes_ += bytes_of(extent, type);
    if (local_bytes_ > kMaxLocalBytes) {
      throw ScheduleError(kernel_.name, ": with ", buffer.name, ", each thread needs ",
                          local_bytes_, " bytes of local memory, but may have ", kMaxLocalBytes,
                          ". Compute it at an inner loop, or at the root");
    }
    // A bool that is neither true nor false could not even be copied.
    line(register_type(type), " ", name, "[", extent, type.is_bool() ? "] = {};" : "];");
    storage_[&buffer] = {name, Storage::Space::kLocal, 0, extent};
  } else {
    // No space is reused: without a barrier, other threads may still be in an earlier scope.
    CHECK(node.team == ir::Team::kBlock) << buffer.name;
    const std::string pointer = memory_type(buffer.dtype) + "*";
    line(pointer, " const ", name, " = (", pointer, ")(", prelude_.use("shared"), " + ",
         shared_bytes_, ");");
    storage_[&buffer] = {name, Storage::Space::kShared, kWidestAccessBytes};
    const int64_t bytes =
        ir::ceil_div(bytes_of(extent, buffer.dtype), kWidestAccessBytes) * kWidestAccessBytes;
    shared_arrays_.emplace_back(buffer.name, bytes);
    shared_bytes_ += bytes;
  }
  ++memory_version_;
  emit(node.body());
  local_bytes_ = outer_local_bytes;
  storage_.erase(&buffer);
}

void Emitter::check_shared_memory() const {
  if (shared_bytes_ <= target_.shared_bytes) return;
  std::string list;
  for (const auto& [name, bytes] : shared_arrays_) {
    list += concat(list.empty() ? "" : ", ", name, ": ", bytes);
  }
  throw ScheduleError(kernel_.name, ": a block needs ", shared_bytes_, " bytes of shared memory (",
                      list, "), but sm_", target_.arch, " has ", target_.shared_bytes,
                      ". Use smaller tiles");
}

}  // namespace tulle::codegen::cuda
