// trtexec's summary, dumps and JSON files. Each prints and writes what the flags ask for.
#pragma once

#include "cli/trtexec/running.h"

namespace tare::trtexec {

void report_layers(const Engine& engine, const Flags& flags);
void report_times(const Trace& trace, const Flags& flags);
void report_tensors(const Engine& engine, Runner& runner, const Flags& flags);
void report_profile(const Engine& engine, Runner& runner, const Flags& flags);

}  // namespace tare::trtexec
