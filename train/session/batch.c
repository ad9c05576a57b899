// From each rank's own samples to a global batch. A rank copies its samples to their place in the form's
// columns, checks them there, and sends each to the ranks whose pieces have it.
#include "base/numbers.h"
#include "comm/messages.h"
#include "train/session/session.h"

typedef struct {
    sw_arena *scratch;
    sw_session *session;
    const sw_group *world;
    int rank, ranks, column_count;
    bool for_eval;
    sw_tensor *own;   // the columns that this rank brings
    sw_tensor *whole; // their types for the global batch, with no data
    int64_t *starts;  // of each rank's samples, and their end
    int model_rank;   // the lowest with samples, whose types count
    sw_form *form;
    SW_VEC(sw_transfer *) transfers;
} gatherer;

// Takes `status`. Unlike sw_agree, it costs nothing while no rank has failed.
static sw_status agree_if(const gatherer *g, bool any_failed, sw_status status) {
    return any_failed ? sw_agree(g->world, status) : status;
}

// Not collective.
static sw_status read_own(gatherer *g, sw_offer offer, int64_t *samples) {
    SW_TRY(sw_read_offer(g->scratch, g->session->model, offer, &g->own, samples));
    bool wants_target = sw_job_has_target(&g->session->job);
    if (!*samples || wants_target == (offer.target != NULL))
        return SW_OK;
    return sw_error(SW_INVALID, wants_target ? "the target is NULL, but the job's loss needs one"
                                             : "the model computes its own loss, so the target must be NULL; "
                                               "its labels are among the inputs");
}

static sw_status count_samples(gatherer *g, sw_offer offer) {
    struct tally {
        int64_t samples, failed, for_eval;
    } own = {.for_eval = g->for_eval}, *all = SW_NEW(g->scratch, struct tally, g->ranks);
    sw_status status = read_own(g, offer, &own.samples);
    own.failed = status != SW_OK;
    status = sw_first_failure(status, sw_all_gather(g->world, &own, sizeof own, all));
    bool any_failed = false, calls_differ = false;
    g->starts = SW_NEW(g->scratch, int64_t, g->ranks + 1);
    for (int rank = 0; rank < g->ranks; rank++) {
        any_failed |= all[rank].failed != 0;
        calls_differ |= all[rank].for_eval != all[0].for_eval;
        g->model_rank = g->starts[rank] ? g->model_rank : rank;
        g->starts[rank + 1] = g->starts[rank] + all[rank].samples;
    }
    SW_TRY(agree_if(g, any_failed, status));
    if (calls_differ)
        return sw_error(SW_INVALID, "some ranks train while others evaluate; make the same call on all");
    return g->starts[g->ranks] ? SW_OK : sw_error(SW_INVALID, "no rank has a sample; give at least one");
}

static int64_t own_samples(const gatherer *g) {
    return g->starts[g->rank + 1] - g->starts[g->rank];
}

static sw_status share_types(gatherer *g) {
    g->whole = SW_NEW(g->scratch, sw_tensor, g->column_count);
    for (int i = 0; i < g->column_count; i++) {
        g->whole[i].type = g->own[i].type;
        g->whole[i].type.shape.dims[0] = g->starts[g->ranks];
    }
    return sw_group_broadcast(g->world, g->model_rank, g->whole, (size_t)g->column_count * sizeof *g->whole);
}

static sw_short_text array_text(sw_type type, int64_t samples) {
    type.shape.dims[0] = samples;
    return sw_type_text(&type);
}

// Not collective.
static sw_status check_types(const gatherer *g) {
    for (int i = 0; own_samples(g) && i < g->column_count; i++) {
        sw_type own = g->own[i].type;
        own.shape.dims[0] = g->starts[g->ranks];
        if (!sw_type_equal(&own, &g->whole[i].type))
            return sw_error(
                SW_INVALID, "%s is %s, but on rank %d it is %s; only the count of samples may differ",
                sw_column_label(g->scratch, g->session->model, i), array_text(own, own_samples(g)).chars,
                g->model_rank,
                array_text(g->whole[i].type, g->starts[g->model_rank + 1] - g->starts[g->model_rank]).chars);
    }
    return SW_OK;
}

