// Windows that slide over [N, C, spatial...], as convolutions, pools and their inverses describe them.
// `axis` counts the spatial axes alone.
#pragma once

#include "formats/onnx/layers.h"

enum { SW_ONNX_MAX_SPATIAL = 3 };

#define SW_ONNX_WINDOW "auto_pad:string dilations:ints kernel_shape:ints pads:ints strides:ints"

typedef enum { SW_PAD_AS_LISTED, SW_PAD_NONE, SW_PAD_SAME_UPPER, SW_PAD_SAME_LOWER } sw_onnx_pad_rule;

// Checks the first input's rank.
SW_NODISCARD sw_status sw_onnx_check_image(const sw_onnx_call *call);
sw_shape sw_onnx_spatial(const sw_shape *shape);

// `list` holds the default, which also sets how many entries there must be.
SW_NODISCARD sw_status sw_onnx_window_list(const sw_onnx_call *call, int input, const char *name,
                                           int64_t least, sw_shape *list);

// attrs->window holds the default window, with an entry for each spatial axis. An automatic padding is the
// one for sliding over the first input.
SW_NODISCARD sw_status sw_onnx_read_window(const sw_onnx_call *call, sw_attrs *attrs, sw_onnx_pad_rule *rule);
// The same for a convolution, with its groups.
SW_NODISCARD sw_status sw_onnx_read_filter(const sw_onnx_call *call, const sw_node *weight, sw_attrs *attrs,
                                           sw_onnx_pad_rule *rule);

// From a window's first element to its last, inclusive.
int64_t sw_onnx_reach(const sw_attrs *attrs, int axis);
// How many windows fit in each of those extents with its padding. Fails if none does.
SW_NODISCARD sw_status sw_onnx_count_windows(const sw_attrs *attrs, const sw_shape *extents,
                                             sw_shape *counts);
// i64[count, window]: where each window's elements lie, counted from the start of the padding.
sw_node *sw_onnx_taps(sw_graph *graph, const sw_attrs *attrs, int axis, int64_t count);
