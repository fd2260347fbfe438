//! No hot loop of the planned kernels keeps a vector on the stack.

use harness::filetests::{self, File};
use rayon::prelude::*;

const TARGETS: [&str; 2] = ["x86-64-v3", "x86-64-v4"];

/// The file lists the loops that spill on these: SSE overwrites an operand, and an in-order core gets its loads early.
const LISTED: [&str; 5] = ["x86-64-v2", "znver4", "cortex-a53", "neoverse-n1", "neoverse-v2"];

/// The lines of each loop that holds no other.
pub fn innermost_loops(assembly: &str) -> Vec<Vec<&str>> {
    let lines: Vec<&str> = assembly.lines().map(str::trim).collect();
    let (mut loops, mut free) = (Vec::new(), 0);
    for (end, line) in lines.iter().enumerate() {
        let target = line.rsplit(['\t', ' ']).next().filter(|word| word.starts_with(".LBB"));
        let is_target = |line: &&str| line.strip_suffix(':').is_some_and(|label| Some(label) == target);
        if let Some(start) = lines[free..end].iter().rposition(is_target) {
            loops.push(lines[free + start..=end].to_vec());
            free = end;
        }
        // Each kernel numbers its labels afresh.
        free = if line.starts_with(".Lfunc_end") { end } else { free };
    }
    loops
}

/// Whether it is a reduction's loop: one that multiplies, and stores no vector but to the stack.
pub fn is_hot(lines: &[&str]) -> bool {
    let products = ["fmadd", "mulps", "pmaddwd", "dpbusd", "dpwssd", "fmla", "sdot", "smlal", "mmla"];
    let stores = |line: &&str| is_vector(line) && (line.starts_with("st") || line.ends_with(')')) && !is_spill(line);
    lines.iter().any(|line| products.iter().any(|name| line.contains(name))) && !lines.iter().any(stores)
}

fn is_vector(line: &str) -> bool {
    ["mm", "\tq"].iter().any(|register| line.contains(register))
}

fn is_spill(line: &str) -> bool {
    is_vector(line) && ["(%rsp)", "[sp"].iter().any(|stack| line.contains(stack))
}

/// The number of hot loops, and the text of those that spill.
fn spills(file: &File, target: &str) -> (usize, Vec<String>) {
    let assembly = llvm::assembly(&file.compile(&format!("plan {target}")).1).unwrap();
    let hot: Vec<_> = innermost_loops(&assembly).into_iter().filter(|lines| is_hot(lines)).collect();
    let spilling = hot.iter().filter(|lines| lines.iter().any(|line| is_spill(line)));
    (hot.len(), spilling.map(|lines| format!("{}, {target}:\n{}", file.path.display(), lines.join("\n"))).collect())
}

#[test]
fn hot_loops_keep_their_tiles_in_registers() {
    let files = filetests::read("tests/plans");
    let check = |target: &&str| {
        let (counts, spilling): (Vec<_>, Vec<_>) = files.par_iter().map(|file| spills(file, target)).unzip();
        assert!(counts.iter().sum::<usize>() >= files.len() / 2, "{target} has only {counts:?} hot loops");
        spilling.concat()
    };
    let spilling: Vec<String> = TARGETS.iter().flat_map(check).collect();
    assert!(
        spilling.is_empty(),
        "{}",
        spilling.join(
            "

"
        )
    );
}

#[test]
fn no_more_loops_spill_than_are_listed() {
    let mut files = filetests::read("tests/plans");
    files.sort_by(|a, b| a.path.cmp(&b.path));
    let lines = |file: &File| {
        let counts = LISTED.map(|target| (target, spills(file, target).1.len()));
        let line = |(target, count)| format!("{} {target} {count}\n", file.path.file_stem().unwrap().display());
        counts.into_iter().filter(|(_, count)| *count > 0).map(line).collect::<String>()
    };
    expect_test::expect_file!["spills.txt"].assert_eq(&files.par_iter().map(lines).collect::<String>());
}

#[test]
fn a_tile_for_more_registers_than_there_are_spills() {
    let files = filetests::read("tests/plans");
    let product = files.iter().find(|file| file.path.ends_with("product.coco")).unwrap();
    for target in ["x86-64-v3", "cortex-a53"] {
        let (_, spilling) = spills(product, &format!(r#"{target} dl_spec<"modelc.vector_registers" = 64>"#));
        assert!(!spilling.is_empty(), "{target}");
    }
}
