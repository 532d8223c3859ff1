#include <dmlc/logging.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/register_tile.h"
#include "ir/linear.h"
#include "ir/patterns.h"

namespace tulle::codegen {
namespace {

using ir::as;
using ir::BinaryOp;
using llvm::Value;

constexpr int kLeastStreamedBytes = 16;

llvm::Align alignment_of(const ir::Buffer& buffer) { return llvm::Align(buffer.dtype.bytes()); }

/// The terms of a sum, those that change most often last, and constants after them. Added to a
/// pointer in this order, the invariant ones can be hoisted and the constants are displacements.
std::vector<Expr> address_terms(const Expr& offset) {
  constexpr size_t kMaxTerms = 8;  // A sum of shared sums has exponentially many.
  std::vector<Expr> terms = {offset};
  for (size_t i = 0; i < terms.size() && terms.size() < kMaxTerms;) {
    const Expr term = terms[i];
    if (const auto* sum = ir::as_binary(term, BinaryOp::kAdd)) {
      terms[i] = sum->a();
      terms.push_back(sum->b());
    } else if (const auto* difference = ir::as_binary(term, BinaryOp::kSub);
               difference != nullptr && term.type().is_index() && !term.type().is_vector() &&
               !ir::is_integer(difference->a(), 0)) {
      terms[i] = difference->a();
      terms.push_back(ir::Binary::make(BinaryOp::kSub, 0, difference->b()));
    } else if (const auto* spread = as<ir::Broadcast>(term)) {
      terms[i] = spread->value();
    } else {
      ++i;
    }
  }
  const auto rank = [](const Expr& term) {
    return std::make_tuple(as<ir::Constant>(term) != nullptr, term.type().is_vector(),
                           term->newest_variable, term->reads_memory);
  };
  std::sort(terms.begin(), terms.end(), [&](const Expr& a, const Expr& b) {
    return rank(a) != rank(b) ? rank(a) < rank(b) : ir::compare(a, b) < 0;
  });
  return terms;
}

/// Whether that is plain from its terms.
bool is_multiple(const Expr& offset, int64_t unit) {
  const ir::Linear form = ir::Linear::of(offset);
  const auto divides = [&](const ir::Linear::Term& term) { return term.coefficient % unit == 0; };
  return form.constant % unit == 0 && std::all_of(form.terms.begin(), form.terms.end(), divides);
}

/// Whether the lanes of `offset` are every other element.
bool steps_by_two(const Expr& offset) {
  int vectors = 0;
  bool found = false;
  for (const Expr& term : address_terms(offset)) {
    const auto* ramp = as<ir::Ramp>(term);
    vectors += term.type().is_vector() ? 1 : 0;
    found |= ramp != nullptr && ir::as_integer(ramp->stride()) == 2;
  }
  return found && vectors == 1;
}

/// Every other element from `first`, by two loads and a shuffle. The second load starts one element
/// early, so that it ends with the last lane. With a `mask`, only the lanes that are on are read.
Value* load_alternate(llvm::IRBuilder<>& b, llvm::FixedVectorType* type, Value* first,
                      llvm::Align alignment, Value* mask) {
  const auto lanes = static_cast<int>(type->getNumElements());
  std::vector<int> picks(lanes);
  std::vector<int> wanted(size_t{2} * lanes, lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    picks[lane] = 2 * lane + (2 * lane >= lanes ? 1 : 0);
    wanted[picks[lane]] = lane;
  }
  const auto half = [&](int which) -> Value* {
    Value* from = b.CreateConstGEP1_32(type->getElementType(), first, which * (lanes - 1));
    if (mask == nullptr) return b.CreateAlignedLoad(type, from, alignment);
    Value* on = b.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()),
                                      llvm::ArrayRef(wanted).slice(which == 0 ? 0 : lanes, lanes));
    return b.CreateMaskedLoad(type, from, alignment, on, llvm::Constant::getNullValue(type));
  };
  Value* low = half(0);
  return b.CreateShuffleVector(low, half(1), picks);
}

}  // namespace

