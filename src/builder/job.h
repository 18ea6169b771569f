// One model on its way to an engine.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "plan/search/planner.h"
#include "tare/build.h"

namespace tare {

class Job {
 public:
  // Runs the passes. Planning starts with the first question to planner().
  Job(Graph graph, const BuildOptions& options);
  // The same model and target under other options of precision or type.
  Job with(BuildOptions options) const;

  const Graph& model() const { return model_; }  // before the passes
  const Graph& graph() const { return graph_; }  // after them
  const BuildOptions& options() const { return options_; }
  const Target& target() const { return header_.target; }
  plan::Planner& planner();

  // Plans this in place of what the passes gave.
  void replace_graph(Graph graph);

  // Makes a discrete GPU fetch streamed weights from the file, and not from a copy on the host.
  void stream_from_file();

  // A compiled and checked plan. `choose` is asked again whenever compiling rules a tactic out.
  plan::Plan finish(const std::function<plan::Candidate(plan::Planner&)>& choose);

 private:
  Job(Graph graph, const BuildOptions& options, const Target& target);

  Graph model_;
  Graph graph_;
  BuildOptions options_;
  Program header_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<plan::Planner> planner_;
};

void write_plan(const std::string& path, const plan::Plan& plan);

}  // namespace tare
