#include "train/step.h"

#include "base/random.h"
#include "train/tally.h"
#include "train/update.h"

#include <math.h>
#include <string.h>

enum { LOSS, SCORES, TOTAL_COUNT };

// One batch's way through a rank's list.
typedef struct {
    sw_replica *replica;
    const sw_batch *batch, *next; // the second is NULL if none is known to follow
    int deal;
    const sw_step *list;
    int next_piece; // to run forward
    int marks;      // recorded so far
    double *totals; // of an evaluation
} pass;

static sw_scalars *scalars_of(const sw_regions *regions) {
    return regions->views[SW_REGION_SCALARS].memory;
}

static const sw_rank_program *program_of(const pass *p, int part, int piece) {
    const sw_part_plan *planned = &p->replica->own->parts[part];
    return &planned->programs.items[sw_find_program(p->replica->own, planned, p->deal, piece)];
}

static sw_status advance_sums(const sw_replica *replica) {
    for (int i = 0; i < replica->own->part_count; i++)
        SW_TRY(sw_courier_poll(replica->parts[i].courier));
    return SW_OK;
}

static sw_status post(const pass *p, int number) {
    const sw_rank_plan *own = p->replica->own;
    const sw_message *message = &p->list->messages.items[number];
    const sw_slot_map *map = &program_of(p, SW_MAIN_PART, message->piece)->slot;
    int handover = own->plan->deals.items[p->deal].handover_of[message->crossing];
    size_t offset = (size_t)p->list->pieces.items[message->piece].slot * own->slot_bytes +
                    (message->gradient ? map->gradients : map->values)[handover];
    // Tag 0 is for whole messages.
    int tag = 1 + 2 * message->crossing + message->gradient;
    return sw_mail_post(
        p->replica->mail, number,
        (sw_letter){message->outgoing, message->peer, tag, offset + message->offset, message->bytes});
}

static sw_status await(const pass *p, int number) {
    int noted = sw_journal_begin(p->replica->journal, &(sw_entry){SW_DEED_AWAIT, .index = number}, NULL);
    for (bool ended = false; !ended;) {
        SW_TRY(sw_mail_has_ended(p->replica->mail, number, &ended));
        SW_TRY(advance_sums(p->replica));
    }
    sw_journal_end(p->replica->journal, noted);
    return SW_OK;
}

// The norm's program or the update's.
static sw_status run_master(const sw_replica *replica, int part, sw_deed deed) {
    const sw_part_plan *planned = &replica->own->parts[part];
    const sw_regions *master = replica->parts[part].master;
    sw_loaded_program *program =
        replica->programs[part].programs[deed == SW_DEED_NORM ? planned->norm : planned->update];
    SW_TRY_NOTED(replica->journal, master->worker->stream,
                 sw_regions_run(master, program, (sw_run_context){.journal = replica->journal}),
                 .deed = deed);
    return SW_OK;
}

// Gradients are complete only after the last piece, so only that one reduces.
static sw_status run_program(const pass *p, int part, int piece, sw_run_part half) {
    sw_replica *replica = p->replica;
    const sw_part_plan *planned = &replica->own->parts[part];
    sw_regions *memory = replica->parts[part].memory;
    int position = sw_find_program(replica->own, planned, p->deal, piece);
    const sw_program *program = planned->programs.items[position].compiled.program;
    if (half == SW_FIRST_HALF && !program->pause)
        return SW_OK;
    SW_TRY(sw_regions_reclaim(memory, SW_REGION_SCALARS));
    scalars_of(memory)->first = p->list->pieces.items[piece].share.first;
    SW_TRY(sw_regions_send(memory, SW_REGION_SCALARS));
    sw_run_context context = {.courier = replica->parts[part].courier,
                              .reduces = piece + 1 == p->list->pieces.count,
                              .part = half,
                              .mail = replica->mail,
                              .journal = replica->journal};
    sw_deed deed = half == SW_FIRST_HALF ? SW_DEED_FORWARD : program->pause ? SW_DEED_BACKWARD : SW_DEED_BOTH;
    SW_TRY_NOTED(replica->journal, memory->worker->stream,
                 sw_regions_run(memory, replica->programs[part].programs[position], context), deed, piece,
                 .bytes = program->stash_bytes);
    return SW_OK;
}

