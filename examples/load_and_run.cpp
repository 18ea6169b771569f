// The least that an application does: load an engine, fill its input, run, and read its output.
//
//   load_and_run ENGINE.tare
#include <tare/engine.h>

#include <cstdio>
#include <vector>

namespace {

int report(const tare::Error& error) {
  std::fprintf(stderr, "%s\n", error.message.c_str());
  return 1;
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) return report({.message = "usage: load_and_run ENGINE.tare"});
  const tare::Result<tare::Engine> engine = tare::Engine::load(words[1]);
  if (!engine) return report(engine.error());
  tare::Result<tare::Context> context = engine->create_context();
  if (!context) return report(context.error());

  // write() and read() work on any device. To spare the copies, bind() memory of your own.
  for (const tare::Port& input : engine->inputs()) {
    const std::vector<std::byte> zeros(input.bytes);
    if (const auto written = context->write(input.name, zeros); !written) {
      return report(written.error());
    }
  }
  if (const tare::Status ran = context->run(); !ran) return report(ran.error());

  for (const tare::Port& output : engine->outputs()) {
    float first = 0;
    if (output.type != tare::DataType::kFloat32) continue;
    const auto read = context->read(output.name, std::as_writable_bytes(std::span(&first, 1)));
    if (!read) return report(read.error());
    std::printf("%s starts with %g\n", output.name.c_str(), first);
  }
  return 0;
}
