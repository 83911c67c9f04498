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

AsyncWork::RegisterUse& AsyncWork::use_of(Slot slot) {
  const auto number = static_cast<int>(slot);
  if (number < 0) return of_constants_ = {};
  if (number >= std::ssize(registers_)) registers_.resize(number + 1);
  return registers_[number];
}

void AsyncWork::fence_registers() {
  ++fences_;
  fenced_at_ = warpgroup_products_.finished();
}

void AsyncWork::start_product(const std::vector<Slot>& sums, const std::vector<Slot>& left) {
  const auto is_unfenced = [&](Slot slot) { return use_of(slot).fences_before_write == fences_; };
  if ((!is_in_flight(sums[0]) && fenced_at_ != warpgroup_products_.finished()) ||
      std::any_of(sums.begin(), sums.end(), is_unfenced) ||
      std::any_of(left.begin(), left.end(), is_unfenced)) {
    throw Stop(Fault::race,
               "no wgmma.fence orders this product after the earlier uses of its registers");
  }
  for (const Slot slot : sums) use_of(slot).as_sum = warpgroup_products_.open_number();
  for (const Slot slot : left) use_of(slot).as_operand = warpgroup_products_.open_number();
}

// PTX copies values between names that ptxas gives one register, so a copy of sums is in flight
// like its source.
void AsyncWork::follow_registers(const Operation& operation) {
  if (operation.role == Operation::Role::accumulates) return;
  if (operation.role == Operation::Role::moves) {
    RegisterUse source;
    for (const Slot slot : operation.reads) {
      if (use_of(slot).as_sum >= source.as_sum) source = use_of(slot);
    }
    source.as_operand = 0;
    for (const Slot slot : operation.writes) use_of(slot) = source;
    return;
  }
  const auto is_operand = [&](Slot slot) {
    return use_of(slot).as_operand > warpgroup_products_.finished();
  };
  if (std::any_of(operation.reads.begin(), operation.reads.end(),
                  [&](Slot slot) { return is_in_flight(slot); }) ||
      std::any_of(operation.writes.begin(), operation.writes.end(), is_operand)) {
    throw Stop(Fault::race, "no wgmma.wait_group orders this use of a register after its product");
  }
  for (const Slot slot : operation.writes) use_of(slot) = {.fences_before_write = fences_};
}

}  // namespace ptxsim
