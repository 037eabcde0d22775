// The PJRT plugin.
#pragma once

namespace treadle::pjrt {

struct Api;

// What GetPjrtApi returns.
const Api* api();

}  // namespace treadle::pjrt
