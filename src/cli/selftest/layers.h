// What `tare selftest` runs.
#pragma once

#include "tare/network.h"

namespace tare::cli {

// Small layers side by side, each with an output of its own name. Their extents are awkward, so
// that the edges of tiles are met. Those that multiply have several families of kernels.
Network product_layers();
Network integer_layers();
Network other_layers();

// Tens of MiB of weights and of tensors, and little arithmetic.
Network heavy_network();

}  // namespace tare::cli
