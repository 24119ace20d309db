// Runs the launches of one PTX kernel.
#pragma once
#include "cluster.h"
#include "module.h"

namespace kpemu::ptx {

class PtxExecutor final : public Executor {
 public:
  PtxExecutor(const Module& module, const Program& program) : module_(module), program_(program), told_(program.sites.size()) {
    program.longest_run.resize(program.code.size());
  }

  bool begin_launch() override;
  Outcome run(uint64_t index) override;
  Suspended suspend() override;
  Outcome resume(const Suspended& suspended) override;
  void end_launch() override;
  uintptr_t whole_pc(uintptr_t low_bits) const override { return low_bits; }
  std::string encode(uintptr_t pc) const override { return module_.encode_site(program_, pc); }

 private:
  Outcome run_current();
  void note_lines();

  const Module& module_;
  const Program& program_;
  std::vector<uint8_t> told_;  // For each site: 1 once Python knows of it, and 2 once it knows that it has run.
  // The sanitizer may point into any of them until the launch ends.
  std::vector<std::unique_ptr<Cluster>> clusters_;
  std::vector<Cluster*> unused_;
  Cluster* current_ = nullptr;
  size_t idle_runs_ = 0;
};

// Where the blocks of a cooperative launch count their arrivals.
uintptr_t grid_workspace();

}  // namespace kpemu::ptx
