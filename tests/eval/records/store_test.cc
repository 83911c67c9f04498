#include "records/store.h"

#include "core/text.h"
#include "eval/records/made_records.h"
#include "records/digest.h"

namespace solkern::records {
namespace {

namespace fs = std::filesystem;
using test::is_error;
using test::write_file;

class RunStore : public StoreTest {
 protected:
  void write_catalog(const std::string& name, int first, int count) const {
    std::string catalog = workload_line();
    for (int i = 0; i < count; ++i) catalog += run_line(made_record(first + i));
    write_file(folder_ / name, catalog);
  }

  fs::path file_of(const Json& record) const {
    return store_ / file_name(Category::runs, run_digest(record));
  }
};

TEST_F(RunStore, VerifyNamesAnyFileThatIsEditedOrCut) {
  write_catalog("in", 1, 2);
  runs("import in");
  runs("attest --note fine " + run_digest(made_record(1)));
  EXPECT_EQ(runs_json("verify")["files"], 4);
  for (const auto& [path, bytes] : snapshot()) {
    std::string flipped = bytes;
    flipped[bytes.size() / 2] ^= 1;
    for (const std::string& damaged : {flipped, bytes.substr(0, bytes.size() / 2), bytes + " "}) {
      write_file(path, damaged);
      const Json report = runs_json("verify", 1)["damaged"];
      ASSERT_EQ(report.size(), 1) << path;
      EXPECT_EQ(folder_ / report[0]["file"].get<std::string>(), path);
    }
    write_file(path, bytes);
  }
}

TEST_F(RunStore, ADamagedRunHidesNoOtherAndImportRepairsIt) {
  write_catalog("in", 1, 4);
  runs("import in");
  const auto sound = snapshot();
  const fs::path retitled = file_of(made_record(1));  // No digest covers a title.
  write_file(retitled, edited(test::read_file(retitled), "made-up", "world-record"));
  fs::copy_file(file_of(made_record(3)), file_of(made_record(2)),
                fs::copy_options::overwrite_existing);
  EXPECT_EQ(runs_json("verify", 1)["damaged"].size(), 2);
  EXPECT_EQ(runs_json("list").size(), 2);
  EXPECT_TRUE(mentions(runs("list").err, retitled.filename()));
  EXPECT_TRUE(is_error(runs("show " + run_digest(made_record(1))), 2, "damaged or edited"));
  runs("import in");
  EXPECT_EQ(snapshot(), sound);
}

TEST_F(RunStore, ThreadsReadALargeStoreAsOneDoes) {
  write_catalog("in", 1, 520);
  runs("import in");
  write_file(file_of(made_record(7)), "");
  const test::Outcome alone = runs("list --json", "OMP_NUM_THREADS=1");
  const test::Outcome shared = runs("list --json", "OMP_NUM_THREADS=2");
  EXPECT_EQ(Json::parse(alone.out).size(), 519);
  EXPECT_EQ(shared.out, alone.out);
  EXPECT_TRUE(mentions(shared.err, file_of(made_record(7)).filename()));
}

TEST_F(RunStore, VerifyChecksAKeyThatCameBeforeItsWorkload) {
  const Json record = made_record(1);
  ASSERT_EQ(import_text(run_line(record, {{"comparisonKey", digest_of_bytes("")}})).status, 0);
  EXPECT_EQ(runs("verify").status, 0);
  import_text(workload_line());
  EXPECT_TRUE(mentions(runs("verify").out, "the comparison key " + digest_of_bytes("")));
}

TEST_F(RunStore, VerifyNeedsAStore) {
  EXPECT_TRUE(is_error(runs("verify"), 2, "there is no store of runs in \"store\""));
  fs::create_directory(store_);
  EXPECT_TRUE(is_error(runs("verify"), 2, "there is no store"));
  import_text(R"({"table":"projects"})");
  EXPECT_EQ(runs_json("verify")["files"], 0);
}

TEST_F(RunStore, VerifySeesTheLossOfWhateverAnotherFileNames) {
  fs::copy(test::source_path("tests/eval/records/store_v1"), store_, fs::copy_options::recursive);
  for (const auto& [path, bytes] : snapshot()) {
    fs::remove(path);
    if (fs::path(path).parent_path().filename() == "attestations") {
      EXPECT_EQ(runs("verify").status, 0);
    } else {
      const Json report = runs_json("verify", 1)["damaged"];
      ASSERT_EQ(report.size(), 1) << path;
      EXPECT_EQ(folder_ / report[0]["file"].get<std::string>(), path);
    }
    write_file(path, bytes);
  }
}

TEST_F(RunStore, OpensWhatOnlyAnEarlierReleaseWouldImport) {
  Json record = made_score(1);
  record["run"]["spec"]["measurements"][0].erase("unit");
  record["catalog"]["comparisonKey"] = made_key(record);
  Json workload = made_workload();
  workload["metadata"]["odd"] = Json::parse(std::string(63, '[') + std::string(63, ']'));
  import_text(workload_line() + run_line(made_record(1)));
  write_file(file_of(record), seal(record));
  write_file(store_ / file_name(Category::manifests, digest_of_manifest(workload)),
             seal({{"manifest", workload}}));
  EXPECT_EQ(runs_json("verify")["files"], 3);
  EXPECT_EQ(runs_json("list")[1]["comparison_key"], made_key(record, "none"));
}

TEST_F(RunStore, AFullDiskChangesNothing) {
  import_records({made_record(1)});
  const auto before = snapshot();
  Json large = made_record(3);
  large["run"]["metadata"]["description"] = std::string(9000, 'x');
  write_file(folder_ / "in", run_line(made_record(2)) + run_line(large));
  EXPECT_TRUE(is_error(runs("import in", "ulimit -f 8;"), 3, "cannot write"));
  EXPECT_EQ(snapshot(), before);
}

TEST_F(RunStore, AKilledImportLeavesASoundStore) {
  import_records({made_record(1)});
  write_catalog("in", 2, 5);
  // The pipe stays open, so the import is still under way when its files are staged.
  command_ = "sh";
  write_file(folder_ / "script", format_text(R"(mkfifo pipe; exec 3<>pipe; cat in >&3
    '{}' runs import pipe --store store &
    until [ -e store/.solkern-staging/5 ] || ! kill -0 $!; do sleep 0.01; done
    kill -9 $!; wait $!)",
                                             test::program("solkern")));
  EXPECT_EQ(solkern("script").status, 128 + 9);
  command_ = test::program("solkern");
  EXPECT_EQ(runs_json("verify")["files"], 1);
  EXPECT_EQ(runs_json("import in")["added"], 5);
  EXPECT_FALSE(fs::exists(store_ / ".solkern-staging"));
}

TEST_F(RunStore, WritersAtOnceLoseNothing) {
  write_catalog("a", 1, 30);
  write_catalog("b", 21, 30);
  write_file(folder_ / "c", page_of(made_record(25)));
  const std::string others =
      format_text("for f in a b; do '{}' runs import $f --store store & done;", command_);
  EXPECT_EQ(solkern("runs import c --store store; wait", others).err, "");
  const Json list = runs_json("list");
  ASSERT_EQ(list.size(), 50);
  EXPECT_EQ(list[24]["published_rank"], 7);
  EXPECT_EQ(runs("verify").status, 0);
}

TEST_F(RunStore, RefusesALaterFormat) {
  import_records({made_record(1)});
  write_file(store_ / kFormatFile, R"({"format":"solkern-runs","version":2})");
  EXPECT_TRUE(is_error(runs("list"), 2, "format version 2"));
  EXPECT_TRUE(is_error(runs("import in"), 2, "format version 2"));
}

// Never regenerate these files: they stand for the stores that users already have.
TEST_F(RunStore, OpensAStoreOfVersion1) {
  fs::copy(test::source_path("tests/eval/records/store_v1"), store_, fs::copy_options::recursive);
  EXPECT_EQ(runs_json("verify")["files"], 6);
  const Json run = runs_json("show " + runs_json("list")[0]["digest"].get<std::string>());
  EXPECT_EQ(run["problem"], "gated_mlp");
  EXPECT_EQ(run["rank"], 1);
  EXPECT_EQ(run["evidence"], "reproducible");
  EXPECT_EQ(run["attestations"][0]["note"], "A store of format version 1.");
}

TEST_F(RunStore, IsInTheUsersDataFolderByDefault) {
  write_catalog("in", 1, 1);
  EXPECT_EQ(runs_json("list"), Json::array());
  solkern("runs import in", "XDG_DATA_HOME= HOME=$PWD");
  EXPECT_TRUE(fs::exists(folder_ / ".local/share/solkern/runs" / kFormatFile));
  EXPECT_TRUE(is_error(solkern("runs list --store in"), 2, "not a folder"));
}

}  // namespace
}  // namespace solkern::records
