// Runs a program's steps one after another, each on all of a context's threads.
#pragma once

#include "engine/executor.h"

namespace tare::cpu {

// Fails unless this release has every step's operation, and each accepts its step.
void check_steps(const Program& program);

// `weights` is where the engine's resident weights start.
std::unique_ptr<Executor> make_executor(const EngineFile& engine, const std::byte* weights,
                                        const CustomLayers& layers);

}  // namespace tare::cpu