// Between the slots of a GPU and of its host, which are laid out alike.
static sw_status cross_bus(const pass *p, int piece, bool gradients) {
    const sw_replica *replica = p->replica;
    const sw_deal *deal = &replica->own->plan->deals.items[p->deal];
    const sw_slot_map *map = &program_of(p, SW_MAIN_PART, piece)->slot;
    const sw_device_api *api = replica->worker->device->api;
    sw_place slot = replica->parts[SW_MAIN_PART].memory->places[SW_REGION_SLOT];
    char *on_host = replica->host->device->api->host_address(
        replica->host->device, replica->parts[SW_HOST_PART].memory->places[SW_REGION_SLOT]);
    for (int v = 0; replica->own->has_gpu && v < deal->handovers.count; v++) {
        const sw_handover *handover = &deal->handovers.items[v];
        if (handover->from != 0 || (gradients && !handover->has_gradient))
            continue;
        size_t offset = (gradients ? map->gradients : map->values)[v],
               bytes = sw_piece_bytes(deal, handover, p->list->pieces.items[piece].share.count);
        sw_place place = {slot.buffer, slot.offset + offset};
        SW_TRY(gradients ? api->download(replica->worker->stream, on_host + offset, place, bytes)
                         : api->upload(replica->worker->stream, place, on_host + offset, bytes));
    }
    // The host's next run in this slot must not overtake an upload either.
    return gradients || !deal->training ? api->synchronize(replica->worker->stream) : SW_OK;
}

static sw_status feed(const pass *p, int piece) {
    sw_replica *replica = p->replica;
    for (int i = 0; i < replica->own->part_count; i++)
        if (replica->programs[i].feeder)
            SW_TRY(sw_feed_samples(replica->programs[i].feeder, p->batch, p->list->pieces.items[piece].share,
                                   replica->parts[i].memory->places[SW_REGION_SLOT]));
    return SW_OK;
}

static sw_status feed_next(const pass *p) {
    const sw_rank_plan *own = p->replica->own;
    sw_feeder *feeder = p->replica->programs[SW_MAIN_PART].feeder;
    if (p->next_piece < p->list->pieces.count)
        return sw_feed_ahead(feeder, p->batch, p->list->pieces.items[p->next_piece].share);
    return p->next ? sw_feed_ahead(feeder, p->next,
                                   sw_step_of(own, sw_find_deal(own->plan, p->next))->pieces.items[0].share)
                   : SW_OK;
}

// Only a GPU's feeder has anything to do.
static sw_status look_ahead(const pass *p) {
    sw_journal *journal = p->replica->own->has_gpu ? p->replica->journal : NULL;
    SW_TRY_NOTED(journal, NULL, feed_next(p), SW_DEED_LOAD, .index = p->next_piece % p->list->pieces.count);
    return SW_OK;
}

static sw_status run_forward(pass *p, int piece) {
    sw_run_part half = p->totals ? SW_WHOLE_RUN : SW_FIRST_HALF;
    SW_TRY_NOTED(p->replica->journal, NULL, feed(p, piece), SW_DEED_LOAD, .index = piece);
    p->next_piece = piece + 1;
    if (!p->replica->own->has_gpu) // a CPU's run returns only when it is done
        SW_TRY(look_ahead(p));
    if (p->replica->own->part_count > 1) {
        SW_TRY(run_program(p, SW_HOST_PART, piece, half));
        SW_TRY(cross_bus(p, piece, false));
    }
    SW_TRY(run_program(p, SW_MAIN_PART, piece, half));
    return p->totals || program_of(p, SW_MAIN_PART, piece)->compiled.program->pause ? look_ahead(p) : SW_OK;
}

static sw_status run_backward(const pass *p, int piece) {
    SW_TRY(run_program(p, SW_MAIN_PART, piece, SW_SECOND_HALF));
    SW_TRY(look_ahead(p));
    if (p->replica->own->part_count == 1)
        return SW_OK;
    SW_TRY(cross_bus(p, piece, true));
    return run_program(p, SW_HOST_PART, piece, SW_SECOND_HALF);
}

