// The builder compiles only top-level files, so each of those includes what it stands for.
#include "export/solution.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "export/library_sources.h"
#include "problems/adapters/transformer_block.h"

namespace solkern::solution {
namespace {

using Paths = std::vector<std::string>;

Paths operator+(Paths first, const Paths& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// What a problem's solution compiles. The evaluator allows little time for that, so it has only the
// problem's own op, dtype and head size.
struct Selection {
  Selection(const eval::Problem& problem, const Target& target)
      : sources(sources_for(problem.name, target.capability)),
        is_bfloat16(problem.inputs.front().dtype == DType::bfloat16),
        has_gemm(has_folder("cuda/gemm/")) {
    // The host code is one file, in which an op's plan must come before the op that calls it.
    std::stable_partition(sources.begin(), sources.end(),
                          [](const std::string& path) { return !path.ends_with("/op.cc"); });
  }

  bool has_folder(std::string_view folder) const {
    return std::any_of(sources.begin(), sources.end(),
                       [&](const std::string& path) { return path.starts_with(folder); });
  }

  Paths sources;
  bool is_bfloat16;  // Otherwise the kernels' operands are float16.
  bool has_gemm;
};

std::string include(std::string_view path) { return format_text("#include \"{}\"\n", path); }

// "gated_mlp" has GatedMlpParams.
std::string params_name(const std::string& op) {
  std::string name;
  for (size_t i = 0; i < op.size(); ++i) {
    const bool starts_word = i == 0 || op[i - 1] == '_';
    if (op[i] != '_') name += starts_word ? static_cast<char>(std::toupper(op[i])) : op[i];
  }
  return name + "Params";
}

std::string table_literals(const std::string& op, std::vector<cuda::TuningTable> tables) {
  std::string literals;
  for (cuda::TuningTable& table : tables) {
    std::erase_if(table.rows, [&](const cuda::TuningTable::Row& row) { return row.op != op; });
    literals += format_text("{:?}, ", table.text());
  }
  return literals;
}

std::string describe_problem(const eval::Problem& problem, const std::string& tables) {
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
const std::vector<std::string_view> kOpNames = {{"{0}"}};
const std::vector<std::string_view> kTuningTables = {{{3}}};

}}  // namespace solkern

)",
                     problem.name, params_name(problem.name), parameters, tables);
}

Files files_of(const eval::Problem& problem, const Selection& selection,
               const std::string& tables) {
  Files files;
  std::string host =
      format_text("#define SOLKERN_EXPORTED\n#define SOLKERN_VERSION {:?}\n", version());
  for (const std::string& path : selection.sources) {
    if (!path.ends_with(".cu")) {
      host += include(path);
      continue;
    }
    std::string flat = path;
    std::replace(flat.begin(), flat.end(), '/', '_');
    add_with_includes(files, flat, include(path));
  }
  add_with_includes(files, "host.cpp",
                    host + include("problems/adapters/" + problem.name + ".h") +
                        describe_problem(problem, tables) + include("export/parts/solve.inc"));
  add_with_includes(files, "main.cpp", include("export/parts/binding.inc"));
  return files;
}

// The linker drops the host code of what the problem never launches, which has no kernels here.
nlohmann::ordered_json compile_options(const Selection& selection, const Target& target) {
  const Paths both = {
      "-std=c++20", "-DNDEBUG",
      format_text("-DSOLKERN_ONLY_TYPE={}", selection.is_bfloat16 ? "bfloat16" : "float16")};
  Paths cuda = both + Paths{"-O3", "--expt-relaxed-constexpr", "--diag-suppress=445",
                            "-Xcompiler=-fvisibility=hidden"};
  if (selection.has_folder("cuda/attention/")) {
    cuda.push_back(format_text("-DSOLKERN_ONLY_HEAD_SIZE={}", eval::kBlockHeadSize));
  }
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
                          const std::string& author, std::vector<cuda::TuningTable> tables) {
  using Json = nlohmann::ordered_json;
  const Selection selection(problem, target);
  const std::string literals = table_literals(problem.name, std::move(tables));
  Json sources = Json::array();
  bool uses_cutlass = false;
  for (const auto& [path, content] : files_of(problem, selection, literals)) {
    sources.push_back({{"path", path}, {"content", content}});
    uses_cutlass |= content.find("#include <cutlass/") != std::string::npos;
  }
  const Json spec = {{"languages", uses_cutlass ? Paths{"cuda_cpp", "cutlass"} : Paths{"cuda_cpp"}},
                     {"target_hardware", Paths{target.hardware}},
                     {"entry_point", "main.cpp::run"},
                     {"dependencies", uses_cutlass ? Paths{"cutlass"} : Paths{}},
                     {"destination_passing_style", true},
                     {"binding", "torch"},
                     {"compile_options", compile_options(selection, target)}};
  const char* note = selection.has_gemm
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
