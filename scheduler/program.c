// Lowers a fused graph's kernels, decides which values share memory, packs the rest into the arena, and
// lists the actions. Time is counted in kernel numbers.
#include "scheduler/program.h"

#include "base/numbers.h"
#include "graph/liveness.h"
#include "graph/lower.h"
#include "graph/nest.h"
#include "graph/view.h"
#include "scheduler/memory_plan.h"

#include <assert.h>
#include <string.h>

// The memory of one value.
typedef struct {
    int last_read;
    bool is_output;
    sw_address address;
} storage;

typedef struct {
    sw_arena *arena, *scratch;
    const sw_graph *graph;
    const sw_bindings *bindings;
    int kernel_count;
    const sw_nodes *members;
    const sw_kernel **kernels; // NULL for a collective
    storage *values;           // by node id
    sw_nodes inputs;
    int *output_ready;  // by output: the time at which it is where it belongs
    int pause;          // the time of the first half's last kernel
    size_t *live_bytes; // by time
    sw_program *program;
} builder;

static const sw_node *root_of(const sw_node *node) {
    sw_view view;
    return sw_resolve_view(node, &view) ? view.root : node;
}

static void lower_kernels(builder *b) {
    const bool *stored = sw_find_stored(b->graph, b->scratch);
    b->members = sw_kernel_members(b->graph, b->scratch, &b->kernel_count);
    b->kernels = SW_NEW(b->scratch, const sw_kernel *, b->kernel_count + 1);
    for (int time = 1; time <= b->kernel_count; time++) {
        const sw_node *first = b->members[time].items[0];
        if (first->op->op_class == SW_CLASS_COLLECTIVE) {
            b->values[root_of(first->inputs[0])->id].last_read = time;
            continue;
        }
        const sw_kernel *kernel = b->kernels[time] = sw_lower_kernel(b->arena, &b->members[time], stored);
        for (int i = 0; i < kernel->buffers.count; i++)
            b->values[kernel->buffers.items[i].node].last_read = kernel->buffers.items[i].local ? 0 : time;
    }
}

static sw_status place_leaves(builder *b) {
    size_t *constant_bytes = &b->program->constant_bytes;
    sw_nodes constants = {0};
    for (int i = 0; i < b->members[0].count; i++) {
        sw_node *node = b->members[0].items[i];
        if (sw_is(node, SW_OP_INPUT)) {
            b->values[node->id].address = b->bindings->input(b->bindings->context, node);
            SW_PUSH(b->scratch, &b->inputs, node);
        } else if (sw_is(node, SW_OP_CONSTANT)) {
            b->values[node->id].address = (sw_address){SW_REGION_CONSTANTS, *constant_bytes};
            *constant_bytes += (size_t)sw_round_up((int64_t)sw_type_bytes(&node->type), SW_SLOT_ALIGNMENT);
            SW_PUSH(b->scratch, &constants, node);
        }
    }
    void *image = NULL;
    SW_TRY(sw_arena_reserve(b->arena, *constant_bytes, &image));
    for (int i = 0; i < constants.count; i++) {
        const sw_node *node = constants.items[i];
        memcpy((char *)image + b->values[node->id].address.offset, node->attrs->data,
               sw_type_bytes(&node->type));
    }
    b->program->constants = image;
    return SW_OK;
}

static bool overlap(sw_address a, size_t a_bytes, sw_address b, size_t b_bytes) {
    return a.region == b.region && a.offset < b.offset + b_bytes && b.offset < a.offset + a_bytes;
}

static int buffer_holding(const sw_kernel *kernel, const sw_node *node) {
    for (int i = 0; i < kernel->buffers.count; i++)
        if (kernel->buffers.items[i].node == node->id)
            return i;
    return SW_NONE;
}

// Whether writing `value` at `address` would spoil an input that is still needed.
static bool spoils_input(const builder *b, const sw_node *value, sw_address address) {
    const sw_kernel *kernel = b->kernels[value->kernel];
    for (int i = 0; i < b->inputs.count; i++) {
        const sw_node *input = b->inputs.items[i];
        const storage *held = &b->values[input->id];
        if (held->last_read < value->kernel ||
            !overlap(address, sw_type_bytes(&value->type), held->address, sw_type_bytes(&input->type)))
            continue;
        if (held->last_read > value->kernel || !kernel || held->address.offset != address.offset ||
            !sw_kernel_may_overwrite(kernel, buffer_holding(kernel, value), buffer_holding(kernel, input)))
            return true;
    }
    return false;
}

