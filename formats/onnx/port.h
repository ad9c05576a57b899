// The name and the type that a file declares for a value.
#pragma once

#include "graph/model.h"

#include <schema.pb-c.h>

// The port borrows the name. Its rank is -1 if the file gives no shape.
SW_NODISCARD sw_status sw_onnx_read_port(const SwPb__ValueInfo *proto, sw_port *port);
