// Writes the manual page or a completion script: a template, with the program's own tables of commands and of
// job keys in place of the line that holds @TABLES@.
//
//     describe man|shell TEMPLATE OUTPUT
#include "base/text.h"
#include "cli/command.h"
#include "formats/file.h"
#include "train/job_listing.h"

#include <stdio.h>
#include <string.h>

// A line that starts with a space stands apart and keeps its spacing, as a flag's explanation does.
static void add_roff(sw_text *out, const char *text) {
    for (const char *c = text; *c; c++) {
        if ((c == text || c[-1] == '\n') && *c != ' ')
            sw_text_add(out, "\\&");
        if (*c == '\\' || *c == '-' || *c == '\'')
            sw_text_add(out, "%s", *c == '\\' ? "\\e" : *c == '-' ? "\\-" : "\\(aq");
        else
            sw_text_add_bytes(out, c, 1);
    }
    sw_text_add(out, "\n");
}

static const char *join(sw_arena *arena, const char *const *words, int most, const char *between) {
    sw_text text = sw_text_in(arena);
    for (int i = 0; words && i < most && words[i]; i++)
        sw_text_add(&text, "%s%s", i ? between : "", words[i]);
    return text.chars;
}

static void add_manual(sw_text *out) {
    sw_arena *arena = out->arena;
    sw_text_add(out, ".SH COMMANDS\n");
    for (int i = 0; sw_command_number(i); i++) {
        const sw_command *command = sw_command_number(i);
        sw_text_add(out, ".TP\n\\fBswingle %s\\fR ", command->name);
        add_roff(out, command->usage);
        add_roff(out, sw_arena_format(arena, "%s.\n%s", command->summary, command->details));
    }
    sw_text_add(out, ".SH JOB KEYS\n");
    sw_listed_keys keys = sw_list_job_keys(arena);
    for (const sw_listed_key *key = keys.items; key < keys.items + keys.count; key++) {
        sw_text_add(out, ".TP\n.B %s\n", key->path);
        add_roff(out,
                 sw_arena_format(arena, "%s%s%s%s%s", key->help, key->words ? ": " : "",
                                 join(arena, key->words, INT32_MAX, " | "),
                                 key->fallback ? "; by default " : "", key->fallback ? key->fallback : ""));
    }
}

static void add_entry(sw_text *out, const char *table, const char *name, const char *value) {
    sw_text_add(out, "    %s[%s]='", table, name);
    for (const char *c = value; *c; c++)
        sw_text_add_bytes(out, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
    sw_text_add(out, "'\n");
}

// Entries of associative arrays, which both shells read alike.
static void add_shell_tables(sw_text *out) {
    sw_arena *arena = out->arena;
    for (int i = 0; sw_command_number(i); i++) {
        const sw_command *command = sw_command_number(i);
        add_entry(out, "summaries", command->name, command->summary);
        add_entry(out, "flags", command->name, join(arena, command->flags, SW_MAX_FLAGS, " "));
        add_entry(out, "switches", command->name, join(arena, command->switches, SW_MAX_FLAGS, " "));
        add_entry(out, "operands", command->name, command->operand ? command->operand : "");
        add_entry(out, "takes_keys", command->name, command->takes_job_keys ? "yes" : "");
    }
    sw_listed_keys keys = sw_list_job_keys(arena);
    for (const sw_listed_key *key = keys.items; key < keys.items + keys.count; key++) {
        add_entry(out, "helps", key->path, key->help);
        if (key->words)
            add_entry(out, "choices", key->path, join(arena, key->words, INT32_MAX, " "));
    }
}

static sw_status describe(sw_arena *arena, bool as_manual, const char *template, const char *output) {
    sw_bytes bytes;
    SW_TRY(sw_map_file(arena, template, &bytes));
    sw_text out = sw_text_in(arena);
    char *rest = sw_arena_format(arena, "%.*s", (int)bytes.size, (const char *)bytes.data);
    for (const char *line; (line = strsep(&rest, "\n")) && rest;)
        if (strstr(line, "@TABLES@"))
            (as_manual ? add_manual : add_shell_tables)(&out);
        else
            sw_text_add(&out, "%s\n", line);
    return sw_write_text(output, out.chars);
}

int main(int argc, char **argv) {
    sw_arena *arena = sw_arena_create();
    sw_status status = argc == 4 ? describe(arena, !strcmp(argv[1], "man"), argv[2], argv[3])
                                 : sw_error(SW_INVALID, "usage: describe man|shell TEMPLATE OUTPUT");
    int code = status ? (int)sw_status_code(status) : 0;
    if (status)
        (void)fprintf(stderr, "describe: %s\n", sw_status_message(status));
    sw_status_free(status);
    sw_arena_destroy(arena);
    return code;
}
