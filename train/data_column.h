// One input or the target of a data set, for the train/data*.c files alone: where its samples come from,
// and the form in which the model takes them.
#pragma once

#include "train/data_order.h"
#include "train/data_store.h"
#include "train/job.h"
#include "train/preparation.h"

// The values of a column that has no source.
typedef enum { SW_MADE_AT_RANDOM, SW_MADE_OF_ONES, SW_MADE_OF_POSITIONS } sw_made_values;

typedef struct {
    const sw_job_source *source; // NULL when the values are made up
    sw_store store;              // the source's
    sw_preparation prepared;
    sw_made_values made;
    uint64_t key;   // of random values
    sw_type sample; // as the model takes it
    int64_t bound;  // of integers, which lie in [0, bound); 0 for none
    bool is_label;  // and so may also be ignore_index
    int64_t ignore_index;
    bool is_probability; // floats in [0, 1]
} sw_column;

// SW_INVALID, with the source's key and its file before the message.
SW_NODISCARD sw_status sw_column_error(const sw_column *column, const char *format, ...) SW_PRINTF(2, 3);

// For messages: what follows the name of a source's first file.
const char *sw_other_shards(const sw_job_source *source);

// Opens the source's files, which must hold at least one sample. They are prepared `like` the training data,
// or if that is NULL, they are the training data.
SW_NODISCARD sw_status sw_column_open(sw_arena *arena, const sw_job_source *source,
                                      const sw_preparation *like, sw_column *column);

// From now on the values are standardized, by the statistics of the rows that are not held out.
SW_NODISCARD sw_status sw_column_standardize(sw_arena *arena, sw_column *column, const sw_holdout *holdout);

// Cuts a corpus into samples, and fills in a column for each of the model's inputs. `target`, unless it is
// NULL, gets each token's successor. A length of 0 is the model's own.
SW_NODISCARD sw_status sw_columns_of_tokens(sw_arena *arena, const sw_job_source *corpus, int64_t length,
                                            const sw_model *model, sw_column *inputs, sw_column *target);

// A port's type without its first axis.
sw_type sw_sample_type(sw_type type);

// Sets the sample's type to `wanted`, with the data deciding free extents, if the data can be read as that.
SW_NODISCARD sw_status sw_column_fit(sw_column *column, sw_type wanted);

// Checks that the model can take each value of samples [first, end).
SW_NODISCARD sw_status sw_column_check(const sw_column *column, int64_t first, int64_t end);

bool sw_column_is_scaled(const sw_column *column); // or standardized

// Writes `count` elements from element `first` on, counting through all samples.
void sw_column_read(const sw_column *column, int64_t first, int64_t count, void *to);

// Writes the listed samples end to end.
void sw_column_gather(const sw_column *column, const int64_t *samples, int count, void *to);

// How many labels of the listed samples are ignore_index.
int64_t sw_column_count_ignored(const sw_column *column, const int64_t *samples, int count);
