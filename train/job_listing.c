#include "train/job_listing.h"

#include "train/job_keys.h"

sw_listed_keys sw_list_job_keys(sw_arena *arena) {
    static const char *const truths[] = {"true", "false", NULL};
    sw_listed_keys keys = {0};
    for (int i = 0; sw_job_key_number(i); i++) {
        const sw_job_key *key = sw_job_key_number(i);
        const char *const *words = key->kind == &sw_job_choice ? key->words
                                   : key->kind == &sw_job_flag ? truths
                                                               : NULL;
        if (key->help)
            SW_PUSH(arena, &keys, (sw_listed_key){key->path, key->help, key->fallback, words});
    }
    return keys;
}
