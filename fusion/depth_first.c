// Makes a run of narrow layers over many rows one kernel, which takes a slice of the rows through all of them
// while it is in cache. The weights' gradients add up over the slices, and what only the run reads never
// reaches memory. The kernels keep their order, but that a small one may wait for the run's end.
//
// The sizes are constants, so that a kernel repository serves processors with any cache.
#include "base/numbers.h"
#include "fusion/stages.h"
#include "graph/lower.h"
#include "graph/view.h"

// Sizes count elements.
enum {
    FEWEST_ROWS = 1024,
    LEAST_ACTIVATIONS = 256 << 10, // fewer stay in the threads' caches anyway
    LARGEST_WEIGHT = 16 << 10,
    MOST_WEIGHTS = 64 << 10,
    MOST_STAGES = 48,
};

typedef struct {
    int stage;
    sw_shape tiling;
} marks;

typedef struct {
    int64_t rows, weights;
    int stages, products;
    sw_ints kernels, waiting;
    sw_nodes members;
} chain;

typedef struct {
    const sw_pass_context *context;
    const bool *stored;
    int kernel_count;
    const sw_nodes *members; // by kernel
    marks *before;           // by node id
    bool *waits;             // by kernel
    int *numbers, last_number;
} chainer;

static const sw_node *product_in(const sw_nodes *members) {
    for (int i = 0; i < members->count; i++)
        if (sw_is(members->items[i], SW_OP_MATMUL))
            return members->items[i];
    return NULL;
}

typedef struct {
    int64_t rows; // 0 unless it is narrow
    int64_t weights, widest;
    sw_shape tiling;
} layer;

// The long extent is the result's rows, or for a weight's gradient the sum.
static layer layer_of(const sw_node *product) {
    const int64_t *dims = product->type.shape.dims, sum = product->inputs[0]->type.shape.dims[1];
    int64_t rows = sw_max(dims[0], sum), other = sw_min(dims[0], sum);
    layer found = {rows, other * dims[1], sw_max(other, dims[1]),
                   sum > dims[0] ? SW_SHAPE(0, 0, 1) : SW_SHAPE(1, 0)};
    bool is_narrow = product->type.shape.rank == 2 && rows >= FEWEST_ROWS &&
                     found.weights <= LARGEST_WEIGHT && rows * found.widest >= LEAST_ACTIVATIONS &&
                     (sum <= dims[0] || product->type.dtype == SW_F32);
    return is_narrow ? found : (layer){0};
}

static bool reads_waiting_kernel(const chainer *c, const sw_nodes *members) {
    sw_nodes roots = {0};
    for (int m = 0; m < members->count; m++)
        for (int i = 0; i < members->items[m]->input_count; i++)
            sw_add_roots(c->context->scratch, members->items[m]->inputs[i], &roots);
    for (int i = 0; i < roots.count; i++)
        if (c->waits[roots.items[i]->kernel])
            return true;
    return false;
}

// For one nest, a narrow product, or one with its tail. Returns the number of stages, or 0 for anything else.
// An update stays apart: it could not overwrite a weight that another stage reads, and would need a copy.
static int find_tiling(const chainer *c, const sw_nodes *members, int64_t rows, sw_shape *tiling) {
    const sw_node *product = product_in(members), *first = members->items[0];
    int stages = 1;
    for (int m = 0; m < members->count; m++) {
        stages = (int)sw_max(stages, members->items[m]->stage);
        if (sw_runs_alone(c->context, members->items[m]) || members->items[m]->origin.role == SW_UPDATE)
            return 0;
    }
    if (!product) {
        sw_shape domain = sw_domain_of_nest(members, c->stored);
        return sw_is_fusible(first) && !first->stage && sw_tile_leading_axes(&domain, rows, tiling);
    }
    layer l = layer_of(product);
    *tiling = l.tiling;
    return l.rows == rows && (!product->stage || (stages == 2 && sw_shape_equal(&product->tiling, tiling)))
               ? stages
               : 0;
}

static void restore(const chainer *c, int kernel) {
    for (int m = 0; m < c->members[kernel].count; m++) {
        sw_node *node = c->members[kernel].items[m];
        node->kernel = kernel;
        node->stage = c->before[node->id].stage;
        node->tiling = c->before[node->id].tiling;
    }
}

