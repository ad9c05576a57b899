// The losses and metrics that compare a model's predictions with targets, as torch.nn's do.
#pragma once

#include "graph/graph.h"
#include "train/job.h"

typedef struct {
    const sw_job_loss *keys;
    int class_axis;       // of the predictions, from 0
    const float *weights; // by class: loss.weight or loss.pos_weight. NULL for none.
} sw_loss;

// Each target's loss, before the division by their number or summed weights. An ignored label's is 0.
sw_node *sw_losses(sw_graph *graph, const sw_loss *loss, sw_node *predictions, sw_node *targets);

// Each target's term of the metric: 1 for a right class and else 0, or the squared error.
sw_node *sw_scores(sw_graph *graph, const sw_loss *loss, sw_node *predictions, sw_node *targets);
