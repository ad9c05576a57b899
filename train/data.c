// A data set's columns, its split into training and evaluation samples, and its batches.
#include "train/data.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/text.h"
#include "train/data_column.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// The samples to train or to evaluate on.
typedef struct {
    sw_column *columns; // one for each of the model's inputs, then the target
    int64_t rows;       // of each column
    int64_t size;       // samples
} split;

struct sw_data {
    const sw_job *job;
    const sw_model *model;
    int target; // the last column
    split train, eval;
    sw_holdout holdout;             // where the two share their columns
    const sw_preparations *learned; // NULL, or how the run read its data whose model now predicts
};

// Each use of the seed has a stream of its own.
typedef enum { FOR_ORDER = 1, FOR_HOLDING_OUT, FOR_SYNTHESIS } purpose;

static uint64_t key_for(const sw_data *data, purpose use, int64_t index) {
    const uint64_t data_streams = 0xDA7A5E7ULL << 32;
    return sw_random_bits(sw_random_bits((uint64_t)data->job->train.seed, data_streams + use),
                          (uint64_t)index);
}

static sw_type with_batch(sw_type type, int64_t samples) {
    memmove(type.shape.dims + 1, type.shape.dims, (size_t)type.shape.rank++ * sizeof *type.shape.dims);
    type.shape.dims[0] = samples;
    return type;
}

static sw_status check_ports(const sw_model *model) {
    for (int i = 0; i < model->inputs.count; i++)
        if (!model->inputs.items[i].type.shape.rank)
            return sw_error(SW_INVALID,
                            "%s: input '%s' is a scalar, expected samples along a first axis; "
                            "export the model with that value as a constant",
                            model->name, model->inputs.items[i].name);
    return SW_OK;
}

static sw_status check_names(sw_arena *arena, const sw_model *model, const sw_job_sources *sources) {
    const char **names = SW_NEW(arena, const char *, model->inputs.count);
    sw_text list = sw_text_in(arena);
    for (int i = 0; i < model->inputs.count; i++) {
        names[i] = model->inputs.items[i].name;
        sw_text_add(&list, "%s'%s'", i ? ", " : "", names[i]);
    }
    for (const sw_job_source *source = sources->items; source < sources->items + sources->count; source++) {
        bool is_known = false;
        for (int i = 0; i < model->inputs.count; i++)
            is_known = is_known || !strcmp(names[i], source->name);
        if (!is_known)
            return sw_error(SW_INVALID, "%s: %s has no input '%s', only %s; rename or remove the key",
                            source->where, model->name, source->name, list.length ? list.chars : "constants");
    }
    return SW_OK;
}

static sw_status count_rows(const sw_data *data, split *part) {
    const sw_column *first = NULL;
    for (const sw_column *column = part->columns; column <= part->columns + data->target; column++) {
        if (!column->source)
            continue;
        first = first ? first : column;
        part->size = part->rows = first->store.type.shape.dims[0];
        if (column->store.type.shape.dims[0] != part->rows)
            return sw_error(SW_INVALID,
                            "%s: %s%s has %" PRId64 " samples, expected %" PRId64
                            " as in %s%s; give files of one data set",
                            column->source->where, column->source->file, sw_other_shards(column->source),
                            column->store.type.shape.dims[0], part->rows, first->source->file,
                            sw_other_shards(first->source));
    }
    return SW_OK;
}

static sw_status open_corpus(sw_arena *arena, sw_data *data, const sw_job_source *corpus, split *part) {
    part->columns = SW_NEW(arena, sw_column, data->target + 1);
    SW_TRY(sw_columns_of_tokens(arena, corpus, data->job->data.length, data->model, part->columns,
                                data->learned ? NULL : &part->columns[data->target]));
    return count_rows(data, part);
}

static sw_status open_column(sw_arena *arena, sw_data *data, const sw_job_source *source, split *part,
                             int index) {
    const sw_preparation *like = part == &data->eval ? &data->train.columns[index].prepared
                                 : data->learned     ? sw_find_preparation(data->learned, source->name)
                                                     : NULL;
    return sw_column_open(arena, source, like, &part->columns[index]);
}

