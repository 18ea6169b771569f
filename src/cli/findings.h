// What a network's outputs say about a picture, for the layouts that need no code to decode.
#pragma once

#include <string>
#include <vector>

#include "cli/session.h"

namespace tare::cli {

using Labels = std::vector<std::string>;

struct Finding {
  int64_t item = 0;  // of the batch
  int64_t label = 0;
  float score = 0;
};

// Each item's best five, from the first output that has `count` scores an item. Scores that are not
// probabilities already go through a softmax.
std::vector<Finding> best_classes(Session& session, size_t count);

}  // namespace tare::cli
