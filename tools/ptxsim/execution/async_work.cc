#include "execution/async_work.h"

#include <algorithm>
#include <utility>

#include "checks/report.h"

namespace ptxsim {

void WorkGroups::commit() { committed_.push_back(std::exchange(open_, {})); }

void WorkGroups::wait(size_t pending, Warp& warp, int lane) {
  for (; committed_.size() > pending; committed_.pop_front(), ++finished_) {
    for (const Completion& complete : committed_.front()) complete(warp, lane);
  }
}

void AsyncWork::finish_stores(Warp& warp) {
  for (auto& [lane, stores] : bulk_stores_) {
    stores.commit();
    stores.wait(0, warp, lane);
  }
}

bool AsyncWork::is_in_flight(Slot slot) const {
  const auto number = static_cast<size_t>(slot);
  return number < group_of_register_.size() &&
         group_of_register_[number] > warpgroup_products_.finished();
}

void AsyncWork::set_group(Slot slot, int64_t group) {
  const auto number = static_cast<size_t>(slot);
  if (number >= group_of_register_.size()) group_of_register_.resize(number + 1);
  group_of_register_[number] = group;
}

void AsyncWork::start_product(const std::vector<Slot>& sums) {
  if (!is_in_flight(sums[0]) && fenced_at_ != warpgroup_products_.finished()) {
    throw Stop(Fault::race,
               "no wgmma.fence orders this product after the earlier uses of its registers");
  }
  newest_product_ = warpgroup_products_.open_number();
  for (const Slot slot : sums) set_group(slot, newest_product_);
}

// PTX copies sums between names that ptxas gives one register, so a copy is in flight like its
// source.
void AsyncWork::follow_registers(const Operation& operation) {
  if (operation.role == Operation::Role::accumulates) return;
  const auto used = std::find_if(operation.reads.begin(), operation.reads.end(),
                                 [&](Slot slot) { return is_in_flight(slot); });
  if (used != operation.reads.end() && operation.role != Operation::Role::moves) {
    throw Stop(Fault::race, "no wgmma.wait_group orders this use of a register after its product");
  }
  const int64_t group =
      used != operation.reads.end() ? group_of_register_[static_cast<size_t>(*used)] : 0;
  for (const Slot slot : operation.writes) set_group(slot, group);
}

}  // namespace ptxsim
