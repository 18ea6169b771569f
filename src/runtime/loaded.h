// What stands behind an Engine, shared by its copies and its contexts.
#pragma once

#include <memory>
#include <vector>

#include "engine/executor.h"
#include "runtime/file_watch.h"

namespace tare {

struct Engine::Impl {
  // For the command line and Python, whose engines may have no path.
  [[gnu::visibility("hidden")]] static Engine load(std::shared_ptr<const File> source,
                                                   const LoadOptions& options);
  static const Impl& of(const Engine& engine) { return *engine.impl_; }

  std::string path;
  EngineFile file;  // closed after loading, unless runs read from it
  FileWatch watch;
  LoadOptions options;
  std::unique_ptr<Machine> machine;  // refers to `file`
  Ledger ledger;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  const Program& program() const { return file.program; }
};

// A program's inputs or its outputs, as the API has them.
std::vector<Port> describe(const Program& program, const std::vector<Program::Port>& ports);

// See LoadOptions::on_warning.
void warn_of_larger_driver(const Engine::Impl& engine);

// These fail with the numbers, unless LoadOptions::check_free_memory is off.

// An engine and its first context must fit in the budget, and in what is free.
void check_room_for_engine(const Engine::Impl& engine);
// A context that allocates `bytes` on the engine's device must fit in what is free.
void check_room_for_context(const Engine::Impl& engine, int64_t bytes);

}  // namespace tare
