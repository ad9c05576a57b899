#include "cli/table.h"

#include "base/numbers.h"
#include "base/printable.h"

#include <stdio.h>
#include <string.h>

void sw_table_add(sw_table *table, const char *format, ...) {
    char cell[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cell, sizeof cell, format, arguments);
    va_end(arguments);
    SW_PUSH(table->arena, &table->cells, sw_printable(table->arena, cell));
}

sw_table sw_table_with(sw_arena *arena, const char *const *headings, int columns) {
    sw_table table = {.arena = arena, .columns = columns};
    for (int i = 0; i < columns; i++)
        sw_table_add(&table, "%s", headings[i]);
    return table;
}

void sw_table_print(const sw_table *table) {
    int *widths = SW_NEW(table->arena, int, table->columns);
    for (int i = 0; i < table->cells.count; i++)
        widths[i % table->columns] =
            (int)sw_max(widths[i % table->columns], (int64_t)strlen(table->cells.items[i]));
    for (int i = 0; i < table->cells.count; i++) {
        if ((i + 1) % table->columns)
            printf("%-*s  ", widths[i % table->columns], table->cells.items[i]);
        else
            puts(table->cells.items[i]);
    }
}
