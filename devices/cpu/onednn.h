// oneDNN 2.6 and 3.x behind one interface. Its primitives run on the calling thread, several threads may
// run one at once, and their scratch memory is the caller's. oneDNN's own cache shares the machine code
// of equal primitives.
#pragma once

#include "devices/cpu/library_ops.h"
#include "devices/cpu/product.h"

#include <oneapi/dnnl/dnnl.h>

// How a tensor lies in memory. It lives as long as the op that it was made for.
#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t sw_layout;
#else
typedef const dnnl_memory_desc_t *sw_layout;
#endif

typedef enum { SW_ROW_MAJOR, SW_CHANNELS_LAST, SW_LIBRARY_CHOICE } sw_layout_kind;

SW_NODISCARD sw_status sw_layout_create(const sw_library_op *op, const sw_type *type, sw_layout_kind kind,
                                        sw_layout *layout);
// For that many samples of a tensor of activations.
SW_NODISCARD sw_status sw_layout_of_samples(const sw_library_op *op, sw_type type, int64_t samples,
                                            sw_layout_kind kind, sw_layout *layout);

// The tensors of a convolution, each a value or its gradient as the op has it.
typedef enum { SW_X, SW_Y, SW_W, SW_OPERAND_COUNT } sw_operand;

// Sorts a convolution's operands and result into `tensors`, and says which the result is.
sw_operand sw_name_convolution_tensors(const sw_library_call *call, sw_strided *tensors);

typedef struct {
    sw_layout layouts[SW_OPERAND_COUNT]; // with the library's choices made; NULL for an absent operand
    size_t scratch_bytes;
    struct sw_primitive_state *state;
} sw_primitive;

SW_NODISCARD sw_status sw_convolution_primitive(const sw_library_op *op, const sw_layout *layouts,
                                                sw_primitive *primitive);
// Copies its first operand to its second.
SW_NODISCARD sw_status sw_reorder_primitive(const sw_library_op *op, sw_layout from, sw_layout to,
                                            sw_primitive *primitive);

// Takes an address for each operand. Returns false on failure.
bool sw_primitive_run(const sw_primitive *primitive, int thread, void *const *operands, void *scratch);

// For operands of one type, and a c of f32 with dense rows. It allocates. If the processor has no method for
// that type, the result is dnnl_unimplemented and c is untouched.
dnnl_status_t sw_onednn_gemm(const sw_product *product);