// ---------------------------------------------------------------------------------------------
// Addresses

const Emitter::Storage& Emitter::storage_of(const ir::Buffer& buffer) const {
  const auto found = storage_.find(&buffer);
  CHECK(found != storage_.end()) << kernel_.name << " gives no address to " << buffer.name;
  return found->second;
}

bool Emitter::within_stack(const ir::Buffer& buffer, const Expr& offset) const {
  const std::optional<int64_t> start = constant_start(offset);
  return start && *start >= 0 && *start <= storage_of(buffer).stack_elements - offset.type().lanes;
}

Value* Emitter::element(const ir::Buffer& buffer, Value* address, Value* offset) {
  // Not inbounds: partial sums, masked vectors and prefetches may point outside the array.
  return b_.CreateGEP(arithmetic_.memory_type(buffer.dtype), address, offset);
}

Value* Emitter::address(const ir::Buffer& buffer, const Expr& offset, int lane) {
  Value* result = storage_of(buffer).address;
  LaneValues done;
  for (const Expr& term : address_terms(offset)) {
    const auto* ramp = as<ir::Ramp>(term);
    if (ramp == nullptr) {
      result = element(buffer, result, lane_of(term, lane, done));
      continue;
    }
    for (const Expr& part : address_terms(ramp->base()))
      result = element(buffer, result, emit(part));
    if (lane != 0) {
      result = element(buffer, result, b_.CreateMul(emit(ramp->stride()), b_.getInt64(lane)));
    }
  }
  return result;
}

/// Redoes cheap integer arithmetic in scalars and loads each coordinate on its own. That takes
/// fewer instructions than moving lanes out of a vector, and none of them is a shuffle.
Value* Emitter::lane_of(const Expr& expr, int lane, LaneValues& done) {
  if (!expr.type().is_vector()) return emit(expr);
  if (const auto found = done.find(expr.get()); found != done.end()) return found->second;
  const DataType type = expr.type().element();
  const std::vector<Expr>& args = expr->args;
  const auto* binary = as<ir::Binary>(expr);
  const auto* load = as<ir::Load>(expr);
  const auto variable = as<ir::Variable>(expr) != nullptr ? known_.find(expr) : known_.end();

  Value* value = nullptr;
  if (as<ir::Broadcast>(expr) != nullptr) {
    value = emit(args[0]);
  } else if (as<ir::Ramp>(expr) != nullptr) {
    Value* base = emit(args[0]);
    Value* steps = b_.CreateTrunc(b_.getInt64(lane), base->getType());
    value = b_.CreateAdd(base, b_.CreateMul(emit(args[1]), steps));
  } else if (as<ir::Cast>(expr) != nullptr && args[0].type().is_integer()) {
    value = arithmetic_.cast(type, args[0].type().element(), lane_of(args[0], lane, done));
  } else if (binary != nullptr && binary->op <= BinaryOp::kMul) {
    Value* a = lane_of(args[0], lane, done);
    value = arithmetic_.binary(binary->op, type, a, lane_of(args[1], lane, done));
  } else if (load != nullptr && !load->masked && contiguous_start(load->offset()).defined() &&
             llvm::isa_and_present<llvm::Argument, llvm::CallInst>(
                 storage_of(*load->buffer).address)) {
    // A gather is bound by its loads, so four narrow coordinates share one. Both supported
    // architectures are little-endian.
    const int together = type.bytes() <= 2 && expr.type().lanes % 4 == 0 ? 4 : 1;
    const int place = lane % together;
    Value* word = b_.CreateAlignedLoad(b_.getIntNTy(together * type.bits),
                                       address(*load->buffer, load->offset(), lane - place),
                                       alignment_of(*load->buffer));
    value = b_.CreateTrunc(b_.CreateLShr(word, uint64_t{type.bits} * place),
                           arithmetic_.memory_type(type));
  } else if (variable != known_.end() && variable->second.definition.defined()) {
    value = lane_of(Expr(variable->second.definition), lane, done);
  } else {
    value = b_.CreateExtractElement(emit(expr), lane);
  }
  return done[expr.get()] = value;
}

