#include "train/tally.h"

#include "base/numbers.h"
#include "graph/interpreter.h"

enum { LABELS_AT_ONCE = 1 << 13 };

// For one kind and size of batch.
typedef struct {
    bool for_eval;
    int64_t samples;
    sw_graph *graph; // from sw_task_totals_graph
    SW_VEC(sw_feed) weights;
} recipe;

struct sw_tally {
    sw_arena *arena;
    SW_VEC(recipe) recipes;
    int64_t *labels; // room for LABELS_AT_ONCE, or for a sample's if that is more
};

sw_tally *sw_tally_create(sw_arena *arena, const sw_job *job) {
    if (job->loss.name != SW_LOSS_MODEL && !job->loss.weight.count)
        return NULL;
    return sw_arena_copy(arena, &(sw_tally){.arena = arena}, sizeof(sw_tally));
}

static sw_status add_class_weights(const sw_task *task, const sw_batch *batch, sw_share share, double *sum) {
    sw_tally *tally = task->tally;
    sw_type sample = sw_data_target_type(task->data, 1);
    int64_t each = sw_shape_size(&sample.shape), most = sw_max(LABELS_AT_ONCE / each, 1);
    if (!tally->labels)
        SW_TRY(
            sw_arena_reserve(tally->arena, (size_t)most * sw_type_bytes(&sample), (void **)&tally->labels));
    for (int64_t done = 0; done < share.count; done += most) {
        int64_t samples = sw_min(most, share.count - done);
        sw_data_fill(task->data, batch, share.first + done, samples, NULL, tally->labels);
        for (const int64_t *label = tally->labels; label < tally->labels + samples * each; label++)
            *sum += *label == task->job->loss.ignore_index ? 0 : task->loss.weights[*label];
    }
    return SW_OK;
}

static bool is_input_in(const sw_node *node, sw_space space) {
    return sw_is(node, SW_OP_INPUT) && node->attrs->space == space;
}

static sw_status make_recipe(sw_arena *arena, const sw_task *task, recipe *r) {
    SW_TRY(sw_task_totals_graph(arena, task, r->samples, !r->for_eval, &r->graph));
    for (int id = 0; id < r->graph->nodes.count; id++) {
        const sw_node *node = r->graph->nodes.items[id];
        if (!is_input_in(node, SW_SPACE_WEIGHT))
            continue;
        sw_feed feed = {.space = SW_SPACE_WEIGHT, .index = (int)node->attrs->index};
        SW_TRY(sw_tensor_create(arena, node->type, &feed.tensor));
        SW_TRY(task->model->load_weight(task->model, feed.index, 0, feed.tensor.data));
        SW_PUSH(arena, &r->weights, feed);
    }
    return SW_OK;
}

static sw_status find_recipe(const sw_task *task, const sw_batch *batch, recipe *found) {
    sw_tally *tally = task->tally;
    for (int i = 0; i < tally->recipes.count; i++) {
        *found = tally->recipes.items[i];
        if (found->for_eval == batch->for_eval && found->samples == batch->size)
            return SW_OK;
    }
    *found = (recipe){.for_eval = batch->for_eval, .samples = batch->size};
    SW_TRY(make_recipe(tally->arena, task, found));
    SW_PUSH(tally->arena, &tally->recipes, *found);
    return SW_OK;
}

static sw_status add_totals(sw_arena *scratch, const sw_task *task, const sw_batch *batch, sw_share share,
                            const recipe *r, double *sums) {
    sw_graph whole = *r->graph, *graph = NULL;
    whole.arena = scratch; // so that the share's graph goes there
    SW_TRY(sw_shard(&whole, share, &graph));
    SW_VEC(sw_feed) feeds = {0};
    for (int i = 0; i < r->weights.count; i++)
        SW_PUSH(scratch, &feeds, r->weights.items[i]);
    void **inputs = SW_NEW(scratch, void *, task->model->inputs.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const sw_node *node = graph->nodes.items[id];
        if (!is_input_in(node, SW_SPACE_DATA))
            continue;
        sw_feed feed = {.space = SW_SPACE_DATA, .index = (int)node->attrs->index};
        SW_TRY(sw_tensor_create(scratch, node->type, &feed.tensor));
        inputs[feed.index] = feed.tensor.data;
        SW_PUSH(scratch, &feeds, feed);
    }
    sw_data_fill(task->data, batch, share.first, share.count, inputs, NULL);
    sw_tensor terms[SW_MAX_TOTALS];
    SW_TRY(sw_interpret(scratch, graph, feeds.items, feeds.count, terms));
    for (int total = 0; total < graph->outputs.count; total++)
        for (int64_t i = 0; i < sw_shape_size(&terms[total].type.shape); i++)
            sums[total] += sw_tensor_real(&terms[total], i);
    return SW_OK;
}

sw_status sw_tally_share(const sw_task *task, const sw_batch *batch, sw_share share, double *sums,
                         int *count) {
    *count = 1;
    if (task->job->loss.name != SW_LOSS_MODEL)
        return add_class_weights(task, batch, share, sums);
    recipe r;
    SW_TRY(find_recipe(task, batch, &r));
    *count = r.graph->outputs.count;
    if (!*count || !share.count)
        return SW_OK;
    sw_arena *scratch = sw_arena_create();
    sw_status status = add_totals(scratch, task, batch, share, &r, sums);
    sw_arena_destroy(scratch);
    return status;
}
