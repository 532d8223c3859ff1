// Reads target strings.
#include <dmlc/parameter.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "codegen/llvm/machine.h"
#include "driver/gpu_target.h"
#include "tulle/base/error.h"
#include "tulle/base/process.h"
#include "tulle/driver/build.h"
#include "tulle/driver/processor.h"

namespace tulle {
namespace {

struct LlvmOptions : dmlc::Parameter<LlvmOptions> {
  std::string mcpu;
  std::string mattr;
  std::string mtriple;
  std::string libs;
  bool unchecked = false;
  // TVM's scripts pass these. None changes the code for a 64-bit CPU.
  std::string device;
  std::string keys;
  std::string model;
  std::string float_abi;
  bool system_lib = false;

  DMLC_DECLARE_PARAMETER(LlvmOptions) {
    DMLC_DECLARE_FIELD(mcpu).set_default("");
    DMLC_DECLARE_FIELD(mattr).set_default("");
    DMLC_DECLARE_FIELD(mtriple).set_default("");
    DMLC_DECLARE_FIELD(libs).set_default("");
    DMLC_DECLARE_FIELD(unchecked).set_default(false);
    DMLC_DECLARE_FIELD(device).set_default("");
    DMLC_DECLARE_FIELD(keys).set_default("");
    DMLC_DECLARE_FIELD(model).set_default("");
    DECLARE(manager, "mfloat-abi", float_abi).set_default("hard");
    DECLARE(manager, "system-lib", system_lib).set_default(false);
  }
};
DMLC_REGISTER_PARAMETER(LlvmOptions);

struct CudaOptions : dmlc::Parameter<CudaOptions> {
  std::string arch;
  std::string libs;
  bool unchecked = false;
  // TVM's scripts pass these. Neither changes the code.
  std::string keys;
  std::string model;

  DMLC_DECLARE_PARAMETER(CudaOptions) {
    DMLC_DECLARE_FIELD(arch).set_default("");
    DMLC_DECLARE_FIELD(libs).set_default("");
    DMLC_DECLARE_FIELD(unchecked).set_default(false);
    DMLC_DECLARE_FIELD(keys).set_default("");
    DMLC_DECLARE_FIELD(model).set_default("");
  }
};
DMLC_REGISTER_PARAMETER(CudaOptions);

using Fields = std::vector<dmlc::ParamFieldInfo>;
using Settings = std::map<std::string, std::string>;

std::vector<std::string> split_at_commas(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

/// Whether the option stands without a value. Throws if there is no such option.
bool is_flag(const std::string& name, const Fields& fields) {
  std::string choices;
  for (const dmlc::ParamFieldInfo& field : fields) {
    if (field.name == name) return field.type == dmlc::type_name<bool>();
    choices += (choices.empty() ? "-" : ", -") + field.name;
  }
  throw ValueError("unknown option -", name, " (valid: ", choices, ")");
}

/// Reads "-name=value" or "-flag"; either may have two dashes.
void add_setting(const std::string& word, const Fields& fields, Settings& settings) {
  const size_t start = std::min(word.find_first_not_of('-'), word.size());
  if (start != 1 && start != 2) {
    throw ValueError("expected an option such as -", fields[0].name, "=VALUE, found '", word, "'");
  }
  const size_t equals = word.find('=');
  std::string name = word.substr(start, equals - start);
  if (name == "target") name = "mtriple";
  std::string value = equals != std::string::npos ? word.substr(equals + 1) : "";
  if (is_flag(name, fields) && equals == std::string::npos) value = "true";
  if (value.empty()) throw ValueError("-", name, " needs a value, as in -", name, "=VALUE");
  if (!settings.emplace(name, value).second) throw ValueError("-", name, " is given twice");
}

template <typename Options>
Options parse_options(std::istream& words) {
  Settings settings;
  for (std::string word; words >> word;) add_setting(word, Options::__FIELDS__(), settings);
  Options options;
  try {
    options.Init(settings);
  } catch (const dmlc::ParamError& error) {
    throw ValueError(error.what());
  }
  return options;
}

void read_llvm_options(std::istream& words, Target& target) {
  const auto options = parse_options<LlvmOptions>(words);
  if (options.float_abi != "hard" && options.float_abi != "soft") {
    throw ValueError("-mfloat-abi=", options.float_abi, " is unknown (valid: hard, soft)");
  }
  target.libs = split_at_commas(options.libs);
  target.checked = !options.unchecked;
  // Without LLVM, the defaults of a Target stand for every processor.
#if TULLE_USE_LLVM
  codegen::describe_machine({options.mtriple, options.mcpu, split_at_commas(options.mattr)},
                            target);
#endif
}

void read_cuda_options(std::istream& words, Target& target) {
  const auto options = parse_options<CudaOptions>(words);
  target.kind = Target::Kind::kCuda;
  target.libs = split_at_commas(options.libs);
  for (const std::string& library : target.libs) {
    if (library != "cusparse")
      throw ValueError("unknown library '", library, "' (valid: cusparse)");
  }
  target.checked = !options.unchecked;
  describe_gpu(options.arch, target);
}

Target parse_target(const std::string& text) {
  std::istringstream words(text);
  std::string kind;
  words >> kind;
  Target target;
  target.text = text;
  if (kind == "llvm") {
    read_llvm_options(words, target);
  } else if (kind == "cuda") {
    read_cuda_options(words, target);
  } else {
    throw ValueError("unknown kind '", kind, "' (valid: llvm, cuda)");
  }
  return target;
}

}  // namespace

bool gathers_by_shuffling([[maybe_unused]] const Target& target) {
#if TULLE_USE_LLVM
  const ProcessGuard guard;
  if (!target.is_cuda() && !target.triple.empty())
    return codegen::abilities_of(target).shuffled_lanes > 0;
#endif
  return false;
}

Target make_target(const std::string& text) {
  try {
    return parse_target(text);
  } catch (const ValueError& error) {
    throw ValueError("target '", text, "': ", error.what());
  }
}

DotInstructions dot_instructions(const Target& target) {
  DotInstructions dots;
  dots.mixed_bytes = dots.like_bytes = target.is_cuda();
#if TULLE_USE_LLVM
  const ProcessGuard guard;
  if (!target.is_cuda() && !target.triple.empty()) dots = codegen::abilities_of(target).dots;
#endif
  return dots;
}

}  // namespace tulle
