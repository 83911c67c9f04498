#include "cuda/runtime/tuning_table.h"

#include "core/fail.h"
#include "cuda/runtime/tuning.h"
#include "solkern/context.h"
#include "support/command_test.h"

namespace solkern::test {
namespace {

using cuda::TuningTable;

const cuda::Setting kTableTile("test_tile", {"small", "medium", "large"});

class TuningTables : public CommandTest {
 protected:
  static std::string with_header(const std::string& rows) {
    return format_text("solkern tuning table\nversion: {}\ndevice: Some GPU\n{}", version(), rows);
  }

  void use(const std::string& text) {
    write_file(folder_ / "table.txt", text);
    tuning_.use_table(TuningTable::read(folder_ / "table.txt"), "Some GPU");
  }

  std::string_view tile_for(int64_t tokens, DType dtype = DType::float32,
                            cuda::Options usable = 0b111) {
    tuning_.start_call("gated_mlp", {dtype, {{{"tokens", tokens}}}, is_batch_invariant_});
    return kTableTile.options()[tuning_.choose(kTableTile, 0, usable)];
  }

  testing::AssertionResult is_refused(const std::string& text, const std::string& cause) {
    try {
      use(text);
      tile_for(1);
    } catch (const Error& error) {
      return testing::AssertionResult(error.kind() == ErrorKind::invalid_argument &&
                                      std::string(error.what()).find(cause) != std::string::npos)
             << error.what();
    }
    return testing::AssertionFailure() << "it was accepted";
  }

  const std::string table_ = with_header(
      "\ngated_mlp float32 tokens=16 test_tile=medium  # 9.0 us\n"
      "gated_mlp float32 tokens=1024 test_tile=large\n"
      "gated_mlp float32 tokens=65536 default\n");
  cuda::Tuning tuning_;
  bool is_batch_invariant_ = false;
};

TEST_F(TuningTables, TheNearestSizeIsByRatio) {
  use(table_);
  EXPECT_EQ(tile_for(0), "medium");
  EXPECT_EQ(tile_for(127), "medium");
  EXPECT_EQ(tile_for(129), "large");
  EXPECT_EQ(tile_for(9000), "small");
  EXPECT_EQ(tile_for(1024, DType::float16), "small");
}

TEST_F(TuningTables, GiveWayToForcedSettingsAndToWhatTheCallCanUse) {
  use(table_);
  EXPECT_EQ(tile_for(1024, DType::float32, 0b011), "small");
  tuning_.force("test_tile=medium");
  EXPECT_EQ(tile_for(1024), "medium");
}

TEST_F(TuningTables, ReadTheSameAsAWindowsEditorSavesThem) {
  std::string saved = "\xEF\xBB\xBF";
  for (const char c : table_) saved += c == '\n' ? " \r\n" : c == ' ' ? "\t " : std::string(1, c);
  EXPECT_EQ(TuningTable::parse(saved, "").text(), TuningTable::parse(table_, "").text());
  use(TuningTable::parse(saved, "").text());
  EXPECT_EQ(tile_for(1024), "large");
}

TEST_F(TuningTables, AreRefusedByName) {
  const auto replaced = [&](std::string_view old_text, std::string_view new_text) {
    return std::string(table_).replace(table_.find(old_text), old_text.size(), new_text);
  };
  EXPECT_TRUE(is_refused(replaced("Some GPU", "Other"), R"("Other", and this GPU is "Some GPU")"));
  EXPECT_TRUE(is_refused(replaced(version(), "0.0.1"), R"(it is for solkern "0.0.1")"));
  EXPECT_TRUE(is_refused("", "ends before it names a device"));
  EXPECT_TRUE(is_refused("{}", "line 1: it must begin with"));
  EXPECT_TRUE(is_refused(replaced("gated_mlp", "mlp"), R"(line 5: unknown op "mlp")"));
  EXPECT_TRUE(is_refused(replaced("float32", "float"), "unknown dtype"));
  for (const char* size :
       {"tokens", "tokens=", "tokens=-1", "tokens=1e3", "tokens=99999999999999999999"})
    EXPECT_TRUE(is_refused(replaced("tokens=16", size), "a size must be name=number")) << size;
  EXPECT_TRUE(is_refused(replaced("tokens=16", "rows=16"), "the sizes must be like tokens=1"));
  EXPECT_TRUE(is_refused(replaced("=large", "=huge"), "line 6: test_tile must be one of"));
  EXPECT_TRUE(is_refused(replaced("test_tile", "tile"), "unknown kernel setting"));
  EXPECT_TRUE(is_refused(replaced(" default", ""), "line 7: a row must be"));
  EXPECT_TRUE(is_refused(replaced("=1024", "=16"), "line 6: line 5 has the same op"));
  EXPECT_TRUE(is_refused(table_ + std::string(1 << 20, '\n'), "at most 1048576 bytes"));
  EXPECT_THROW(TuningTable::read(folder_ / "absent"), Error);
  EXPECT_THROW(TuningTable::read(folder_), Error);
}

TEST_F(TuningTables, CannotMakeASequencesBitsDependOnItsBatch) {
  is_batch_invariant_ = true;
  EXPECT_TRUE(is_refused(table_, "test_tile would make a sequence's bits"));
}

}  // namespace
}  // namespace solkern::test
