//! The plans that the CPU's backend chooses, and the machine code that they become.

mod arm_throughput;
mod block_products;
mod integer_products;
mod matrix_products;
mod nests;
mod spills;
mod weights;

#[test]
fn plans_are_those_in_the_files() {
    harness::filetests::check("tests/plans");
}
