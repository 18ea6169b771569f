// The charts that the page can draw, as Chapter::chart holds them. page/charts.js is the other
// half.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"

namespace tare::report {

struct Amount {
  std::string name;
  int64_t bytes = 0;
};

// Bars on one scale, each divided into named amounts. A name keeps its colour from bar to bar.
struct Stack {
  std::string name;
  std::vector<Amount> amounts = {};
};
Json stack_chart(const std::vector<Stack>& stacks);

// Bytes against time. A value holds from its own time until the next.
struct Timeline {
  struct Series {
    std::string name;
    std::vector<int64_t> bytes = {};
  };
  struct Mark {
    double time = 0;
    std::string text;
  };

  std::string unit;  // "s", or what is counted, such as "sample"
  std::vector<double> times = {};
  double end = 0;
  std::vector<Series> series = {};
  std::vector<std::string> captions = {};  // one for each time, or none
  std::vector<Mark> marks = {};
};
Json timeline_chart(const Timeline& timeline);

// Memory as a map of offset against step.
struct Block {
  std::string name;
  std::string shape;
  int64_t offset = 0;
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
};
Json arena_chart(const std::vector<Block>& blocks, const std::vector<std::string>& steps,
                 int64_t bytes, int peak_step);

// Time against memory. The first point is the engine in hand.
struct Tradeoff {
  std::string name;
  std::string description;
  int64_t bytes = 0;
  double seconds = 0;
  bool on_frontier = false;
};
Json frontier_chart(const std::vector<Tradeoff>& points);

}  // namespace tare::report
