#include "plan/ordering.h"

#include <set>
#include <utility>

namespace treadle {
namespace {

// What a step depends on, and what it does to memory.
struct Task {
  struct Edge {
    int later;
    bool is_required;
  };

  std::vector<Edge> edges;
  std::vector<int> inputs;          // The steps that must come before it.
  int required = 0, preferred = 0;  // How many steps must, and how many should, come before it.
  std::vector<int> held;            // The temporary values that it reads, by id.
  int64_t allocated = 0;
};

struct Order {
  std::vector<int> steps;
  int64_t peak_bytes = 0;
};

class Orderer {
 public:
  explicit Orderer(const Schedule& schedule)
      : schedule_(schedule), tasks_(schedule.steps.size()), readers_(schedule.values.size()) {
    const std::vector<Step>& steps = schedule.steps;
    std::vector<int> writer(schedule.values.size(), -1), overwriter = writer;
    int last_effect = -1;
    for (int s = 0; s < std::ssize(steps); ++s) {
      for (const Use& use : steps[s].reads) {
        const int id = use.value.id();
        if (writer[id] < 0 || (!readers_[id].empty() && readers_[id].back() == s)) continue;
        precede(writer[id], s, true);
        readers_[id].push_back(s);
        tasks_[s].held.push_back(id);
      }
      for (Value value : steps[s].writes()) {
        precede(writer[value.id()], s, true);
        if (std::exchange(writer[value.id()], s) < 0) tasks_[s].allocated += bytes(value.id());
      }
      for (const auto& [operand, result] : steps[s].overwrites()) overwriter[operand.id()] = s;
      if (steps[s].node->has_side_effect) precede(std::exchange(last_effect, s), s, true);
    }
    for (int s = 0; s < std::ssize(steps); ++s)
      for (const Use& use : steps[s].reads) precede(s, overwriter[use.value.id()], false);
    for (Value result : schedule.graph->results()) readers_[without_reshapes(result).id()].push_back(-1);
  }

  // The program's own order, unless doing each step only when it is needed takes less memory.
  std::vector<int> choose() const {
    Order written = run(sequence(std::ssize(tasks_))), on_demand = run(demand_ranks());
    return std::move(on_demand.peak_bytes < written.peak_bytes ? on_demand : written).steps;
  }

 private:
  int64_t bytes(int id) const { return schedule_.homes[id] == Home::Memory ? schedule_.values[id].type().bytes() : 0; }

  void precede(int earlier, int later, bool is_required) {
    if (earlier < 0 || later < 0 || earlier == later) return;
    tasks_[earlier].edges.push_back({later, is_required});
    ++(is_required ? tasks_[later].required : tasks_[later].preferred);
    if (is_required) tasks_[later].inputs.push_back(earlier);
  }

  // Positions in a depth-first walk from the steps that nothing needs.
  Dims demand_ranks() const {
    Dims ranks(tasks_.size(), -1);
    int64_t next = 0;
    for (int root = 0; root < std::ssize(tasks_); ++root) {
      if (std::ranges::any_of(tasks_[root].edges, &Task::Edge::is_required)) continue;
      for (std::vector<std::pair<int, size_t>> path{{root, 0}}; !path.empty();) {
        const auto [step, visited] = path.back();
        if (visited == tasks_[step].inputs.size()) {
          ranks[step] = next++;
          path.pop_back();
        } else if (const int input = tasks_[step].inputs[path.back().second++]; ranks[input] < 0) {
          path.emplace_back(input, 0);
        }
      }
    }
    return ranks;
  }

  // Takes steps by rank, except that one which waits for a reader goes last, and one that frees memory goes first.
  Order run(const Dims& ranks) const {
    std::vector<Task> tasks = tasks_;
    std::vector<size_t> unread(readers_.size());
    std::ranges::transform(readers_, unread.begin(), std::ranges::size);
    const auto freed_by = [&](int s) {
      int64_t freed = 0;
      for (int id : tasks[s].held) freed += unread[id] == 1 ? bytes(id) : 0;
      return freed;
    };
    using Key = std::tuple<bool, bool, int64_t, int>;
    std::set<Key> ready;
    std::vector<Key> keys(tasks.size());
    const auto refresh = [&](int s) {
      if (s < 0 || tasks[s].required != 0) return;
      if (std::get<3>(keys[s]) == s) ready.erase(keys[s]);
      ready.insert(keys[s] = {tasks[s].preferred > 0, freed_by(s) <= tasks[s].allocated, ranks[s], s});
    };
    for (int s = 0; s < std::ssize(tasks); ++s) refresh(s);

    Order order;
    for (int64_t live = 0; !ready.empty();) {
      const int s = order.steps.emplace_back(std::get<3>(ready.extract(ready.begin()).value()));
      tasks[s].required = -1;
      live += tasks[s].allocated;
      order.peak_bytes = std::max(order.peak_bytes, live);
      live -= freed_by(s);
      for (int id : tasks[s].held)
        if (--unread[id] == 1) std::ranges::for_each(readers_[id], refresh);
      for (const auto [later, is_required] : tasks[s].edges) {
        --(is_required ? tasks[later].required : tasks[later].preferred);
        refresh(later);
      }
    }
    return order;
  }

  const Schedule& schedule_;
  std::vector<Task> tasks_;
  std::vector<std::vector<int>> readers_;  // By value id; -1 is the end of the graph.
};

}  // namespace

void order_steps(Schedule& schedule) {
  std::vector<Step> ordered;
  for (int s : Orderer(schedule).choose()) {
    std::ranges::for_each(schedule.steps[s].regions, order_steps);
    ordered.push_back(std::move(schedule.steps[s]));
  }
  schedule.steps = std::move(ordered);
}

}  // namespace treadle
