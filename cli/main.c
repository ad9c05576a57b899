#include "cli/command.h"
#include "cli/process.h"
#include "cli/signals.h"

#include <signal.h>
#include <stdio.h>

// Collective.
static sw_status run(sw_arena *arena, const sw_group *world, const sw_arguments *arguments) {
    if (!arguments->help && !arguments->version)
        return arguments->command->run(arena, world, arguments);
    if (sw_group_rank(world) != 0)
        return SW_OK;
    if (arguments->help)
        sw_print_help(arena, arguments->command);
    else
        puts("swingle " SW_VERSION);
    return SW_OK;
}

int main(int argc, char **argv) {
    (void)signal(SIGPIPE, SIG_IGN); // a run outlives whatever reads its progress
    (void)signal(SIGXFSZ, SIG_IGN); // a file past its limit becomes a failure with a message
    sw_arena *arena = sw_arena_create();
    sw_group *world = NULL;
    sw_arguments arguments;
    sw_status parsed = sw_parse_arguments(arena, argv + (argc > 0), &arguments);
    // Before MPI, which may take long to start.
    if (arguments.command == &sw_train_command || arguments.command == &sw_launch_command)
        sw_catch_stop_signals();
    sw_status status = sw_comm_start(&world);
    status = status ? sw_first_failure(status, parsed) : sw_agree(world, parsed);
    if (!status)
        status = run(arena, world, &arguments);
    if (status && sw_status_message(status)[0] && (!world || sw_group_rank(world) == 0))
        sw_print_message("", sw_status_message(status));
    int code = status ? (int)sw_status_code(status) : 0;
    (void)fflush(stdout);
    sw_status_free(status);
    sw_arena_destroy(arena);
    if (world)
        sw_comm_stop(world);
    return code;
}
