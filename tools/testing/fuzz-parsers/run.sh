#!/bin/sh
# Fuzzes parsers, one after the other: run.sh MINUTES [PARSER...]. It stops at the first finding, whose input it saves
# in target/fuzz-parsers. What the fuzzer learns stays there too, for the next run.
set -eu
cd "$(dirname "$0")/../../.."
minutes=$1
shift
[ $# -gt 0 ] || set -- spec pipeline tflite onnx
out=$PWD/target/fuzz-parsers
host=$(rustc --print host-tuple)

# The target keeps the flags from build scripts. The development profile checks for overflow.
coverage=-Cllvm-args=-sanitizer-coverage
RUSTFLAGS="-Cpasses=sancov-module $coverage-level=3 $coverage-inline-8bit-counters $coverage-pc-table \
$coverage-trace-compares -Cpanic=abort" \
    cargo rustc --locked --package modelc-fuzz-parsers --crate-type staticlib --target "$host" --target-dir "$out/build"
clang++-22 -fsanitize=fuzzer -fuse-ld=lld "$out/build/$host/debug/libmodelc_fuzz_parsers.a" -o "$out/fuzzer"

(cd models && ../target/venv/bin/python -m reference.seeds "$out/seeds")
for parser; do
    mkdir -p "$out/corpus/$parser"
    MODELC_PARSER=$parser prlimit --data=$((2 << 30)) "$out/fuzzer" -max_total_time=$((minutes * 60)) -timeout=60 \
        -print_final_stats=1 -artifact_prefix="$out/$parser-" "$out/corpus/$parser" "$out/seeds/$parser"
done