// Only a last stage's pieces with samples write the sums.
static sw_status evaluate_piece(pass *p, int piece) {
    sw_regions *memory = p->replica->parts[SW_MAIN_PART].memory;
    const sw_sums *sums = memory->views[SW_REGION_RESULTS].memory;
    SW_TRY(sw_regions_zero(memory, SW_REGION_RESULTS));
    SW_TRY(run_forward(p, piece));
    SW_TRY(sw_regions_fetch(memory, SW_REGION_RESULTS));
    p->totals[LOSS] += sums->loss;
    p->totals[SCORES] += sums->scores;
    return SW_OK;
}

static sw_status mark(pass *p) {
    const sw_worker *worker = p->replica->worker;
    return p->replica->marks && p->deal == 0
               ? worker->device->api->record(worker->stream, p->replica->marks[p->marks++])
               : SW_OK;
}

static sw_status run_piece(pass *p, sw_step_item item) {
    for (int i = 0; i < p->replica->own->part_count; i++)
        sw_replica_select(p->replica, i, p->deal, item.index);
    SW_TRY(mark(p));
    SW_TRY(p->totals                      ? evaluate_piece(p, item.index)
           : item.kind == SW_STEP_FORWARD ? run_forward(p, item.index)
                                          : run_backward(p, item.index));
    return mark(p);
}

static sw_status run_list(pass *p) {
    p->deal = sw_find_deal(p->replica->own->plan, p->batch);
    p->list = sw_step_of(p->replica->own, p->deal);
    for (const sw_step_item *item = p->list->items.items; item < p->list->items.items + p->list->items.count;
         item++)
        SW_TRY(item->kind == SW_STEP_POST    ? post(p, item->index)
               : item->kind == SW_STEP_AWAIT ? await(p, item->index)
                                             : run_piece(p, *item));
    return SW_OK;
}

// Collective. The last stage's ranks hold each sample once.
static sw_status take_tally(const sw_replica *replica, const sw_batch *batch, double *sums) {
    const sw_rank_plan *own = replica->own;
    const sw_step *list = sw_step_of(own, sw_find_deal(own->plan, batch));
    bool is_last = own->parts[SW_MAIN_PART].part == own->plan->part_count - 1;
    int count = 0;
    for (int i = 0; i < list->pieces.count; i++)
        SW_TRY(sw_tally_share(replica->task, batch, is_last ? list->pieces.items[i].share : (sw_share){0},
                              sums, &count));
    return count ? sw_all_sum_f64(replica->groups->workers, sums, (size_t)count) : SW_OK;
}

// Collective. Gives the programs the batch's totals, and finds what their summed loss is divided by.
static sw_status weigh_batch(sw_replica *replica, const sw_batch *batch, int64_t targets,
                             double *denominator) {
    double sums[SW_MAX_TOTALS] = {0};
    *denominator = (double)targets;
    if (!replica->task->tally)
        return SW_OK;
    SW_TRY(take_tally(replica, batch, sums));
    *denominator = replica->task->job->loss.name == SW_LOSS_MODEL ? (double)batch->size : sums[0];
    for (int part = 0; part < replica->own->part_count; part++) {
        SW_TRY(sw_regions_reclaim(replica->parts[part].memory, SW_REGION_SCALARS));
        for (int i = 0; i < SW_MAX_TOTALS; i++)
            scalars_of(replica->parts[part].memory)->totals[i] = (float)sums[i];
    }
    return SW_OK;
}

static sw_status begin_step(sw_replica *replica, int64_t step, double denominator) {
    for (const sw_part_state *state = replica->parts; state < replica->parts + replica->own->part_count;
         state++) {
        scalars_of(state->memory)->key =
            sw_random_bits((uint64_t)replica->task->job->train.seed, (uint64_t)step);
        scalars_of(state->memory)->loss_scale = denominator > 0 ? (float)(1 / denominator) : 0;
        if (replica->own->parts[state - replica->parts].layout->early_count)
            sw_set_update_scalars(&replica->task->job->optimizer, step,
                                  sw_data_total_steps(replica->task->data), 0, scalars_of(state->memory));
        SW_TRY(sw_regions_zero(state->memory, SW_REGION_RESULTS));
        if (state->master != state->memory)
            SW_TRY(sw_regions_zero(state->master, SW_REGION_RESULTS));
    }
    return SW_OK;
}

