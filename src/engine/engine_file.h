// Writing and opening engine files.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/file.h"
#include "engine/program.h"

namespace tare {

// Writes exactly the bytes of one buffer in Space::kWeights or Space::kStreamed.
using WeightWriter = std::function<void(int buffer, Sink& sink)>;

// Whole or not at all.
void write_engine(const std::string& path, const Program& program, const WeightWriter& weights);
// The same, but for the commit.
void write_engine(NewFile& file, const Program& program, const WeightWriter& weights);

// A part of the file that starts on a page.
struct Section {
  int64_t offset = 0;
  int64_t bytes = 0;
  uint64_t checksum = 0;
};

struct EngineFile {
  std::shared_ptr<const File> file;
  Program program;  // validated: every index, offset and view lies within what it refers to
  Section weights;
  Section streamed;
};

// Running needs less than reports do: no sources, rivals or alternatives.
enum class Purpose : uint8_t { kReport, kRun };

// Reads and checks all but the weights.
EngineFile open_engine(std::shared_ptr<const File> file, Purpose purpose = Purpose::kReport);

// Whether the file starts as an engine does.
bool is_engine(const File& file);
// Says what to do instead, if the file is one of TensorRT's engines or an encrypted TAO model.
void refuse_vendor_format(const File& file);

// Reads a section through `buffer`, handing on each piece with its offset in the section, and fails
// at the end if the checksum is wrong.
void read_section(const File& file, const Section& section, std::span<std::byte> buffer,
                  const std::function<void(int64_t, std::span<const std::byte>)>& take);
// The same check on a section that is already in memory.
void verify_section(const File& file, const Section& section, std::span<const std::byte> bytes);

}  // namespace tare
