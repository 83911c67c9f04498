#include <cstring>

#include "io/safetensors.h"
#include "support/command_test.h"
#include "support/op_test.h"
#include "support/small_problems.h"
#include "support/vectors.h"
#include "timing/trial.h"

namespace solkern::test {
namespace {

namespace fs = std::filesystem;

std::string safetensors(const std::string& header, size_t data_bytes) {
  std::string length(8, '\0');
  const uint64_t size = header.size();
  std::memcpy(length.data(), &size, sizeof(size));
  return length + header + std::string(data_bytes, '\0');
}

class RunCommand : public CommandTest {
 protected:
  eval::Tensors inputs_of(const std::string& name) {
    problem_ = shrunk(name);
    return generate(problem_, sizes_of(problem_, problem_.cases[0]), 1);
  }

  Outcome run(const std::string& before = "", const std::string& output = "out") const {
    return solkern("run " + problem_.name + " --inputs in --output " + output, before);
  }

  Outcome run_on(const eval::Tensors& tensors) const {
    write_safetensors(folder_ / "in", tensors);
    return run();
  }

  int64_t files() const { return std::distance(fs::directory_iterator(folder_), {}); }

  eval::Problem problem_ = shrunk("gated_mlp");
};

// These files come from the benchmark's own reference, so they also vouch for ours.
TEST_F(RunCommand, ReproducesTheBenchmarksVectors) {
  if (!fs::exists(kSharedProblems)) GTEST_SKIP() << kSharedProblems << " is absent";
  for (const eval::Problem& problem : eval::problems()) {
    eval::SafetensorsReader vectors(vectors_path(problem));
    eval::Tensors tensors;
    for (const auto* specs : {&problem.inputs, &problem.outputs}) {
      for (const eval::TensorSpec& spec : *specs)
        tensors.emplace(spec.name, vectors.read(spec.name));
    }
    const std::vector<eval::Expected> ours = problem.reference(views_of(tensors), eval::Random(0));
    for (size_t i = 0; i < ours.size(); ++i) {
      const Tensor theirs = tensors.at(problem.outputs[i].name).view();
      EXPECT_EQ(compare(theirs, ours[i], problem.tolerance).failure, "");
    }
    for (const std::string& set : cpu_instruction_sets()) {
      SCOPED_TRACE(set);
      const std::string arguments =
          format_text("run {} --inputs '{}' --output out", problem.name, vectors_path(problem));
      ASSERT_EQ(solkern(arguments, "SOLKERN_INSTRUCTION_SET=" + set).status, 0);
      expect_the_vectors_outputs(problem, folder_ / "out");
    }
  }
}

TEST_F(RunCommand, TakesSizesAndDtypesFromTheFile) {
  problem_ = shrunk("mla_decode");
  for (eval::TensorSpec& spec : problem_.inputs) {
    if (spec.dtype == DType::bfloat16) spec.dtype = DType::float16;
    if (spec.dtype == DType::int32) spec.dtype = DType::int64;
  }
  const eval::Tensors tensors = generate(problem_, sizes_of(problem_, problem_.cases[0]), 1);
  ASSERT_EQ(run_on(tensors).status, 0);
  const eval::HostTensor output = eval::SafetensorsReader(folder_ / "out").read("output");
  EXPECT_EQ(output.view().dtype(), DType::float16);
  EXPECT_TRUE(is_close(output.view(),
                       problem_.reference(views_of(tensors), eval::Random(0))[0].values, 1e-3));
}

TEST_F(RunCommand, ReturnsFromAHugeBatchWithNoTokens) {
  problem_ = shrunk("gated_delta_rule");
  eval::Sizes sizes = sizes_of(problem_, problem_.cases[0]);
  sizes["batch_size"] = int64_t{1} << 40;
  sizes["seq_len"] = 0;
  sizes["key_heads"] = sizes["value_heads"] = 1;
  eval::Tensors tensors;
  for (const eval::TensorSpec& spec : problem_.inputs) {
    tensors.try_emplace(spec.name, spec.dtype, shape_of(spec, sizes)).first->second.poison();
  }
  tensors.at("scale").set(0, 1);
  write_safetensors(folder_ / "in", tensors);
  ASSERT_EQ(run("timeout 60").status, 0);
  const eval::HostTensor output = eval::SafetensorsReader(folder_ / "out").read("output");
  EXPECT_EQ(output.view().shape()[0], sizes["batch_size"]);
}

TEST_F(RunCommand, NamesAWrongTensor) {
  const auto with = [&](const std::string& problem, const std::string& name, DType dtype,
                        const Extents& shape) {
    eval::Tensors tensors = inputs_of(problem);
    tensors.insert_or_assign(name, eval::HostTensor(dtype, shape)).first->second.poison();
    return run_on(tensors);
  };
  EXPECT_TRUE(is_error(with("gated_mlp", "down_weight", DType::float32, {64, 95}), 2,
                       "down_weight must have shape [width=64, hidden=96], got [64, 95]"));
  EXPECT_TRUE(is_error(with("gated_mlp", "gate_up_weight", DType::float32, {191, 64}), 2,
                       "gate_up_weight must have shape [2*hidden, width=64]"));
  EXPECT_TRUE(is_error(with("gated_mlp", "down_weight", DType::float16, {64, 96}), 2,
                       "must have dtype float32, got float16"));
  EXPECT_TRUE(is_error(with("mla_decode", "sm_scale", DType::float32, {2}), 2,
                       "sm_scale must have shape []"));
  EXPECT_TRUE(is_error(with("mla_decode", "kv_indices", DType::float32, {300}), 2,
                       "kv_indices must have dtype int32 or int64"));
  EXPECT_TRUE(is_error(with("mla_decode", "kv_indices", DType::int32, {300}), 2,
                       "kv_indices[0] must be one of the cache's 500 pages, got -1"));
  eval::Tensors tensors = inputs_of("ssd_diagonal");
  tensors.erase("C");
  EXPECT_TRUE(is_error(run_on(tensors), 2, "has no tensor \"C\""));
  EXPECT_EQ(files(), 1);
}

TEST_F(RunCommand, NamesWhatIsWrongWithAFile) {
  const auto entry = [](const std::string& name, const std::string& shape,
                        const std::string& offsets) {
    return format_text(R"("{}":{{"dtype":"F32","shape":{},"data_offsets":{}}})", name, shape,
                       offsets);
  };
  const std::string first = entry("a", "[2]", "[0,8]");
  const std::vector<std::pair<std::string, std::string>> broken = {
      {"", "truncated"},
      {"this is not a tensor file", "not a safetensors file"},
      {safetensors("{" + first + "}", 0).substr(0, 20), "truncated: its header"},
      {safetensors("{" + first + "}", 7), "truncated: tensor \"a\""},
      {safetensors("{" + first + "}", 9), "1 bytes after its last tensor"},
      {safetensors("{" + first, 8), "not a valid JSON object"},
      {safetensors("{" + first + "}" + '\0' + "more", 8), "not a valid JSON object"},
      {safetensors(R"({"a":{"shape":[1],"shape":[2]}})", 0), "names \"shape\" twice"},
      {safetensors("[]", 0), "not a valid JSON object"},
      {safetensors(std::string(100000, '['), 0), "nested too deeply"},
      {safetensors("{" + first + "," + first + "}", 8), "names \"a\" twice"},
      {safetensors("{" + first + "," + entry("b", "[2]", "[4,12]") + "}", 12), "\"b\" overlaps"},
      {safetensors("{" + entry("a\\n", "[3]", "[0,8]") + "}", 8), "needs 12 bytes"},
      {safetensors("{" + entry("a", "[4294967296,4294967296]", "[0,0]") + "}", 0),
       "offsets span 0"},
      {safetensors("{" + entry("a", "[-2]", "[0,8]") + "}", 8), "whole numbers as its shape"},
      {safetensors("{" + entry("a", "[2]", "[8,0]") + "}", 8), "data_offsets"},
      {safetensors(R"({"a":3})", 0), "data_offsets"},
      {safetensors(R"({"hidden_states":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})", 1),
       "has dtype \"U8\""}};
  for (const auto& [bytes, text] : broken) {
    write_file(folder_ / "in", bytes);
    EXPECT_TRUE(is_error(run(), 2, text)) << text;
  }
  fs::remove(folder_ / "in");
  EXPECT_TRUE(is_error(run(), 2, "No such file"));
  EXPECT_EQ(files(), 0);
}

TEST_F(RunCommand, ReadsFloat64ScalarsAmongOtherTensors) {
  std::string bytes = safetensors(
      R"({"__metadata__":{"format":"np"},"flag":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]},"scale":{"dtype":"F64","shape":[],"data_offsets":[1,9]}}  )",
      9);
  const double scale = 0.125;
  std::memcpy(&bytes[bytes.size() - sizeof(scale)], &scale, sizeof(scale));
  write_file(folder_ / "in", bytes);
  EXPECT_EQ(
      reference::read_element(eval::SafetensorsReader(folder_ / "in").read("scale").view(), {}),
      scale);
}

TEST_F(RunCommand, NeverLeavesAFileHalfWritten) {
  write_safetensors(folder_ / "in", inputs_of("gated_mlp"));
  const std::string inputs = read_file(folder_ / "in");
  write_file(folder_ / "out", "earlier");
  EXPECT_TRUE(is_error(run("ulimit -f 8;"), 3, "cannot write \""));
  EXPECT_TRUE(is_error(run("", "missing/out"), 2, "No such file"));
  EXPECT_TRUE(is_error(run("", "."), 2, "not a regular file"));
  EXPECT_TRUE(is_error(run("", "./in"), 2, "must not be the input file"));
  EXPECT_EQ(read_file(folder_ / "out"), "earlier");
  EXPECT_TRUE(read_file(folder_ / "in") == inputs);
  EXPECT_EQ(files(), 2);
}

}  // namespace
}  // namespace solkern::test
