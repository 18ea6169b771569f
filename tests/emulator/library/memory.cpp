// Instructions that move data or wait, as the PTX manual defines them.
#include <cstring>

#include "emulator/library/instruction.h"

namespace emulator {
namespace {

std::byte* global_bytes_at(Bits address, int bytes) {
  if (address % bytes != 0) fault("an address in global memory is misaligned");
  return reinterpret_cast<std::byte*>(address);
}

Action load_or_store(const Instruction& in) {
  const bool loads = in.has("ld");
  const Registers values = in.operands[loads ? 0 : 1];
  const Registers address = in.operands[loads ? 1 : 0];
  const int size = in.types.at(0).bits / 8;
  const auto find = in.has("shared") ? shared_bytes_at : global_bytes_at;
  return [=](Bits* r) {
    std::byte* place = find(address_in(address, r), size * static_cast<int>(values.size()));
    for (const int value : values) {
      loads ? std::memcpy(&(r[value] = 0), place, size) : std::memcpy(place, r + value, size);
      place += size;
    }
  };
}

Action copy_async(const Instruction& in) {
  in.needs(80);
  if (in.has("commit_group")) return [](Bits*) { commit_copies(); };
  if (in.has("wait_all")) return [](Bits*) { await_copies(-1); };
  const std::vector<Registers> o = in.operands;
  if (in.has("wait_group")) return [=](Bits* r) { await_copies(static_cast<int>(r[o[0][0]])); };
  return [=](Bits* r) {
    const auto bytes = static_cast<int>(r[o[2][0]]);
    const Bits read = r[o.back()[0]];
    if (read > bytes) fault("cp.async reads more than it copies");
    const std::byte* from = read == 0 ? nullptr : global_bytes_at(address_in(o[1], r), bytes);
    start_copy(shared_bytes_at(address_in(o[0], r), bytes), {from, read}, bytes);
  };
}

}  // namespace

Action memory_action(const Instruction& instruction) {
  const std::string& name = instruction.words[0];
  if (name == "ld" || name == "st") return load_or_store(instruction);
  if (name == "cp" && !instruction.has("bulk")) return copy_async(instruction);
  if (name == "prefetch") return [](Bits*) {};
  if (name != "bar" || !instruction.has("sync")) return {};
  return [o = instruction.operands](Bits* r) {
    wait_at_barrier(static_cast<int>(r[o[0][0]]), o.size() > 1 ? static_cast<int>(r[o[1][0]]) : 0,
                    false);
  };
}

}  // namespace emulator
