// A kernel, decoded. Each instruction is a function that works on a warp's 32 lanes at once.
#pragma once
#include <memory>

#include "syntax.h"

namespace kpemu::ptx {

using Lanes = uint32_t;
constexpr Lanes kAllLanes = ~Lanes{0};

// 32 bits of a register, for each lane. A wider register has several rows. A narrower one has anything in its upper
// bits. A predicate is all ones or all zeros.
struct alignas(32) Row {
  uint32_t lane[kWarpSize];
};

using RowIndex = uint32_t;
constexpr RowIndex kNoRow = ~RowIndex{0};

enum class Flow {
  next,
  branch,     // The active lanes go to the target.
  join,       // Other lanes may come here too.
  exit,       // The active lanes end.
  blocked,    // To be tried again after other warps have run.
  gathering,  // It needs lanes that are elsewhere in the code.
};

struct Warp;
struct Instruction;
using Handler = Flow (*)(Warp&, const Instruction&, Lanes active);

struct Instruction {
  Handler run;
  const RowIndex* operands = nullptr;  // Its results come first.
  RowIndex guard = kNoRow;
  Lanes guard_inversion = 0;
  uint32_t target = 0;
  uint32_t rank = 0;  // Of a warp's diverged lanes, those at the lowest rank run first.
  uint32_t pc = 0;    // What the sanitizer knows it by.
  uint32_t operand_count = 0;
  int64_t immediate = 0;
  const void* details = nullptr;

  template <class Details>
  const Details& as() const { return *static_cast<const Details*>(details); }
};

// A value that a thread has from its start.
using Special = uint32_t (*)(const Warp&, unsigned lane, unsigned argument);

struct SharedVariable {
  std::string name;
  size_t bytes;
};

struct Program {
  struct Constant {
    RowIndex row;
    uint32_t value;
  };
  struct Preset {
    RowIndex row;
    Special value;
    unsigned argument;
  };
  // A line of a function, and the site of the call that the function was expanded at, or -1.
  struct Site {
    int line, caller;
  };

  std::vector<Instruction> code;
  std::vector<int> site_of_instruction;
  // For each instruction, how many have ever run in a row from there.
  mutable std::vector<uint32_t> longest_run;
  mutable bool has_run_further = false;
  std::vector<Site> sites;
  std::vector<RowIndex> operands;
  std::vector<std::shared_ptr<const void>> details;

  unsigned row_count = 0;
  std::vector<Constant> constants;
  std::vector<Preset> presets;
  size_t local_bytes = 0;
  std::vector<SharedVariable> shared{{"", 0}};  // The dynamic shared memory comes first.
  std::vector<size_t> parameter_offsets;
  size_t parameter_bytes = 0;
  char* parameters = nullptr;  // In device memory, since a kernel may take their address.

  size_t static_shared_bytes() const {
    size_t bytes = 0;
    for (const SharedVariable& variable : shared) bytes += variable.bytes;
    return bytes;
  }
};

// An instruction while its rows are still virtual and its target is a label.
struct Draft {
  Instruction instruction;
  std::vector<RowIndex> rows;
  unsigned results = 0;  // How many of the rows it writes without reading them.
  int site = -1;
  Flow flow = Flow::next;  // A join, a branch or an exit, if it is one.
};

// Drops the labels that nothing uses, resolves the targets, and ranks the instructions.
void resolve_control_flow(std::vector<Draft>& drafts);

// Gives each virtual row a real one, and makes the drafts the program's code.
void assign_rows(std::vector<Draft>& drafts, unsigned virtual_rows, Program& program);

}  // namespace kpemu::ptx
