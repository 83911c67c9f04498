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
  // Up to and including the group with this number.
  void finish(int64_t group, Warp& warp, int lane) { wait(open_number() - 1 - group, warp, lane); }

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
  WorkGroups& tensor_memory_stores() { return tensor_memory_stores_; }

  // wgmma. Its sums are computed at once. Until the wait no other instruction may touch them, or
  // write the registers of its left operand.
  WorkGroups& warpgroup_products() { return warpgroup_products_; }
  // The hold on their operands. A product is the whole warpgroup's, so any of its warps' waits ends
  // it.
  WorkGroups& warpgroup_reads() { return warpgroup_reads_; }
  void fence_registers();
  void start_product(const std::vector<Slot>& sums, const std::vector<Slot>& left);
  // Called for every instruction.
  void follow(const Operation& operation) {
    if (fenced_at_ >= 0) follow_registers(operation);
  }

 private:
  // The groups of the last products that had a register, and the fences before its last write.
  struct RegisterUse {
    int64_t as_sum = 0;
    int64_t as_operand = 0;
    int64_t fences_before_write = 0;
  };

  void follow_registers(const Operation& operation);
  RegisterUse& use_of(Slot slot);
  bool is_in_flight(Slot slot) { return use_of(slot).as_sum > warpgroup_products_.finished(); }

  std::map<int, WorkGroups> bulk_stores_;
  std::map<int, WorkGroups> tensor_memory_products_;
  WorkGroups tensor_memory_stores_;
  WorkGroups warpgroup_products_;
  WorkGroups warpgroup_reads_;
  std::vector<RegisterUse> registers_;
  RegisterUse of_constants_;
  int64_t fences_ = 0;
  int64_t fenced_at_ = -1;  // How many groups had finished at the last fence.
};

}  // namespace ptxsim
