//! The hot loops of Arm's leaves, in `llvm-mca`'s models of two cores. Those are estimates: every load hits the cache.

use std::process::Command;

use coco::Function;
use modelc_compiler::{Numerics, Options};

use crate::spills::{innermost_loops, is_hot};

/// The share of the instruction's peak rate that a loop must reach.
const LEAST_SHARE: f64 = 0.85;

/// A transformer's two kinds of feed-forward product, and a convolution of stride 2.
fn layers(ty: &str, sum: &str) -> [Function; 3] {
    [
        ("128, 384", "384, 1536", "128, 1536", "384", "i0, i2", "i2, i1"),
        ("197, 3072", "3072, 768", "197, 768", "3072", "i0, i2", "i2, i1"),
        ("49, 49, 64", "3, 3, 64, 128", "24, 24, 128", "3, 3, 64", "2*i0 + i3, 2*i1 + i4, i5", "i3, i4, i5, i2"),
    ]
    .map(|(x, w, y, depth, at_x, at_w)| {
        let text = format!(
            "input x: {ty}[{x}]  const w: {ty}[{w}]  output y: {sum}[{y}]
             eval y reduce [{depth}] {{
                acc0 = 0:{sum}; acc0 <- acc0 + cast.{sum}(x[{at_x}]) * cast.{sum}(w[{at_w}]); yield acc0
             }}"
        );
        text.parse().unwrap()
    })
}

/// The share of its peak at which the loop issues the instruction.
fn share(lines: &[&str], processor: &str, instruction: &str) -> f64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines.join("\n")).unwrap();
    let flags = ["-mtriple=aarch64", &format!("-mcpu={processor}"), "-iterations=100"];
    let output = Command::new("llvm-mca-22").args(flags).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8(output.stdout).unwrap();
    // The third word is the total in its line, and the cycles between two issues in an instruction's.
    let third = |start: &str| -> f64 {
        let line = report.lines().find(|line| line.contains(start)).unwrap();
        line.split_whitespace().nth(2).unwrap().parse().unwrap()
    };
    100.0 * count(lines, instruction) as f64 * third(instruction) / third("Total Cycles:")
}

fn count(lines: &[&str], instruction: &str) -> usize {
    lines.iter().filter(|line| line.starts_with(instruction)).count()
}

#[test]
fn the_main_loop_of_each_leaf_is_estimated_near_its_peak() {
    for (processor, instruction, [ty, sum], numerics) in [
        ("neoverse-v2", "fmla", ["f32"; 2], Numerics::Standard),
        ("neoverse-v2", "bfmmla", ["f32"; 2], Numerics::Relaxed),
        ("neoverse-v2", "smmla", ["i8", "i32"], Numerics::Standard),
        ("cortex-a76", "fmla", ["f32"; 2], Numerics::Standard),
        ("cortex-a76", "sdot", ["i8", "i32"], Numerics::Standard),
    ] {
        for function in layers(ty, sum) {
            let (world, _) =
                harness::lower(&Options::default().numerics(numerics), &function, harness::spec(processor)).unwrap();
            let assembly = llvm::assembly(&world).unwrap();
            // The first of the largest tiles does most of the work.
            let hot = innermost_loops(&assembly).into_iter().filter(|lines| is_hot(lines));
            let main = hot.rev().max_by_key(|lines| count(lines, instruction)).unwrap();
            let share = share(&main, processor, instruction);
            println!("{processor} {instruction} {share:.2}");
            assert!(share >= LEAST_SHARE, "{instruction} on {processor} reaches {share:.2}:\n{}", main.join("\n"));
        }
    }
}
