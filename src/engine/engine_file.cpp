#include "engine/engine_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "base/failure.h"
#include "base/units.h"
#include "engine/checksum.h"
#include "engine/description.h"
#include "engine/step_lists.h"

namespace tare {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

// As in PNG, the last four bytes give away a transfer in text mode.
constexpr std::array<char, 8> kMagic = {'T', 'A', 'R', 'E', '\r', '\n', '\x1a', '\n'};
// The newest that we read. A file has the oldest whose readers may run it.
constexpr uint64_t kFormatVersion = 2;
// Weights can be mapped whatever the size of a page: some Arm servers have 64 KiB.
constexpr int64_t kWeightAlignment = 64 * kKiB;
constexpr int64_t kStreamAlignment = 4 * kKiB;
constexpr int64_t kMaxDescriptionBytes = kGiB;

struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kFormatVersion;
  Section description;
  Section weights;
  Section streamed;
  uint64_t checksum = 0;  // of the fields above

  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(this, 1)); }
  uint64_t expected_checksum() { return checksum_of(bytes().first(offsetof(Header, checksum))); }
};
static_assert(sizeof(Header) == 96);

void write_zeros(Sink& sink, int64_t count) {
  static constexpr std::array<std::byte, 512> kZeros = {};
  for (; count > 0; count -= kZeros.size()) {
    sink.write(std::span(kZeros).first(std::min<int64_t>(count, kZeros.size())));
  }
}

// Appends a section to a file, in large writes however small the pieces are.
class SectionWriter final : public Sink {
 public:
  SectionWriter(NewFile& file, int64_t alignment) : file_(file) {
    write_zeros(file, round_up(file.size(), alignment) - file.size());
    offset_ = file.size();
  }

  void write(std::span<const std::byte> bytes) override {
    if (std::ssize(held_) + std::ssize(bytes) > kMiB) flush();
    if (std::ssize(bytes) > kMiB) return pass_on(bytes);
    held_.insert(held_.end(), bytes.begin(), bytes.end());
  }

  int64_t size() const { return file_.size() - offset_ + std::ssize(held_); }

  Section finish() {
    flush();
    return {offset_, size(), checksum_.value()};
  }

 private:
  void pass_on(std::span<const std::byte> bytes) {
    checksum_.add(bytes);
    file_.write(bytes);
  }

  void flush() {
    pass_on(held_);
    held_.clear();
  }

  NewFile& file_;
  int64_t offset_;
  std::vector<std::byte> held_;
  Checksum checksum_;
};

Section write_space(NewFile& file, const Program& program, Space space, const WeightWriter& write) {
  const auto& buffers = program.buffers;
  std::vector<int> order;
  for (int i = 0; i < std::ssize(buffers); ++i) {
    if (buffers[i].space == space && buffers[i].bytes > 0) order.push_back(i);
  }
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return buffers[a].offset < buffers[b].offset; });

  const bool resident = space == Space::kWeights;
  SectionWriter section(file, resident ? kWeightAlignment : kStreamAlignment);
  for (const int i : order) {
    ensure(buffers[i].offset >= section.size(), "weights do not overlap");
    write_zeros(section, buffers[i].offset - section.size());
    write(i, section);
    if (section.size() != buffers[i].offset + buffers[i].bytes) {
      fail(ErrorCode::kInternal, "internal error: '{}' was planned at {} bytes but has {}",
           buffers[i].name, buffers[i].bytes, section.size() - buffers[i].offset);
    }
  }
  write_zeros(section, (resident ? program.weight_bytes : program.streamed_bytes) - section.size());
  return section.finish();
}

[[noreturn]] void fail_as_damaged(const File& file, std::string_view how) {
  fail("{} is damaged: {}. Copy or build it again.", file.path(), how);
}

[[noreturn]] void fail_as_cut(const File& file, int64_t needed) {
  fail("{} is cut short: it has {} bytes of {}. Copy or build it again.", file.path(), file.size(),
       needed);
}

void check_sum(const File& file, const Section& section, uint64_t found) {
  if (found == section.checksum) return;
  fail_as_damaged(file, fmt::format("the checksum of bytes {} to {} is wrong", section.offset,
                                    section.offset + section.bytes));
}

// No checksum covers the gaps between sections, so they must be zero.
void check_gap(const File& file, int64_t begin, int64_t end) {
  std::string gap(end - begin, '\0');
  file.read(begin, std::as_writable_bytes(std::span(gap)));
  if (gap.find_first_not_of('\0') != gap.npos) {
    fail_as_damaged(file, fmt::format("bytes {} to {} should be zero", begin, end));
  }
}

bool has_magic_at(const File& file, int64_t offset) {
  // Only the letters, so that an engine mangled in transit is called damaged rather than foreign.
  std::array<char, 4> start = {};
  if (file.size() < offset + std::ssize(start)) return false;
  file.read(offset, std::as_writable_bytes(std::span(start)));
  return std::equal(start.begin(), start.end(), kMagic.begin());
}

// Ultralytics puts a length, and that many bytes of JSON, in front of an engine.
std::optional<int64_t> start_of_engine(const File& file) {
  if (has_magic_at(file, 0)) return 0;
  std::array<uint32_t, 2> head = {};
  if (file.size() < static_cast<int64_t>(sizeof head)) return std::nullopt;
  file.read(0, std::as_writable_bytes(std::span(head)));
  const int64_t start = int64_t{head[0]} + 4;
  const bool has_json = (head[1] & 0xFFU) == '{';
  return has_json && has_magic_at(file, start) ? std::optional(start) : std::nullopt;
}

