#include "formats/onnx/port.h"

#include "formats/onnx/document.h"

static sw_status read_port_shape(const SwPb__Shape *proto, sw_shape *shape) {
    if (proto->n_dim > SW_MAX_RANK)
        return sw_error(SW_INVALID, "has %zu axes, expected at most %d", proto->n_dim, SW_MAX_RANK);
    shape->rank = (int)proto->n_dim;
    sw_shape fixed = {0};
    for (int i = 0; i < shape->rank; i++) {
        const SwPb__Dimension *dim = proto->dim[i];
        shape->dims[i] = SW_FREE_EXTENT;
        if (dim->extent_case == SW_PB__DIMENSION__EXTENT_DIM_VALUE && dim->dim_value >= 0)
            fixed.dims[fixed.rank++] = shape->dims[i] = dim->dim_value;
    }
    return sw_shape_check(&fixed);
}

sw_status sw_onnx_read_port(const SwPb__ValueInfo *proto, sw_port *port) {
    *port = (sw_port){proto->name, {SW_F32, {.rank = -1}}};
    const SwPb__TensorType *type = proto->type ? proto->type->tensor_type : NULL;
    if (!type)
        return sw_error(SW_INVALID, "is not declared as a tensor; export a model that takes and returns "
                                    "plain tensors");
    SW_TRY(sw_onnx_dtype(type->elem_type, &port->type.dtype));
    return type->shape ? read_port_shape(type->shape, &port->type.shape) : SW_OK;
}
