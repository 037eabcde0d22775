#pragma once

#include "random_programs/generator.h"

namespace treadle::fuzz {

// A smaller program that still fails. Its values are all values of the original, so it is as exact as that was.
Program shrink(Program program, const std::function<bool(const Program&)>& fails);

}  // namespace treadle::fuzz
