#!/usr/bin/env bash
# manual.sh PROGRAM: prints the man page, made from the program's own help.
set -euo pipefail
program=$1

# Help is paragraphs and headed lists: "Usage: ...", "Options:", "Example:".
to_roff() {
    sed 's/\\/\\e/g; s/-/\\-/g; s/`/\\(ga/g; s/'\''/\\(aq/g; s/^\./\\\&./' | awk '
        /^Usage: /  { print ".B " substr($0, 8); next }
        /^$/        { if (part == "Example:") print ".EE\n.nh\n.RE"; part = ""; fresh = 1; next }
        /^[A-Z][a-z]+:$/ {
            part = $0
            fresh = 0
            print ".PP\n" part (part == "Example:" ? "\n.RS\n.EX" : "")
            next
        }
        part == "Example:" { print "\\&" substr($0, 3); next }
        part != "" {
            match($0, /^  (\\-., )?[^ ]+( [A-Z][^ a-z]* | [a-z]+\|[a-z|]+ )?/)
            print ".TP\n.B " substr($0, 3, RLENGTH - 2)
            $0 = substr($0, RLENGTH + 1)
            sub(/^ +/, "")
            print
            next
        }
        { if (fresh) print ".PP"; fresh = 0; print }
        END { if (part == "Example:") print ".EE\n.nh\n.RE" }'
}

cat <<END
.TH FEEDFS 1 "" "$("$program" --version)" "User Commands"
.nh
.ad l
.SH NAME
feedfs \\- mount TFRecord files as ready training batches
.SH SYNOPSIS
END
"$program" --help | to_roff
echo .SH COMMANDS
for command in $("$program" --help | awk '/^$/ {listed = 0} listed {print $1} /^Commands:/ {listed = 1}'); do
    echo ".SS $command"
    "$program" "$command" --help | to_roff
done
cat <<'END'
.SH EXIT STATUS
0 on success, 1 for bad data or a failed operation, 2 for wrong usage or a wrong spec.
.SH SEE ALSO
.BR fusermount3 (1),
.BR mount.fuse3 (8),
and the manual in share/doc/feedfs.
END
