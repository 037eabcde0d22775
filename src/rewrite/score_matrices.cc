#include "rewrite/score_matrices.h"

#include "graph/analysis.h"

namespace treadle {
namespace {

constexpr int64_t kLeastBytes = 1 << 20, kLeastRows = 96;
constexpr size_t kMostMembers = 256;

bool expands(const Node& node) {
  return is_shallow_product(node) && node.types[0].bytes() >= kLeastBytes && is(node.types[0].element, kFloat) &&
         std::ranges::all_of(node.operands,
                             [&](Value operand) { return operand.type().size() <= node.types[0].size() / 2; });
}

Dims real_axes(Dims axes) {
  std::erase(axes, Scores::kUnitDim);
  return axes;
}

bool same_axes(const Dims& a, const Dims& b) { return std::ranges::is_permutation(real_axes(a), real_axes(b)); }

class DisjointSets {
 public:
  int64_t add() { return parents_.emplace_back(std::ssize(parents_)); }
  void join(int64_t a, int64_t b) { parents_[find(a)] = find(b); }
  int64_t find(int64_t item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return item;
  }

 private:
  Dims parents_;
};

class Finder {
 public:
  Finder(const Graph& graph, int64_t least_columns)
      : graph_(graph), least_columns_(least_columns), labels_(graph.nodes().size()) {}

  std::vector<Scores> run() {
    for (const Node* node : graph_.nodes()) label(*node);
    for (Dims& labels : labels_)
      for (int64_t& label : labels) label = label == Scores::kUnitDim ? label : axes_.find(label);

    // A family is known by the least of its axes.
    std::map<int64_t, Candidate> candidates;
    const auto candidate_of = [&](const Node& node) -> Candidate& {
      return candidates[std::ranges::min(real_axes(labels_[node.id]))];
    };
    for (const Node* node : graph_.nodes()) {
      if (is_member(*node))
        candidate_of(*node).members.push_back(node);
      else
        for (Value operand : node->operands)
          if (is_member(*operand.node)) candidate_of(*operand.node).readers.push_back(node);
    }
    for (Value result : graph_.results())
      if (is_member(*result.node)) candidate_of(*result.node).is_result = true;

    std::vector<Scores> scores;
    for (const auto& [name, candidate] : candidates) describe(candidate, scores);
    return scores;
  }

 private:
  struct Candidate {
    std::vector<const Node*> members, readers;
    bool is_result = false;
  };

  bool is_member(const Node& node) const { return !labels_[node.id].empty(); }

  // Gives each dim of a member a label, and joins the labels of dims that meet.
  void label(const Node& node) {
    const auto source = std::ranges::find_if(node.operands, [&](Value operand) { return is_member(*operand.node); });
    Dims& labels = labels_[node.id];
    if (source == node.operands.end()) {
      if (expands(node))
        for (int64_t dim : node.types[0].dims) labels.push_back(dim == 1 ? Scores::kUnitDim : axes_.add());
      return;
    }
    const Dims& from = labels_[(*source)->id];
    if (node.is<op::Elementwise>()) {
      labels = from;
      for (Value operand : node.operands)
        for (size_t d = 0; d < labels_[operand->id].size(); ++d)
          if (from[d] != Scores::kUnitDim) axes_.join(from[d], labels_[operand->id][d]);
    } else if (const auto* transpose = node.as<op::Transpose>()) {
      labels = pick(from, transpose->permutation);
    } else if (const auto* broadcast = node.as<op::Broadcast>();
               broadcast && node.types[0].size() == source->type().size()) {
      labels.assign(node.types[0].rank(), Scores::kUnitDim);
      for (size_t d = 0; d < from.size(); ++d) labels[broadcast->mapping[d]] = from[d];
    } else if (node.is<op::Reshape>() && without_unit_dims(node.types[0].dims) == without_unit_dims(source->dims())) {
      const Dims kept = real_axes(from);
      auto next = kept.begin();
      for (int64_t dim : node.types[0].dims) labels.push_back(dim == 1 ? Scores::kUnitDim : *next++);
    }
  }

  // The labels of a family's axes.
  struct Axes {
    Dims batch, rows, column;
  };

