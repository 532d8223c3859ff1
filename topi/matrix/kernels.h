// The functions that a SparseMatrix runs. Each is compiled once in a process, for all matrices.
#pragma once

#include <string>
#include <vector>

#include "formats/planner.h"
#include "kernels/launcher.h"

namespace tulle::topi::matrix {

/// What happens to a sum before it is rounded and stored.
enum class Epilogue : uint8_t {
  kNone,
  kScale,  ///< alpha · sum
  kBlend,  ///< alpha · sum + beta · out
};

/// A job, and what its kernel depends on beside the plan and the target.
struct Task {
  Job job;
  DataType result_type;
  Epilogue epilogue = Epilogue::kNone;
};

/// `target`, less its libraries unless they may do the job.
Target target_for(const Job& job, Target target);

/// The arguments are the dense operand, the output, the values, the structure, the rows and the
/// columns, then alpha if the epilogue has it, then beta and the output once more if it has those.
Kernel define_product(const LaidOutMatrix& matrix, const Plan& plan, const Task& task,
                      const Target& target);

/// With the sizes as variables, so that it serves every matrix of this layout.
LaidOutMatrix declare_any(const Inspection& inspection, DataType dtype);

/// Names all that a product's definition depends on, but for its sizes and its epilogue.
std::string recipe_of(const Inspection& inspection, const Plan& plan, const Task& task);

/// The compiled definition for declare_any.
const runtime::Function& product_kernel(const Inspection& inspection, const Plan& plan,
                                        const Task& task, const Target& target);

/// Copies its first argument to its second. Both have `rank` axes with any strides.
const runtime::Function& copy_kernel(int rank, DataType dtype, const Target& target);

/// Such as "height=4, width=8".
std::string to_text(const Choices& choices);
/// Such as "bsr(height=4, width=8)".
std::string to_text(const Layout& layout);

}  // namespace tulle::topi::matrix