static size_t sample_bytes(const gatherer *g, int column) {
    return sw_type_bytes(&g->whole[column].type) / (size_t)g->starts[g->ranks];
}

static char *place_of(const gatherer *g, int column, int64_t sample) {
    return (char *)g->form->columns[column].data + (size_t)sample * sample_bytes(g, column);
}

// Not collective.
static sw_status place_own_samples(gatherer *g, int64_t *targets) {
    SW_TRY(check_types(g));
    SW_TRY(sw_find_form(g->session, g->whole, g->for_eval ? SW_FOR_EVALUATING : SW_FOR_TRAINING, &g->form));
    sw_batch own = {.start = g->starts[g->rank], .size = own_samples(g)};
    if (!own.size)
        return SW_OK;
    SW_TRY(sw_fill_form(g->session, g->form, g->own, own.start));
    *targets = sw_data_valid_targets(g->form->data, &own);
    return SW_OK;
}

// Starts this rank's end of the messages with what `owner` brings and `runner` reads.
static sw_status post(gatherer *g, int owner, int runner) {
    const sw_plan *plan = g->form->plan;
    const sw_step *step = &plan->deals.items[0].steps[runner];
    sw_stages talliers = g->form->task->tally ? SW_STAGE(plan->part_count - 1) : 0; // who may read any column
    for (int piece = 0; piece < step->pieces.count; piece++) {
        sw_share share = step->pieces.items[piece].share;
        int64_t first = sw_max(share.first, g->starts[owner]),
                count = sw_min(share.first + share.count, g->starts[owner + 1]) - first;
        for (int i = 0; count > 0 && i < g->column_count && g->whole[i].type.shape.rank; i++) {
            if (!sw_runs_any_of(plan, runner, plan->readers[i] | talliers))
                continue;
            size_t bytes = (size_t)count * sample_bytes(g, i);
            sw_transfer *transfer = sw_transfer_create(g->scratch, g->world, bytes);
            SW_PUSH(g->scratch, &g->transfers, transfer);
            SW_TRY(sw_transfer_start(transfer, owner == g->rank, owner == g->rank ? runner : owner, 0,
                                     place_of(g, i, first), bytes));
        }
    }
    return SW_OK;
}

static sw_status exchange(gatherer *g) {
    for (int peer = 0; peer < g->ranks; peer++) {
        if (peer == g->rank)
            continue;
        SW_TRY(post(g, peer, g->rank));
        SW_TRY(post(g, g->rank, peer));
    }
    for (int i = 0; i < g->transfers.count; i++)
        for (bool done = false; !done;)
            SW_TRY(sw_transfer_test(g->transfers.items[i], &done));
    return SW_OK;
}

static sw_status gather(gatherer *g, sw_offer offer, sw_gathered *result) {
    sw_session *session = g->session;
    SW_TRY(count_samples(g, offer));
    SW_TRY(share_types(g));
    if (!session->first) {
        SW_TRY(sw_agree(g->world, check_types(g)));
        SW_TRY(sw_plan_session(session, g->whole));
    }
    enum { TARGETS, FAILURES };
    int64_t sums[] = {[TARGETS] = 0, [FAILURES] = 0};
    sw_status status = place_own_samples(g, &sums[TARGETS]);
    sums[FAILURES] = status != SW_OK;
    status = sw_first_failure(status, sw_all_sum_i64(g->world, sums, SW_COUNT(sums)));
    SW_TRY(agree_if(g, sums[FAILURES], status));
    // A new epoch tells a feeder that the samples are new.
    *result =
        (sw_gathered){g->form,
                      {.for_eval = g->for_eval, .epoch = ++session->batches, .size = g->starts[g->ranks]},
                      sums[TARGETS]};
    status = exchange(g);
    session->special = status ? SW_ERROR_FATAL : SW_SUCCESS;
    return status;
}

sw_status sw_gather_batch(sw_session *session, sw_offer offer, bool for_eval, sw_gathered *result) {
    gatherer g = {sw_arena_create(),
                  session,
                  session->world,
                  sw_group_rank(session->world),
                  sw_group_size(session->world),
                  session->model->inputs.count + 1,
                  .for_eval = for_eval};
    sw_status status = gather(&g, offer, result);
    sw_arena_destroy(g.scratch);
    return status;
}
