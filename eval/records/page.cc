#include "records/page.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "core/text.h"
#include "records/digest.h"

namespace solkern::records {
namespace {

constexpr std::string_view kManifestHeading = "Canonical manifest";

struct Line {
  std::string_view text;
  int64_t number;
};
using Lines = std::span<const Line>;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool is_title(std::string_view line) {
  return line.ends_with(" · KernelIndex") && line.find("Run ") != std::string_view::npos;
}

std::vector<Line> lines_with_text(std::string_view text, int64_t number) {
  std::vector<Line> lines;
  for (; !text.empty(); ++number) {
    const size_t end = std::min(text.find('\n'), text.size() - 1);
    const std::string_view line = trimmed(text.substr(0, text[end] == '\n' ? end : end + 1));
    // A page ends without a line break, so `cat` puts the next one's title on its last line.
    const size_t title = is_title(line) ? line.rfind("Run ") : 0;
    for (const std::string_view part : {line.substr(0, title), line.substr(title)}) {
      if (!part.empty()) lines.push_back({part, number});
    }
    text.remove_prefix(end + 1);
  }
  return lines;
}

// From the first line that starts with `label`. Empty if none does.
Lines from(Lines lines, std::string_view label) {
  return {std::find_if(lines.begin(), lines.end(),
                       [&](const Line& line) { return line.text.starts_with(label); }),
          lines.end()};
}

// The page runs a label and its value together.
std::string_view value_of(Lines lines, std::string_view label) {
  const Lines found = from(lines, label);
  return found.empty() ? "" : trimmed(found.front().text.substr(label.size()));
}

std::string_view before(std::string_view text, std::string_view end) {
  return trimmed(text.substr(0, text.find(end)));
}

// The lines between two headings, as one text.
std::string section(Lines lines, std::string_view heading, std::string_view next) {
  const Lines found = from(lines, heading);
  std::vector<std::string_view> texts;
  for (size_t i = 1; i < found.size() && !found[i].text.starts_with(next); ++i) {
    texts.push_back(found[i].text);
  }
  return join(texts, "\n");
}

// The digits are followed by an ellipsis.
std::string printed_digest(std::string_view text, const Place& place, std::string_view what) {
  constexpr size_t kFewestDigits = 8;
  const std::string_view digest =
      text.substr(0, text.find_first_not_of("0123456789abcdef", kDigestPrefix.size()));
  if (!digest.starts_with(kDigestPrefix) || digest.size() < kDigestPrefix.size() + kFewestDigits) {
    place.fail(format_text("the page does not give its {}", what));
  }
  return std::string(digest);
}

Json read_facts(Lines above, Lines below) {
  Json facts = Json::object();
  const auto keep = [&](const char* key, std::string_view text) {
    if (!text.empty()) facts[key] = text;
  };
  keep("id", before(value_of(above, "Run "), " "));
  const Lines identity = from(above, "Identity");
  for (const char* label : {"implementation", "project", "revision", "workload", "source"}) {
    keep(label, value_of(identity, label));
  }
  keep("externalId", value_of(identity, "external id"));
  keep("correctness", section(identity, "Correctness", "Workload"));
  keep("comparator", value_of(identity, "definition comparator"));
  keep("description", value_of(identity, "description"));
  const std::string artifacts = section(identity, "Artifacts", "Replications and notes");
  if (!artifacts.starts_with("No artifacts")) keep("artifacts", artifacts);
  const std::string notes = section(identity, "Replications and notes", "Community attestations");
  if (!notes.starts_with("No attestations")) keep("attestations", notes);
  keep("published", before(value_of(below, "Published "), " "));
  const std::string_view rank_text = value_of(above, "Rank ");
  int rank = 0;
  std::from_chars(rank_text.begin(), rank_text.end(), rank);
  if (rank > 0) facts["rank"] = rank;
  return facts;
}

// The lines after a record, up to the first sign of another page.
Lines footer_of(Lines after, const std::string& file) {
  const auto opens_page = [](const Line& line) {
    return is_title(line.text) || line.text.starts_with("Primary measurement") ||
           line.text == "Identity" || line.text.starts_with(kManifestHeading);
  };
  const Lines footer(after.begin(), std::find_if(after.begin(), after.end(), opens_page));
  for (const Line& line : footer) {
    for (const char* key : {"\"apiVersion\"", "\"table\"", "\"definition\""}) {
      if (line.text.find(key) == std::string_view::npos) continue;
      Place{file, line.number}.fail("JSON follows the page; give it a file of its own");
    }
  }
  return footer;
}

// Reads the first page of `lines`, which refer to `text`, and removes it from them.
Page take_page(std::span<Line>& lines, std::string_view text, const std::string& file) {
  const Lines heading = from(lines, kManifestHeading);
  if (heading.empty()) {
    Place{file, lines.front().number}.fail(
        "the page that starts here has no \"Canonical manifest\"");
  }
  const Lines below = from(heading, "{");
  if (below.empty() || !from(Lines(heading.data() + 1, below.data()), kManifestHeading).empty()) {
    Place{file, heading.front().number}.fail(
        "the page has no manifest here; open \"Show manifest\" before saving it");
  }
  const Lines above(lines.data(), heading.data());
  const auto place_of = [&](std::string_view label) {
    const Lines found = from(above, label);
    return Place{file, found.empty() ? 1 : found.front().number};
  };
  Page page;
  const std::string_view rest = text.substr(below.front().text.data() - text.data());
  page.record = std::make_unique<Document>(rest, Place{file, below.front().number}, /*wrappers=*/1,
                                           Document::Extent::first_value);
  const char* end = rest.data() + page.record->length();
  while (lines.size() > 1 && lines[1].text.data() < end) lines = lines.subspan(1);
  lines.front().text.remove_prefix(
      std::min<size_t>(end - lines.front().text.data(), lines.front().text.size()));
  const Lines footer = footer_of(lines, file);
  lines = lines.subspan(footer.size());
  page.digest_place = place_of(kDigestPrefix);
  page.digest = printed_digest(std::string(kDigestPrefix).append(value_of(above, kDigestPrefix)),
                               page.digest_place, "run digest");
  page.key_place = place_of("comparison key");
  page.comparison_key =
      printed_digest(value_of(above, "comparison key"), page.key_place, "comparison key");
  page.facts = read_facts(above, footer);
  page.facts["comparisonKey"] = page.comparison_key;
  return page;
}

}  // namespace

void read_pages(std::string_view text, const Place& start, FunctionRef<void(const Page&)> use) {
  std::vector<Line> lines = lines_with_text(text, start.line);
  if (from(lines, kManifestHeading).empty()) {
    Place{start.file, 1}.fail(
        "it is not a record's JSON, a catalog, or a run page with its \"Canonical manifest\", nor "
        "a trace. A file must be UTF-8 text, plain or compressed by zstd");
  }
  for (const Line& line : lines) {
    if (!is_utf8(line.text)) Place{start.file, line.number}.fail("the page must be saved as UTF-8");
  }
  for (std::span<Line> rest = lines; !rest.empty();) use(take_page(rest, text, start.file));
}

}  // namespace solkern::records
