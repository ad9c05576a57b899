// A number as people write it is rewritten as strtod takes it.
#include "base/numbers.h"
#include "formats/csv_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_NUMBER_BYTES = 400 };

typedef struct {
    const char *from;
    char *to;
} rewriting;

static bool skip(rewriting *r, const char *text) {
    if (*r->from != *text || strncmp(r->from, text, strlen(text)) != 0)
        return false;
    r->from += strlen(text);
    return true;
}

static int copy_digits(rewriting *r) {
    int count = 0;
    for (; *r->from >= '0' && *r->from <= '9'; count++)
        *r->to++ = *r->from++;
    return count;
}

static void copy_sign(rewriting *r) {
    if (skip(r, "-") || skip(r, "\u2212"))
        *r->to++ = '-';
    else
        (void)skip(r, "+");
}

// What sets thousands apart here, or NULL.
static const char *skip_separator(rewriting *r, sw_decimal_mark mark) {
    const char *const separators[] = {
        mark == SW_DECIMAL_COMMA ? "." : ",", " ", "\u00A0", "\u202F", "'", "\u2019"};
    for (int i = 0; i < SW_COUNT(separators); i++)
        if (skip(r, separators[i]))
            return separators[i];
    return NULL;
}

// After the first separator. The last group has three digits, and in India the others have two.
static bool copy_groups(rewriting *r, const char *separator) {
    for (;;) {
        int digits = copy_digits(r);
        if (!skip(r, separator))
            return digits == 3;
        if (digits != 3 && digits != 2)
            return false;
    }
}

// Fortran writes a D.
static bool copy_exponent(rewriting *r) {
    if (!*r->from || !strchr("eEdD", *r->from))
        return true;
    r->from++;
    *r->to++ = 'e';
    copy_sign(r);
    return copy_digits(r) > 0;
}

static bool rewrite(rewriting *r, sw_decimal_mark mark) {
    copy_sign(r);
    bool starts_with_0 = *r->from == '0';
    int digits = copy_digits(r);
    const char *separator = digits && digits <= 3 && !starts_with_0 ? skip_separator(r, mark) : NULL;
    if (separator && !copy_groups(r, separator))
        return false;
    if (skip(r, mark == SW_DECIMAL_COMMA ? "," : ".")) {
        *r->to++ = '.';
        digits += copy_digits(r);
    }
    return digits && (separator || copy_exponent(r)) && !*r->from;
}

bool sw_csv_number(const char *text, sw_decimal_mark mark, double *value) {
    char plain[MAX_NUMBER_BYTES + 1];
    rewriting r = {text, plain};
    if (strlen(text) > MAX_NUMBER_BYTES || !rewrite(&r, mark)) {
        *value = !strcasecmp(text, "true");
        return *value || !strcasecmp(text, "false");
    }
    *r.to = '\0';
    *value = strtod(plain, NULL);
    return isfinite(*value);
}

bool sw_csv_is_number(const char *text) {
    double value = 0;
    return sw_csv_number(text, SW_DECIMAL_POINT, &value) || sw_csv_number(text, SW_DECIMAL_COMMA, &value);
}
