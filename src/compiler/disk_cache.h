// TREADLE_CACHE: a folder of stored programs, which any number of processes may share. Entries appear whole or not at
// all, and one that is damaged, or is another program's, is a miss.
#pragma once

#include "compiler/stored_program.h"

namespace treadle {

// Null on a miss.
std::unique_ptr<Executable> find_in_cache(const PortableProgram& portable, const Settings& settings);
// Evicts the entries that were used longest ago. A folder that cannot be written earns one warning, and no error.
void add_to_cache(const PortableProgram& portable, const Settings& settings, const Executable& executable);

}  // namespace treadle
