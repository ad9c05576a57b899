// From the user's choices to the points.
#include "train/scaling/study.h"

#include "base/numbers.h"
#include "base/text.h"
#include "devices/cuda/gpus.h"
#include "devices/topology.h"
#include "formats/file.h"
#include "train/cluster.h"
#include "train/cluster_file.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { USUAL_STEPS = 30, MOST_ITEMS = 256 };

// "1,2,4" or "[1, 2, 4]". NULL unless it is a list of a likely length.
static const sw_tree *list_in(sw_arena *arena, const char *text) {
    sw_tree *list = NULL;
    sw_status status = sw_yaml_parse_value(arena, "", sw_arena_format(arena, "[%s]", text), &list);
    bool is_list = !status && list->kind == SW_TREE_LIST;
    sw_status_free(status);
    if (is_list && list->children.count == 1 && list->children.items[0]->kind == SW_TREE_LIST)
        list = list->children.items[0];
    return is_list && list->children.count > 0 && list->children.count <= MOST_ITEMS ? list : NULL;
}

static int ascending(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

sw_status sw_read_rank_counts(sw_study *study, const char *text) {
    const sw_tree *list = list_in(study->arena, text);
    sw_ints *ranks = &study->ranks;
    int64_t count = 0;
    while (list && ranks->count < list->children.count &&
           sw_tree_as_integer(list->children.items[ranks->count], &count) && count >= 1 &&
           count <= SW_MOST_FILE_RANKS)
        SW_PUSH(study->arena, ranks, (int)count);
    if (!list || !ranks->items || ranks->count < list->children.count)
        return sw_error(SW_INVALID,
                        "--ranks: found '%s', expected up to %d counts from 1 to %d, such as 1,2,4", text,
                        MOST_ITEMS, SW_MOST_FILE_RANKS);
    qsort(ranks->items, (size_t)ranks->count, sizeof(int), ascending);
    for (int i = 1; i < ranks->count; i++)
        if (ranks->items[i] == ranks->items[i - 1])
            return sw_error(SW_INVALID, "--ranks has %d twice; to run a count again, use --repeats",
                            ranks->items[i]);
    return SW_OK;
}

// As an override takes it. A scalar keeps the user's spelling wherever that reads the same alone.
static sw_status spell(sw_arena *arena, const sw_tree *value, const char **text) {
    sw_tree *alone = NULL;
    if (sw_tree_is_scalar(value))
        sw_status_free(sw_yaml_parse_value(arena, "", value->text, &alone));
    *text = value->text;
    if (alone && alone->kind == value->kind && !strcmp(alone->text, value->text))
        return SW_OK;
    SW_TRY(sw_json_format(arena, value, SW_JSON_ONE_LINE, text));
    *text = sw_arena_format(arena, "%.*s", (int)strlen(*text) - 1, *text);
    return SW_OK;
}

sw_status sw_read_sweep(sw_study *study, const char *text) {
    char *values = sw_arena_string(study->arena, text);
    study->key = strsep(&values, "=");
    const sw_tree *list = values && study->key[0] ? list_in(study->arena, values) : NULL;
    if (!list)
        return sw_error(
            SW_INVALID,
            "--sweep: found '%s', expected a key and up to %d values, such as fusion.opt_level=0,1,2", text,
            MOST_ITEMS);
    if (!strcmp(study->key, "output") || !strcmp(study->key, "output.dir"))
        return sw_error(SW_INVALID, "--sweep: a study has one output.dir; sweep another key");
    for (int i = 0; i < list->children.count; i++) {
        const char *value = NULL;
        SW_TRY(spell(study->arena, list->children.items[i], &value));
        for (int earlier = 0; earlier < i; earlier++)
            if (!strcmp(study->values.items[earlier], value))
                return sw_error(SW_INVALID, "--sweep has %s twice; to run a value again, use --repeats",
                                value);
        SW_PUSH(study->arena, &study->values, value);
    }
    return SW_OK;
}

static int most_ranks(const sw_study *study) {
    return study->ranks.items[study->ranks.count - 1];
}

static sw_status survey_cluster(sw_study *study) {
    sw_cluster cluster;
    const char *notice = NULL;
    SW_TRY(sw_read_cluster(study->arena, study->cluster, &study->job, &cluster, &notice));
    if (notice)
        SW_PUSH(study->arena, &study->notices, notice);
    if (most_ranks(study) > cluster.rank_count)
        return sw_error(SW_INVALID, "--ranks has %d, but %s describes only %d; raise a count of nodes there",
                        most_ranks(study), study->cluster, cluster.rank_count);
    double *capacities = SW_NEW(study->arena, double, cluster.rank_count);
    for (int rank = 0; rank < cluster.rank_count; rank++) {
        const sw_processor *device = &cluster.ranks[rank].device;
        bool is_narrow = study->job.train.precision == SW_PRECISION_BF16 && device->target.has_bf16;
        capacities[rank] = is_narrow ? device->rates.narrow_product_flops : device->rates.product_flops;
    }
    study->capacities = capacities;
    return SW_OK;
}

static sw_status survey_node(sw_study *study, int nodes) {
    sw_topology *topology = SW_NEW(study->arena, sw_topology, 1);
    sw_cuda_gpus *gpus = SW_NEW(study->arena, sw_cuda_gpus, 1);
    SW_TRY(sw_topology_discover(topology));
    if (study->job.devices.use & SW_USE_CUDA)
        sw_find_cuda_gpus(gpus);
    double quota = topology->limits.cpus.amount;
    study->cores = quota > 0 ? (int)fmin(topology->core_count, fmax(1, floor(quota))) : topology->core_count;
    study->gpus = gpus->count;
    study->ranks_per_node = (int)sw_max(gpus->count, sw_ceil_div(most_ranks(study), nodes));
    return SW_OK;
}

static bool is_overridden(const sw_words *overrides, const char *start) {
    for (int i = 0; i < overrides->count; i++)
        if (!strncmp(overrides->items[i], start, strlen(start)))
            return true;
    return false;
}

static sw_status load_job(const sw_study *study, sw_study_point *point) {
    return sw_job_load(study->arena, study->job.file, point->overrides.items, point->overrides.count,
                       &point->job);
}

// A short run of full batches and nothing else, in which a rank has the same threads at every count.
static void suit_to_measuring(const sw_study *study, sw_study_point *point) {
    sw_arena *arena = study->arena;
    sw_words *overrides = &point->overrides;
    int64_t threads = point->job.devices.threads ? point->job.devices.threads
                                                 : sw_max(1, study->cores / study->ranks_per_node);
    int64_t neighbours = sw_min(point->ranks, study->ranks_per_node);
    point->is_oversubscribed = study->gpus ? neighbours > study->gpus : neighbours * threads > study->cores;
    bool has_length = is_overridden(overrides, "train.steps=") || is_overridden(overrides, "train.epochs=") ||
                      is_overridden(overrides, "train=");
    if (!has_length && !(point->job.train.steps && point->job.train.steps <= USUAL_STEPS))
        SW_PUSH(arena, overrides, sw_arena_format(arena, "train.steps=%d", USUAL_STEPS));
    SW_PUSH(arena, overrides, sw_arena_format(arena, "devices.threads=%" PRId64, threads));
    SW_PUSH(arena, overrides, "output.final_checkpoint=false");
}

static sw_status add_stamp(sw_text *identity, const char *path) {
    struct stat about;
    if (stat(path, &about))
        return sw_error(SW_INVALID, "%s: cannot read the file: %s; check the path", path, strerror(errno));
    sw_text_add(identity, "%jd %jd.%ld\n", (intmax_t)about.st_size, (intmax_t)about.st_mtim.tv_sec,
                about.st_mtim.tv_nsec);
    return SW_OK;
}

// Runs of another job, model, cluster or program are never taken for this point's.
static sw_status name_folder(const sw_study *study, sw_study_point *point) {
    sw_job placeless = point->job;
    placeless.output.dir = "/";
    const char *yaml = NULL;
    SW_TRY(sw_job_format(study->arena, &placeless, &yaml));
    sw_text identity = sw_text_in(study->arena);
    sw_text_add(&identity, "%s%d %d %d\n", yaml, study->cores, study->gpus,
                (int)sw_min(point->ranks, study->ranks_per_node));
    const char *files[] = {"/proc/self/exe", point->job.model.file, study->cluster};
    for (int i = 0; i < SW_COUNT(files); i++)
        SW_TRY(files[i] ? add_stamp(&identity, files[i]) : SW_OK);
    point->folder = sw_arena_format(study->arena, "%s/points/%d-ranks-%08" PRIx32, study->job.output.dir,
                                    point->ranks, (uint32_t)XXH3_64bits(identity.chars, identity.length));
    return SW_OK;
}

static sw_status add_point(sw_study *study, int value, int ranks) {
    sw_arena *arena = study->arena;
    sw_study_point point = {.value = value, .ranks = ranks};
    for (int i = 0; i < study->overrides.count; i++)
        SW_PUSH(arena, &point.overrides, study->overrides.items[i]);
    if (study->key)
        SW_PUSH(arena, &point.overrides,
                sw_arena_format(arena, "%s=%s", study->key, study->values.items[value]));
    SW_TRY(load_job(study, &point));
    if (!study->cluster)
        suit_to_measuring(study, &point);
    if (study->weak)
        SW_PUSH(arena, &point.overrides,
                sw_arena_format(arena, "train.batch=%" PRId64,
                                sw_ceil_div(point.job.train.batch * ranks, study->ranks.items[0])));
    SW_PUSH(arena, &point.overrides, "data.eval=null");
    if (point.job.data.synthetic) // so that there are enough for any batch
        SW_PUSH(arena, &point.overrides, "data.samples=null");
    if (!is_overridden(&point.overrides, "data.drop_last="))
        SW_PUSH(arena, &point.overrides, "data.drop_last=true");
    SW_TRY(load_job(study, &point));
    SW_TRY(name_folder(study, &point));
    SW_PUSH(arena, &study->points, point);
    return SW_OK;
}

static void close_descriptor(void *descriptor) {
    (void)close(*(int *)descriptor);
}

static sw_status take_folder(const sw_study *study) {
    const char *folder = sw_path_join(study->arena, study->job.output.dir, "points");
    int *descriptor = SW_NEW(study->arena, int, 1);
    SW_TRY(sw_make_directories(folder));
    SW_TRY(sw_open_to_read(folder, descriptor));
    sw_arena_defer(study->arena, close_descriptor, descriptor);
    if (flock(*descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return sw_error(SW_INVALID, "another study is running in %s; wait for it, or choose another folder",
                        study->job.output.dir);
    return SW_OK;
}

sw_status sw_begin_study(sw_study *study, int nodes) {
    if (!study->key)
        SW_PUSH(study->arena, &study->values, "");
    SW_TRY(study->cluster ? survey_cluster(study) : survey_node(study, nodes));
    for (int value = 0; value < study->values.count; value++)
        for (int i = 0; i < study->ranks.count; i++)
            SW_TRY(add_point(study, value, study->ranks.items[i]));
    return sw_job_context(&study->job, "output.dir", take_folder(study));
}
