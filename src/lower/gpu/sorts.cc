// A merge sort with a thread for each element, which finds its new place by a binary search in the run beside its own.
// Runs grow to a block's length in shared memory, and then double with each launch.
#include <bit>

#include "lower/gpu/steps.h"
#include "runtime/routines/routines.h"

namespace treadle {
namespace {

using KeysAt = std::function<kernel::Values(kernel::Value place)>;

// Where the element at `place` goes when runs of length `run` are merged in pairs. Of equal keys, the left go first.
kernel::Value place_after_merge(kernel::Value place, kernel::Value run, kernel::Value length, const kernel::Values& own,
                                const KeysAt& keys_at) {
  kernel::Builder& builder = *place.builder;
  const kernel::Value is_right = not_equal(place & run, 0), other = (place ^ run) & -run;
  const kernel::Local low = builder.local(other), high = builder.local(min(other + run, length));
  builder.loop([&] {
    const kernel::Value from = low.get(), to = high.get();
    builder.break_if(from >= to);
    const kernel::Value middle = from + ((to - from) >> 1);
    const kernel::Values theirs = keys_at(middle);
    kernel::Value goes_before = is_right;
    for (size_t k = own.size(); k-- > 0;) goes_before = (theirs[k] < own[k]) | (equal(theirs[k], own[k]) & goes_before);
    low.set(select(goes_before, middle + 1, from));
    high.set(select(goes_before, to, middle));
  });
  return place - (place & run) + (low.get() - other);
}

class RowSorter {
 public:
  RowSorter(int64_t rows, int64_t length, CommandList& list) : rows_(rows), length_(length), list_(list) {}

  SortedKeys run(const std::vector<KeyArray>& keys) {
    const int64_t fitting = list_.program.options.machine.gpu->shared_bytes / (8 * std::ssize(keys));
    const int threads = static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(kBlockThreads, fitting)));
    const int64_t segment = std::min<int64_t>(threads, static_cast<int64_t>(std::bit_ceil<uint64_t>(length_)));
    SortedKeys sorted = allocate(keys), spare = segment < length_ ? allocate(keys) : SortedKeys();
    sort_segments(keys, sorted, threads, segment);
    for (int64_t run = segment; run < length_; run *= 2) {
      merge(sorted, spare, run);
      std::swap(sorted, spare);
    }
    return sorted;
  }

 private:
  // Padding to whole segments at most doubles it.
  int64_t most_threads() const { return 2 * rows_ * length_; }

  SortedKeys allocate(const std::vector<KeyArray>& like) {
    const auto array = [&](ElementType element) {
      return KeyArray{list_.workspace(rows_ * length_ * byte_width(element)), element};
    };
    SortedKeys arrays{.positions = array(GpuKernel::counter_type(most_threads()))};
    for (const KeyArray& key : like) arrays.keys.push_back(array(key.element));
    return arrays;
  }

  static kernel::Values read(GpuKernel& kernel, const std::vector<KeyArray>& arrays, kernel::Value at) {
    kernel::Values values;
    for (const auto [slot, element] : arrays)
      values.push_back(kernel.builder.load(element, {kernel.address(slot), at}));
    return values;
  }

  static void write(GpuKernel& kernel, const SortedKeys& to, kernel::Value at, const kernel::Values& keys,
                    kernel::Value position) {
    for (size_t k = 0; k < keys.size(); ++k) kernel.builder.store({kernel.address(to.keys[k].slot), at}, keys[k]);
    kernel.builder.store({kernel.address(to.positions.slot), at}, position);
  }

