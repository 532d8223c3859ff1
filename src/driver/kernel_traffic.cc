// What the kernels of a lowered function read and store.
#include <set>

#include "ir/walk.h"
#include "lower/lower.h"
#include "tulle/driver/build.h"

namespace tulle {
namespace {

KernelTraffic traffic_of(const ir::Kernel& kernel) {
  std::set<ir::BufferRef> stored;
  ir::for_each_stmt(kernel.body, [&](const Stmt& node) {
    if (const auto* store = ir::as<ir::Store>(node)) stored.insert(store->buffer);
  });
  KernelTraffic traffic{kernel.name, {}, {}};
  for (const ir::Kernel::Array& array : kernel.arrays) {
    if (array.buffer->owner == nullptr) continue;  // Lowering's own, and no tensor.
    (stored.count(array.buffer) != 0 ? traffic.stores : traffic.reads).emplace_back(array.buffer);
  }
  return traffic;
}

}  // namespace

std::vector<KernelTraffic> LoweredFunction::kernels() const {
  std::vector<KernelTraffic> kernels;
  kernels.reserve(function_->kernels.size());
  for (const ir::Kernel& kernel : function_->kernels) kernels.push_back(traffic_of(kernel));
  return kernels;
}

}  // namespace tulle
