// A corpus as a language model's samples. Sample i of a shard is its tokens [i * length, (i + 1) * length),
// and the target is the same stretch one token later. No sample spans two shards.
#include "formats/gzip.h"
#include "train/data_column.h"

#include <inttypes.h>
#include <string.h>

typedef enum { FEEDS_TOKENS, FEEDS_ONES, FEEDS_POSITIONS, FEEDS_NOTHING } feed;

// The names are those of Hugging Face's models, which shift `labels` themselves.
static feed feed_of(const sw_model *model, int input) {
    const sw_port *port = &model->inputs.items[input];
    if (model->inputs.count == 1 || !strcmp(port->name, "input_ids") || !strcmp(port->name, "labels"))
        return FEEDS_TOKENS;
    if (strstr(port->name, "mask") && !sw_dtype_is_float(port->type.dtype))
        return FEEDS_ONES;
    if (!strcmp(port->name, "position_ids"))
        return FEEDS_POSITIONS;
    return input == 0 ? FEEDS_TOKENS : FEEDS_NOTHING;
}

static sw_status check_port(const sw_job_source *corpus, const sw_model *model, int input, int64_t *length) {
    const sw_port *port = &model->inputs.items[input];
    const sw_shape *shape = &port->type.shape;
    int64_t fixed = shape->rank == 2 && shape->dims[1] != SW_FREE_EXTENT ? shape->dims[1] : 0;
    if (feed_of(model, input) == FEEDS_NOTHING)
        return sw_error(SW_INVALID,
                        "%s: a corpus cannot feed the input '%s' of %s, only the tokens, an integer mask, "
                        "position_ids and labels; export the model without it, or use data.inputs",
                        corpus->where, port->name, model->name);
    if (sw_dtype_is_float(port->type.dtype) || (shape->rank != 2 && shape->rank >= 0))
        return sw_error(SW_INVALID,
                        "%s: the input '%s' of %s is %s of %d axes, expected integers of the shape [batch, "
                        "length]; for other models use data.inputs",
                        corpus->where, port->name, model->name, sw_dtype_name(port->type.dtype), shape->rank);
    if (fixed && *length && fixed != *length)
        return sw_error(SW_INVALID,
                        "%s: data.length is %" PRId64 ", but the input '%s' of %s takes %" PRId64
                        " tokens; set that, or export the model with a dynamic length",
                        corpus->where, *length, port->name, model->name, fixed);
    *length = fixed ? fixed : *length;
    return SW_OK;
}

static sw_status add_shard(sw_arena *arena, const char *path, int64_t length, sw_column *tokens,
                           sw_column *target) {
    sw_data_file file;
    sw_array array;
    SW_TRY(sw_open_inflated(arena, path, &file));
    SW_TRY(sw_tokens_open(arena, &file, tokens->source->tensor, tokens->source->type, &array));
    int64_t count = array.type.shape.dims[0];
    array.type.shape = SW_SHAPE(count ? (count - (target != NULL)) / length : 0, length);
    SW_TRY(sw_context(sw_store_add(arena, &tokens->store, &array), "%s", path));
    array.start += count ? sw_dtype_size(array.type.dtype) : 0;
    return target ? sw_store_add(arena, &target->store, &array) : SW_OK;
}

sw_status sw_columns_of_tokens(sw_arena *arena, const sw_job_source *corpus, int64_t length,
                               const sw_model *model, sw_column *inputs, sw_column *target) {
    sw_column tokens = {.source = corpus};
    for (int i = 0; i < model->inputs.count; i++)
        SW_TRY(check_port(corpus, model, i, &length));
    if (!length)
        return sw_error(SW_INVALID, "%s: %s takes any length; set data.length to the tokens in a sample",
                        corpus->where, model->name);
    if (target)
        *target = tokens;
    for (int i = 0; i < corpus->files.count; i++)
        SW_TRY(sw_context(add_shard(arena, corpus->files.items[i], length, &tokens, target), "%s",
                          corpus->where));
    if (!tokens.store.bytes)
        return sw_column_error(&tokens,
                               "found fewer than the %" PRId64
                               " tokens that one sample takes; give more text, or lower data.length",
                               length + (target != NULL));
    for (int i = 0; i < model->inputs.count; i++) {
        feed fed = feed_of(model, i);
        sw_column made = {.made = fed == FEEDS_ONES ? SW_MADE_OF_ONES : SW_MADE_OF_POSITIONS};
        inputs[i] = fed == FEEDS_TOKENS ? tokens : made;
        inputs[i].sample = (sw_type){model->inputs.items[i].type.dtype, SW_SHAPE(length)};
    }
    return SW_OK;
}