static sw_status add_sums(sw_replica *replica, sw_regions *regions) {
    const sw_host_view *view = &regions->views[SW_REGION_RESULTS];
    SW_TRY(sw_regions_fetch(regions, SW_REGION_RESULTS));
    for (size_t i = 0; i < view->bytes / sizeof(float); i++)
        ((float *)replica->sums)[i] += ((const float *)view->memory)[i];
    return SW_OK;
}

static sw_status sum_with_requests(sw_replica *replica, size_t count) {
    float *sums = (float *)replica->sums;
    unsigned own = replica->ask ? replica->ask(replica->asker) : 0;
    for (int i = 0; i < SW_MOST_REQUESTS; i++)
        sums[count + i] = (float)(own >> i & 1);
    SW_TRY(sw_all_sum_f32(replica->groups->workers, sums, count + SW_MOST_REQUESTS));
    replica->requests = 0;
    for (int i = 0; i < SW_MOST_REQUESTS; i++)
        replica->requests |= (unsigned)(sums[count + i] > 0) << i;
    return SW_OK;
}

// Leaves the summed gradients in this rank's slices, and the whole sums on every rank. The host's part comes
// first in the order of the circles.
static sw_status sum_over_workers(sw_replica *replica) {
    size_t bytes = sw_sums_bytes(replica->own->parts[SW_MAIN_PART].layout);
    memset(replica->sums, 0, bytes);
    for (int i = replica->own->part_count - 1; i >= 0; i--) {
        const sw_part_state *state = &replica->parts[i];
        SW_TRY(sw_courier_finish(state->courier));
        SW_TRY(run_master(replica, i, SW_DEED_NORM));
        SW_TRY(add_sums(replica, state->memory));
        if (state->master != state->memory)
            SW_TRY(add_sums(replica, state->master));
    }
    sw_journal *journal = sw_group_size(replica->groups->workers) > 1 ? replica->journal : NULL;
    SW_TRY_NOTED(journal, NULL, sum_with_requests(replica, bytes / sizeof(float)), SW_DEED_SUM_LOSS,
                 .bytes = bytes);
    return SW_OK;
}

static sw_not_finite find_not_finite(const sw_sums *sums, const sw_layout *layout) {
    if (!isfinite(sums->loss))
        return SW_LOSS_NOT_FINITE;
    if (!isfinite(sums->squares + sums->early_squares))
        return SW_NORM_NOT_FINITE;
    for (int64_t i = 0; i < layout->statistic_count; i++)
        if (!isfinite(sums->statistics[i]))
            return SW_STATISTIC_NOT_FINITE;
    return SW_ALL_FINITE;
}

static sw_status spread_weights(const sw_replica *replica, const sw_part_state *state) {
    const sw_worker *worker = state->memory->worker;
    const sw_host_view *master = &state->master->views[SW_REGION_WEIGHTS];
    sw_place weights = state->memory->places[SW_REGION_WEIGHTS];
    bool on_host = state->master != state->memory;
    if (replica->own->plan->placement.shards_optimizer)
        SW_TRY(on_host ? sw_courier_gather_on_host(state->courier, master->memory)
                       : sw_courier_gather(state->courier, weights));
    if (on_host)
        SW_TRY(worker->device->api->upload(worker->stream, weights, master->memory, master->bytes));
    return worker->device->api->synchronize(worker->stream);
}

static sw_status update_part(sw_replica *replica, int part, int64_t step) {
    const sw_job_optimizer *optimizer = &replica->task->job->optimizer;
    sw_regions *master = replica->parts[part].master;
    sw_set_update_scalars(optimizer, step, sw_data_total_steps(replica->task->data),
                          sqrt((double)replica->sums->squares), scalars_of(master));
    SW_TRY(sw_regions_send(master, SW_REGION_SCALARS));
    if (replica->own->parts[part].layout->statistic_count) {
        memcpy(master->views[SW_REGION_RESULTS].memory, replica->sums,
               master->views[SW_REGION_RESULTS].bytes);
        SW_TRY(sw_regions_send(master, SW_REGION_RESULTS));
    }
    SW_TRY(run_master(replica, part, SW_DEED_UPDATE));
    return spread_weights(replica, &replica->parts[part]);
}