// ---------------------------------------------------------------------------------------------
// Loads

Value* Emitter::load(const ir::Load& node) {
  const Storage& storage = storage_of(*node.buffer);
  if (storage.address == nullptr) {
    llvm::AllocaInst* slot = storage.registers.at(constant_start(node.offset()).value());
    Value* held = b_.CreateLoad(slot->getAllocatedType(), slot);
    return storage.is_interleaved ? interleaved(held, Direction::kOutOf, node.type.bytes()) : held;
  }
  const bool contiguous = node.type.is_vector() && contiguous_start(node.offset()).defined();
  return arithmetic_.from_memory(node.type, contiguous ? load_contiguous(node) : gather(node));
}

Value* Emitter::load_contiguous(const ir::Load& node) {
  const ir::Buffer& buffer = *node.buffer;
  const int lanes = node.type.lanes;
  const int padded = padded_lanes(lanes);
  llvm::Type* element_type = arithmetic_.memory_type(node.type);
  Value* first = address(buffer, node.offset());
  const bool needs_mask =
      node.masked || (padded != lanes && node.type.bytes() >= abilities_.cheap_masked_load);
  // A masked access would keep a stack array out of registers.
  if (!needs_mask || within_stack(buffer, node.offset())) {
    auto* exact = llvm::FixedVectorType::get(element_type, lanes);
    return arithmetic_.resize(b_.CreateAlignedLoad(exact, first, alignment_of(buffer)), padded);
  }
  Value* mask = arithmetic_.live_lanes(lanes);
  if (node.masked) mask = b_.CreateAnd(emit(node.mask()), mask);
  auto* type = llvm::FixedVectorType::get(element_type, padded);
  return b_.CreateMaskedLoad(type, first, alignment_of(buffer), mask,
                             llvm::Constant::getNullValue(type));
}

/// Null unless the whole array is one vector that the processor can shuffle. Lanes that are off get
/// any of its elements.
Value* Emitter::gather_by_shuffle(const ir::Load& node) {
  const Storage& storage = storage_of(*node.buffer);
  const int lanes = node.type.lanes;
  if (storage.stack_extent != lanes || node.type.bits != 32 || (lanes != 8 && lanes != 16) ||
      lanes > abilities_.shuffled_lanes || as<ir::Broadcast>(node.offset()) != nullptr)
    return nullptr;
  // The instruction takes this remainder itself.
  const auto* remainder = ir::as_binary(node.offset(), BinaryOp::kMod);
  const bool wraps =
      remainder != nullptr && ir::is_integer(ir::without_broadcast(remainder->b()), lanes);
  Value* picks = b_.CreateTrunc(emit(wraps ? remainder->a() : node.offset()),
                                llvm::FixedVectorType::get(b_.getInt32Ty(), lanes));
  Value* all = b_.CreateAlignedLoad(llvm::FixedVectorType::get(b_.getFloatTy(), lanes),
                                    storage.address, alignment_of(*node.buffer));
  Value* picked = b_.CreateIntrinsic(
      lanes == 8 ? llvm::Intrinsic::x86_avx2_permps : llvm::Intrinsic::x86_avx512_permvar_sf_512,
      {}, {all, picks});
  return b_.CreateBitCast(picked,
                          llvm::FixedVectorType::get(arithmetic_.memory_type(node.type), lanes));
}

