#pragma once

#include <functional>
#include <list>
#include <map>
#include <vector>

#include "execution/kernel.h"

namespace ptxsim {

class Warp;

// Finishes a piece of asynchronous work, as of the thread that has waited for it.
using Completion = std::function<void(Warp&, int lane)>;

// Work that is committed in groups, and waited for by how many may still be pending.
class WorkGroups {
 public:
  void add(Completion completion) { open_.push_back(std::move(completion)); }
  void commit();
  void wait(size_t pending, Warp& warp, int lane);

  int64_t finished() const { return finished_; }
  // Of the group that is not committed yet, counted from 1.
  int64_t open_number() const { return finished_ + std::ssize(committed_) + 1; }

 private:
  std::vector<Completion> open_;
  std::list<std::vector<Completion>> committed_;
  int64_t finished_ = 0;
};

// What a warp has started on the units of Hopper and Blackwell.
class AsyncWork {
 public:
  WorkGroups& bulk_stores(int lane) { return bulk_stores_[lane]; }
  // The hardware goes on with these when the thread has gone.
  void finish_stores(Warp& warp);
  WorkGroups& tensor_memory_products(int lane) { return tensor_memory_products_[lane]; }

  // wgmma. Its sums are computed at once, and then no other instruction may touch them until the
  // wait.
  WorkGroups& warpgroup_products() { return warpgroup_products_; }
  // The hold on their operands. A product is the whole warpgroup's, so any of its warps' waits ends
  // it.
  WorkGroups& warpgroup_reads() { return warpgroup_reads_; }
  bool has_products_in_flight() const { return newest_product_ > warpgroup_products_.finished(); }
  void fence_registers() { fenced_at_ = warpgroup_products_.finished(); }
  void start_product(const std::vector<Slot>& sums);
  void follow_registers(const Operation& operation);

 private:
  bool is_in_flight(Slot slot) const;
  void set_group(Slot slot, int64_t group);

  std::map<int, WorkGroups> bulk_stores_;
  std::map<int, WorkGroups> tensor_memory_products_;
  WorkGroups warpgroup_products_;
  WorkGroups warpgroup_reads_;
  int64_t newest_product_ = 0;  // Its group.
  std::vector<int64_t> group_of_register_;
  int64_t fenced_at_ = -1;
};

}  // namespace ptxsim
