#include "train/weights_file.h"

#include "comm/messages.h"
#include "formats/safetensors.h"

static sw_span span_of(const sw_replica *replica, int part, int weight) {
    return (sw_span){replica->own->parts[part].layout->starts[weight],
                     sw_shape_size(&replica->task->model->weights.items[weight].shape)};
}

sw_status sw_read_own_weight(sw_arena *arena, const sw_replica *replica, int weight, const float **values) {
    int part = span_of(replica, SW_MAIN_PART, weight).start == SW_ABSENT ? SW_HOST_PART : SW_MAIN_PART;
    return sw_regions_read_weights(arena, replica->parts[part].memory, span_of(replica, part, weight),
                                   values);
}

sw_status sw_write_own_weight(const sw_replica *replica, int weight, const float *values) {
    for (int part = 0; part < replica->own->part_count; part++) {
        const sw_part_state *state = &replica->parts[part];
        sw_span span = span_of(replica, part, weight);
        if (span.start == SW_ABSENT)
            continue;
        SW_TRY(sw_regions_write_weights(state->memory, span, values));
        if (state->master != state->memory && span.start < replica->own->parts[part].layout->moving_count)
            SW_TRY(sw_regions_write_weights(state->master, span, values));
    }
    return SW_OK;
}

typedef struct {
    const sw_group *group;
    const sw_model *model;
    const sw_plan *plan;
    const sw_replica *replica;
    sw_predictor *predictor; // in place of those two
    sw_ints weights;         // those saved
    int fetched;
    sw_arena *latest; // holds the last one fetched
} saver;

static size_t bytes_of(const saver *s, int weight) {
    return (size_t)sw_shape_size(&s->model->weights.items[weight].shape) * sizeof(float);
}

static void renew(saver *s) {
    sw_arena_destroy(s->latest);
    s->latest = sw_arena_create();
}

static int owner_of(const saver *s, int weight) {
    return s->predictor ? 0 : sw_first_rank_of(s->plan, s->plan->holders[weight]);
}

static sw_status read_own(saver *s, int weight, const float **values) {
    return s->predictor ? sw_predictor_get_weight(s->latest, s->predictor, weight, values)
                        : sw_read_own_weight(s->latest, s->replica, weight, values);
}

// Rank 0 asks for each weight, or says that it wants no more. The answer says whether the values follow.
static sw_status receive(saver *s, int owner, int weight, const float **values) {
    void *memory = NULL;
    bool wanted = true, follows = false;
    SW_TRY(sw_arena_reserve(s->latest, bytes_of(s, weight), &memory));
    s->fetched++;
    SW_TRY(sw_send(s->group, owner, &wanted, sizeof wanted));
    SW_TRY(sw_receive(s->group, owner, &follows, sizeof follows));
    *values = memory;
    return follows ? sw_receive(s->group, owner, memory, bytes_of(s, weight))
                   : sw_error(SW_FAILED, "rank %d cannot read '%s' from its device", owner,
                              s->model->weights.items[weight].name);
}

static sw_status fetch(void *context, int index, const void **data) {
    saver *s = context;
    int weight = s->weights.items[index], owner = owner_of(s, weight);
    renew(s);
    s->fetched += owner == 0;
    return owner == 0 ? read_own(s, weight, (const float **)data)
                      : receive(s, owner, weight, (const float **)data);
}

static sw_status write_all(sw_arena *scratch, saver *s, const char *path) {
    sw_named_tensor *tensors = SW_NEW(scratch, sw_named_tensor, s->weights.count);
    for (int i = 0; i < s->weights.count; i++) {
        const sw_weight *weight = &s->model->weights.items[s->weights.items[i]];
        tensors[i] = (sw_named_tensor){weight->name, {{SW_F32, weight->shape}, NULL}};
    }
    sw_status status = sw_safetensors_write_from(path, tensors, s->weights.count, fetch, s);
    for (bool wanted = false; s->fetched < s->weights.count; s->fetched++) {
        int owner = owner_of(s, s->weights.items[s->fetched]);
        status = sw_first_failure(status, owner ? sw_send(s->group, owner, &wanted, sizeof wanted) : SW_OK);
    }
    return status;
}

static sw_status serve(saver *s, int weight) {
    bool wanted = false;
    SW_TRY(sw_receive(s->group, 0, &wanted, sizeof wanted));
    if (!wanted)
        return SW_OK;
    const float *values = NULL;
    renew(s);
    sw_status status = read_own(s, weight, &values);
    status = sw_first_failure(status, sw_send(s->group, 0, &(bool){!status}, sizeof(bool)));
    return status ? status : sw_send(s->group, 0, values, bytes_of(s, weight));
}

static sw_status save(saver s, const char *path) {
    sw_arena *scratch = sw_arena_create();
    s.latest = sw_arena_create();
    for (int i = 0; i < s.model->weights.count; i++)
        if (sw_is_saved(&s.model->weights.items[i]))
            SW_PUSH(scratch, &s.weights, i);
    int rank = sw_group_rank(s.group);
    sw_status status = rank == 0 ? write_all(scratch, &s, path) : SW_OK;
    for (int i = 0; rank && i < s.weights.count; i++)
        if (owner_of(&s, s.weights.items[i]) == rank)
            status = sw_first_failure(status, serve(&s, s.weights.items[i]));
    sw_arena_destroy(s.latest);
    sw_arena_destroy(scratch);
    return status;
}

sw_status sw_save_weights(const sw_group *everyone, const sw_task *task, const sw_plan *plan,
                          const sw_replica *replica, const char *path) {
    return save((saver){everyone, task->model, plan, .replica = replica}, path);
}

sw_status sw_save_predictor_weights(const sw_group *everyone, const sw_model *model, sw_predictor *predictor,
                                    const char *path) {
    return save((saver){everyone, model, .predictor = predictor}, path);
}
