#include "runtime/constant.h"

#include "tulle/runtime/stream.h"

namespace tulle::runtime {

struct Constant::Copy {
  NDArray array;
  std::unique_ptr<Copy> next;
};

Constant::~Constant() { delete head_.load(); }

const Constant::Copy* Constant::find(Device device) const {
  const Copy* copy = head_.load();
  while (copy != nullptr && copy->array.device() != device) copy = copy->next.get();
  return copy;
}

const NDArray& Constant::on_gpu(Device device) const {
  if (const Copy* copy = find(device)) return copy->array;
  const std::lock_guard lock(mutex_);
  if (const Copy* copy = find(device)) return copy->array;
  auto copy = std::make_unique<Copy>(Copy{host_.copy(device), nullptr});
  synchronize_stream(device);  // The next call may come on another stream.
  copy->next.reset(head_.load());
  head_ = copy.release();
  return head_.load()->array;
}

}  // namespace tulle::runtime
