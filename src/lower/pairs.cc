#include "lower/pairs.h"

#include <array>

#include "ir/complex.h"
#include "ir/walk.h"
#include "lower/names.h"

namespace tulle::lowering {
namespace {

using ir::as;
using ir::BinaryOp;
using ir::BufferRef;
using ir::Intrinsic;
using ir::Pair;

bool is_complex(const Expr& expr) { return expr.type().is_complex(); }

Expr shuffled(const Expr& a, const Expr& b, int lanes, const std::function<int(int)>& pick) {
  std::vector<int> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = pick(lane);
  return ir::Shuffle::make(a, b, picks);
}

/// Where the parts of the elements at `offset` lie among real numbers.
class Places {
 public:
  Places(const Expr& offset, const Expr& mask) : offset_(offset), mask_(mask) {
    const auto* ramp = as<ir::Ramp>(offset);
    if (ramp != nullptr && ir::is_integer(ramp->stride(), 1)) first_ = ramp->base() * 2;
  }

  int lanes() const { return offset_.type().lanes; }
  /// Whether one vector of twice the lanes holds them all.
  bool are_adjacent() const { return first_.defined(); }
  Expr all() const { return ir::Ramp::make(first_, 1, 2 * lanes()); }
  Expr mask_of_all() const {
    if (!mask_.defined()) return {};
    return shuffled(mask_, mask_, 2 * lanes(), [](int lane) { return lane / 2; });
  }

  Expr of(int part) const {
    if (lanes() == 1) return offset_ * 2 + part;
    const Expr twice = ir::Binary::make(BinaryOp::kAdd, offset_, offset_);
    return ir::Binary::make(BinaryOp::kAdd, twice, ir::Broadcast::make(part, lanes()));
  }

 private:
  Expr offset_;
  Expr mask_;
  Expr first_;
};

class Pairing {
 public:
  InPairs run(const Stmt& body) {
    result_.body = rewrite(body);
    return std::move(result_);
  }

 private:
  Stmt rewrite(const Stmt& stmt) {
    if (const auto* let = as<ir::Let>(stmt); let != nullptr && is_complex(let->variable))
      return rewrite(let_parts(*let));
    const auto* store = as<ir::Store>(stmt);
    if (store != nullptr && is_complex(store->value())) return stored(*store);
    const auto* hint = as<ir::Prefetch>(stmt);
    if (hint != nullptr && hint->buffer->dtype.is_complex()) {
      if (planes_.count(hint->buffer.get()) != 0) return ir::no_op();
      return ir::Prefetch::make(view_of(hint->buffer), {plain(hint->subscripts()[0]) * 2});
    }
    const auto* allocate = as<ir::Allocate>(stmt);
    if (allocate != nullptr && allocate->buffer->dtype.is_complex()) return allocated(*allocate);
    return ir::map_children(
        stmt, [this](const Expr& expr) { return plain(expr); },
        [this](const Stmt& child) { return rewrite(child); });
  }

  static BufferRef real_twin(const ir::Buffer& buffer, const char* suffix) {
    return std::make_shared<const ir::Buffer>(buffer.name + suffix, buffer.dtype.part());
  }

  Stmt allocated(const ir::Allocate& allocate) {
    const ir::Buffer& buffer = *allocate.buffer;
    const std::array both{real_twin(buffer, ".real"), real_twin(buffer, ".imag")};
    const std::array<BufferRef, 2>& planes = planes_.try_emplace(&buffer, both).first->second;
    Stmt body = rewrite(allocate.body());
    for (const BufferRef& plane : planes)
      body = ir::Allocate::make(plane, {plain(allocate.extents()[0])}, body, allocate.team);
    return body;
  }

  const BufferRef& view_of(const BufferRef& buffer) {
    BufferRef& view = views_[buffer.get()];
    if (view == nullptr) result_.viewed[(view = real_twin(*buffer, "")).get()] = buffer;
    return view;
  }