/// Loads lane by lane, which beats the gather instruction on most processors. A lane that is off
/// reads element 0, which always exists, and so needs no branch. A scalar is a gather of one lane.
Value* Emitter::gather(const ir::Load& node) {
  if (Value* shuffled = gather_by_shuffle(node)) return shuffled;
  const ir::Buffer& buffer = *node.buffer;
  const int lanes = node.type.lanes;
  llvm::Type* type = arithmetic_.memory_type(node.type);
  const auto* same_element = as<ir::Broadcast>(node.offset());
  const bool one_element = lanes == 1 || same_element != nullptr;
  const bool needs_mask = node.masked || padded_lanes(lanes) != lanes;
  if (lanes >= 4 && storage_of(buffer).stack_elements == 0 && steps_by_two(node.offset()) &&
      (!needs_mask || node.type.bytes() >= abilities_.cheap_masked_load)) {
    Value* mask = needs_mask ? arithmetic_.live_lanes(lanes) : nullptr;
    if (node.masked) mask = b_.CreateAnd(emit(node.mask()), mask);
    return load_alternate(b_, llvm::FixedVectorType::get(type, padded_lanes(lanes)),
                          address(buffer, node.offset()), alignment_of(buffer), mask);
  }

  Value* offsets = nullptr;
  if (node.masked && !within_stack(buffer, node.offset())) {
    Value* mask = emit(node.mask());
    if (one_element) mask = b_.CreateIsNotNull(arithmetic_.mask_bits(mask, lanes));
    offsets = emit(same_element != nullptr ? same_element->value() : node.offset());
    // Narrow coordinates are widened after they leave the vector, which halves the shuffles.
    if (auto* widened = llvm::dyn_cast<llvm::SExtInst>(offsets)) offsets = widened->getOperand(0);
    offsets = b_.CreateSelect(mask, offsets, llvm::Constant::getNullValue(offsets->getType()));
  }
  const auto load_lane = [&](int lane) {
    Value* from = offsets == nullptr
                      ? address(buffer, node.offset(), lane)
                      : element(buffer, storage_of(buffer).address,
                                one_element ? offsets : b_.CreateExtractElement(offsets, lane));
    return b_.CreateAlignedLoad(type, from, alignment_of(buffer));
  };
  if (one_element) return arithmetic_.splat(load_lane(0), lanes);
  Value* result =
      llvm::Constant::getNullValue(llvm::FixedVectorType::get(type, padded_lanes(lanes)));
  for (int lane = 0; lane < lanes; ++lane) {
    result = b_.CreateInsertElement(result, load_lane(lane), lane);
  }
  return result;
}

// ---------------------------------------------------------------------------------------------
// Stores

void Emitter::store(const ir::Store& node) {
  const DataType type = node.value().type();
  const Storage& storage = storage_of(*node.buffer);
  Value* value = emit(node.value());
  Value* mask = node.masked ? emit(node.mask()) : nullptr;
  if (storage.address == nullptr) {
    llvm::AllocaInst* slot = storage.registers.at(constant_start(node.offset()).value());
    if (storage.is_interleaved) {
      value = interleaved(value, Direction::kInto, type.bytes());
      if (node.masked) mask = interleaved(mask, Direction::kInto, type.bytes());
    }
    if (node.masked) value = b_.CreateSelect(mask, value, b_.CreateLoad(value->getType(), slot));
    b_.CreateStore(value, slot);
  } else if (type.is_vector() && contiguous_start(node.offset()).defined()) {
    store_contiguous(node, arithmetic_.to_memory(type, value), mask);
  } else {
    scatter(node, arithmetic_.to_memory(type, value), mask);
  }
  ++memory_version_;
}

void Emitter::store_contiguous(const ir::Store& node, Value* stored, Value* mask) {
  const ir::Buffer& buffer = *node.buffer;
  const int lanes = node.value().type().lanes;
  const llvm::Align alignment = alignment_of(buffer);
  Value* first = address(buffer, node.offset());
  const bool needs_mask = node.masked || (padded_lanes(lanes) != lanes &&
                                          buffer.dtype.bytes() >= abilities_.cheap_masked_store);
  if (needs_mask && !within_stack(buffer, node.offset())) {
    Value* live = arithmetic_.live_lanes(lanes);
    b_.CreateMaskedStore(stored, first, alignment, node.masked ? b_.CreateAnd(mask, live) : live);
    return;
  }
  Value* exact = arithmetic_.resize(stored, lanes);
  if (node.masked) {
    // No other thread sees the stack, so the lanes that are off may be written back.
    Value* old = b_.CreateAlignedLoad(exact->getType(), first, alignment);
    exact = b_.CreateSelect(arithmetic_.resize(mask, lanes), exact, old);
  }
  const auto is_streamed = [&](const ir::Kernel::Array& array) {
    return array.streamed && array.buffer.get() == &buffer;
  };
  if (padded_lanes(lanes) == lanes && lanes * buffer.dtype.bytes() >= kLeastStreamedBytes &&
      std::any_of(kernel_.arrays.begin(), kernel_.arrays.end(), is_streamed)) {
    return store_past_caches(node, exact, first);
  }
  b_.CreateAlignedStore(exact, first, alignment);
}