  // A thread keeps its element in registers, and follows where that has got to.
  void sort_segments(const std::vector<KeyArray>& from, const SortedKeys& to, int threads, int64_t segment) {
    GpuKernel kernel(list_, threads);
    kernel::Builder& builder = kernel.builder;
    const int64_t padded = round_up(length_, segment);
    const auto [row, position] = quotient_and_remainder(kernel.thread_in_grid(most_threads()), padded);
    const kernel::Value is_live = (row < rows_) & (position < length_), first = position & -segment;
    const kernel::Value count = convert(select(is_live, min(length_ - first, segment), 0), ElementType::S32);
    const kernel::Values own = read(kernel, from, select(is_live, row * length_ + position, 0));

    const kernel::Value base = kernel.thread() & -segment;
    const kernel::Local place = builder.local(kernel.thread() - base);
    const KeysAt keys_at = [&](kernel::Value at) {
      kernel::Values keys;
      for (size_t k = 0; k < own.size(); ++k)
        keys.push_back(builder.load(own[k].element(), {kernel.scratch(k), base + at}));
      return keys;
    };
    builder.for_range(kernel.number(0), kernel.number(std::countr_zero<uint64_t>(segment)), 1,
                      [&](kernel::Value level) {
                        const kernel::Value now = place.get();
                        builder.if_then(is_live, [&] {
                          for (size_t k = 0; k < own.size(); ++k)
                            builder.store({kernel.scratch(k), base + now}, own[k]);
                        });
                        builder.barrier();
                        place.set(place_after_merge(now, 1 << level, count, own, keys_at));
                        builder.barrier();
                      });
    builder.if_then(is_live, [&] {
      write(kernel, to, row * length_ + first + convert(place.get(), first.element()), own, position);
    });
    kernel.launch("sort_segments", ceil_div(rows_ * padded, threads));
  }

  void merge(const SortedKeys& from, const SortedKeys& to, int64_t run) {
    GpuKernel kernel(list_, kBlockThreads);
    const kernel::Value at = kernel.thread_in_grid(most_threads());
    kernel.builder.if_then(at < rows_ * length_, [&] {
      const kernel::Value place = quotient_and_remainder(at, length_).second, start = at - place;
      const kernel::Values own = read(kernel, from.keys, at);
      const kernel::Value next =
          place_after_merge(place, convert(kernel.passed(run), at.element()), like(at, length_), own,
                            [&](kernel::Value other) { return read(kernel, from.keys, start + other); });
      write(kernel, to, start + next, own, read(kernel, {from.positions}, at)[0]);
    });
    kernel.launch("merge_runs", ceil_div(rows_ * length_, kBlockThreads));
  }

  int64_t rows_, length_;
  CommandList& list_;
};

// The unsigned type in which elements of this type are moved, whole or by halves.
ElementType word_for(ElementType element) {
  return integer_type(8 * static_cast<int>(std::min<int64_t>(byte_width(element), 8)), false);
}

}  // namespace

SortedKeys sort_rows(const std::vector<KeyArray>& keys, int64_t rows, int64_t length, CommandList& list) {
  return RowSorter(rows, length, list).run(keys);
}

void add_sort(const Node& call, CommandList& list) {
  const op::CustomCall& op = *call.as<op::CustomCall>();
  const CallSite site{op.target, op.attributes, op.declared_operands, op.declared_results, call.location};
  check_sort(site);
  if (site.results[0].size() == 0) return;
  const int64_t key_count = site.integer("keys"), length = site.operands[0].dims.back(),
                wanted = site.results[0].dims.back();
  const int64_t rows = site.operands[0].size() / length;
  std::vector<KeyArray> keys;
  keys.reserve(key_count);
  for (int64_t k = 0; k < key_count; ++k)
    keys.push_back({list.slot(call.operands[k]), word_for(site.operands[k].element)});
  const KeyArray positions = sort_rows(keys, rows, length, list).positions;

  GpuKernel kernel(list, kBlockThreads);
  kernel::Builder& builder = kernel.builder;
  const kernel::Value at = kernel.thread_in_grid(2 * rows * length);
  builder.if_then(at < rows * wanted, [&] {
    const auto [row, rank] = quotient_and_remainder(at, wanted);
    const kernel::Value position =
        builder.read(positions.element, {kernel.address(positions.slot), row * length + rank, site.integer("first")});
    for (Value result : call.results()) {
      const ElementType element = site.results[result.index].element, word = word_for(element);
      const kernel::Value to = kernel.address(list.slot(result));
      if (key_count + result.index >= std::ssize(call.operands)) {
        builder.store({to, at}, convert(position, word));
        continue;
      }
      const kernel::Value payload = kernel.address(list.slot(call.operands[key_count + result.index]));
      const int64_t words = byte_width(element) / byte_width(word);
      for (int64_t w = 0; w < words; ++w)
        builder.store({to, at * words, w}, builder.read(word, {payload, (row * length + position) * words, w}));
    }
  });
  kernel.launch("sort", ceil_div(rows * wanted, kBlockThreads));
}

}  // namespace treadle
