#!/usr/bin/env bats
# What every command shares: help, options, exit status and output.
load ../support/helpers

commands() {
    feedfs --help | awk '/^Commands:/ {on = 1; next} !NF {on = 0} on {print $1}'
}

@test "every command has help with an example" {
    [[ $(commands | wc -l) -ge 5 ]]
    for command in $(commands); do
        run -0 feedfs "$command" --help
        output_has "Usage: feedfs $command" "Example:"
        [[ ${output#*Example:} == *"feedfs $command"* ]]
        [[ $output == "$(feedfs help "$command")" ]]
    done
}

@test "the manual has every command and each of its options" {
    for command in $(commands); do
        grep -q "feedfs $command" "$CHECKOUT/docs/commands.md"
        for option in $(feedfs "$command" --help | grep -Eo '^  (-., )?--[a-z-]+' | grep -o -- '--.*'); do
            grep -q -- "$option" "$CHECKOUT/docs/commands.md" || {
                echo "$command $option"
                false
            }
        done
    done
}

@test "--version prints the version, and no command prints the help as an error" {
    [[ $(feedfs --version) =~ ^feedfs\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
    run -2 --separate-stderr feedfs
    # shellcheck disable=SC2154
    [[ -z $output && $stderr == Usage:* ]]
}

@test "a mistyped command or option gets a suggestion" {
    run -2 feedfs umount mnt
    output_has "did you mean" "feedfs unmount"
    run -2 feedfs export a b --batchsize=3
    output_has "did you mean --batch-size?"
    run -2 feedfs export a b -seed 3
    output_has "did you mean --seed?"
    run -2 feedfs export a b --zebra
    output_has "feedfs export --help"
}

@test "wrong arguments and values are usage errors that say what is wanted" {
    run -2 feedfs export a
    output_has "missing argument" "SOURCE DIR"
    run -2 feedfs export a b c
    output_has 'unexpected argument "c"'
    run -2 feedfs export a b --seed
    output_has "--seed needs a value"
    run -2 feedfs export a b --spec --no-cache
    output_has "--spec needs a value"
    run -2 feedfs export a b --no-cache=1
    output_has "takes no value"
    for value in 0 -1 1x 1.5 16777217 99999999999999999999; do
        run -2 feedfs export a b --batch-size "$value"
        output_has "from 1 to 16777216"
    done
    for value in lots 1X -1G 99999999999T; do
        run -2 feedfs export a b --memory "$value"
        output_has "512M or 8G"
    done
}

@test "sizes and numbers reach the engine" {
    write_shard data/a.tfrecord 10
    mkdir mnt
    feedfs mount --memory=1.5G data --threads 3 mnt --batch_size 4 --seed 18446744073709551615
    [[ $(jq -c '[.memory.budget, .threads]' mnt/stats.json) == '[1610612736,3]' ]]
    [[ $(jq .batch_size mnt/all/info.json) == 4 ]]
    grep -q 18446744073709551615 mnt/all/info.json
}

@test "words after -- are arguments" {
    write_shard ./-h/a.tfrecord 3
    feedfs export -- -h --out
    [[ -s ./--out/all/info.json ]]
}

@test "control characters in an argument do not reach the terminal" {
    run -2 feedfs $'\e[2J\a'
    output_has '\x1b[2J\x07'
}

@test "a closed or full standard output is a failure" {
    run -1 bash -c 'feedfs --help >&-'
    output_has "cannot write to standard output"
    run -1 bash -c 'feedfs --version >/dev/full'
    output_has "No space left"
}
