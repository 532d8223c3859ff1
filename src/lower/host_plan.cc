#include "lower/host_plan.h"

#include <algorithm>

#include "lower/pairs.h"
#include "lower/temporaries.h"
#include "runtime/cpu_kernel.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

using ir::as;
using Op = plan::Expr::Op;

// The work of a loop whose length the plan cannot know: enough to be worth the threads.
constexpr int64_t kUnknownLength = 1 << 16;
// A loop up to this long counts as half full, which spares the estimate a term.
constexpr int64_t kLongestTail = 16;
constexpr int64_t kUnknownBlocks = 32;
constexpr int kTemporaryAlignment = 64;

bool is_parallel(const Stmt& stmt) {
  const auto* loop = as<ir::For>(stmt);
  return loop != nullptr && loop->loop_kind == LoopKind::kParallel;
}

bool is_extern_call(const Stmt& stmt) { return as<ir::CallExtern>(stmt) != nullptr; }

/// Makes nested parallel loops serial, and gives each allocation one extent.
Stmt as_kernel_body(const Stmt& body) {
  return ir::rewrite_stmts(body, [](const Stmt& node) {
    if (const auto* call = as<ir::CallExtern>(node))
      throw ScheduleError("the extern call of ", call->name, " cannot run inside a parallel loop");
    if (const auto* loop = as<ir::For>(node); is_parallel(node)) {
      return ir::For::make(loop->variable, loop->begin(), loop->end(), LoopKind::kSerial,
                           loop->body());
    }
    const auto* allocate = as<ir::Allocate>(node);
    return allocate == nullptr
               ? node
               : ir::Allocate::make(allocate->buffer, {element_count(allocate->extents())},
                                    allocate->body(), allocate->team);
  });
}

class Planner {
 public:
  Planner(Function& function, const Signature& signature)
      : function_(function), signature_(signature), frame_(signature.frame()) {}

  void run() {
    function_.plan = signature_.head();
    shared_ = share_temporaries(function_.final, [this](const Stmt& allocate) {
      return as<ir::Allocate>(allocate)->buffer->owner != nullptr && plannable(allocate);
    });
    append(function_.final, function_.plan.steps);
    function_.plan.slot_count = frame_.size();
  }

 private:
  bool plannable(const Stmt& stmt) const {
    return std::all_of(stmt->exprs.begin(), stmt->exprs.end(),
                       [this](const Expr& e) { return frame_.translate(e).has_value(); });
  }

  bool belongs_to_plan(const Stmt& stmt) const {
    if (ir::any_stmt(stmt, [](const Stmt& node) {
          return is_parallel(node) || is_extern_call(node) || as<ir::Launch>(node) != nullptr;
        }))
      return true;
    if (const auto* allocate = as<ir::Allocate>(stmt))
      return allocate->buffer->owner != nullptr && plannable(stmt);
    const auto planned = [this](const Stmt& child) { return belongs_to_plan(child); };
    if (as<ir::Sequence>(stmt) != nullptr)
      return std::any_of(stmt->stmts.begin(), stmt->stmts.end(), planned);
    if (as<ir::If>(stmt) != nullptr) return plannable(stmt) && planned(stmt->stmts[0]);
    return as<ir::Assert>(stmt) != nullptr && plannable(stmt);
  }

  plan::Steps steps_of(const Stmt& stmt) {
    plan::Steps steps;
    append(stmt, steps);
    return steps;
  }

  void append(const Stmt& stmt, plan::Steps& steps) {
    std::vector<Stmt> serial;
    const auto flush = [&] {
      if (!serial.empty()) launch_serial(ir::Sequence::make(serial), steps);
      serial.clear();
    };
    for (const Stmt& part : as<ir::Sequence>(stmt) != nullptr ? stmt->stmts : std::vector{stmt}) {
      if (belongs_to_plan(part)) {
        flush();
        append_planned(part, steps);
      } else {
        serial.push_back(part);
      }
    }
    flush();
  }

  void append_planned(const Stmt& stmt, plan::Steps& steps) {
    if (const auto* let = as<ir::Let>(stmt); let != nullptr && let->variable.type().is_complex())
      return append(let_parts(*let), steps);
    std::vector<plan::Expr> values;
    for (const Expr& expr : stmt->exprs) values.push_back(evaluate(expr, steps));
    if (const auto* loop = as<ir::For>(stmt); is_parallel(stmt)) {
      steps.push_back({plan::Launch{add_kernel(loop->variable, loop->body()), values[0], values[1],
                                    *frame_.translate(work_of(stmt).to_expr())}});
    } else if (as<ir::Launch>(stmt) != nullptr) {
      steps.push_back({plan::LaunchGrid{add_kernel(ir::Variable::make("unused"), stmt),
                                        grid_of(stmt),
                                        {values[0], values[1], values[2]}}});
    } else if (loop != nullptr) {
      const plan::Slot slot = frame_.add_slots();
      frame_.bind(loop->variable, slot);
      steps.push_back({plan::Loop{slot, values[0], values[1], steps_of(loop->body())}});
      frame_.unbind(loop->variable);
    } else if (const auto* let = as<ir::Let>(stmt)) {
      frame_.bind(let->variable, assign(values[0], steps));
      append(let->body(), steps);
      frame_.unbind(let->variable);
    } else if (const auto* branch = as<ir::If>(stmt)) {
      steps.push_back(
          {plan::Branch{values[0], steps_of(branch->then_case()), steps_of(branch->else_case())}});
    } else if (const auto* allocate = as<ir::Allocate>(stmt)) {
      append_allocation(*allocate, values, steps);
    } else if (const auto* check = as<ir::Assert>(stmt)) {
      const plan::Expr fits{
          Op::kAnd,
          0,
          {{Op::kLe, 0, {values[1], values[0]}}, {Op::kLe, 0, {values[0], values[2]}}}};
      steps.push_back({plan::Require{{Op::kSelect, 0, {values[3], fits, number(1)}},
                                     add_message(*check),
                                     {values.begin() + 4, values.end()}}});
    } else {
      append_call(*as<ir::CallExtern>(stmt), values, steps);
    }
  }

