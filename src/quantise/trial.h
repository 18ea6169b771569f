// Running variants of a graph on this machine's CPU, and comparing their results.
#pragma once

#include "quantise/samples.h"
#include "tare/engine.h"

namespace tare::quantise {

// Builds and loads a CPU engine.
using MakeEngine = std::function<Engine(const Graph& graph, const CustomLayers& layers)>;

class Trial {
 public:
  Trial(const MakeEngine& make, const Graph& graph, const CustomLayers& layers = {});
  std::vector<Array> run(const Batch& inputs);

 private:
  Engine engine_;
  Context context_;
};

// The graph with those values as its outputs by which errors are judged: its own outputs, but in
// place of any that comes of ranking or of integers, what is ranked.
Graph judged(Graph graph);

// The relative L2 error over several batches. Probabilities count by themselves, so that the
// coordinates beside them in a detector's output do not drown them. Other numbers are measured from
// their mean, which in logits says nothing. The worst output decides.
class ErrorSum {
 public:
  void add(const std::vector<Array>& actual, const std::vector<Array>& expected);
  double value() const;

 private:
  struct Field {
    double error = 0;
    double size = 0;
    double sum = 0;
    double count = 0;
    bool is_small = true;
  };
  std::vector<std::vector<Field>> outputs_;
};

}  // namespace tare::quantise
