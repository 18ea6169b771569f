// A Program as FlatBuffers bytes, by the schema in engine.fbs.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/engine_file.h"

namespace tare {

constexpr int kMaxThreads = 1024;  // of a CPU engine

// The sizes of the weights are left out: the file's header has them.
std::vector<std::byte> encode_program(const Program& program);

// Safe on any bytes that are aligned to 8. The result has yet to be validated.
Program decode_program(std::span<const std::byte> bytes, Purpose purpose);

// Fails unless every number is in range and every index, offset and view lies within what it refers
// to, at the top of the range of shapes. What an operation asks of its views is for its executor.
void validate_program(const Program& program);

}  // namespace tare
