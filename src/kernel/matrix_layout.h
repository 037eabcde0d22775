// Which lane of a warp holds what, for the matrix instruction of either vendor. One instruction multiplies 16 rows by
// `lines` columns over 32 bytes of depth. The lanes are four quarters for each of those lines. The depth is summed in
// any order, so each quarter may take 8 bytes that lie together.
#pragma once

#include "kernel/builder.h"
#include "support/function_ref.h"

namespace treadle::kernel {

class MatrixLayout {
 public:
  static constexpr int kRows = 16, kDepthBytes = 32;

  explicit MatrixLayout(Builder& builder) : builder_(builder), is_nvidia_(!builder.machine().gpu->is_amd()) {}

  int lines() const { return builder_.machine().gpu->warp / 4; }
  // How many lanes apart the quarters of a line are.
  int quarter_stride() const { return is_nvidia_ ? 1 : lines(); }
  Value line() const { return is_nvidia_ ? lane() >> 2 : lane() & 15; }
  Value quarter() const { return is_nvidia_ ? lane() & 3 : lane() >> 4; }

  // A lane's four sums are a run of neighbours in each of its rows.
  int run() const { return lines() / 4; }
  Value row_of_sum(int sum) const { return line() + sum / run() * lines(); }
  Value column_of_sum(int sum) const { return quarter() * run() + sum % run(); }

  // The operand for the rows, from this quarter's two words of each row that it is asked for.
  Value rows(FunctionRef<Value(Value row)> words_of) const {
    return is_nvidia_ ? builder_.shuffle({words_of(line()), words_of(line() + lines())}, {0, 2, 1, 3})
                      : words_of(line());
  }

  // `column` is this quarter's two words of column `line()`.
  Value multiply(ElementType row_type, ElementType column_type, Value rows, Value column, Value sums) const {
    // AMD gives a lane four rows of one column, so there the transposed product is taken.
    return is_nvidia_ ? builder_.matrix(row_type, column_type, rows, column, sums)
                      : builder_.matrix(column_type, row_type, column, rows, sums);
  }

 private:
  Value lane() const { return builder_.argument(Argument::Thread) & (builder_.machine().gpu->warp - 1); }

  Builder& builder_;
  bool is_nvidia_;
};

}  // namespace treadle::kernel
