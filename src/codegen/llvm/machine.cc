#include "codegen/llvm/machine.h"

#include <dmlc/logging.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>
#include <unistd.h>

#include <set>

#include "runtime/program.h"
#include "tulle/base/error.h"
#include "tulle/base/process.h"

namespace tulle::codegen {
namespace {

using Names = std::set<std::string>;

/// A loop with more constants than registers should load some again. Left to split their lifetimes,
/// the register allocator rotates them through long chains of moves.
void prefer_reloading_constants() {
  if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup("huge-size-for-split")) {
    option->addOccurrence(0, option->ArgStr, "0");
  }
}

const llvm::Target& backend_of(const std::string& triple) {
  [[maybe_unused]] static const bool registered = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    prefer_reloading_constants();
    return true;
  }();
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple, error);
  if (backend == nullptr) {
    throw ValueError("the target has the unknown triple '", triple, "'; make it with make_target");
  }
  return *backend;
}

std::unique_ptr<llvm::MCSubtargetInfo> subtarget(const std::string& triple, const std::string& cpu,
                                                 const std::string& features) {
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      backend_of(triple).createMCSubtargetInfo(triple, cpu, features));
}

/// The features that are on, counting those that the CPU or another feature implies.
Names enabled_features(const Target& target) {
  const auto info = subtarget(target.triple, target.cpu, target.features);
  Names names;
  for (const llvm::SubtargetFeatureKV& feature : info->getAllProcessorFeatures()) {
    if (info->hasFeature(feature.Value)) names.insert(feature.Key);
  }
  return names;
}

bool is_x86(const std::string& triple) { return llvm::Triple(triple).isX86(); }

std::string checked_triple(const std::string& text) {
  const llvm::Triple triple(llvm::Triple::normalize(text));
  const bool known =
      Names{"aarch64", "amd64", "arm64", "x86_64"}.count(triple.getArchName().str()) != 0;
  const bool narrow_pointers = triple.isX32() || triple.getEnvironment() == llvm::Triple::GNUILP32;
  const bool plain_text = llvm::all_of(
      text, [](char c) { return llvm::isAlnum(c) || c == '-' || c == '_' || c == '.'; });
  if (!known || narrow_pointers || !plain_text || !triple.isOSLinux() ||
      !triple.isOSBinFormatELF()) {
    throw ValueError("-mtriple=", text,
                     " is not supported (valid: x86_64-linux-gnu, aarch64-linux-gnu)");
  }
  return triple.str();
}

Names valid_cpus(const std::string& triple) {
  const auto info = subtarget(triple, "", "");
  const bool x86 = is_x86(triple);
  Names names;
  for (const llvm::SubtargetSubTypeKV& cpu : info->getAllProcessorDescriptions()) {
    // LLVM aborts when it is asked for 64-bit code for a 32-bit processor.
    if (!x86 || llvm::X86::parseArchX86(cpu.Key, /*Only64Bit=*/true) != llvm::X86::CK_None) {
      names.insert(cpu.Key);
    }
  }
  names.insert("generic");
  return names;
}

bool is_instruction_set(bool x86, llvm::StringRef feature) {
  if (!x86) {
    return feature.starts_with("v8") || feature.starts_with("v9") ||
           llvm::AArch64::targetFeatureToExtension(("+" + feature).str()).has_value();
  }
  static const Names extensions = {
#define X86_FEATURE(ENUM, NAME) NAME,
#include <llvm/TargetParser/X86TargetParser.def>
  };
  return extensions.count(feature.str()) != 0 && !feature.starts_with("retpoline") &&
         !feature.starts_with("lvi");
}

/// LLVM's other features switch modes and conventions, and some of them abort code generation.
Names valid_features(const std::string& triple) {
  const auto info = subtarget(triple, "", "");
  const bool x86 = is_x86(triple);
  Names names;
  for (const llvm::SubtargetFeatureKV& feature : info->getAllProcessorFeatures()) {
    if (is_instruction_set(x86, feature.Key)) names.insert(feature.Key);
  }
  return names;
}

