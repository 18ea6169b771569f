// The table of cases that every backend, and every tiling rule, is held to.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/net.h"

namespace tare::test {

struct Case {
  std::string name;
  std::function<ValueId(Net&)> make;  // gives the output

  Net net() const {
    Net made;
    made.output(make(made));
    return made;
  }
};

// Each table is one operator or a few related ones, and is one test.
struct Table {
  std::string name;
  std::vector<Case> cases;
};

std::vector<Table> arithmetic_tables();
std::vector<Table> movement_tables();

}  // namespace tare::test
