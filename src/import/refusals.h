// Everything in a model that tare cannot do, gathered into one message.
#pragma once

#include <string>
#include <vector>

namespace tare::lower {

class Refusals {
 public:
  void add(const std::string& type, const std::string& reason, const std::string& node);
  void fail_if_any() const;

 private:
  struct Group {
    std::string type;
    std::string reason;
    std::vector<std::string> nodes;
  };
  std::vector<Group> groups_;
};

}  // namespace tare::lower
