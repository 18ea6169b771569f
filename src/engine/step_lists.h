// A program's step lists, and the order in which both executors run them.
#pragma once

#include <utility>
#include <vector>

#include "engine/executor.h"

namespace tare {

inline bool is_control(const Step& step) { return std::holds_alternative<ControlCall>(step.call); }
bool has_control(const Program& program);

struct StepList {
  int begin = 0;  // its two control steps
  int end = 0;
  bool repeats = false;  // it may run more than once
};

// In the order of their ends, so inner ones first. Fails unless beginnings and ends match.
std::vector<StepList> step_lists(const Program& program);

// Notices when any of some symbols has changed. It allocates only while they are added.
class SymbolWatch {
 public:
  void add(const Dim& dim);
  void add(std::span<const Dim> dims);
  void add(const View& view);
  void add(const SymbolWatch& other);

  // Since the last note(), or else ever.
  bool changed(SymbolValues symbols) const;
  void note(SymbolValues symbols);
  void forget() { noted_ = false; }

 private:
  void add(int symbol);

  std::vector<std::pair<int, int64_t>> values_;
  bool noted_ = false;
};

// Follows the control steps, and hands the device the steps between them.
class Sequencer {
 public:
  // Steps that run one after another, with no control step among them.
  struct Stretch {
    int begin = 0;
    int end = 0;
    bool repeats = false;  // it lies in a loop
  };

  class Runner {
   public:
    virtual void run_stretch(int number, const RunFrame& frame) = 0;
    // The view's value, once all that was run before has ended.
    virtual int64_t read_integer(const View& view, const RunFrame& frame) = 0;

   protected:
    ~Runner() = default;
  };

  explicit Sequencer(const Program& program);

  // Whether symbols change during or with each run. A step's views are then checked just before it
  // runs, and only if its own symbols have changed.
  static bool checks_steps(const Program& program);

  const std::vector<Stretch>& stretches() const { return stretches_; }
  void run(const RunFrame& given, Runner& runner);

 private:
  void check(const Stretch& stretch, SymbolValues symbols);
  int follow(int index, const RunFrame& frame, Runner& runner);
  int begin_turn(int begin, const RunFrame& frame, Runner& runner);

  const Program& program_;
  bool has_control_;
  std::vector<Stretch> stretches_;
  // By step. For the start of a stretch, its number; for either end of a list, the other end.
  std::vector<int> links_;
  std::vector<int64_t> turns_;        // by step: of the list that begins there
  std::vector<SymbolWatch> checked_;  // by step
};

}  // namespace tare
