// The commands, and the command line that calls one.
#pragma once

#include "base/arena.h"
#include "comm/group.h"

enum { SW_MAX_FLAGS = 4 };

typedef struct sw_command sw_command;

typedef struct {
    const sw_command *command; // NULL only with `help` or `version`
    bool help, version;
    const char *operand;
    const char *flags[SW_MAX_FLAGS]; // their values, in the command's order
    bool switches[SW_MAX_FLAGS];
    SW_VEC(const char *) overrides;
} sw_arguments;

struct sw_command {
    const char *name;
    const char *operand;             // "JOB"; NULL if it takes none
    const char *flags[SW_MAX_FLAGS]; // each takes a value
    bool flags_are_optional;
    const char *switches[SW_MAX_FLAGS]; // each is optional and takes none
    const char *usage;                  // what follows the name
    const char *summary;                // one line
    const char *details;
    bool takes_job_keys; // its help lists them
    // Collective. Every rank returns the same status, and only rank 0 prints.
    sw_status (*run)(sw_arena *arena, const sw_group *world, const sw_arguments *arguments);
};

extern const sw_command sw_train_command, sw_launch_command, sw_plan_command, sw_compile_command,
    sw_predict_command, sw_run_command, sw_topo_command, sw_scale_command;

// In the order of the help. NULL past the last.
const sw_command *sw_command_number(int number);

// `words` follow the program's name and end in NULL.
SW_NODISCARD sw_status sw_parse_arguments(sw_arena *arena, char *const *words, sw_arguments *arguments);

// For one command, or for the program if it is NULL.
void sw_print_help(sw_arena *arena, const sw_command *command);
