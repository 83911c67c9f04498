// The safetensors format: an 8-byte little-endian length, a JSON header of that length, and data.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "io/host_tensor.h"

namespace solkern::eval {

// Checks the whole header when it opens a file, and reads only the tensors that are asked for.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path);

  // A 0-d float64 tensor, which is how NumPy saves a Python float, is read as float32.
  HostTensor read(const std::string& name);

  struct Entry {
    std::string dtype;
    std::vector<int64_t> shape;
    int64_t begin;
    int64_t end;
  };

 private:
  std::string read_header();
  void read_bytes(int64_t position, void* to, int64_t count);

  std::string name_;  // Quoted, for messages.
  std::ifstream file_;
  int64_t file_size_ = 0;
  int64_t data_start_ = 0;
  std::map<std::string, Entry> entries_;
};

// Either the whole file appears, or what was there stays.
void write_safetensors(const std::filesystem::path& path, const Tensors& tensors);

}  // namespace solkern::eval
