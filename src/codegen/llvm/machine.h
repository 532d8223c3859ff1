// What LLVM knows about a processor. This header names no LLVM definition.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tulle/base/dot_instructions.h"
#include "tulle/base/target.h"

namespace llvm {
class TargetMachine;
}

namespace tulle::codegen {

/// The options of a target string that choose the processor. All empty means this machine.
struct MachineOptions {
  std::string triple;
  std::string cpu;
  std::vector<std::string> features;  ///< Each "+name" or "-name".
};

/// Sets the triple, CPU, features, vector registers and cache sizes of `target`. Throws ValueError
/// for every choice that LLVM would warn about or abort on.
void describe_machine(const MachineOptions& options, Target& target);

/// The extensions of the instruction set that kernels for `target` may use, sorted.
std::vector<std::string> required_features(const Target& target);

/// The instructions whose presence changes which IR is best.
struct Abilities {
  bool converts_float16 = false;
  bool fuses_multiply_add = false;
  /// The most lanes of 32 bits that one instruction shuffles by a vector of lane numbers.
  int shuffled_lanes = 0;
  /// The narrowest element, in bytes, whose masked load or store is as cheap as a plain one.
  int cheap_masked_load = kNever;
  int cheap_masked_store = kNever;
  DotInstructions dots;

  static constexpr int kNever = 16;
};
Abilities abilities_of(const Target& target);

/// One thread at a time may use the result.
std::unique_ptr<llvm::TargetMachine> make_target_machine(const Target& target);

}  // namespace tulle::codegen