  void append_allocation(const ir::Allocate& allocate, const std::vector<plan::Expr>& shape,
                         plan::Steps& steps) {
    if (const auto host = shared_.hosts.find(&allocate); host != shared_.hosts.end()) {
      frame_.bind(allocate.buffer, frame_.slot_of(host->second));
      return append(allocate.body(), steps);
    }
    plan::Allocate step{allocate.buffer->name, frame_.add_slots(), allocate.buffer->dtype, shape};
    if (const auto bytes = shared_.bytes.find(&allocate); bytes != shared_.bytes.end()) {
      step.name += " and those that share its memory";
      step.dtype = DataType::unsigned_int(8);
      step.shape = {evaluate(bytes->second, steps)};
    }
    frame_.bind(allocate.buffer, step.slot);
    step.body = steps_of(allocate.body());
    steps.push_back({std::move(step)});
  }

  void append_call(const ir::CallExtern& call, const std::vector<plan::Expr>& values,
                   plan::Steps& steps) {
    plan::CallExtern step{call.name};
    auto value = values.begin();
    for (const ir::Piece& piece : call.arguments()) {
      if (const auto* text = std::get_if<std::string>(&piece)) step.arguments.emplace_back(*text);
      if (const auto* scalar = std::get_if<Expr>(&piece)) {
        step.arguments.emplace_back(
            plan::ScalarArgument{assign(*value++, steps), scalar->type().stored()});
      }
      if (const auto* buffer = std::get_if<ir::BufferRef>(&piece)) {
        plan::ArrayArgument array{frame_.slot_of(*buffer), (*buffer)->dtype};
        for (const Expr& length : (*buffer)->shape) array.shape.push_back(evaluate(length, steps));
        if (const Signature::Array* argument = signature_.find(*buffer)) {
          for (const Expr& stride : argument->strides)
            array.strides.push_back(evaluate(stride, steps));
        }
        array.writable = std::count(call.outputs.begin(), call.outputs.end(), *buffer) != 0;
        step.arguments.emplace_back(std::move(array));
      }
    }
    steps.push_back({std::move(step)});
  }

  plan::Slot assign(const plan::Expr& value, plan::Steps& steps) {
    const plan::Slot slot = frame_.add_slots();
    steps.push_back({plan::Assign{slot, value}});
    return slot;
  }

  /// What the plan cannot work out itself, a kernel computes and the plan reads back.
  plan::Expr evaluate(const Expr& expr, plan::Steps& steps) {
    if (std::optional<plan::Expr> direct = frame_.translate(expr)) return *direct;
    if (expr.type().is_complex()) throw TypeError("an extern call takes no complex scalar");
    const DataType type =
        expr.type().is_float() ? DataType::floating(64) : DataType::signed_int(64);
    const auto cell = std::make_shared<const ir::Buffer>("scalar", type);
    plan::Allocate allocate{cell->name, frame_.add_slots(), type};
    frame_.bind(cell, allocate.slot);
    launch_serial(
        ir::Store::make(cell, {0}, expr.type() == type ? expr : ir::Cast::make(type, expr)),
        allocate.body);
    const plan::Slot slot = frame_.add_slots();
    allocate.body.push_back({plan::ReadBack{slot, allocate.slot}});
    steps.push_back({std::move(allocate)});
    return read_slot(slot);
  }

  /// Counts the statements run, roughly. Like terms are one, since each launch evaluates it.
  ir::Linear work_of(const Stmt& stmt) const {
    constexpr int64_t kMuch = kUnknownLength * kUnknownLength;
    ir::Linear work{{}, stmt->stmts.empty() ? 1 : 0};
    for (const Stmt& child : stmt->stmts) {
      work = work.plus(work_of(child));
      work.constant = std::min(work.constant, kMuch);
      for (ir::Linear::Term& term : work.terms)
        term.coefficient = std::min(term.coefficient, kMuch);
    }
    const auto* loop = as<ir::For>(stmt);
    if (loop == nullptr) return work;
    ir::Analyzer analyzer;
    const Expr extent = analyzer.simplify(loop->end() - loop->begin());
    const int64_t most = std::clamp<int64_t>(analyzer.upper_bound(extent).value_or(kUnknownLength),
                                             0, kUnknownLength);
    if (ir::as_integer(extent) || !frame_.translate(extent)) return work.times(most);
    if (most <= kLongestTail) return work.times((most + 1) / 2);
    ir::Linear all = ir::Linear::of(max(extent, 0)).times(work.constant);
    for (const auto& [atom, coefficient] : work.terms)
      all = all.plus(ir::Linear::of(atom * extent), coefficient);
    return all;
  }

