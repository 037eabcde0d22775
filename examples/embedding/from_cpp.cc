// from_cpp layer.mlir layer.treadle: compiles the program, saves it, and runs what was saved.
#include <array>
#include <iostream>
#include <treadle/treadle.hpp>

using namespace treadle::api;

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("give a program, and a file to save it in");
  Program::load(argv[1], {"strict=1"}).save(argv[2]);
  const Program program = Program::load(argv[2]);

  const std::array<float, 6> weights{1, 2, 3, -4, -5, -6};
  const std::array<float, 3> x{1, 10, 100};
  std::vector<float> y(program.result_types()[0].dims[0]);
  program.run({argument(weights), argument(x)}, {result(y)});
  std::cout << y[0] << ' ' << y[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
