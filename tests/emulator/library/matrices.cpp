// mma.sync and ldmatrix. Who holds which element is from the PTX manual's "Matrix fragments".
#include <cstdio>
#include <cstring>

#include "emulator/library/instruction.h"

namespace emulator {
namespace {

struct Cell {
  int row;
  int column;
};

struct Product {
  int m = 0;
  int n = 0;
  int k = 0;
  std::vector<Type> types;  // of D, A, B and C
  std::vector<Registers> fragments;
  bool a_by_rows = true;
  bool b_by_rows = false;

  // Volta's shape. Each quarter of the warp, lanes 4q to 4q + 3 and the same plus 16, has a product
  // of its own. They are taken as one of 32 rows, which use different columns of B.
  bool is_quartered() const { return m == 8 && k == 4; }

  Cell quartered_cell(int operand, int lane, int i) const {
    const int own = lane % 4;
    const int half = lane / 16 * 4;
    const int first = lane / 4 % 4 * 8 + half;
    if (operand == 1) return a_by_rows ? Cell{first + own, i} : Cell{first + i, own};
    if (operand == 2) return b_by_rows ? Cell{first + i, own} : Cell{first + own, i};
    if (types[operand].bits == 16) return {first + own, i};
    return {first + (lane & 1) + (i & 2), (i & 4) + (lane & 2) + (i & 1)};
  }

  // Of a lane's element i. B is transposed, so that its columns run along k as A's do.
  Cell cell(int operand, int lane, int i) const {
    if (is_quartered()) return quartered_cell(operand, lane, i);
    const int group = lane / 4;
    if (operand == 0 || operand == 3) return {group + i / 2 * 8, lane % 4 * 2 + i % 2};
    const int run = 32 / types[operand].bits;
    const int halves = operand == 1 ? m / 8 : 1;
    const int index = i / run;
    return {group + index % halves * 8, (index / halves * 4 + lane % 4) * run + i % run};
  }

  // Calls visit(the register, the element's place in it, its cell).
  template <class Visit>
  void each(int operand, const std::array<Bits*, 32>& lanes, Visit visit) const {
    const int run = 32 / types[operand].bits;
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < run * std::ssize(fragments[operand]); ++i) {
        visit(lanes[lane][fragments[operand][i / run]], i % run, cell(operand, lane, i));
      }
    }
  }

  void multiply(const std::array<Bits*, 32>& lanes) const {
    static double matrices[4][32][64];
    for (int operand = 1; operand < 4; ++operand) {
      each(operand, lanes, [&](Bits from, int place, Cell at) {
        matrices[operand][at.row][at.column] = types[operand].get(from, place);
      });
    }
    each(0, lanes, [&](Bits& to, int place, Cell at) {
      const double* a = matrices[1][at.row];
      const double* b = matrices[2][at.column + (is_quartered() ? at.row / 8 * 8 : 0)];
      double sum = matrices[3][at.row][at.column];
      for (int i = 0; i < k; ++i) sum += a[i] * b[i];
      to = (place == 0 ? 0 : to) | types[0].put(sum, place);
    });
  }

  int least_sm() const {
    const Type& input = types[1];
    if (is_quartered()) return 70;
    if (input.is_float() && input.bits == 8) return 89;
    return m == 8 || (k == 8 && input.kind == Type::Kind::kFloat) ? 75 : 80;
  }
};

// A lane's part in an instruction that takes the whole warp.
template <class Shared>
struct Part {
  const Shared* shared;
  Bits* registers;
};

template <class Shared>
std::array<Bits*, 32> registers_of(const Lanes& lanes) {
  std::array<Bits*, 32> registers = {};
  for (int lane = 0; lane < 32; ++lane) {
    // The scheduler calls this, so it cannot fault as a thread does.
    if (lanes[lane] == nullptr) {
      std::fputs("a matrix instruction was reached by a part of a warp\n", stderr);
      std::abort();
    }
    registers[lane] = static_cast<Part<Shared>*>(lanes[lane])->registers;
  }
  return registers;
}

Action multiply(const Instruction& in) {
  Product product = {.types = in.types, .fragments = in.operands};
  std::vector<bool> by_rows;
  for (const std::string& word : in.words) {
    std::sscanf(word.c_str(), "m%dn%dk%d", &product.m, &product.n, &product.k);
    if (word == "row" || word == "col") by_rows.push_back(word == "row");
  }
  product.a_by_rows = by_rows.at(0);
  product.b_by_rows = by_rows.at(1);
  in.needs(product.least_sm());
  return [product](Bits* r) {
    Part<Product> own = {&product, r};
    meet(~0U, &own, [](const Lanes& lanes) {
      const std::array<Bits*, 32> registers = registers_of<Product>(lanes);
      static_cast<Part<Product>*>(lanes[0])->shared->multiply(registers);
    });
  };
}

struct Load {
  Registers to;
  bool transposed;
  const std::byte* row;  // the lane's
};

void spread_rows(const Lanes& lanes) {
  const std::array<Bits*, 32> registers = registers_of<Load>(lanes);
  const auto load_of = [&](size_t lane) { return static_cast<Part<Load>*>(lanes[lane])->shared; };
  const Load& load = *load_of(0);
  for (size_t matrix = 0; matrix < load.to.size(); ++matrix) {
    const auto element = [&](int row, int column) {
      if (load.transposed) std::swap(row, column);
      uint16_t bits = 0;
      std::memcpy(&bits, load_of(8 * matrix + row)->row + 2 * column, 2);
      return Bits{bits};
    };
    for (int lane = 0; lane < 32; ++lane) {
      registers[lane][load.to[matrix]] =
          element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  }
}

Action load_matrices(const Instruction& in) {
  in.needs(75);
  return [o = in.operands, transposed = in.has("trans")](Bits* r) {
    const bool gives_row = place.thread.x % 32 < 8 * o[0].size();
    const Load load = {o[0], transposed,
                       gives_row ? shared_bytes_at(address_in(o[1], r), 16) : nullptr};
    Part<Load> own = {&load, r};
    meet(~0U, &own, spread_rows);
  };
}

}  // namespace

Action matrix_action(const Instruction& instruction) {
  if (instruction.has("mma")) return multiply(instruction);
  return instruction.has("ldmatrix") ? load_matrices(instruction) : Action();
}

}  // namespace emulator
