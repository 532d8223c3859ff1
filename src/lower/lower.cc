#include "lower/lower.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>

#include "ir/printer.h"
#include "ir/simplify.h"
#include "lower/accumulations.h"
#include "lower/host_plan.h"
#include "lower/loop_nests.h"
#include "lower/passes.h"
#include "tulle/base/error.h"

namespace tulle::lowering {
namespace {

/// Verifies the result of each pass. With TULLE_DUMP_PASSES set, also prints it and its time.
class PassLog {
 public:
  Stmt operator()(const char* pass, Stmt result) {
    const std::chrono::duration<double, std::milli> time = Clock::now() - start_;
    if (first_) given_ = ir::free_names(result);
    first_ = false;
    ir::verify(result, given_, pass);
    if (dump_)
      std::cerr << "# after " << pass << " (" << time.count() << " ms)\n" << result << '\n';
    start_ = Clock::now();
    return result;
  }

  /// Flat addresses use strides and lengths that the loops did not.
  void admit_new_names() { first_ = true; }

 private:
  using Clock = std::chrono::steady_clock;

  bool dump_ = std::getenv("TULLE_DUMP_PASSES") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  Clock::time_point start_ = Clock::now();
  bool first_ = true;
  ir::FreeNames given_;
};

}  // namespace

Function lower(const Schedule& schedule, const std::vector<Argument>& arguments,
               const Target& target, const std::string& name) {
  PassLog log;
  te::ScheduleNode stages = apply_accumulations(schedule.node(), arguments);
  const Definitions definitions(stages);
  const Signature signature(name, arguments, definitions);
  // What a predicate left unstored in a temporary would be read as garbage.
  for (const auto& stage : stages.stages) {
    const auto is_argument = [&](const Tensor& output) { return signature.has(output.buffer()); };
    if (std::none_of(stage->outputs.begin(), stage->outputs.end(), is_argument))
      stage->store_predicate = Expr();
  }
  const ir::Analyzer& known = signature.facts();
  Function function{target};
  function.parameters = signature.parameters();
  for (const auto& stage : stages.stages) {
    for (const Tensor& output : stage->outputs) {
      if (stage->streams_stores) function.streamed.push_back(output.buffer());
    }
  }

  Stmt body = log("build_loop_nests", build_loop_nests(definitions, signature, target));
  signature.check_variables(body);
  body = log("collapse_selective_loops", collapse_selective_loops(body));
  function.scheduled = body = log("simplify", ir::simplify(body, known));
  log.admit_new_names();
  body = log("flatten_storage", flatten_storage(body, signature));
  // Unrolled first, so that the subscripts of register tiles are constants when they become ramps.
  body = log("unroll_loops", unroll_loops(body, known));
  body = log("simplify", ir::simplify(body, known));
  if (!target.is_cuda()) body = log("separate_borders", separate_borders(body, known));
  body = log("share_between_arms", share_between_arms(body));
  body = log("vectorize_loops", vectorize_loops(body, target, known));
  body = log("simplify", ir::simplify(body, known));
  // A GPU thread's vector is separate registers, which a transpose merely renames.
  if (!target.is_cuda()) {
    body = log("transpose_gathers", transpose_gathers(body));
    log.admit_new_names();
    body = log("unmask_loads", unmask_loads(body, signature, target));
  }
  function.final = body;
  split_into_kernels(function, signature);
  return function;
}

std::string print(const Function& function, const Stmt& body) {
  ir::Printer printer;
  std::string list;
  for (const ir::Piece& parameter : function.parameters) {
    if (!list.empty()) list += ", ";
    if (const auto* scalar = std::get_if<Expr>(&parameter)) {
      list += concat(printer.print(*scalar), ": ", scalar->type().stored());
    } else {
      const ir::Buffer& buffer = *std::get<ir::BufferRef>(parameter);
      list +=
          concat(printer.name(buffer), ": ", buffer.dtype, "[", printer.print(buffer.shape), "]");
    }
  }
  std::string head = concat("def ", function.plan.name, "(", list, "):\n");
  for (const ir::BufferRef& buffer : function.streamed)
    head += concat("  stream stores to ", printer.name(*buffer), "\n");
  return head + printer.print(body, 1);
}

}  // namespace tulle::lowering