struct Host {
  std::string triple;
  std::string cpu;
  /// Spelled out, since a virtual machine may hide some of its CPU's. Removals come last, so that
  /// nothing implies a missing feature again.
  std::vector<std::string> features;
};

/// On AArch64 LLVM trusts the CPU's name for most features, also where the system hides them.
void remove_unusable_features(Host& found) {
  Target here;
  here.triple = found.triple;
  here.cpu = found.cpu;
  here.features = llvm::join(found.features, ",");
  runtime::Program probe;
  probe.cpu.triple = found.triple;
  for (const std::string& feature : required_features(here)) {
    probe.cpu.features = {feature};
    if (!runtime::why_cannot_run(probe).empty()) found.features.push_back("-" + feature);
  }
}

const Host& host() {
  static const Host machine = [] {
    Host found{checked_triple(llvm::sys::getProcessTriple()), llvm::sys::getHostCPUName().str()};
    if (valid_cpus(found.triple).count(found.cpu) == 0) found.cpu = "generic";
    const Names valid = valid_features(found.triple);
    for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
      const std::string name = feature.getKey().str();
      if (valid.count(name) != 0) found.features.push_back((feature.getValue() ? "+" : "-") + name);
    }
    llvm::sort(found.features);
    remove_unusable_features(found);
    return found;
  }();
  return machine;
}

void check_cpu(const Target& target) {
  const Names valid = valid_cpus(target.triple);
  if (valid.count(target.cpu) == 0) {
    throw ValueError("-mcpu=", target.cpu, " is not a 64-bit CPU for ", target.triple,
                     " (valid: native, ", llvm::join(valid, ", "), ")");
  }
}

void check_features(const std::vector<std::string>& features, const std::string& triple) {
  const Names valid = valid_features(triple);
  for (const std::string& feature : features) {
    if (feature.empty() || (feature[0] != '+' && feature[0] != '-')) {
      throw ValueError("-mattr has '", feature, "', but each feature starts with + or -");
    }
    if (valid.count(feature.substr(1)) == 0) {
      throw ValueError("-mattr has '", feature, "', which is not a feature of ", triple,
                       " (valid: ", llvm::join(valid, ", "), ")");
    }
  }
}

void require_baseline(const Target& target, const Names& enabled) {
  const Names baseline = is_x86(target.triple) ? Names{"64bit", "sse2"} : Names{"fp-armv8", "neon"};
  for (const std::string& feature : baseline) {
    if (enabled.count(feature) == 0) {
      throw ValueError("-mattr turns off ", feature, ", which all code for ", target.triple,
                       " needs");
    }
  }
}

void describe_registers(const Names& enabled, Target& target) {
  const bool avx512 = enabled.count("avx512f") != 0;
  target.vector_bytes = avx512 ? 64 : enabled.count("avx") != 0 ? 32 : 16;
  target.vector_registers = avx512 || !is_x86(target.triple) ? 32 : 16;
}

/// LLVM has no figures per CPU, so these are the smallest that are usual in each family.
void guess_caches(Target& target) {
  const bool x86 = is_x86(target.triple);
  const bool zen = llvm::StringRef(target.cpu).starts_with("znver");
  target.l1_bytes = int64_t{x86 ? 32 : 64} << 10;
  target.l2_bytes = int64_t{target.vector_bytes == 64 ? 1024 : zen || !x86 ? 512 : 256} << 10;
}

void read_host_caches([[maybe_unused]] Target& target) {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
#endif
}

/// Whether LLVM may choose the feature's instructions unasked. A CPU's name also implies system
/// instructions, which virtual machines often hide and kernels never contain.
/// runtime/cpu_features.cc detects each of these.
bool affects_kernels(bool x86, llvm::StringRef feature) {
  static const Names arm = {"bf16", "complxnum", "cssc", "dotprod", "fp16fml", "fullfp16", "i8mm",
                            "mops", "rdm",       "sha3", "sve",     "sve2",    "sve2p1"};
  if (!x86) return arm.count(feature.str()) != 0;
  if (!is_instruction_set(x86, feature) || feature == "avx512vp2intersect") return false;
  static const Names exact = {"adx",       "ccmp",  "cf",  "egpr", "f16c",   "gfni",
                              "lzcnt",     "movbe", "ndd", "nf",   "popcnt", "ppx",
                              "push2pop2", "ssse3", "tbm", "xop",  "zu"};
  const auto families = {"avx", "bmi", "fma", "sse"};
  return exact.count(feature.str()) != 0 ||
         llvm::any_of(families, [&](const char* family) { return feature.starts_with(family); });
}

}  // namespace

