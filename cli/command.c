#include "cli/command.h"

#include "base/numbers.h"
#include "base/text.h"
#include "train/job.h"

#include <stdio.h>
#include <string.h>

static const sw_command *const commands[] = {&sw_train_command,   &sw_launch_command,  &sw_plan_command,
                                             &sw_compile_command, &sw_predict_command, &sw_run_command,
                                             &sw_topo_command,    &sw_scale_command};

const sw_command *sw_command_number(int number) {
    return number < SW_COUNT(commands) ? commands[number] : NULL;
}

static sw_status find_command(const char *name, const sw_command **command) {
    const char *names[SW_COUNT(commands)];
    for (int i = 0; i < SW_COUNT(commands); i++) {
        names[i] = commands[i]->name;
        if (!strcmp(name, names[i])) {
            *command = commands[i];
            return SW_OK;
        }
    }
    return sw_error(SW_INVALID, "unknown command '%s'; did you mean '%s'? 'swingle --help' lists them", name,
                    sw_nearest(name, names, SW_COUNT(names)));
}

static int count_flags(const sw_command *command) {
    int count = 0;
    while (command && count < SW_MAX_FLAGS && command->flags[count])
        count++;
    return count;
}

static int count_switches(const sw_command *command) {
    int count = 0;
    while (command && count < SW_MAX_FLAGS && command->switches[count])
        count++;
    return count;
}

static sw_status unknown_flag(const sw_command *command, const char *name) {
    const char *names[2 * SW_MAX_FLAGS + 2] = {"--help", "--version"};
    int count = 2;
    for (int i = 0; i < count_flags(command); i++)
        names[count++] = command->flags[i];
    for (int i = 0; i < count_switches(command); i++)
        names[count++] = command->switches[i];
    return sw_error(SW_INVALID,
                    "unknown flag '%s'; did you mean '%s'? A job's key is set with no dashes, as in "
                    "devices.threads=2",
                    name, sw_nearest(name, names, count));
}

// Reads "--switch", "--flag=VALUE" or "--flag VALUE" from the words at *cursor, and leaves it on the last
// that it used.
static sw_status parse_flag(sw_arena *arena, char *const **cursor, sw_arguments *arguments) {
    char *value = sw_arena_string(arena, **cursor);
    const char *name = strsep(&value, "=");
    for (int i = 0; i < count_switches(arguments->command); i++) {
        if (strcmp(name, arguments->command->switches[i]) != 0)
            continue;
        arguments->switches[i] = true;
        return value ? sw_error(SW_INVALID, "%s takes no value; remove '=%s'", name, value) : SW_OK;
    }
    for (int i = 0; i < count_flags(arguments->command); i++) {
        if (strcmp(name, arguments->command->flags[i]) != 0)
            continue;
        if (arguments->flags[i])
            return sw_error(SW_INVALID, "%s is given twice; keep one", name);
        if (!value && (*cursor)[1] && strncmp((*cursor)[1], "--", 2) != 0)
            value = *++*cursor;
        if (!value || !value[0])
            return sw_error(SW_INVALID, "%s has no value; usage: swingle %s %s", name,
                            arguments->command->name, arguments->command->usage);
        arguments->flags[i] = value;
        return SW_OK;
    }
    return unknown_flag(arguments->command, name);
}

static sw_status usage_error(const sw_command *command, const char *problem, const char *subject) {
    return sw_error(SW_INVALID, "%s %s; usage: swingle %s %s", problem, subject, command->name,
                    command->usage);
}

// A path may hold '=' too, as in runs/lr=0.1/job.yaml, but a key holds no '/'.
static bool looks_like_override(const char *word) {
    return word[strcspn(word, "=/")] == '=';
}

static sw_status parse_word(sw_arena *arena, const char *word, sw_arguments *arguments) {
    const sw_command *command = arguments->command;
    if (!command && !strcmp(word, "help"))
        arguments->help = true;
    else if (!command)
        return find_command(word, &arguments->command);
    else if (looks_like_override(word))
        SW_PUSH(arena, &arguments->overrides, word);
    else if (command->operand && !arguments->operand)
        arguments->operand = word;
    else
        return usage_error(command, "expected KEY=VALUE with no spaces, found",
                           sw_arena_format(arena, "'%s'", word));
    return SW_OK;
}

static sw_status check_complete(sw_arguments *arguments) {
    const sw_command *command = arguments->command;
    if (!command)
        return sw_error(SW_INVALID,
                        "expected a command, as in 'swingle train job.yaml'; 'swingle --help' lists them");
    if (command->operand && !arguments->operand)
        return usage_error(command, "missing", command->operand);
    for (int i = 0; i < count_flags(command); i++)
        if (!arguments->flags[i] && !command->flags_are_optional)
            return usage_error(command, "missing", command->flags[i]);
    return SW_OK;
}

sw_status sw_parse_arguments(sw_arena *arena, char *const *words, sw_arguments *arguments) {
    *arguments = (sw_arguments){0};
    for (char *const *cursor = words; *cursor; cursor++) {
        if (!strcmp(*cursor, "--help") || !strcmp(*cursor, "-h"))
            arguments->help = true;
        else if (!strcmp(*cursor, "--version"))
            arguments->version = true;
        else if (**cursor == '-')
            SW_TRY(parse_flag(arena, &cursor, arguments));
        else
            SW_TRY(parse_word(arena, *cursor, arguments));
    }
    return arguments->help || arguments->version ? SW_OK : check_complete(arguments);
}

static void print_overview(void) {
    puts(
        "Swingle trains an ONNX model on the ranks of an MPI job, with the result that one process gives.\n\n"
        "usage: [mpirun -n N --bind-to none] swingle COMMAND ... [KEY=VALUE...]\n\ncommands:");
    for (int i = 0; i < SW_COUNT(commands); i++)
        printf("  %-7s %s\n", commands[i]->name, commands[i]->summary);
    puts("\nflags:\n"
         "  -h, --help   this text; after a command, that command's\n"
         "  --version    the version\n\n"
         "KEY=VALUE sets a key of the job, such as optimizer.lr=3e-4. The value is YAML.\n"
         "Exit status: 0 done; 1 failed while running; 2 bad command, job, model or data;\n"
         "75 stopped on request, with a checkpoint.");
}

void sw_print_help(sw_arena *arena, const sw_command *command) {
    if (!command) {
        print_overview();
        return;
    }
    printf("usage: swingle %s %s\n\n%s.\n%s\n", command->name, command->usage, command->summary,
           command->details);
    if (command->takes_job_keys)
        printf("\nkeys:\n%s", sw_job_help(arena));
}