  Stmt stored(const ir::Store& store) {
    // Each part may read what the other overwrites.
    Names names;
    const auto named = [&](const char* name, const Expr& value) {
      if (!value.defined() || !value->reads_memory) return value;
      return names.emplace_back(ir::Variable::make(name, value.type()), value).first;
    };
    const Pair value = splitter_.parts(store.value());
    const std::array parts{named("real", value.real), named("imag", value.imaginary_or_zero())};
    const Expr offset = named("offset", plain(store.offset()));
    const Expr mask = named("mask", plain(store.mask()));
    const Places places(offset, mask);
    const auto planes = planes_.find(store.buffer.get());
    const bool is_planar = planes != planes_.end();
    if (!is_planar && places.are_adjacent()) {
      const int lanes = places.lanes();
      const Expr both = shuffled(parts[0], parts[1], 2 * lanes,
                                 [&](int lane) { return lane / 2 + lane % 2 * lanes; });
      return with_names(names, ir::Store::make(view_of(store.buffer), {places.all()}, both,
                                               places.mask_of_all()));
    }
    std::vector<Stmt> stores;
    for (const int part : {0, 1}) {
      stores.push_back(
          is_planar
              ? ir::Store::make(planes->second.at(part), {offset}, parts.at(part), mask)
              : ir::Store::make(view_of(store.buffer), {places.of(part)}, parts.at(part), mask));
    }
    return with_names(names, ir::Sequence::make(stores));
  }

  Pair loaded(const Expr& expr) {
    const ir::Load& load = *as<ir::Load>(expr);
    const Expr offset = plain(load.offset());
    const Expr mask = plain(load.mask());
    const Places places(offset, mask);
    const auto planes = planes_.find(load.buffer.get());
    const auto part = [&](int which) {
      if (planes != planes_.end()) return ir::Load::make(planes->second.at(which), {offset}, mask);
      const BufferRef& view = view_of(load.buffer);
      if (!places.are_adjacent()) return ir::Load::make(view, {places.of(which)}, mask);
      const Expr both = ir::Load::make(view, {places.all()}, places.mask_of_all());
      return shuffled(both, both, places.lanes(), [&](int lane) { return 2 * lane + which; });
    };
    return {part(0), part(1)};
  }

  /// Of an expression that is not complex itself, or undefined.
  Expr plain(const Expr& expr) {
    if (!expr.defined() || expr->args.empty()) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr result;
    if (is_complex(expr->args[0])) {
      const Pair& pair = splitter_.parts(expr->args[0]);
      const bool is_real = as<ir::Call>(expr)->intrinsic == Intrinsic::kReal;
      result = is_real ? pair.real : pair.imaginary_or_zero();
    } else {
      result = ir::map_args(expr, [this](const Expr& arg) { return plain(arg); });
    }
    return done_[expr] = result;
  }

  InPairs result_;
  std::unordered_map<const ir::Buffer*, BufferRef> views_;
  std::unordered_map<const ir::Buffer*, std::array<BufferRef, 2>> planes_;
  ir::Substitution done_;
  ir::Splitter splitter_{[this](const Expr& load) { return loaded(load); },
                         [this](const Expr& expr) { return plain(expr); }};
};

}  // namespace

InPairs split_into_pairs(const Stmt& body) {
  bool has_some = ir::any_stmt(body, [](const Stmt& node) {
    const auto* allocate = as<ir::Allocate>(node);
    return allocate != nullptr && allocate->buffer->dtype.is_complex();
  });
  ir::for_each_expr(body, [&](const Expr& node) { has_some |= is_complex(node); });
  return has_some ? Pairing().run(body) : InPairs{body, {}};
}

Stmt let_parts(const ir::Let& let) {
  Names names;
  for (const Intrinsic part : {Intrinsic::kReal, Intrinsic::kImag}) {
    const std::string name = as<ir::Variable>(let.variable)->name + "." + name_of(part);
    names.emplace_back(ir::Variable::make(name, let.variable.type().part()),
                       ir::Call::make(part, {let.value()}));
  }
  const Expr both = ir::Call::make(Intrinsic::kComplex, {names[0].first, names[1].first});
  return with_names(names, ir::substitute(let.body(), {{let.variable, both}}));
}

}  // namespace tulle::lowering