void describe_machine(const MachineOptions& options, Target& target) {
  const ProcessGuard guard;
  target.triple = options.triple.empty() ? host().triple : checked_triple(options.triple);
  const bool x86 = is_x86(target.triple);
  const bool same_architecture = x86 == is_x86(host().triple);
  const bool native = options.cpu == "native" || (options.cpu.empty() && options.triple.empty());
  if (native && !same_architecture) {
    throw ValueError("-mcpu=native means this machine, which is ", host().triple, " and not ",
                     target.triple);
  }
  target.cpu = native                 ? host().cpu
               : !options.cpu.empty() ? options.cpu
               : x86                  ? "x86-64"
                                      : "generic";
  check_cpu(target);
  check_features(options.features, target.triple);

  std::vector<std::string> features = native ? host().features : std::vector<std::string>();
  // Only sse4a, which gains nothing, would keep code tuned for AMD from running on Intel.
  if (x86) features.emplace_back("-sse4a");
  llvm::append_range(features, options.features);
  target.features = llvm::join(features, ",");
  const Names enabled = enabled_features(target);
  require_baseline(target, enabled);
  // On top of an older CPU, +avx512f alone gives no 512-bit registers.
  if (enabled.count("avx512f") != 0 && enabled.count("evex512") == 0) {
    target.features += ",+evex512";
  }

  describe_registers(enabled, target);
  guess_caches(target);
  if (native) read_host_caches(target);
}

std::vector<std::string> required_features(const Target& target) {
  const bool x86 = is_x86(target.triple);
  std::vector<std::string> names;
  for (const std::string& feature : enabled_features(target)) {
    if (affects_kernels(x86, feature)) names.push_back(feature);
  }
  return names;
}

Abilities abilities_of(const Target& target) {
  const Names enabled = enabled_features(target);
  const auto has = [&enabled](const char* feature) { return enabled.count(feature) != 0; };
  Abilities abilities;
  abilities.converts_float16 = has("f16c") || has("fp-armv8");
  abilities.fuses_multiply_add = has("fma") || has("fma4") || has("fp-armv8");
  abilities.shuffled_lanes = has("avx512f") ? 16 : has("avx2") ? 8 : 0;
  // AVX has a masked store too, but it is microcoded on AMD.
  if (has("avx")) abilities.cheap_masked_load = 4;
  if (has("avx512vl") && has("avx512bw")) {
    abilities.cheap_masked_load = abilities.cheap_masked_store = 1;
  }
  DotInstructions& dots = abilities.dots;
  dots.vector_bytes = has("avx512vl") && has("avx512bw") ? 64 : has("avx2") ? 32 : 16;
  dots.pairs = has("sse2");
  dots.saturated_pairs = has("ssse3");
  dots.mixed_bytes = has("i8mm") || has(dots.vector_bytes == 64 ? "avx512vnni" : "avxvnni");
  dots.like_bytes = has("dotprod");
  return abilities;
}

std::unique_ptr<llvm::TargetMachine> make_target_machine(const Target& target) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;  // Only llvm.fmuladd may fuse.
  options.MCOptions.AsmVerbose = true;  // Assembly text then marks loops and spills.
  std::unique_ptr<llvm::TargetMachine> machine(
      backend_of(target.triple)
          .createTargetMachine(target.triple, target.cpu, target.features, options,
                               llvm::Reloc::PIC_, llvm::CodeModel::Small,
                               llvm::CodeGenOptLevel::Aggressive));
  CHECK(machine != nullptr) << target.triple;
  return machine;
}

}  // namespace tulle::codegen