// Evaluation runs the graph that training does, so its samples take the training samples' shapes.
static sw_status open_files(sw_arena *arena, sw_data *data, bool for_eval) {
    const sw_job_data *given = &data->job->data;
    const sw_job_sources *sources = for_eval ? &given->eval.inputs : &given->inputs;
    split *part = for_eval ? &data->eval : &data->train;
    SW_TRY(check_names(arena, data->model, sources));
    part->columns = SW_NEW(arena, sw_column, data->target + 1);
    for (int i = 0; i < data->target; i++) {
        const sw_port *port = &data->model->inputs.items[i];
        const sw_job_source *source = sw_job_find_source(sources, port->name);
        if (!source)
            return sw_job_error(data->job, for_eval ? "data.eval.inputs" : "data.inputs",
                                "no file feeds the input '%s' of %s; add one under that name", port->name,
                                data->model->name);
        SW_TRY(open_column(arena, data, source, part, i));
        SW_TRY(sw_column_fit(&part->columns[i],
                             for_eval ? data->train.columns[i].sample : sw_sample_type(port->type)));
    }
    const sw_job_source *target = for_eval ? &given->eval.target : &given->target;
    if (target->file)
        SW_TRY(open_column(arena, data, target, part, data->target));
    return count_rows(data, part);
}

static sw_status check_synthetic(const sw_data *data, sw_type sample, const char *name) {
    bool is_fixed = sample.shape.rank >= 0;
    for (int axis = 0; axis < sample.shape.rank; axis++)
        is_fixed = is_fixed && sample.shape.dims[axis] != SW_FREE_EXTENT;
    if (!is_fixed)
        return sw_job_error(data->job, "data.synthetic",
                            "%s leaves the shape of a sample of '%s' to the data; give "
                            "data.inputs, or export it with only the batch axis dynamic",
                            data->model->name, name);
    sw_type all = with_batch(sample, data->train.rows);
    return sw_job_context(data->job, "data.samples", sw_shape_check(&all.shape));
}

static sw_status open_synthetic(sw_arena *arena, sw_data *data) {
    int64_t samples = data->job->data.samples;
    data->train = (split){SW_NEW(arena, sw_column, data->target + 1), samples, samples};
    for (int i = 0; i <= data->target; i++)
        data->train.columns[i].key = key_for(data, FOR_SYNTHESIS, i);
    for (int i = 0; i < data->target; i++) {
        const sw_port *port = &data->model->inputs.items[i];
        data->train.columns[i].sample = sw_sample_type(port->type);
        SW_TRY(check_synthetic(data, data->train.columns[i].sample, port->name));
    }
    return SW_OK;
}

static sw_status hold_out(sw_data *data) {
    int64_t rows = data->train.rows, held = llround(data->job->data.eval.fraction * (double)rows);
    if (held < 1 || held >= rows)
        return sw_job_error(data->job, "data.eval.fraction",
                            "%g of %" PRId64 " samples leaves none to %s on; change it, or give more data",
                            data->job->data.eval.fraction, rows, held < 1 ? "evaluate" : "train");
    data->holdout = (sw_holdout){rows, held, key_for(data, FOR_HOLDING_OUT, 0)};
    data->eval = (split){data->train.columns, rows, held};
    data->train.size = rows - held;
    return SW_OK;
}

static sw_status standardize(sw_arena *arena, const sw_data *data) {
    for (sw_column *column = data->train.columns; column <= data->train.columns + data->target; column++) {
        if (!column->source || !column->source->standardize || data->learned)
            continue;
        SW_TRY(sw_column_standardize(arena, column, &data->holdout));
        if (column < data->train.columns + data->target) // the target is fitted later
            SW_TRY(sw_column_fit(column, column->sample));
    }
    return SW_OK;
}

static sw_status check_length(const sw_data *data) {
    const sw_job *job = data->job;
    int64_t per_epoch = sw_data_steps_per_epoch(data), steps = 0;
    if (!per_epoch)
        return sw_job_error(
            job, "train.batch",
            "found %" PRId64 ", expected at most the %" PRId64
            " training samples, since data.drop_last drops a short batch; lower it, or turn that off",
            job->train.batch, data->train.size);
    if (__builtin_mul_overflow(per_epoch, job->train.epochs, &steps))
        return sw_job_error(job, "train.epochs", "that is more than 2^63 steps; lower it");
    return SW_OK;
}

