//! The GPU's schedules in shapes and tiles that models seldom reach, and its libraries' side of the C interface.

mod attention;
mod interface;
mod schedules;

#[test]
fn plans_are_those_in_the_files() {
    harness::filetests::check("tests/plans");
}
