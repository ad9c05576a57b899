#include "formats/array.h"

#include "formats/gzip.h"
#include "formats/raw_array.h"
#include "formats/safetensors.h"

static sw_status pick_tensor(sw_arena *arena, const sw_named_tensors *tensors, const char *name,
                             sw_tensor *array) {
    const sw_tensor *found = name                  ? sw_find_tensor(tensors, name)
                             : tensors->count == 1 ? &tensors->items[0].tensor
                                                   : NULL;
    if (found) {
        *array = *found;
        return SW_OK;
    }
    const char *names = sw_tensor_names(arena, tensors);
    if (name)
        return sw_error(SW_INVALID, "there is no tensor '%s'; the file has %s", name, names);
    return sw_error(SW_INVALID,
                    "the file has %d tensors (%s), expected one; choose with {file: ..., tensor: NAME}",
                    tensors->count, names);
}

sw_status sw_refuse_wrappers(sw_bytes file) {
    if (sw_starts_with(file, "PK\3\4"))
        return sw_error(SW_INVALID,
                        "found a zip archive, such as numpy.savez, torch.save and Excel write; unzip an npz "
                        "into its npy files, or write the data with numpy.save or as CSV");
    if (sw_starts_with(file, "version https://git-lfs"))
        return sw_error(SW_INVALID, "found a Git LFS pointer, expected the data; run git lfs pull");
    return SW_OK;
}

static sw_status unknown_format(sw_bytes file) {
    if (file.size <= 8)
        return sw_error(
            SW_INVALID,
            "the file has %zu bytes, expected a header and data: it is cut off; copy or save it again",
            file.size);
    SW_TRY(sw_refuse_wrappers(file));
    return sw_error(SW_INVALID, "found an unknown format, expected npy, safetensors or IDX; write the array "
                                "with numpy.save, or if it is CSV, give {file: ..., columns: [NAME, ...]}");
}

static sw_status open_raw(sw_arena *arena, const sw_data_file *file, const char *name, sw_array *array) {
    sw_raw_header header;
    if (!sw_is_array(file->bytes))
        return unknown_format(file->bytes);
    if (name)
        return sw_error(SW_INVALID,
                        "tensor '%s' is asked for, but the file holds one unnamed array; remove the name",
                        name);
    SW_TRY(sw_is_npy(file->bytes) ? sw_npy_header(arena, file->bytes, &header)
                                  : sw_idx_header(file->bytes, &header));
    return sw_raw_array(arena, file, header, array);
}

bool sw_is_array(sw_bytes file) {
    return sw_is_safetensors(file) || sw_is_npy(file) || sw_is_idx(file);
}

sw_status sw_array_open(sw_arena *arena, const sw_data_file *file, const char *name, sw_array *array) {
    if (!sw_is_safetensors(file->bytes))
        return sw_context(open_raw(arena, file, name, array), "%s", file->path);
    sw_named_tensors tensors;
    sw_tensor picked = {0};
    SW_TRY(sw_safetensors_parse(arena, file->path, file->bytes, &tensors));
    SW_TRY(sw_context(pick_tensor(arena, &tensors, name, &picked), "%s", file->path));
    *array = (sw_array){picked.type, *file, (size_t)((const unsigned char *)picked.data - file->bytes.data)};
    return SW_OK;
}

sw_status sw_array_read(sw_arena *arena, const char *path, const char *name, sw_tensor *array) {
    sw_data_file file;
    sw_array stored = {0};
    SW_TRY(sw_open_inflated(arena, path, &file));
    SW_TRY(sw_array_open(arena, &file, name, &stored));
    *array = (sw_tensor){stored.type, (void *)(stored.file.bytes.data + stored.start)};
    return SW_OK;
}
