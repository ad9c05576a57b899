// Runs programs on one device. Loading compiles and allocates; running does neither. On a device that can, a
// program's second run records each stretch between two messages or custom ops, and later runs replay those.
#pragma once

#include "scheduler/courier.h"
#include "scheduler/mail.h"
#include "scheduler/program.h"

typedef struct sw_executor sw_executor;
typedef struct sw_loaded_program sw_loaded_program;

// All work goes to `stream`. It and the device outlive the executor.
sw_executor *sw_executor_create(sw_device *device, sw_stream *stream) __attribute__((returns_nonnull));
// Unloads its programs too.
void sw_executor_destroy(sw_executor *executor);

// Prepares the kernels and uploads the constants. The executor's programs share one arena, as large as the
// largest needs, so nothing in it lasts from one run to the next. `program` outlives *loaded.
SW_NODISCARD sw_status sw_executor_load(sw_executor *executor, const sw_program *program,
                                        sw_loaded_program **loaded);
void sw_executor_unload(sw_loaded_program *loaded);

// Prepares the program's kernels and discards them, which leaves them in the device's repository.
SW_NODISCARD sw_status sw_stock_kernels(sw_device *device, const sw_program *program);

// Of device memory: the arena, and the loaded programs' constants.
size_t sw_executor_bytes(const sw_executor *executor);

typedef enum { SW_WHOLE_RUN, SW_FIRST_HALF, SW_SECOND_HALF } sw_run_part;

// What a run needs from its caller.
typedef struct {
    const sw_place *regions; // by region number; those below SW_FIRST_CALLER_REGION are not read
    int region_count;
    sw_courier *courier; // NULL is a group of one
    bool reduces;        // otherwise SW_DO_REDUCE does nothing
    sw_run_part part;    // of the program, around its pause
    sw_mail *mail;       // NULL, or messages to advance between launches
    sw_journal *journal; // NULL, or where to note the actions, if it lists them
    bool rehearses;      // on made-up values, which a custom op may refuse
} sw_run_context;

// Collective if the program has messages. It waits neither for the stream nor for the buckets. After a
// failure other ranks may be waiting for this one: see sw_comm_abort.
SW_NODISCARD sw_status sw_executor_run(sw_loaded_program *loaded, const sw_run_context *context);

typedef struct {
    const sw_program *program;
    int runs;
    const double *seconds; // for each of the program's actions, summed over the runs
} sw_profile;

// Until it is stopped, each run times its actions and waits for the stream. A second call clears the times.
SW_NODISCARD sw_status sw_executor_start_profile(sw_loaded_program *loaded);
void sw_executor_stop_profile(sw_loaded_program *loaded);
// No runs and no seconds unless a profile was started.
sw_profile sw_executor_profile(const sw_loaded_program *loaded);
