load ../support/helpers

@test "every shard in order, compressed or not, up to the limit" {
    write_shard data/b.tfrecord.gz 2 2 gzip
    write_shard data/a.tfrecord 2
    write_shard data/c.tfrecord 2 4 zlib
    echo notes >data/README.md
    [[ $(feedfs records data | jq -sc 'map(.id[0])') == '[0,1,2,3,4,5]' ]]
    [[ $(feedfs records data --limit 3 | jq -sc 'map(.id[0])') == '[0,1,2]' ]]
    [[ $(feedfs records data/c.tfrecord --limit 1) == '{"id": [4], "name": ["row-4"], "tokens": {"int64": []}, "x": [4.0, 4.5]}' ]]
}

@test "a bad record is named, after those before it" {
    write_shard a.tfrecord 3
    flip_byte a.tfrecord $(($(stat -c %s a.tfrecord) - 6))
    run -1 feedfs records a.tfrecord
    output_has '"row-1"' 'a.tfrecord: record 2 at byte'
    run -0 feedfs records a.tfrecord --limit 2
}

@test "a cut file is an error, after its whole records" {
    write_shard a.tfrecord 3
    truncate -s -6 a.tfrecord
    run -1 feedfs records a.tfrecord
    output_has '"row-1"' 'a.tfrecord: record 2'
}

@test "other messages are refused, and unknown fields are mentioned" {
    py 'write_records(Path("a.tfrecord"), [field(1, example({"nested": 1}) + field(1, example({}) + field(7, b"other")))])
write_records(Path("b.tfrecord"), 2 * [example({"a": 1}) + field(7, b"other")])'
    run -1 feedfs records a.tfrecord
    output_has 'a.tfrecord: record 0' 'Example'
    run -0 feedfs records b.tfrecord
    output_has '{"a": [1]}'
    [[ $(grep -c 'left out' <<<"$output") == 1 ]]
}

@test "no control character reaches the terminal" {
    py 'write_examples(Path("a.tfrecord"), [{"\x1b[2J": "\x07\x9b\u202e"}])'
    [[ $(feedfs records a.tfrecord) == '{"\u001b[2J": ["\u0007\u009b\u202e"]}' ]]
}

@test "a reader that leaves early is no error to report" {
    write_shard a.tfrecord 5000
    feedfs records a.tfrecord 2>errors | head -1
    [[ ! -s errors ]]
}
