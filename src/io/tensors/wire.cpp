#include "io/tensors/wire.h"

#include <algorithm>
#include <cstring>
#include <protozero/varint.hpp>

#include "base/failure.h"
#include "base/units.h"

namespace tare {
namespace {

enum WireType : uint32_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

constexpr int64_t kMaxText = 16 * kMiB;

[[noreturn]] void damaged(int64_t offset) { fail("the file is damaged at byte {}", offset); }

}  // namespace

const char* WireFile::buffered(Extent extent) {
  if (extent.begin < held_.begin || extent.end > held_.end) {
    held_ = {extent.begin, std::min<int64_t>(extent.begin + buffer_.size(), file_->size())};
    file_->read(held_.begin, std::as_writable_bytes(std::span(buffer_)).first(held_.size()));
  }
  return buffer_.data() + (extent.begin - held_.begin);
}

uint64_t WireFile::varint(Extent& rest) {
  const int64_t size = std::min<int64_t>(rest.size(), protozero::max_varint_length);
  const char* const first = buffered({rest.begin, rest.begin + size});
  const char* cursor = first;
  try {
    const uint64_t value = protozero::decode_varint(&cursor, first + size);
    rest.begin += cursor - first;
    return value;
  } catch (const protozero::exception&) {
    if (rest.begin + size < file_->size()) damaged(rest.begin);
    fail("the file is cut short: it ends inside a number, at byte {}", file_->size());
  }
}

void WireFile::copy(Extent extent, void* to) {
  if (extent.size() > static_cast<int64_t>(buffer_.size())) {
    file_->read(extent.begin, {static_cast<std::byte*>(to), static_cast<size_t>(extent.size())});
  } else if (extent.size() > 0) {
    std::memcpy(to, buffered(extent), extent.size());
  }
}

bool Message::next() {
  if (rest_.size() == 0) return false;
  const int64_t start = rest_.begin;
  const uint64_t tag = file_.varint(rest_);
  if (tag >> 3 == 0 || tag >> 32 != 0) damaged(start);
  field_ = tag >> 3;
  wire_type_ = tag & 7;

  uint64_t size = 0;
  switch (wire_type_) {
    case kVarint: {
      Extent after = rest_;
      file_.varint(after);
      size = after.begin - rest_.begin;
      break;
    }
    case kFixed64: size = 8; break;
    case kFixed32: size = 4; break;
    case kSized: size = file_.varint(rest_); break;
    default: damaged(start);
  }
  if (size > static_cast<uint64_t>(rest_.size())) {
    if (rest_.end < file_.whole().end || size >> 48 != 0) damaged(start);
    fail("the file is cut short: it has {} bytes of at least {}; copy or download it again",
         rest_.end, rest_.begin + size);
  }
  payload_ = {rest_.begin, rest_.begin + static_cast<int64_t>(size)};
  rest_.begin = payload_.end;
  return true;
}

void Message::expect(uint32_t wire_type) const {
  if (wire_type_ != wire_type) damaged(payload_.begin);
}

int64_t Message::integer() const {
  expect(kVarint);
  Extent rest = payload_;
  return static_cast<int64_t>(file_.varint(rest));
}

float Message::real() const {
  expect(kFixed32);
  float value = 0;
  file_.copy(payload_, &value);
  return value;
}

std::string Message::text() const {
  expect(kSized);
  if (payload_.size() > kMaxText) {
    fail("the text at byte {} is longer than {}", payload_.begin, size_text(kMaxText));
  }
  std::string value(payload_.size(), '\0');
  file_.copy(payload_, value.data());
  return value;
}

Message Message::message() const {
  expect(kSized);
  return {file_, payload_};
}

void Message::append_to(std::vector<int64_t>& values) const {
  if (wire_type_ != kVarint) expect(kSized);
  for (Extent rest = payload_; rest.size() > 0;) {
    values.push_back(static_cast<int64_t>(file_.varint(rest)));
  }
}

void Message::append_to(std::vector<float>& values) const {
  if (wire_type_ != kFixed32) expect(kSized);
  if (payload_.size() % sizeof(float) != 0) damaged(payload_.begin);
  const size_t before = values.size();
  values.resize(before + payload_.size() / sizeof(float));
  file_.copy(payload_, values.data() + before);
}

}  // namespace tare