// Sections follow one another, each at the first place that is aligned for it, up to the file's
// end. Their offsets then come to count from the start of the file.
void place_sections(const File& file, int64_t start, Header& header) {
  constexpr int64_t kMaxSection = int64_t{1} << 60;
  const std::array<std::pair<Section, int64_t>, 3> sections = {
      {{header.description, 8},
       {header.weights, kWeightAlignment},
       {header.streamed, kStreamAlignment}}};
  int64_t end = sizeof(Header);
  for (const auto& [section, alignment] : sections) {
    if (section.offset != round_up(end, alignment) || section.bytes < 0 ||
        section.bytes > kMaxSection) {
      fail_as_damaged(file, "its sections are out of place");
    }
    end = section.offset + section.bytes;
  }
  if (header.description.bytes > kMaxDescriptionBytes) {
    fail_as_damaged(file, "its description is over 1 GiB");
  }
  for (Section* section : {&header.description, &header.weights, &header.streamed})
    section->offset += start;
  end += start;
  if (file.size() < end) fail_as_cut(file, end);
  if (file.size() > end) {
    fail_as_damaged(file, fmt::format("it has {} bytes after its end", file.size() - end));
  }
  check_gap(file, header.description.offset + header.description.bytes, header.weights.offset);
  check_gap(file, header.weights.offset + header.weights.bytes, header.streamed.offset);
}

Header read_header(const File& file) {
  if (file.size() == 0) fail("{} is empty. Copy or build it again.", file.path());
  const std::optional<int64_t> start = start_of_engine(file);
  if (!start) {
    refuse_vendor_format(file);
    fail("{} is not a tare engine. Make one from a model with `tare build`.", file.path());
  }
  Header header;
  if (const int64_t end = *start + std::ssize(header.bytes()); file.size() < end)
    fail_as_cut(file, end);
  file.read(*start, header.bytes());
  if (header.checksum != header.expected_checksum()) {
    fail_as_damaged(file, "the checksum of its header is wrong");
  }
  if (header.version > kFormatVersion) {
    fail(ErrorCode::kUnsupported,
         "{} has format {}, and tare {} reads formats up to {}. Upgrade tare, or build the engine "
         "again with this version.",
         file.path(), header.version, version(), kFormatVersion);
  }
  place_sections(file, *start, header);
  return header;
}

}  // namespace

void write_engine(const std::string& path, const Program& program, const WeightWriter& weights) {
  NewFile file(path);
  write_engine(file, program, weights);
  file.commit();
}

void write_engine(NewFile& file, const Program& program, const WeightWriter& weights) {
  if (const Status valid = guarded([&] { validate_program(program); }); !valid) {
    if (valid.error().code == ErrorCode::kUnsupported) throw Failure(valid.error());
    fail(ErrorCode::kInternal, "internal error: the plan is not valid: {}", valid.error().message);
  }
  Header header;
  if (!has_control(program) && program.state_bytes == 0) header.version = 1;
  file.write(header.bytes());
  SectionWriter description(file, 8);
  description.write(encode_program(program));
  header.description = description.finish();
  if (header.description.bytes > kMaxDescriptionBytes) {
    fail(ErrorCode::kUnsupported, "the engine's description is over the limit of 1 GiB");
  }
  header.weights = write_space(file, program, Space::kWeights, weights);
  header.streamed = write_space(file, program, Space::kStreamed, weights);
  header.checksum = header.expected_checksum();
  file.write_at(0, header.bytes());
}

bool is_engine(const File& file) { return start_of_engine(file).has_value(); }

EngineFile open_engine(std::shared_ptr<const File> file, Purpose purpose) {
  const Header header = read_header(*file);
  std::vector<std::byte> bytes(header.description.bytes);
  file->read(header.description.offset, bytes);
  verify_section(*file, header.description, bytes);

  Result<Program> program = guarded([&] {
    Program decoded = decode_program(bytes, purpose);
    decoded.weight_bytes = header.weights.bytes;
    decoded.streamed_bytes = header.streamed.bytes;
    validate_program(decoded);
    return decoded;
  });
  if (!program) {
    fail(program.error().code, "{} cannot be opened: {}. Build it again with this version of tare.",
         file->path(), program.error().message);
  }
  return {std::move(file), *std::move(program), header.weights, header.streamed};
}

void read_section(const File& file, const Section& section, std::span<std::byte> buffer,
                  const std::function<void(int64_t, std::span<const std::byte>)>& take) {
  ensure(section.bytes == 0 || !buffer.empty(), "there is a buffer to read through");
  Checksum checksum;
  for (int64_t done = 0; done < section.bytes; done += std::ssize(buffer)) {
    const auto piece = buffer.first(std::min<int64_t>(std::ssize(buffer), section.bytes - done));
    file.read(section.offset + done, piece);
    checksum.add(piece);
    if (take) take(done, piece);
  }
  check_sum(file, section, checksum.value());
}

void verify_section(const File& file, const Section& section, std::span<const std::byte> bytes) {
  check_sum(file, section, checksum_of(bytes));
}

}  // namespace tare
