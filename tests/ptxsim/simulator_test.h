#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "ptxsim.h"

namespace ptxsim::test {

// Each test has a fresh device, and fails if it leaves a report that it did not expect.
class SimulatorTest : public testing::Test {
 protected:
  SimulatorTest() { use_device("sm_80"); }
  ~SimulatorTest() override {
    for (const Report& report : take_reports()) ADD_FAILURE() << report.text();
    take_launches();
  }

  // Frees all device memory.
  static void use_device(const char* architecture, int seed = 0, int multiprocessors = 0) {
    unsetenv("PTXSIM_MULTIPROCESSORS");
    if (multiprocessors > 0)
      setenv("PTXSIM_MULTIPROCESSORS", std::to_string(multiprocessors).c_str(), 1);
    setenv("PTXSIM_ARCH", architecture, 1);
    setenv("PTXSIM_SEED", std::to_string(seed).c_str(), 1);
    cudaDeviceReset();
  }

  template <class T>
  static T* allocate(size_t count) {
    void* memory = nullptr;
    EXPECT_EQ(cudaMalloc(&memory, count * sizeof(T)), cudaSuccess);
    return static_cast<T*>(memory);
  }

  template <class T>
  static T* upload(const std::vector<T>& values) {
    T* memory = allocate<T>(values.size());
    EXPECT_EQ(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice),
              cudaSuccess);
    return memory;
  }

  template <class T>
  static std::vector<T> download(const T* memory, size_t count) {
    std::vector<T> values(count);
    EXPECT_EQ(cudaMemcpy(values.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost),
              cudaSuccess);
    return values;
  }

  // There was one report, of this fault, and its text has all of these parts.
  static Report expect_report(Fault fault, const std::vector<std::string>& parts) {
    const std::vector<Report> reports = take_reports();
    EXPECT_EQ(reports.size(), 1U);
    if (reports.empty()) return {};
    const std::string text = reports[0].text();
    EXPECT_EQ(reports[0].fault, fault) << text;
    for (const std::string& part : parts)
      EXPECT_NE(text.find(part), std::string::npos) << part << " in " << text;
    EXPECT_NE(cudaGetLastError(), cudaSuccess);
    return reports[0];
  }

  // The text of the kernel's own line in "file:12" or "header:3, inlined at file:12".
  static std::string source_text(const std::string& source_line) {
    const std::string marker = "inlined at ";
    const size_t inlined = source_line.find(marker);
    const std::string place =
        inlined == std::string::npos ? source_line : source_line.substr(inlined + marker.size());
    std::ifstream file(place.substr(0, place.rfind(':')));
    std::string line;
    for (int i = std::atoi(place.c_str() + place.rfind(':') + 1); i > 0; --i)
      std::getline(file, line);
    return line;
  }
};

}  // namespace ptxsim::test
