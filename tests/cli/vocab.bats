#!/usr/bin/env bats
load ../support/helpers

write_words() {
    py 'write_examples(Path("data/train-0"), [dict(w=w.split(), n=[-7, 10], x=0.5) for w in ("b a é", "c c b", "c")])
write_examples(Path("data/test-0"), [dict(w=["z"] * 9, n=[3], x=0.5)])'
}

@test "vocab lists values by falling count, then bytewise" {
    write_words
    [[ $(feedfs vocab data --feature w | xargs) == "z c b a é" ]]
    [[ $(feedfs vocab data --feature w --view train --top 3 | xargs) == "c b a" ]]
    [[ $(feedfs vocab data --feature n | xargs) == "-7 10 3" ]]
}

@test "vocab counts what the view serves, before its vocabulary exists" {
    write_words
    cat >data/feedfs.yaml <<'END'
files: train-*
filter: {tensor: w, max_length: 1}
tensors:
  w: {shape: [-1], steps: [lookup: words.txt]}
END
    feedfs vocab data --feature w >data/words.txt
    [[ $(<data/words.txt) == c ]]
    feedfs export data out
}

@test "vocab reads feature lists, and says what no line can hold" {
    py 'write_records(Path("data/a"), [sequence_example({}, {"page": [["a", ""], ["two\nlines", "b", "b"]]})])'
    run --separate-stderr feedfs vocab data --feature page
    [[ $status == 0 && $output == $'b\na' ]]
    # shellcheck disable=SC2154
    [[ $stderr == *"line break (2)"* ]]
}

@test "vocab explains wrong use" {
    write_words
    run -2 feedfs vocab data
    output_has "--feature"
    run -2 feedfs vocab data --feature x
    output_has bucketize
    run -2 feedfs vocab data --feature ww
    [[ $output == 'feedfs: no record has the feature "ww"'*'"w"' ]]
    run -2 feedfs vocab data --feature w --view val
    output_has "no view 'val'" train
}
