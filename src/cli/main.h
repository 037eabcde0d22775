#pragma once

namespace treadle::cli {

// The `treadle` command. Returns its exit status, and never throws.
int main(int argc, char** argv);

}  // namespace treadle::cli