/// The instruction needs an aligned vector. An array that starts within a cache line is stored as
/// usual too, since each of its rows would send two lines to memory in halves.
void Emitter::store_past_caches(const ir::Store& node, Value* vector, Value* first) {
  const ir::Buffer& buffer = *node.buffer;
  const uint64_t bytes = vector->getType()->getPrimitiveSizeInBits() / 8;
  const auto excess = [&](Value* pointer, uint64_t unit) {
    return b_.CreateAnd(b_.CreatePtrToInt(pointer, b_.getInt64Ty()), unit - 1);
  };
  Value* misfit = excess(storage_of(buffer).address, Target::kCacheLineBytes);
  if (!is_multiple(contiguous_start(node.offset()), node.value().type().lanes))
    misfit = b_.CreateOr(misfit, excess(first, bytes));
  const auto streaming = [&] {
    llvm::MDNode* yes =
        llvm::MDNode::get(b_.getContext(), llvm::ConstantAsMetadata::get(b_.getInt32(1)));
    b_.CreateAlignedStore(vector, first, llvm::Align(bytes))
        ->setMetadata(llvm::LLVMContext::MD_nontemporal, yes);
  };
  // Volatile, or LLVM would merge the two stores into a plain one.
  const auto plain = [&] { b_.CreateAlignedStore(vector, first, alignment_of(buffer), true); };
  branch(b_.CreateIsNull(misfit), streaming, plain);
}

/// Where offsets repeat, the last lane wins. A scalar is a scatter of one lane.
void Emitter::scatter(const ir::Store& node, Value* stored, Value* mask) {
  const int lanes = node.value().type().lanes;
  // All addresses come first, since they may be read from the array that is being written.
  std::vector<Value*> addresses(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    addresses[lane] = address(*node.buffer, node.offset(), lane);
  }
  Value* bits = node.masked ? arithmetic_.mask_bits(mask, lanes) : nullptr;
  for (int lane = 0; lane < lanes; ++lane) {
    const auto store_lane = [&] {
      b_.CreateAlignedStore(lanes == 1 ? stored : b_.CreateExtractElement(stored, lane),
                            addresses[lane], alignment_of(*node.buffer));
    };
    if (node.masked) {
      branch(b_.CreateTrunc(b_.CreateLShr(bits, lane), b_.getInt1Ty()), store_lane);
    } else {
      store_lane();
    }
  }
}

void Emitter::prefetch(const ir::Prefetch& node) {
  CHECK_EQ(node.subscripts().size(), 1U) << node.buffer->name;
  const Storage& storage = storage_of(*node.buffer);
  if (storage.address == nullptr || storage.stack_elements != 0) return;
  const Expr& offset = node.subscripts()[0];
  const int step =
      contiguous_start(offset).defined() ? Target::kCacheLineBytes / node.buffer->dtype.bytes() : 1;
  Value* for_reading = b_.getInt32(0);
  Value* into_all_levels = b_.getInt32(3);
  Value* as_data = b_.getInt32(1);
  for (int lane = 0; lane < offset.type().lanes; lane += step) {
    b_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {b_.getPtrTy()},
        {address(*node.buffer, offset, lane), for_reading, into_all_levels, as_data});
  }
}

}  // namespace tulle::codegen