// An output is written where it belongs, or else waits in the arena for a copy at the end.
static void place_outputs(builder *b) {
    b->output_ready = SW_NEW(b->scratch, int, b->graph->outputs.count);
    sw_address *addresses =
        sw_arena_copy(b->arena, b->bindings->outputs, (size_t)b->graph->outputs.count * sizeof(sw_address));
    b->program->outputs = addresses;
    for (int i = 0; i < b->graph->outputs.count; i++) {
        const sw_node *value = root_of(b->graph->outputs.items[i].node);
        if (!sw_shape_size(&value->type.shape))
            continue;
        if (!sw_computes(value) || b->values[value->id].is_output) {
            b->output_ready[i] = value->kernel;
            addresses[i] = b->values[value->id].address;
        } else if (spoils_input(b, value, b->bindings->outputs[i])) {
            b->output_ready[i] = b->values[value->id].last_read = b->kernel_count + 1;
        } else {
            b->output_ready[i] = value->kernel;
            b->values[value->id].address = b->bindings->outputs[i];
            b->values[value->id].is_output = true;
        }
    }
}

static bool is_bare_copy(const sw_node *value) {
    if (!sw_is(value, SW_OP_COPY))
        return false;
    const sw_node *source = root_of(value->inputs[0]);
    return sw_has_memory(source) && source->kernel != value->kernel &&
           sw_type_bytes(&source->type) == sw_type_bytes(&value->type);
}

static void count_boundary_copies(const builder *b) {
    for (int i = 0; i < b->graph->outputs.count; i++) {
        const sw_node *value = root_of(b->graph->outputs.items[i].node);
        bool crosses = b->graph->outputs.items[i].internal ||
                       (b->bindings->before_pause && b->bindings->before_pause[i]);
        if (crosses && (b->output_ready[i] > b->kernel_count || is_bare_copy(value)))
            b->program->boundary_copy_bytes += sw_type_bytes(&value->type);
    }
}

// The forward pass's sums over the replicas come before the pause on every one of them.
static sw_status find_pause(builder *b) {
    if (!b->bindings->before_pause)
        return SW_OK;
    for (int i = 0; i < b->graph->outputs.count; i++)
        b->pause = b->bindings->before_pause[i] ? (int)sw_max(b->pause, b->output_ready[i]) : b->pause;
    for (int time = b->pause + 1; time <= b->kernel_count; time++)
        b->pause =
            !b->kernels[time] && b->members[time].items[0]->origin.role == SW_FORWARD ? time : b->pause;
    for (int time = 1; time <= b->pause && time <= b->kernel_count; time++)
        for (int i = 0; b->kernels[time] && i < b->kernels[time]->buffers.count; i++)
            if (sw_is_seed(b->graph->nodes.items[b->kernels[time]->buffers.items[i].node]))
                return sw_error(SW_FAILED,
                                "kernel %d reads a later stage's gradient before that stage has its input",
                                time);
    return SW_OK;
}

static sw_liveness find_liveness(const builder *b) {
    const bool *is_output = sw_find_outputs(b->graph, b->scratch);
    sw_footprint *footprints = SW_NEW(b->scratch, sw_footprint, b->kernel_count);
    sw_access *accesses = SW_NEW(b->scratch, sw_access, b->kernel_count);
    for (int i = 0; i < b->kernel_count; i++) {
        footprints[i] =
            sw_footprint_of(b->scratch, b->graph, &b->members[i + 1], b->kernels[i + 1], is_output);
        accesses[i].footprint = &footprints[i];
    }
    sw_liveness liveness = {0};
    sw_find_liveness(b->scratch, accesses, b->kernel_count, b->graph->nodes.count, &liveness);
    return liveness;
}

