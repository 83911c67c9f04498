// The builder compiles only top-level files, so each of those includes what it stands for.
#include "export/solution.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.h"

namespace solkern::solution {
namespace {

using Paths = std::vector<std::string>;
using Files = std::map<std::string, std::string>;

Paths operator+(Paths first, const Paths& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// What a problem needs besides its op.cc and cuda.cc.
struct Recipe {
  const char* params;
  Paths sources;
  bool has_products = false;
};

Recipe recipe_for(const std::string& name) {
  const Paths products = {"core/linear_checks.cc",      "cuda/conversion.cc",
                          "cuda/gemm_plan.cc",          "cuda/linear.cc",
                          "cuda/tensor_map.cc",         "cuda/gemm_sm80_gated.cu",
                          "cuda/gemm_sm80_residual.cu", "cuda/gemm_splits.cu",
                          "cuda/row_kernels.cu"};
  const std::map<std::string, Recipe> recipes = {
      {"gated_delta_rule",
       {"GatedDeltaRuleParams",
        {"core/sequence_checks.cc", "ops/gated_delta_rule/cuda_prepare.cu",
         "ops/gated_delta_rule/cuda_scan.cu", "ops/gated_delta_rule/cuda_step.cu"}}},
      {"ssd_diagonal", {"SsdDiagonalParams", {"ops/ssd_diagonal/cuda_kernel.cu"}}},
      {"mla_decode",
       {"MlaDecodeParams", {"ops/mla_decode/cuda_kernel.cu", "ops/mla_decode/cuda_cluster.cu"}}},
      {"gated_mlp", {"GatedMlpParams", products, true}},
      {"transformer_block",
       {"TransformerBlockParams",
        products +
            Paths{"cuda/attention.cc", "cuda/attention_float16.cu", "cuda/gemm_sm80_projection.cu"},
        true}}};
  return recipes.at(name);
}

Paths sources_of(const std::string& name, const Recipe& recipe, const Target& target) {
  Paths paths =
      Paths{"core/buffer.cc", "core/call.cc",    "core/checker.cc", "core/context.cc",
            "core/tensor.cc", "core/text.cc",    "cuda/context.cc", "cuda/gpu.cc",
            "cuda/pass.cc",   "cuda/staging.cc", "cuda/tuning.cc",  "cuda/copy_kernel.cu"} +
      recipe.sources;
  for (const int capability : {90, 100}) {
    if (!recipe.has_products) break;
    paths.push_back(format_text("cuda/sm{}a/{}", capability,
                                capability == target.capability ? "gemm.cu" : "absent.cc"));
  }
  return paths + Paths{"ops/" + name + "/op.cc", "ops/" + name + "/cuda.cc",
                       "bench/adapters/" + name + ".h"};
}

std::string include(std::string_view path) { return format_text("#include \"{}\"\n", path); }

std::string describe_problem(const eval::Problem& problem, const Recipe& recipe) {
  std::string parameters;
  for (const auto* specs : {&problem.inputs, &problem.outputs}) {
    for (const eval::TensorSpec& spec : *specs) {
      parameters += format_text("    {{\"{}\", DType::{}, {}}},\n", spec.name,
                                to_string(spec.dtype), spec.shape.size());
    }
  }
  return format_text(R"(
namespace solkern {{

template <Isa>
size_t {0}_cpu(const Call&, const {1}&) {{
  fail_system("a solution has no CPU back end");
}}

constexpr std::tuple<const char*, DType, int> kParameters[] = {{
{2}}};
constexpr auto kArguments = eval::{0}_arguments;
constexpr auto kRunOp = {0};
constexpr auto kWorkspaceSize = {0}_workspace_size;

}}  // namespace solkern

)",
                     problem.name, recipe.params, parameters);
}

void add_with_includes(Files& files, const std::string& path, std::string_view text) {
  if (text.empty()) fail_system("this build lacks the source of {}", path);
  if (!files.emplace(path, text).second) return;
  constexpr std::string_view kInclude = "#include \"";
  for (size_t at = text.find(kInclude); at != std::string_view::npos;
       at = text.find(kInclude, at)) {
    at += kInclude.size();
    const std::string included(text.substr(at, text.find('"', at) - at));
    add_with_includes(files, included, library_source(included));
  }
}

Files files_of(const eval::Problem& problem, const Recipe& recipe, const Target& target) {
  Files files;
  std::string host;
  for (const std::string& path : sources_of(problem.name, recipe, target)) {
    if (!path.ends_with(".cu")) {
      host += include(path);
      continue;
    }
    std::string flat = path;
    std::replace(flat.begin(), flat.end(), '/', '_');
    add_with_includes(files, flat, include(path));
  }
  add_with_includes(files, "host.cpp",
                    host + describe_problem(problem, recipe) + include("solution/parts/solve.inc"));
  add_with_includes(files, "main.cpp", include("solution/parts/binding.inc"));
  return files;
}

// The linker drops the host code of what the problem never launches, which has no kernels here.
nlohmann::ordered_json compile_options(const eval::Problem& problem, const Recipe& recipe,
                                       const Target& target) {
  const bool is_bfloat16 = problem.inputs.front().dtype == DType::bfloat16;
  const Paths both = {"-std=c++20", "-DNDEBUG",
                      format_text("-DSOLKERN_ONLY_TYPE={}", is_bfloat16 ? "bfloat16" : "float16")};
  Paths cuda = both + Paths{"-O3", "--expt-relaxed-constexpr", "--diag-suppress=445",
                            "-Xcompiler=-fvisibility=hidden"};
  if (recipe.has_products &&
      std::count(recipe.sources.begin(), recipe.sources.end(), "cuda/gemm_sm80_projection.cu") == 0)
    cuda.emplace_back("-DSOLKERN_WITHOUT_PROJECTION");
  if (target.capability != 0) {
    cuda.push_back(format_text("-gencode=arch=compute_{0}{1},code=sm_{0}{1}", target.capability,
                               target.capability == 90 || target.capability == 100 ? "a" : ""));
  }
  return {{"cflags",
           both + Paths{"-O2", "-DFMT_HEADER_ONLY", "-fvisibility=hidden", "-ffunction-sections"}},
          {"cuda_cflags", cuda},
          {"ld_flags", Paths{"-Wl,--gc-sections", "-Wl,-Bsymbolic"}}};
}

}  // namespace

std::string solution_json(const eval::Problem& problem, const Target& target,
                          const std::string& author) {
  using Json = nlohmann::ordered_json;
  const Recipe recipe = recipe_for(problem.name);
  Json sources = Json::array();
  for (const auto& [path, content] : files_of(problem, recipe, target))
    sources.push_back({{"path", path}, {"content", content}});
  const Json spec = {
      {"languages", recipe.has_products ? Paths{"cuda_cpp", "cutlass"} : Paths{"cuda_cpp"}},
      {"target_hardware", Paths{target.hardware}},
      {"entry_point", "main.cpp::run"},
      {"dependencies", recipe.has_products ? Paths{"cutlass"} : Paths{}},
      {"destination_passing_style", true},
      {"binding", "torch"},
      {"compile_options", compile_options(problem, recipe, target)}};
  const char* note = recipe.has_products
                         ? " Products use scaled float16 operands, which have TF32's accuracy."
                         : "";
  return Json{{"name", format_text("solkern_{}_{}", problem.name, version())},
              {"definition", problem.benchmark_name},
              {"author", author},
              {"description",
               format_text("{} of solkern {} (Apache-2.0).{}", problem.name, version(), note)},
              {"spec", spec},
              {"sources", sources}}
             .dump(2) +
         "\n";
}

}  // namespace solkern::solution
