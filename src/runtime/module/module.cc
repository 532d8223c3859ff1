#include "tulle/runtime/module.h"

#include <dmlc/logging.h>

#include <set>

#include "runtime/call/arguments.h"
#include "runtime/call/executor.h"
#include "runtime/program.h"
#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

void check_signature(const plan::Function& function) {
  CHECK_GT(function.slot_count, plan::kThreadCountSlot);
  for (const plan::Parameter& parameter : function.parameters) {
    const size_t rank = parameter.shape.size();
    if (rank > kMaxRank) {
      throw ValueError(function.name, ": ", parameter.name, " has ", rank,
                       " axes, but an array has at most ", kMaxRank);
    }
    const auto last_slot = static_cast<int64_t>(parameter.slot + rank + parameter.strides.size());
    CHECK(parameter.strides.empty() || parameter.strides.size() == rank) << parameter.name;
    CHECK(parameter.slot > plan::kThreadCountSlot && last_slot < function.slot_count)
        << parameter.name << " lies outside the frame";
  }
}

}  // namespace

const std::string& Function::name() const { return plan_->name; }

int Function::parameter_count() const {
  return static_cast<int>(plan_->parameters.size() - program_->constants_of(*plan_).size());
}

std::string Function::argument_label(int position) const {
  if (position >= parameter_count()) return concat(name(), ": argument ", position + 1);
  return name() + ": " + describe_argument(*plan_, position);
}

void Function::call(const Value* arguments, int count) const {
  if (!program_->cannot_run.empty()) throw ValueError(name(), ": ", program_->cannot_run);
  run(*program_, *plan_, arguments, count);
}

Module::Module(const std::shared_ptr<const Program>& program)
    : entry_(program, program->functions.front()) {}

std::vector<std::string> Module::function_names() const {
  std::vector<std::string> names;
  for (const plan::Function& function : entry_.program_->functions) names.push_back(function.name);
  return names;
}

Function Module::get_function(const std::string& name) const {
  std::string choices;
  for (const plan::Function& function : entry_.program_->functions) {
    if (function.name == name) return {entry_.program_, function};
    choices += (choices.empty() ? "" : ", ") + function.name;
  }
  throw ValueError("the module has no function '", name, "' (valid: ", choices, ")");
}

const std::string& Module::target() const { return entry_.program_->target; }

std::string Module::get_source(const std::string& format) const {
  const Program& held = program();
  if (held.source) return held.source(format);
  if (held.cuda && (format.empty() || format == "ptx")) return held.cuda->ptx;
  throw ValueError("the module of ", entry_name(), " has no source",
                   format.empty() ? "" : " in the format '" + format + "'",
                   ": an exported module keeps only its machine code and PTX");
}

const Program& program_of(const Module& module) { return module.program(); }

Module make_module(Program program) {
  if (program.functions.empty()) throw ValueError("a module needs at least one function");
  std::set<std::string> names;
  for (const plan::Function& function : program.functions) {
    if (!names.insert(function.name).second) {
      throw ValueError("a module cannot have two functions named '", function.name, "'");
    }
    check_signature(function);
  }
  program.constants.resize(program.functions.size());
  if (program.cuda && !program.loaded_cuda) program.loaded_cuda = make_loaded_code();
  return Module(std::make_shared<const Program>(std::move(program)));
}

}  // namespace tulle::runtime