// The arena holds the temporaries' slots, and after them one for each output that waits.
static sw_lifetime *list_lifetimes(const builder *b, sw_liveness *liveness) {
    sw_lifetime *lifetimes = SW_NEW(b->scratch, sw_lifetime, liveness->slot_count + b->graph->outputs.count);
    for (int i = 0; i < liveness->slot_count; i++) {
        const sw_slot *slot = &liveness->slots[i];
        lifetimes[i] = (sw_lifetime){.first = slot->first + 1, .end = slot->last + 2, .bytes = slot->bytes};
    }
    for (int i = 0; i < b->graph->outputs.count; i++) {
        const sw_node *value = root_of(b->graph->outputs.items[i].node);
        if (b->output_ready[i] <= b->kernel_count)
            continue;
        liveness->slot_of[value->id] = liveness->slot_count;
        lifetimes[liveness->slot_count++] = (sw_lifetime){
            .first = value->kernel, .end = b->output_ready[i] + 1, .bytes = sw_type_bytes(&value->type)};
    }
    return lifetimes;
}

// Packs those of the slots that do, or do not, live across the pause, and gives them addresses.
static size_t pack(const builder *b, const sw_lifetime *all, int count, bool stashed, sw_address *addresses) {
    sw_lifetime *chosen = SW_NEW(b->scratch, sw_lifetime, count);
    sw_ints slots = {0};
    for (int i = 0; i < count; i++) {
        if ((all[i].first <= b->pause && all[i].end > b->pause + 1) != stashed)
            continue;
        chosen[slots.count] = all[i];
        SW_PUSH(b->scratch, &slots, i);
    }
    size_t bytes = sw_plan_memory(chosen, slots.count, SW_SLOT_ALIGNMENT);
    for (int i = 0; i < slots.count; i++)
        addresses[slots.items[i]] =
            (sw_address){stashed ? b->bindings->stash_region : SW_REGION_ARENA, chosen[i].offset};
    if (!stashed)
        b->program->live_bytes = sw_live_peak(chosen, slots.count, SW_SLOT_ALIGNMENT);
    return bytes;
}

static void count_live_bytes(builder *b, const sw_lifetime *lifetimes, int count) {
    b->live_bytes = SW_NEW(b->scratch, size_t, b->kernel_count + 3);
    for (int i = 0; i < count; i++) {
        b->live_bytes[lifetimes[i].first] += lifetimes[i].bytes;
        b->live_bytes[lifetimes[i].end] -= lifetimes[i].bytes;
    }
    for (int time = 1; time <= b->kernel_count + 1; time++)
        b->live_bytes[time] += b->live_bytes[time - 1];
}

static void plan_arena(builder *b) {
    sw_liveness liveness = find_liveness(b);
    const sw_lifetime *lifetimes = list_lifetimes(b, &liveness);
    sw_address *addresses = SW_NEW(b->scratch, sw_address, liveness.slot_count);
    b->program->arena_bytes = pack(b, lifetimes, liveness.slot_count, false, addresses);
    b->program->stash_bytes = pack(b, lifetimes, liveness.slot_count, true, addresses);
    b->program->activation_bytes = (size_t)liveness.activation_peak;
    count_live_bytes(b, lifetimes, liveness.slot_count);
    for (int id = 0; id < b->graph->nodes.count; id++)
        if (liveness.slot_of[id] != SW_NO_SLOT)
            b->values[id].address = addresses[liveness.slot_of[id]];
}

static void add_action(sw_arena *arena, sw_program *program, sw_action_kind kind, size_t bytes, sw_address to,
                       sw_address from) {
    sw_address addresses[] = {to, from};
    SW_PUSH(arena, &program->actions,
            (sw_action){.kind = kind,
                        .addresses = sw_arena_copy(arena, addresses, sizeof addresses),
                        .bytes = bytes});
}

static void add_all_sum(builder *b, const sw_node *node) {
    sw_strided operand;
    bool readable = sw_library_operand(node, 0, &operand);
    assert(readable && node->type.dtype == SW_F32);
    sw_address to = b->values[node->id].address, from = b->values[root_of(node->inputs[0])->id].address;
    from.offset += (size_t)operand.offset * sizeof(float);
    add_action(b->arena, b->program, SW_DO_COPY, sw_type_bytes(&node->type), to, from);
    add_action(b->arena, b->program, SW_DO_ALL_SUM, sw_type_bytes(&node->type), to, to);
}

static void add_launch(builder *b, const sw_kernel *kernel) {
    sw_address *addresses = SW_NEW(b->arena, sw_address, kernel->buffers.count);
    for (int i = 0; i < kernel->buffers.count; i++) {
        const sw_kernel_buffer *buffer = &kernel->buffers.items[i];
        addresses[i] = b->values[buffer->node].address;
        if (buffer->zeroed)
            add_action(b->arena, b->program, SW_DO_ZERO, buffer->bytes, addresses[i], addresses[i]);
    }
    SW_PUSH(b->arena, &b->program->actions,
            (sw_action){.kind = SW_DO_LAUNCH, .kernel = kernel, .addresses = addresses});
    b->program->launches++;
}

