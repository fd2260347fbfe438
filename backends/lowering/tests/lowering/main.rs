//! The programs that functions become, and the form that each load and store takes.

mod control;
mod growth;

#[test]
fn programs_and_kernels_are_those_in_the_files() {
    harness::filetests::check("tests/files");
}
