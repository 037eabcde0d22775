// Short looks upstream from a value, at the fusible ops that would follow it into a kernel.
#pragma once

#include "plan/forms.h"

namespace treadle {

struct Cone {
  int cost = 0;        // Per element, with one for each load.
  double traffic = 0;  // Of reading its inputs in one more kernel.
};

class Cones {
 public:
  Cones(const Graph& graph, const std::vector<Form>& forms);

  // The value and the ops that only it needs. An op that others share makes its own choice later.
  Cone exclusive(Value value) const;
  // The value and its nearest inputs of about its size, nearest first.
  Values nearby(Value value) const;

 private:
  bool is_fusible(Value value) const {
    return forms_[value->id] == Form::Renaming || forms_[value->id] == Form::Fusible;
  }

  const std::vector<Form>& forms_;
  std::vector<int> uses_;
};

}  // namespace treadle