static void add_late_outputs(builder *b) {
    for (int i = 0; i < b->graph->outputs.count; i++) {
        const sw_node *value = root_of(b->graph->outputs.items[i].node);
        if (b->output_ready[i] > b->kernel_count)
            add_action(b->arena, b->program, SW_DO_COPY, sw_type_bytes(&value->type), b->bindings->outputs[i],
                       b->values[value->id].address);
    }
}

// A bucket's sum works in place, so it also waits for the kernels that read an output inside it.
static int bucket_ready(const builder *b, const sw_bucket *bucket) {
    int ready = 0;
    for (int i = 0; i < b->graph->outputs.count; i++) {
        const sw_node *value = root_of(b->graph->outputs.items[i].node);
        if (overlap(bucket->start, bucket->bytes, b->bindings->outputs[i], sw_type_bytes(&value->type)))
            ready = (int)sw_max(ready, sw_max(b->output_ready[i], b->values[value->id].last_read));
    }
    return ready;
}

static void add_actions(builder *b) {
    const sw_bindings *bindings = b->bindings;
    int *ready = SW_NEW(b->scratch, int, bindings->bucket_count), next = 0;
    for (int i = 0; i < bindings->bucket_count; i++)
        ready[i] = bucket_ready(b, &bindings->buckets[i]);
    for (int time = 1; time <= b->kernel_count + 1; time++) {
        int first = b->program->actions.count;
        if (time > b->kernel_count)
            add_late_outputs(b);
        else if (b->kernels[time])
            add_launch(b, b->kernels[time]);
        else
            add_all_sum(b, b->members[time].items[0]);
        for (int i = first; i < b->program->actions.count; i++)
            b->program->actions.items[i].live_bytes = b->live_bytes[time];
        if (time == b->pause)
            b->program->pause = b->program->actions.count;
        for (; next < bindings->bucket_count && ready[next] <= time && time > b->pause; next++)
            SW_PUSH(
                b->arena, &b->program->actions,
                (sw_action){.kind = SW_DO_REDUCE, .bytes = bindings->buckets[next].bytes, .bucket = next});
    }
}

sw_status sw_program_build(sw_arena *arena, const sw_graph *graph, const sw_bindings *bindings,
                           sw_program **program) {
    builder b = {.arena = arena, .scratch = sw_arena_create(), .graph = graph, .bindings = bindings};
    b.program = SW_NEW(arena, sw_program, 1);
    b.values = SW_NEW(b.scratch, storage, graph->nodes.count);
    lower_kernels(&b);
    sw_status status = place_leaves(&b);
    if (!status) {
        place_outputs(&b);
        count_boundary_copies(&b);
        status = find_pause(&b);
    }
    if (!status) {
        plan_arena(&b);
        add_actions(&b);
        *program = b.program;
    }
    sw_arena_destroy(b.scratch);
    return status;
}

sw_program *sw_program_idle(sw_arena *arena, const sw_program *busy, const sw_bindings *bindings) {
    sw_program *idle = SW_NEW(arena, sw_program, 1);
    for (int i = 0; i < busy->actions.count; i++) {
        const sw_action *action = &busy->actions.items[i];
        if (action->kind != SW_DO_ALL_SUM && action->kind != SW_DO_REDUCE)
            continue;
        bool reduces = action->kind == SW_DO_REDUCE;
        sw_address zeros =
            reduces ? bindings->buckets[action->bucket].start : (sw_address){SW_REGION_ARENA, 0};
        add_action(arena, idle, SW_DO_ZERO, action->bytes, zeros, zeros);
        add_action(arena, idle, action->kind, action->bytes, zeros, zeros);
        idle->actions.items[idle->actions.count - 1].bucket = action->bucket;
        if (i < busy->pause)
            idle->pause = idle->actions.count;
        if (!reduces)
            idle->arena_bytes = (size_t)sw_max((int64_t)idle->arena_bytes, (int64_t)action->bytes);
    }
    idle->live_bytes = idle->arena_bytes;
    return idle;
}
