// Short looks upstream from a value, at the fusible ops that would follow it into a kernel.
#pragma once

#include "plan/forms.h"
#include "support/function_ref.h"

namespace treadle {

struct Cone {
  double cost = 0;     // Per element, with one for each load.
  double traffic = 0;  // Of reading its inputs in one more kernel.
};

class Cones {
 public:
  Cones(const Graph& graph, const std::vector<Form>& forms);

  // The value and the ops that only it needs. An op that others share makes its own choice later.
  Cone exclusive(Value value, const kernel::Machine& machine) const;
  // The value and its nearest inputs of about its size, nearest first.
  Values nearby(Value value) const;
  // If inlined elementwise ops that only this side of a select needs are worth a branch: what they start from.
  std::optional<Values> inputs_of_costly_side(Value side, const Schedule& schedule) const;

 private:
  // Calls visit(value, is_private) on `root` and upstream from it, users first, and goes on where it returns true.
  void walk(Value root, int most_visits, FunctionRef<bool(Value, bool)> visit) const;
  bool is_fusible(Value value) const {
    return forms_[value->id] == Form::Renaming || forms_[value->id] == Form::Fusible;
  }

  const std::vector<Form>& forms_;
  // By value id.
  std::vector<int> uses_;
  Dims source_sizes_;  // Of the largest array that is stored in any case, and that fusible ops make the value from.
};

}  // namespace treadle
