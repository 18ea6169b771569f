// Finding a model's state: by the user's word, or by the names that exporters give a decoder's
// cache.
#pragma once

#include "import/source.h"

namespace tare::lower {

// Makes state of these inputs and outputs of a finished graph.
void keep_states(Composer& composer, const std::map<std::string, std::string>& states);

// Whether it is a decoder whose cache the engine is to keep. It is not if the user has given the
// cache a shape, and so means to pass it in and out.
bool keeps_cache(const Source& model, const ImportOptions& options);
// Makes a graph from new tokens to the last one's logits, with all else as state.
void add_decoder(Source& model, const std::string& path, const ImportOptions& options,
                 Composer& composer);

}  // namespace tare::lower
