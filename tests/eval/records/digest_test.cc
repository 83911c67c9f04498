#include "records/digest.h"

#include <bit>
#include <cmath>

#include "eval/records/made_records.h"
#include "problems/random.h"

namespace solkern::records {
namespace {

std::string canonical_text(const std::string& json) { return canonical(Json::parse(json)); }

TEST(Digest, IsSha256) {
  EXPECT_EQ(digest_of_bytes("abc"),  // FIPS 180-4's example
            "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

// From RFC 8785, appendix B.
TEST(Digest, WritesNumbersAsEcmascriptDoes) {
  const std::vector<std::pair<uint64_t, std::string>> numbers = {
      {0x0000000000000000, "0"},
      {0x8000000000000000, "0"},
      {0x0000000000000001, "5e-324"},
      {0xffefffffffffffff, "-1.7976931348623157e+308"},
      {0x4340000000000000, "9007199254740992"},
      {0x4430000000000000, "295147905179352830000"},
      {0x44b52d02c7e14af5, "9.999999999999997e+22"},
      {0x44b52d02c7e14af6, "1e+23"},
      {0x444b1ae4d6e2ef4f, "999999999999999900000"},
      {0x444b1ae4d6e2ef50, "1e+21"},
      {0x3eb0c6f7a0b5ed8c, "9.999999999999997e-7"},
      {0x3eb0c6f7a0b5ed8d, "0.000001"},
      {0x41b3de4355555554, "333333333.33333325"},
      {0xbecbf647612f3696, "-0.0000033333333333333333"},
      {0x43143ff3c1cb0959, "1424953923781206.2"}};
  for (const auto& [bits, text] : numbers) EXPECT_EQ(canonical(std::bit_cast<double>(bits)), text);
  EXPECT_EQ(canonical_text("[1.0, 1E2, 4.50, 9007199254740993]"), "[1,100,4.5,9007199254740992]");
}

TEST(Digest, NumbersReadBackExactly) {
  eval::Random random(1);
  for (int i = 0; i < 2000; ++i) {
    const double value = random.normal() * std::pow(10.0, random.uniform(-30, 30));
    EXPECT_EQ(Json::parse(canonical(value)).get<double>(), value);
  }
}

TEST(Digest, OrdersKeysByUtf16AndEscapesLittle) {
  EXPECT_EQ(canonical_text(R"({"\ufb33":5,"\ud83d\ude00":3,"\u20ac":2,"b":1,"\ue000":4,"":0})"),
            "{\"\":0,\"b\":1,\"\u20ac\":2,\"\U0001f600\":3,\"\ue000\":4,\"\ufb33\":5}");
  EXPECT_EQ(canonical_text(R"(["\u001F\n\"\\\/\u007f\u00e9", null, true, {}, []])"),
            "[\"\\u001f\\n\\\"\\\\/\x7f\u00e9\",null,true,{},[]]");
}

TEST(Digest, CoversTheSpecButNotTheMetadata) {
  EXPECT_EQ(digest_of_manifest(
                Json::parse(R"({"spec":{"b":1,"a":2},"metadata":3,"kind":"K","apiVersion":"v"})")),
            digest_of_bytes(R"({"apiVersion":"v","kind":"K","spec":{"a":2,"b":1}})"));
}

}  // namespace
}  // namespace solkern::records
