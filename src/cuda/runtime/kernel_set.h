// The kernels that can do one job, and the choice among them. An op's header defines the set:
//
//   inline KernelSet<Params> mla_kernels("mla_merge");
//
// Each kernel's file adds itself, and the op's plan calls mla_kernels.launch(plan, params):
//
//   const KernelRegistration kCluster(mla_kernels, {.name = "cluster", .serves = ..., ...});
#pragma once

#include <vector>

#include "cuda/runtime/launch_plan.h"

namespace solkern::cuda {

template <class Params>
struct KernelEntry {
  std::string_view name;
  // Whether it gives the right result for this call on this GPU.
  bool (*serves)(const DeviceInfo&, const Params&);
  // A guess at its time, in any unit that the set's other kernels share. The least is the default.
  double (*cost)(const DeviceInfo&, const Params&);
  void (*launch)(LaunchPlan&, const Params&);
};

// The set is also a setting, whose options are the kernels' names. `Entry` may have more members
// than KernelEntry, or other ones in place of `launch`.
template <class Params, class Entry = KernelEntry<Params>>
class KernelSet {
 public:
  using EntryType = Entry;

  // `other_names` are accepted as options even if the build lacks their kernels.
  explicit KernelSet(std::string_view setting, Bits bits = Bits::may_differ,
                     std::initializer_list<std::string_view> other_names = {})
      : setting_(setting, other_names, bits) {}

  void add(const Entry& entry) {
    const size_t option = setting_.add_option(entry.name);
    entries_.resize(setting_.options().size());
    entries_[option] = entry;
  }

  const Entry& choose(const LaunchPlan& plan, const Params& params) const {
    Options usable;
    size_t cheapest = 0;
    double least = 0;
    for (size_t option = 0; option < entries_.size(); ++option) {
      const Entry& entry = entries_[option];
      if (entry.serves == nullptr || !entry.serves(plan.device(), params)) continue;
      const double cost = entry.cost(plan.device(), params);
      // Names settle a tie, since the order of the entries is the linker's.
      if (usable.none() || cost < least ||
          (cost == least && entry.name < entries_[cheapest].name)) {
        cheapest = option;
        least = cost;
      }
      usable.set(option);
    }
    if (usable.none()) plan.fail_without_kernel(setting_);
    return entries_[plan.choose(setting_, cheapest, usable)];
  }

  void launch(LaunchPlan& plan, const Params& params) const {
    choose(plan, params).launch(plan, params);
  }

 private:
  Setting setting_;
  std::vector<Entry> entries_;  // By option. Those that the build lacks are empty.
};

struct KernelRegistration {
  template <class Set>
  KernelRegistration(Set& set, const typename Set::EntryType& entry) {
    set.add(entry);
  }
};

}  // namespace solkern::cuda