// `waited` is what the runs spent in sums with other ranks.
static sw_status read_marks(const pass *p, double waited) {
    sw_replica *replica = p->replica;
    replica->busy_seconds = -waited;
    for (int i = 0; i < p->marks; i += 2) {
        double seconds = 0;
        SW_TRY(replica->worker->device->api->elapsed(replica->marks[i], replica->marks[i + 1], &seconds));
        replica->busy_seconds += seconds;
    }
    return SW_OK;
}

sw_status sw_replica_train_on(sw_replica *replica, int64_t step, const sw_batch *batch, const sw_batch *next,
                              int64_t targets, sw_step_outcome *outcome) {
    const sw_courier *courier = replica->parts[SW_MAIN_PART].courier;
    double waited = sw_courier_seconds_waited(courier);
    pass p = {replica, batch, .next = next};
    double denominator = 0;
    SW_TRY(weigh_batch(replica, batch, targets, &denominator));
    SW_TRY(begin_step(replica, step, denominator));
    SW_TRY(run_list(&p));
    SW_TRY(sum_over_workers(replica));
    *outcome = (sw_step_outcome){
        batch->size, replica->task->job->loss.name == SW_LOSS_MODEL ? batch->size : targets,
        replica->sums->loss, find_not_finite(replica->sums, replica->own->parts[SW_MAIN_PART].layout)};
    for (int i = replica->own->part_count - 1; i >= 0 && !outcome->not_finite; i--)
        SW_TRY(update_part(replica, i, step));
    return p.marks ? read_marks(&p, sw_courier_seconds_waited(courier) - waited) : SW_OK;
}

sw_status sw_replica_step(sw_replica *replica, int64_t step, sw_step_outcome *outcome) {
    const sw_data *data = replica->task->data;
    sw_batch batch = sw_data_train_batch(data, step - 1), next = sw_data_train_batch(data, step);
    return sw_replica_train_on(replica, step, &batch, step < sw_data_total_steps(data) ? &next : NULL,
                               sw_data_valid_targets(data, &batch), outcome);
}

typedef struct {
    double totals[TOTAL_COUNT];  // this rank's terms
    double denominator, targets; // of all ranks
} evaluation_sums;

static sw_status evaluate_batch(sw_replica *replica, const sw_batch *batch, const sw_batch *next,
                                int64_t targets, evaluation_sums *sums) {
    double denominator = 0;
    SW_TRY(weigh_batch(replica, batch, targets, &denominator));
    sums->denominator += denominator;
    sums->targets += (double)targets;
    return run_list(&(pass){replica, batch, next, .totals = sums->totals});
}

static sw_status finish_evaluation(const sw_replica *replica, evaluation_sums *sums,
                                   sw_evaluation *evaluation) {
    SW_TRY(sw_all_sum_f64(replica->groups->workers, sums->totals, TOTAL_COUNT));
    double score = sums->totals[SCORES] / sums->targets;
    *evaluation = (sw_evaluation){sums->totals[LOSS] / sums->denominator,
                                  sw_is_regression_loss(replica->task->job->loss.name) ? sqrt(score) : score};
    return SW_OK;
}

sw_status sw_replica_evaluate_on(sw_replica *replica, const sw_batch *batch, int64_t targets,
                                 sw_evaluation *evaluation) {
    evaluation_sums sums = {0};
    SW_TRY(evaluate_batch(replica, batch, NULL, targets, &sums));
    return finish_evaluation(replica, &sums, evaluation);
}

sw_status sw_replica_evaluate(sw_replica *replica, sw_evaluation *evaluation) {
    const sw_data *data = replica->task->data;
    evaluation_sums sums = {0};
    for (int64_t i = 0, count = sw_data_eval_batches(data); i < count; i++) {
        sw_batch batch = sw_data_eval_batch(data, i),
                 next = sw_data_eval_batch(data, sw_min(i + 1, count - 1));
        SW_TRY(evaluate_batch(replica, &batch, i + 1 < count ? &next : NULL,
                              sw_data_valid_targets(data, &batch), &sums));
    }
    return finish_evaluation(replica, &sums, evaluation);
}