  /// As many blocks as the longest block loop along each axis has iterations, if the plan can tell.
  std::array<plan::Expr, 3> grid_of(const Stmt& launch) const {
    std::array<std::optional<plan::Expr>, 3> longest;
    ir::for_each_stmt(launch, [&](const Stmt& node) {
      const auto* loop = as<ir::For>(node);
      if (loop == nullptr || !ir::is_block_loop(loop->loop_kind)) return;
      ir::Analyzer analyzer;
      const Expr extent = analyzer.simplify(loop->end() - loop->begin());
      const int64_t guess =
          std::min(analyzer.upper_bound(extent).value_or(kUnknownBlocks), kUnknownBlocks);
      const plan::Expr blocks = frame_.translate(extent).value_or(number(guess));
      std::optional<plan::Expr>& known = longest[ir::dimension_of(loop->loop_kind)];
      known = known ? plan::Expr{Op::kMax, 0, {*known, blocks}} : blocks;
    });
    return {longest[0].value_or(number(1)), longest[1].value_or(number(1)),
            longest[2].value_or(number(1))};
  }

  void launch_serial(const Stmt& body, plan::Steps& steps) {
    if (function_.target.is_cuda()) return append_planned(ir::Launch::make({1, 1, 1}, body), steps);
    steps.push_back({plan::Launch{add_kernel(ir::Variable::make("once"), body), number(0),
                                  number(1), number(0)}});
  }

  int32_t add_kernel(const Expr& iteration, const Stmt& body) {
    const auto number = static_cast<int32_t>(function_.kernels.size());
    const auto [real_body, viewed] = split_into_pairs(as_kernel_body(body));
    ir::Kernel kernel{concat("kernel", number), iteration, real_body};
    const ir::FreeNames names = ir::free_names(kernel.body);
    for (const Expr& variable : names.variables) {
      if (!variable.same_as(iteration))
        kernel.scalars.push_back({variable, frame_.slot_of(variable)});
    }
    for (const ir::BufferRef& seen : names.buffers) {
      const ir::BufferRef& buffer = viewed.count(seen.get()) != 0 ? viewed.at(seen.get()) : seen;
      const Signature::Array* array = signature_.find(buffer);
      const int32_t alignment = array != nullptr
                                    ? signature_.head().parameters[array->position].alignment
                                    : kTemporaryAlignment;
      const std::vector<ir::BufferRef>& streamed = function_.streamed;
      kernel.arrays.push_back({seen, frame_.slot_of(buffer), alignment,
                               array != nullptr && array->aliased,
                               std::count(streamed.begin(), streamed.end(), buffer) != 0});
    }
    ir::for_each_stmt(kernel.body, [&](const Stmt& node) {
      if (const auto* check = as<ir::Assert>(node)) kernel.messages[check] = add_message(*check);
      const auto* allocate = as<ir::Allocate>(node);
      if (allocate != nullptr && function_.target.is_cuda() &&
          !ir::as_integer(allocate->extents()[0])) {
        throw ScheduleError("a GPU kernel needs storage of constant size, but that of ",
                            allocate->buffer->name, " varies");
      }
    });
    function_.kernels.push_back(std::move(kernel));
    return number;
  }

  int32_t add_message(const ir::Assert& check) {
    plan::Message message{{""}};
    for (const ir::Piece& piece : check.text.pieces) {
      if (const auto* words = std::get_if<std::string>(&piece)) message.pieces.back() += *words;
      if (const auto* buffer = std::get_if<ir::BufferRef>(&piece))
        message.pieces.back() += signature_.label(*buffer);
      if (std::holds_alternative<Expr>(piece)) message.pieces.emplace_back();
    }
    if (message.pieces.size() > runtime::kMaxMessageValues + 1) {
      throw ValueError("require: a message can show at most ", runtime::kMaxMessageValues,
                       " numbers");
    }
    std::vector<plan::Message>& all = function_.plan.messages;
    auto found = std::find_if(all.begin(), all.end(), [&](const plan::Message& other) {
      return other.pieces == message.pieces;
    });
    if (found == all.end()) found = all.insert(found, std::move(message));
    return static_cast<int32_t>(found - all.begin());
  }

  Function& function_;
  const Signature& signature_;
  Frame frame_;
  SharedTemporaries shared_;
};

}  // namespace

void split_into_kernels(Function& function, const Signature& signature) {
  Planner(function, signature).run();
}

}  // namespace tulle::lowering