sw_status sw_data_open_like(sw_arena *arena, const sw_job *job, const sw_model *model,
                            const sw_preparations *learned, sw_data **opened) {
    sw_data *data = SW_NEW(arena, sw_data, 1);
    *data = (sw_data){.job = job, .model = model, .target = model->inputs.count, .learned = learned};
    *opened = data;
    SW_TRY(check_ports(model));
    SW_TRY(job->data.synthetic     ? open_synthetic(arena, data)
           : job->data.tokens.file ? open_corpus(arena, data, &job->data.tokens, &data->train)
                                   : open_files(arena, data, false));
    if (job->data.eval.fraction > 0)
        SW_TRY(hold_out(data));
    SW_TRY(standardize(arena, data));
    if (job->data.eval.tokens.file)
        SW_TRY(open_corpus(arena, data, &job->data.eval.tokens, &data->eval));
    if (job->data.eval.inputs.count)
        SW_TRY(open_files(arena, data, true));
    return check_length(data);
}

sw_status sw_data_open(sw_arena *arena, const sw_job *job, const sw_model *model, sw_data **data) {
    return sw_data_open_like(arena, job, model, NULL, data);
}

sw_status sw_data_write_preparations(const sw_data *data, const char *path) {
    sw_arena *arena = sw_arena_create();
    sw_preparations all = {0};
    for (int i = 0; i <= data->target; i++)
        SW_PUSH(arena, &all, data->train.columns[i].prepared);
    sw_status status = sw_preparations_write(path, &all);
    sw_arena_destroy(arena);
    return status;
}

sw_type sw_data_input_type(const sw_data *data, int input, int64_t samples) {
    return with_batch(data->train.columns[input].sample, samples);
}

sw_type sw_data_target_type(const sw_data *data, int64_t samples) {
    return with_batch(data->train.columns[data->target].sample, samples);
}

static bool has_eval_files(const sw_data *data) {
    return data->eval.columns && data->eval.columns != data->train.columns;
}

static sw_status expect(const sw_data *data, sw_column *columns, const sw_data_needs *needs) {
    for (int i = 0; i < data->target && needs->input_bounds; i++)
        columns[i].bound = needs->input_bounds[i];
    for (int i = 0; i < data->target && needs->input_ignored; i++) {
        columns[i].ignore_index = needs->input_ignored[i];
        columns[i].is_label = columns[i].ignore_index != 0;
    }
    sw_column *target = &columns[data->target];
    if (!sw_shape_size(&needs->target.shape)) {
        *target = (sw_column){.sample = needs->target};
        return SW_OK;
    }
    target->sample = needs->target;
    target->bound = needs->classes;
    target->is_label = needs->classes > 0;
    target->is_probability = needs->is_probability;
    target->ignore_index = data->job->loss.ignore_index;
    return target->source ? sw_column_fit(target, needs->target)
                          : check_synthetic(data, needs->target, "the target");
}

sw_status sw_data_expect(sw_data *data, const sw_data_needs *needs) {
    if (needs->target.shape.rank >= SW_MAX_RANK || (needs->classes && needs->target.dtype != SW_I64))
        return sw_error(SW_FAILED, "a sample's target cannot be %s", sw_type_text(&needs->target).chars);
    SW_TRY(expect(data, data->train.columns, needs));
    return has_eval_files(data) ? expect(data, data->eval.columns, needs) : SW_OK;
}

static sw_status check_rows(const sw_data *data, const split *samples, int64_t first, int64_t end) {
    for (int i = 0; i <= data->target; i++)
        SW_TRY(sw_column_check(&samples->columns[i], first, end));
    return SW_OK;
}

static sw_status check_split(const sw_data *data, const split *samples, int part, int parts) {
    return check_rows(data, samples, sw_part_start(samples->rows, parts, part),
                      sw_part_start(samples->rows, parts, part + 1));
}

sw_status sw_data_check_samples(const sw_data *data, int64_t first, int64_t end) {
    return check_rows(data, &data->train, first, end);
}

sw_status sw_data_check(const sw_data *data, int part, int parts) {
    SW_TRY(check_split(data, &data->train, part, parts));
    return has_eval_files(data) ? check_split(data, &data->eval, part, parts) : SW_OK;
}

int64_t sw_data_train_samples(const sw_data *data) {
    return data->train.size;
}

int64_t sw_data_steps_per_epoch(const sw_data *data) {
    int64_t batch = data->job->train.batch;
    return data->job->data.drop_last ? data->train.size / batch : sw_ceil_div(data->train.size, batch);
}

int64_t sw_data_total_steps(const sw_data *data) {
    const sw_job *job = data->job;
    return job->train.steps ? job->train.steps : job->train.epochs * sw_data_steps_per_epoch(data);
}

