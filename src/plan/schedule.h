// The plan for a graph: where each value lives, and the steps that compute the stored ones.
#pragma once

#include <optional>

#include "graph/sources.h"
#include "kernel/ir.h"

namespace treadle {

struct PlanOptions {
  kernel::Machine machine;
  bool strict = false;
};

enum class Home : uint8_t {
  Inline,     // Computed wherever it is read.
  Registers,  // A small value inside a loop, held as one scalar per element.
  Tile,       // Held a few rows at a time, in scratch memory.
  Memory,
};

// Why a value is not computed where it is read.
enum class Reason : uint8_t {
  Result,
  NeededWhole,
  Reduction,
  Update,
  ReadBeforeUpdate,
  ManyPieces,
  CostlyToRecompute,
  TooMuchCode,
  KernelIsFull,
  Small
};

// Something that a loop nest stores.
struct Output {
  enum class Kind : uint8_t {
    Map,    // The value itself, element by element.
    Piece,  // One operand of a concatenation, into its place.
    Update,
    Scatter,
    Reduce,
    Cumulative,
  };

  Kind kind;
  Reason reason;
  Value value;
  int piece = 0;
  int64_t piece_start = 0;

  const Node& node() const { return *value.node; }
  // The array whose elements the nest visits.
  Value visited() const;
  // For a scatter that has one, the value that says whether its indices are sorted.
  Value order_check() const;
  Values written() const { return kind == Kind::Map ? Values{value} : node().results(); }
};

// What an output does at one point of `visited()`.
struct Effect {
  Sources sources;
  Source target;
};
Effect effect_of(const Output& output, const Point& at);
// The dims of an output's `visited()` along which order matters, as variables of its nest.
VariableSet sequential_variables(const Output& output);

// Loops that visit every point of a domain. Variable d runs over dim d.
struct Nest {
  Dims domain;                 // Without the dims that are 1 long.
  VariableSet sequential = 0;  // The variables whose iterations depend on each other.
  std::vector<Output> outputs;

  // What the inlined ops do at each point.
  std::vector<std::pair<const Node*, VariableSet>> inlined;  // Arithmetic, with the variables that it depends on.
  std::vector<Bound> guards;
  Point counted;  // Indices that become values, through iota.
  int cost = 0;   // As ScalarOpInfo counts it.
  int64_t widest_element = 1;

  bool has(Output::Kind kind) const { return std::ranges::count(outputs, kind, &Output::kind) > 0; }
  // Whether the order of its sequential loops can show in rounding.
  bool combines_floats() const;
};

// A read of a stored value: at a point in the variables of the step, or anywhere.
struct Use {
  Value value;
  std::optional<Point> at;
};

// An operand or the result of a contraction, at a position that is linear in the step's variables.
struct View {
  Value stored;
  Index position;
  VariableSet variables;  // Those of the operand's dims, even where it is a broadcast.
};

// The rows that one nest of a tiled step computes, relative to the tile's.
struct RowWindow {
  int leading_dims = 0;  // Those of its domain that make up a row number.
  int64_t rows = 0;
  Range halo;
  bool wraps = false;
  int64_t tile_rows = 0;
  int64_t period = 0;  // If not 0, no tile crosses a multiple of this, and one thread takes all the rows between two.
};

// Where a value with Home::Tile is kept. Row r is in slot r % ring_rows, or with no ring in slot r - first row.
struct TileSlot {
  int64_t offset = 0, rows = 0, ring_rows = 0;
};

struct Copy {
  Value from;
  int to;  // A buffer.
};

struct Schedule;

struct Step {
  enum class Kind : uint8_t {
    Nest,
    Scalars,  // A nest so small that it is unrolled into the code of the loop around it.
    Tiles,    // Nests that take turns on a few rows at a time.
    Contraction,
    Sweep,  // On a GPU: products, and the steps that read each tile of them as it is computed.
    Call,
    While,
    Case,
  };

  Kind kind;
  const Node* node;  // For a nest, that of its first output.
  std::vector<Use> reads;
  Nest nest;                // A contraction has just a domain, in which the summed dims are sequential.
  std::vector<View> views;  // Of its operands.
  View target;
  std::vector<Schedule> regions;
  std::vector<bool> is_filled;  // While, by operand: the loop writes all of this state and reads none of it.

  // From tiling, or for a sweep.
  std::vector<Step> members;
  int64_t tile_rows = 0, scratch_bytes = 0;
  RowWindow window;

  // From buffer placement.
  int64_t moment = 0;  // When it starts, on the clock of Memory::lifetimes.
  std::vector<Copy> copies_before;
  std::vector<int> state_buffers;                 // While: where each state starts, or -1 for registers.
  std::vector<std::pair<int, int>> rotation;      // While: after an iteration, the first takes the second's address.
  std::vector<std::pair<int, int>> copies_after;  // While: from a rotating buffer, to a result's.

  // Whether it is a contraction that sums over the last of these dims, so that each tile adds to its result.
  bool sums_rows(int leading_dims) const {
    return kind == Kind::Contraction && (nest.sequential & only(leading_dims - 1));
  }
  Values writes() const;
  // The operands that it overwrites if it can, each with the result that they become.
  std::vector<std::pair<Value, Value>> overwrites() const;
};

struct Schedule {
  const Graph* graph = nullptr;
  double repeats = 1;  // How often it runs in one run of the program, roughly.
  bool in_loop = false;
  std::vector<Step> steps;
  // By value id.
  Values values;
  std::vector<Home> homes;
  std::unordered_map<int, TileSlot> tile_slots;
  std::unordered_map<int, Values> costly_sides;  // Of selects: skipped unless a lane needs them. With their inputs.

  // From buffer placement.
  std::vector<int> buffers;  // By value id; -1 for none.
  std::vector<Copy> copies_after;

  Home home(Value value) const { return homes[value.id()]; }
  // Where an element of a stored value is, counted in elements from its address.
  Index position(Value value, const Point& at) const;
};

// How many leading dims multiply to `rows`, if some do.
std::optional<int> count_leading_dims(const Dims& dims, int64_t rows);

}  // namespace treadle
