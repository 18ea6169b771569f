// What a diff compares: layers, and totals that are divided among them exactly. Engines and each of
// TensorRT's outputs can be put in this form.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/program.h"
#include "report/render/charts.h"

namespace tare::report {

struct Inventory {
  // What a file does not say is left empty.
  struct Layer {
    std::string name;
    std::vector<std::string> sources = {};  // the model's nodes, by which layers are matched
    std::string tactic = {};
    std::string precision = {};
    std::optional<double> seconds = {};
  };

  struct Tally {
    std::string key;  // tallies with the same key count the same thing
    std::string label;
    std::vector<int64_t> by_layer = {};  // one for each layer, or none
    std::vector<Amount> rest = {};       // what belongs to no layer
    std::vector<Amount> parts = {};      // the same total by kind, for a chart

    int64_t total() const;
  };

  std::string kind;  // "a tare engine"
  std::vector<Layer> layers = {};
  std::vector<Tally> tallies = {};  // memory before file size
  std::vector<std::string> notes = {};
};

Inventory inventory_of(const Program& program, int64_t file_bytes);

}  // namespace tare::report
