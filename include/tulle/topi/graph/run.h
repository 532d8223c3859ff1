// Runs a graph as one fused function, or compiles it to a module.
#pragma once

#include "tulle/runtime/module.h"
#include "tulle/topi/graph/builder.h"

namespace tulle::topi::graph {

/// An array or a matrix.
using Result = std::variant<runtime::NDArray, SparseMatrix>;

/// Computes `outputs` from the operands that their Builder was given. Dense results lie on the GPU
/// if an array among the operands does, and else on the host. `target` is as in `place_for`.
///
/// Code is compiled once for all graphs that differ only in their data and in most lengths.
std::vector<Result> run(const std::vector<Value>& outputs, const std::string& target = "");

/// An axis of an input whose length a module leaves free. Those of one name have one length.
struct FreeAxis {
  Value input;
  int axis = 0;
  std::string name = "batch";
  /// The length to schedule for; by default the example's, which must be above 1.
  std::optional<int64_t> typical = {};
};

struct ModuleOptions {
  std::string name = "graph";
  /// As in `place_for`. It need not be able to run here.
  std::string target;
  std::vector<FreeAxis> free_axes;
  /// Whether a free axis that an operator needs to know keeps the example's length.
  bool may_fix_axes = false;
  /// For messages and the signature: those of the first inputs, or empty ones.
  std::vector<std::string> input_names = {};
  /// Without it, the module is for this machine alone, and may call cuBLAS.
  bool is_portable = true;
};

/// A function that takes the arrays `arguments`, which are inputs, and then an array for each of
/// `outputs`, which are dense. All other inputs are its constants, so export_library can write it.
///
/// Throws ValueError if an operator needs to know the length of a free axis.
runtime::Module compile(const std::vector<Value>& arguments, const std::vector<Value>& outputs,
                        const ModuleOptions& options = {});

// The rest is for front ends, which hold the operands themselves.

/// The operand of one input, for the length of a call. It has the input's type.
struct Lent {
  /// A number, or an array with any strides on any device.
  runtime::Value value;
  const SparseMatrix* matrix = nullptr;
};

struct Place {
  std::string target;
  /// That which runs the target's code.
  runtime::Device device;
};

/// For `target`; if that is empty, for that of what is on a GPU, then for `preferred`, then for the
/// first matrix's, and last for this CPU. Throws ValueError if the operands are on several GPUs.
Place place_for(const std::vector<Lent>& operands, const std::string& target = "",
                const std::string& preferred = "");

/// `dense` has a compact array, on any device, for each output that is dense. Returns the others.
std::vector<SparseMatrix> run(const Graph& graph, const std::vector<Lent>& operands,
                              const std::vector<runtime::Value>& dense, const Place& place);

/// As the other `compile`. The lengths of `operands` on the free axes steer the sparse formats.
runtime::Module compile(const std::vector<Value>& arguments, const std::vector<Value>& outputs,
                        const ModuleOptions& options, const std::vector<Lent>& operands);

/// The kernels that a call runs.
struct Description {
  /// A parallel loop, a run of serial code or a GPU launch. It names tensors in memory.
  struct Kernel {
    std::vector<std::string> computes;
    std::vector<std::string> reads;
    std::vector<std::string> stores;
  };

  std::vector<Kernel> kernels;
  /// What a library computes.
  std::vector<std::string> calls;
  /// The loop nest as scheduled.
  std::string ir;
};

/// It compiles nothing, and needs no device.
Description describe(const Graph& graph, const std::vector<Lent>& operands, const Place& place);
/// Of the module that `compile` would give.
Description describe(const std::vector<Value>& arguments, const std::vector<Value>& outputs,
                     const ModuleOptions& options, const std::vector<Lent>& operands);

}  // namespace tulle::topi::graph
