// Attention and its gradients as primitives, optionally marked as the stages of one tiled kernel.
// Its tiles are blocks of queries within one matrix. The backward kernel computes each block's
// probabilities again, and adds up k's and v's gradients over the blocks.
#pragma once

#include "graph/ops.h"

enum { SW_ATTENTION_RESULTS = SW_ATTENTION_SCALE + 1 };

// The sw_attention_facts that its masks prove. Sets *scale for a plain one.
int sw_find_attention_facts(const sw_node *node, double *scale);

// Builds attention's value in results[0], or all of attention_grad's by their `index`. If `kernel` is not 0
// the nodes get that mark, and those from id `first_mask` on, which make the masks, join the softmax.
void sw_build_attention(sw_graph *graph, const sw_node *node, int kernel, int first_mask, sw_node **results);
