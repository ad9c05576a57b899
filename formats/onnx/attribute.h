// AttributeProto.
#pragma once

#include "formats/onnx/tensor.h"

#include <schema.pb-c.h>

// All of it but its name, and a graph's body.
SW_NODISCARD sw_status sw_onnx_read_attribute(sw_onnx_store *store, SwPb__Attribute *proto,
                                              sw_onnx_attribute *result);
