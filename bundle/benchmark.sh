# shellcheck shell=bash disable=SC2154
# The part of `check` that times a bf16 AdamW step under Swingle, PyTorch eager and torch.compile.

readonly models=(gpt llama)
declare -A sizes # JSON, which serves as YAML too
batch=0

# choose_sizes FREE_MIB: the batch fills what the weights and the optimizer leave of 80% of the card. A sample
# takes up to 1.3 GiB. The largest batch keeps the logits under 2^31 elements.
choose_sizes() {
    local common='"vocab": 32768, "length": 1024, "width": 1024, "heads": 16, "depth": 12' hidden=2816
    batch=$((($1 * 8 / 10 - 4500) / 1330))
    batch=$((batch > 56 ? 56 : batch >= 8 ? batch / 4 * 4 : batch < 1 ? 1 : batch))
    if [[ $rehearsal ]]; then
        common='"vocab": 64, "length": 16, "width": 32, "heads": 2, "depth": 1' hidden=48 batch=2
    fi
    sizes=([gpt]=$common [llama]="$common, \"hidden\": $hidden")
}

step_ms_in() {
    sed -n -E 's/.*"step_ms":[[:space:]]*([0-9.e+-]+).*/\1/p' "$1" | tail -n 1
}

# keep_time MODEL SYSTEM FILE
keep_time() {
    local ms
    ms=$(step_ms_in "$3")
    [[ $ms ]] || return
    printf '%.2f\n' "$ms" >"$scratch/time.$1.$2"
    printf '%.2f ms a step\n' "$ms" >note
}

# train_builtin MODEL DEVICE OVERRIDE...
train_builtin() {
    echo "{model: {builtin: {name: $1, ${sizes[$1]}}}, data: {synthetic: true}, loss: cross_entropy," \
        "optimizer: {name: adamw, lr: 1e-4}, train: {batch: $batch, precision: bf16}}" | tee job.yaml
    limited "$swingle" train job.yaml output.dir=run output.resume=false output.final_checkpoint=false \
        "devices.use=[$2]" "${@:3}" || return
    rm run/weights.safetensors
}

# time_swingle MODEL DEVICE
time_swingle() {
    train_builtin "$1" "$2" train.steps=15 && keep_time "$1" swingle run/summary.json &&
        cp run/summary.json "$scratch/summary.$1"
}

# profile_swingle MODEL DEVICE
profile_swingle() {
    train_builtin "$1" "$2" train.steps=4 output.profile=true && cp run/profile.txt "$scratch/profile.$1"
}

# time_torch MODEL SYSTEM DEVICE OPTION...: PyTorch gets the caller's library path, and so its own libraries.
time_torch() {
    LD_LIBRARY_PATH=$callers_library_path limited "$python" -B "$root/bench/time_torch.py" "$1" --device "$3" \
        --bf16 --batch "$batch" --sizes "{${sizes[$1]}}" "${@:4}" && keep_time "$1" "$2" log
}

# benchmark DEVICE TORCH_DEVICE FREE_MIB: with no TORCH_DEVICE, Swingle runs alone. The slowest steps come
# last, so that the deadline costs the least.
benchmark() {
    local model
    choose_sizes "$3"
    for model in "${models[@]}"; do
        run "benchmark $model, Swingle" $((seconds / 8)) time_swingle "$model" "$1"
        run "benchmark $model, profile" $((seconds / 10)) profile_swingle "$model" "$1"
    done
    if [[ -z $2 ]]; then
        skip "benchmark, PyTorch" "$no_torch"
        return
    fi
    for model in "${models[@]}"; do
        run "benchmark $model, eager" $((seconds / 8)) time_torch "$model" eager "$2"
    done
    for model in "${models[@]}"; do
        run "benchmark $model, torch.compile" $((seconds / 3)) time_torch "$model" compile "$2" --compile
    done
}

# time_of MODEL SYSTEM
time_of() {
    cat "$scratch/time.$1.$2" 2>/dev/null || echo -
}

ratio() {
    if [[ $1 == - || $2 == - ]]; then
        echo -
    else
        printf '%.2f' "$((10#${1/./} * 1000 / 10#${2/./}))e-3"
    fi
}

benchmark_row() {
    printf '%-6s %10s %10s %14s %16s %16s\n' "$@"
}

print_benchmark() {
    ((batch)) || return 0
    local model own eager compiled
    echo
    echo "The median bf16 AdamW step in ms, at a batch of $batch. A ratio below 1 means that Swingle is faster."
    [[ ! $rehearsal ]] || echo "This was a rehearsal at tiny sizes, and its figures mean nothing."
    benchmark_row Model Swingle Eager torch.compile "Swingle / eager" "/ torch.compile"
    for model in "${models[@]}"; do
        own=$(time_of "$model" swingle) eager=$(time_of "$model" eager) compiled=$(time_of "$model" compile)
        benchmark_row "$model" "$own" "$eager" "$compiled" "$(ratio "$own" "$eager")" "$(ratio "$own" "$compiled")"
    done
    for model in "${models[@]}"; do
        echo "$model: ${sizes[$model]//\"/}"
    done
}

print_profiles() {
    local model
    for model in "${models[@]}"; do
        if [[ -e $scratch/summary.$model ]]; then
            printf '\n==== summary.json of %s\n' "$model"
            tr -s '\n\t' ' ' <"$scratch/summary.$model" && echo
        fi
        if [[ -e $scratch/profile.$model ]]; then
            printf '\n==== The top of the profile of %s\n' "$model"
            head -n 100 "$scratch/profile.$model"
        fi
    done
}