int64_t sw_data_eval_samples(const sw_data *data) {
    return data->eval.size;
}

int64_t sw_data_eval_batches(const sw_data *data) {
    return sw_ceil_div(data->eval.size, data->job->train.batch);
}

sw_batch sw_data_train_batch(const sw_data *data, int64_t step) {
    int64_t per_epoch = sw_data_steps_per_epoch(data), batch = data->job->train.batch;
    int64_t start = step % per_epoch * batch;
    return (sw_batch){false, step / per_epoch, start, sw_min(batch, data->train.size - start)};
}

sw_batch sw_data_eval_batch(const sw_data *data, int64_t index) {
    int64_t batch = data->job->train.batch;
    return (sw_batch){true, 0, index * batch, sw_min(batch, data->eval.size - index * batch)};
}

// Lists the rows of a stretch of a batch, a block at a time.
enum { BLOCK = 256 };
typedef struct {
    const split *part;
    const sw_holdout *holdout;
    bool for_eval;
    bool is_shuffled;
    sw_order order;
    int64_t position, end; // in the epoch
    int64_t rows[BLOCK];
} row_walk;

static row_walk start_walk(const sw_data *data, const sw_batch *batch, int64_t first, int64_t count) {
    row_walk walk = {.part = batch->for_eval ? &data->eval : &data->train,
                     .holdout = &data->holdout,
                     .for_eval = batch->for_eval,
                     .is_shuffled = data->job->data.shuffle && !batch->for_eval,
                     .position = batch->start + first,
                     .end = batch->start + first + count};
    if (walk.is_shuffled)
        walk.order = sw_order_create(walk.part->size, key_for(data, FOR_ORDER, batch->epoch));
    return walk;
}

// Returns how many rows it listed: 0 at the end.
static int next_rows(row_walk *walk) {
    int count = (int)sw_min(BLOCK, walk->end - walk->position);
    if (walk->is_shuffled)
        sw_order_list(&walk->order, walk->position, count, walk->rows);
    for (int i = 0; !walk->is_shuffled && i < count; i++)
        walk->rows[i] = walk->position + i;
    for (int i = 0; walk->holdout->held && i < count; i++)
        walk->rows[i] = (walk->for_eval ? sw_held_row : sw_kept_row)(walk->holdout, walk->rows[i]);
    walk->position += count;
    return count;
}

void sw_data_fill(const sw_data *data, const sw_batch *batch, int64_t first, int64_t count,
                  void *const *inputs, void *target) {
    row_walk walk = start_walk(data, batch, first, count);
    bool is_one_run = !walk.is_shuffled && !data->holdout.held;
    for (int64_t done = 0, rows; done < count; done += rows) {
        rows = is_one_run ? count : next_rows(&walk);
        for (int i = 0; i <= data->target; i++) {
            const sw_column *column = &walk.part->columns[i];
            char *to = i == data->target ? target : inputs ? inputs[i] : NULL;
            int64_t each = sw_shape_size(&column->sample.shape);
            if (to && is_one_run)
                sw_column_read(column, walk.position * each, count * each, to);
            else if (to)
                sw_column_gather(column, walk.rows, (int)rows,
                                 to + (size_t)done * sw_type_bytes(&column->sample));
        }
    }
}

sw_status sw_data_failure(const sw_data *data) {
    for (int i = 0; i <= data->target; i++) {
        SW_TRY(sw_store_failure(&data->train.columns[i].store));
        if (has_eval_files(data))
            SW_TRY(sw_store_failure(&data->eval.columns[i].store));
    }
    return SW_OK;
}

int64_t sw_data_valid_targets(const sw_data *data, const sw_batch *batch) {
    row_walk walk = start_walk(data, batch, 0, batch->size);
    const sw_column *target = &walk.part->columns[data->target];
    int64_t valid = batch->size * sw_shape_size(&target->sample.shape);
    sw_dtype stored = target->store.type.dtype;
    bool is_unsigned = target->source && !sw_dtype_is_float(stored) && !sw_dtype_is_signed(stored);
    bool may_ignore = target->is_label && !(is_unsigned && target->ignore_index < 0);
    for (int rows; valid && may_ignore && (rows = next_rows(&walk));)
        valid -= sw_column_count_ignored(target, walk.rows, rows);
    return valid;
}