static bool extend(const chainer *c, chain *run, int kernel) {
    const sw_nodes *members = &c->members[kernel];
    const sw_node *product = product_in(members);
    sw_shape tiling;
    int stages = find_tiling(c, members, run->rows, &tiling);
    int64_t weights = run->weights + (product && stages ? layer_of(product).weights : 0);
    if (!stages || run->stages + stages > MOST_STAGES || weights > MOST_WEIGHTS ||
        reads_waiting_kernel(c, members) ||
        (run->stages && sw_phase_of(members->items[0]) != sw_phase_of(run->members.items[0])))
        return false;
    sw_nodes joined = run->members; // which keeps its own count
    for (int m = 0; m < members->count; m++) {
        sw_node *node = members->items[m];
        node->kernel = run->stages ? run->kernels.items[0] : kernel;
        node->tiling = node->stage ? node->tiling : tiling;
        node->stage = run->stages + (int)sw_max(node->stage, 1);
        SW_PUSH(c->context->scratch, &joined, node);
    }
    if (!sw_runs_tile_by_tile(&joined, c->stored)) {
        restore(c, kernel);
        return false;
    }
    run->members = joined;
    run->weights = weights;
    run->stages += stages;
    run->products += product != NULL;
    SW_PUSH(c->context->scratch, &run->kernels, kernel);
    return true;
}

static bool can_wait(const sw_nodes *members) {
    for (int m = 0; m < members->count; m++)
        if (!sw_is_fusible(members->items[m]) ||
            sw_shape_size(sw_domain_of(members->items[m])) > MOST_WEIGHTS)
            return false;
    return true;
}

// A nest starts a run if the next kernel has a narrow product.
static int64_t rows_ahead(const chainer *c, int kernel) {
    for (int next = kernel; next <= sw_min(kernel + 1, c->kernel_count); next++)
        if (product_in(&c->members[next]))
            return layer_of(product_in(&c->members[next])).rows;
    return 0;
}

// Returns the kernel after those that it has numbered.
static int number_from(chainer *c, int first) {
    chain run = {.rows = rows_ahead(c, first)};
    int next = first;
    for (; run.rows && next <= c->kernel_count; next++) {
        if (extend(c, &run, next))
            continue;
        if (next == first || !can_wait(&c->members[next]))
            break;
        c->waits[next] = true;
        SW_PUSH(c->context->scratch, &run.waiting, next);
    }
    for (int i = 0; i < run.waiting.count; i++)
        c->waits[run.waiting.items[i]] = false;
    c->numbers[first] = ++c->last_number;
    if (run.products < 2) {
        for (int i = 0; i < run.kernels.count; i++)
            restore(c, run.kernels.items[i]);
        return first + 1;
    }
    for (int i = 0; i < run.waiting.count; i++)
        c->numbers[run.waiting.items[i]] = ++c->last_number;
    return next;
}

static bool has_narrow_product(const sw_graph *graph) {
    for (int id = 0; id < graph->nodes.count; id++)
        if (sw_is(graph->nodes.items[id], SW_OP_MATMUL) && layer_of(graph->nodes.items[id]).rows)
            return true;
    return false;
}

// Works on a copy, since a budget may yet want the kernels apart.
sw_status sw_pass_depth_first(const sw_pass_context *context, sw_graph **graph) {
    if (!has_narrow_product(*graph))
        return SW_OK;
    sw_rewrite copy = sw_rewrite_begin(*graph);
    for (int id = 0; id < (*graph)->nodes.count; id++)
        sw_rewrite_copy(&copy, (*graph)->nodes.items[id]);
    SW_TRY(sw_rewrite_end(&copy, graph));
    const sw_nodes *nodes = &(*graph)->nodes;
    chainer c = {context, sw_find_stored(*graph, context->scratch),
                 .before = SW_NEW(context->scratch, marks, nodes->count)};
    c.members = sw_kernel_members(*graph, context->scratch, &c.kernel_count);
    c.waits = SW_NEW(context->scratch, bool, c.kernel_count + 1);
    c.numbers = SW_NEW(context->scratch, int, c.kernel_count + 1);
    for (int id = 0; id < nodes->count; id++)
        c.before[id] = (marks){nodes->items[id]->stage, nodes->items[id]->tiling};
    for (int kernel = 1; kernel <= c.kernel_count;)
        kernel = number_from(&c, kernel);
    for (int id = 0; id < nodes->count; id++)
        nodes->items[id]->kernel = c.numbers[nodes->items[id]->kernel];
    return SW_OK;
}
