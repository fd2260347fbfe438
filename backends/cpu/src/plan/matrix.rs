//! The tiles of a matrix unit, and their cycles. The figures are assumptions about AMX, which has not been timed.

use mim::MATRIX_SIDE;

use super::leaf::Leaf;

const SIDE: i64 = MATRIX_SIDE as i64;

/// The most rows, and the most columns: the other half of the registers hold the factors.
pub const MOST: i64 = 2 * SIDE;

/// The cycles to load one row of a register from the level 2 cache.
const LOADING_CYCLES: f64 = 1.0;

/// The cycles from a product to the next on the same sums, and from the last until vectors can load them.
const LATENCY: f64 = 16.0;
const STORING_CYCLES: f64 = 200.0;

/// The words that each instruction takes along an axis of this length. All take as many, so it divides their number.
pub fn words(leaf: &Leaf, length: i64) -> i64 {
    let all = (length + leaf.steps - 1) / leaf.steps;
    (1..=SIDE).rfind(|words| all % words == 0).unwrap_or(1)
}

/// The cycles of a reduction of so many steps, for a tile of these rows and columns.
pub fn cycles(leaf: &Leaf, [rows, columns, words]: [i64; 3], steps: f64) -> f64 {
    let across = (columns + SIDE - 1) / SIDE;
    let products = (across * rows) as f64 * leaf.slots / 2.0 / leaf.rows as f64;
    let loads = (rows + across * words) as f64 * LOADING_CYCLES;
    STORING_CYCLES + steps * products.max(loads).max(LATENCY)
}