  std::optional<Axes> axes_of(const Candidate& candidate) const {
    const auto reduce = std::ranges::find_if(candidate.readers, &Node::is<op::Reduce>);
    if (reduce == candidate.readers.end() || !is_member(*(*reduce)->operands[0].node)) return std::nullopt;
    const Node& first = *candidate.members[0];
    const Dims& labels = labels_[first.id];
    Axes axes{.batch = real_axes(pick(labels, sequence(std::ssize(first.as<op::Dot>()->lhs_batch)))),
              .column = real_axes(pick(labels_[(*reduce)->operands[0]->id], (*reduce)->as<op::Reduce>()->dims))};
    if (axes.column.size() != 1) return std::nullopt;
    axes.rows = real_axes(labels);
    std::erase_if(axes.rows,
                  [&](int64_t label) { return label == axes.column[0] || std::ranges::count(axes.batch, label) > 0; });
    // The longest goes last, so that a tile's rows are neighbours in it.
    std::ranges::stable_sort(axes.rows, {}, [&](int64_t label) { return extent(first, label); });
    return axes;
  }

  int64_t extent(const Node& member, int64_t label) const {
    return member.types[0].dims[std::ranges::find(labels_[member.id], label) - labels_[member.id].begin()];
  }

  bool makes_scores(const Node& dot, const Axes& axes) const {
    const Dims left = pick(labels_[dot.id], DotSide(dot, 0).in_result),
               right = pick(labels_[dot.id], DotSide(dot, 1).in_result);
    return (same_axes(left, axes.rows) && same_axes(right, axes.column)) ||
           (same_axes(left, axes.column) && same_axes(right, axes.rows));
  }

  bool reads_scores(const Node& reader, const Axes& axes) const {
    const Dims &first = labels_[reader.operands[0]->id], &last = labels_[reader.operands.back()->id];
    if (const auto* reduce = reader.as<op::Reduce>())
      return reader.types.size() == 1 && same_axes(pick(first, reduce->dims), axes.column);
    if (!reader.is<op::Dot>() || first.empty() == last.empty()) return false;
    const DotSide side(reader, first.empty() ? 1 : 0);
    const Dims &labels = labels_[side.value->id], summed = pick(labels, side.contracting);
    return same_axes(pick(labels, side.batch), axes.batch) &&
           (same_axes(summed, axes.column) || same_axes(summed, axes.rows));
  }

  void describe(const Candidate& candidate, std::vector<Scores>& scores) const {
    const std::optional<Axes> axes = axes_of(candidate);
    if (!axes || candidate.is_result || candidate.members.size() > kMostMembers ||
        std::ranges::none_of(candidate.readers, &Node::is<op::Dot>))
      return;
    Dims order = joined(joined(axes->batch, axes->rows), axes->column);
    // Scores that meet their own transpose have fewer axes than dims.
    const auto fits = [&](const Node* member) {
      return same_axes(labels_[member->id], order) && (!member->is<op::Dot>() || makes_scores(*member, *axes));
    };
    const auto repeats = [&](int64_t label) { return std::ranges::count(order, label) > 1; };
    if (std::ranges::any_of(order, repeats) || !std::ranges::all_of(candidate.members, fits) ||
        !std::ranges::all_of(candidate.readers, [&](const Node* reader) { return reads_scores(*reader, *axes); }))
      return;

    const auto family = std::make_shared<ScoreFamily>(ScoreFamily{.batch_axes = std::ssize(axes->batch)});
    for (int64_t label : order) family->dims.push_back(extent(*candidate.members[0], label));
    if (family->dims.back() < least_columns_ ||
        product(std::span(family->dims).subspan(axes->batch.size(), axes->rows.size())) < kLeastRows)
      return;
    scores.resize(labels_.size());
    for (const Node* member : candidate.members) {
      scores[member->id] = {family, labels_[member->id]};
      for (int64_t& axis : scores[member->id].axes)
        if (axis != Scores::kUnitDim) axis = std::ranges::find(order, axis) - order.begin();
    }
  }

  const Graph& graph_;
  int64_t least_columns_;
  DisjointSets axes_;
  std::vector<Dims> labels_;  // By node id; empty unless it is a member.
};

}  // namespace

DotSide::DotSide(const Node& dot, int position)
    : value(dot.operands[position]),
      batch(position == 0 ? dot.as<op::Dot>()->lhs_batch : dot.as<op::Dot>()->rhs_batch),
      contracting(position == 0 ? dot.as<op::Dot>()->lhs_contracting : dot.as<op::Dot>()->rhs_contracting),
      free(other_dims(value.rank(), batch, contracting)),
      in_result(free.size()) {
  std::iota(in_result.begin(), in_result.end(),
            position == 0 ? std::ssize(batch) : dot.types[0].rank() - std::ssize(free));
}

std::vector<Scores> find_scores(const Graph& graph, int64_t least_columns) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return expands(*node); })
             ? Finder(graph, least_columns).run()
             : std::vector<Scores>();
}

}  // namespace treadle
