#pragma once

#include <bitset>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace solkern::cuda {

// A subset of a setting's options, by index.
using Options = std::bitset<32>;

// Whether all options of a setting give the same result, bit for bit.
enum class Bits { may_differ, same };

// A choice that only a measurement can settle, such as a tile's size. It is defined at namespace
// scope beside the code that it steers, and that makes it known to SOLKERN_CUDA_CONFIG, to tuning
// tables and to `solkern tune`. Its name and its options' names are public.
class Setting {
 public:
  static constexpr size_t kMostSettings = 64;

  Setting(std::string_view name, std::initializer_list<std::string_view> options,
          Bits bits = Bits::may_differ);
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

  // Every setting of this build, in the order of their names.
  static const std::vector<const Setting*>& all();
  // Null if there is none.
  static const Setting* find(std::string_view name);

  std::string_view name() const { return name_; }
  const std::vector<std::string_view>& options() const { return options_; }
  Bits bits() const { return bits_; }
  // Below kMostSettings.
  size_t id() const { return id_; }

  // Returns the option's index. An option that is already there keeps its own.
  size_t add_option(std::string_view option);
  // Throws if there is no such option.
  size_t index_of(std::string_view option) const;

 private:
  std::string_view name_;
  std::vector<std::string_view> options_;
  Bits bits_;
  size_t id_;
};

}  // namespace solkern::cuda
