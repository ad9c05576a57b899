// A checkpoint's values in place of a model's own. docs/learning.md says how names are matched.
#pragma once

#include "graph/model.h"

// From now on the model loads each weight that the file has from there, in any float type. `path` is a
// safetensors file, or the JSON index of several. They stay mapped until the arena ends, and no value is read
// before its weight is loaded.
//
// Fails for a tensor of another shape, and if no name matches. *notice is NULL, or tells the user what was
// left over on either side. Not collective.
SW_NODISCARD sw_status sw_use_saved_weights(sw_arena *arena, sw_model *model, const char *path,
                                            const char **notice);
