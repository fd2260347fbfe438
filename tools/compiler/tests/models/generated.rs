//! Every operator case and small graph, for each width of vector.

use modelc_compiler::Options;

use crate::harness::{CASES, Pairs, check_all, other_widths};

#[test]
fn native() {
    check_all(&*CASES, &Options::default());
}

fn check_other_widths(pairs: Pairs) {
    let widths = other_widths();
    for (way, options) in widths.iter().enumerate() {
        check_all(pairs.of(&*CASES, way, widths.len()), options);
    }
}

#[test]
fn other_widths_by_turns() {
    check_other_widths(Pairs::ByTurns);
}

#[test]
#[ignore = "compiles every case again"]
fn the_rest_of_the_widths() {
    check_other_widths(Pairs::TheRest);
}
