//! The tables of operators. Each family's file has its rows, and turns options into calls of `ops`.

pub mod complex;
mod control;
mod detection;
mod elementwise;
mod fused_activation;
mod hybrid_weights;
mod image;
mod lookup;
mod movement;
pub mod quantised;
mod random;
mod recurrent;
mod reduction;
mod scatter;
mod sequential;
mod spectral;
mod stablehlo;

use crate::node::Row;

const BUILTIN: &[&[Row]] = &[
    control::ROWS,
    elementwise::ROWS,
    image::ROWS,
    lookup::ROWS,
    random::ROWS,
    stablehlo::ROWS,
    movement::ROWS,
    reduction::ROWS,
    detection::ROWS,
    recurrent::ROWS,
    scatter::ROWS,
    sequential::ROWS,
    spectral::ROWS,
    &[Row::One("QUANTIZE", quantised::quantize)],
];
const CUSTOM: &[&[Row]] = &[image::CUSTOM_ROWS, detection::CUSTOM_ROWS];

pub fn find(name: &str, custom: bool) -> Option<&'static Row> {
    Row::find(if custom { CUSTOM } else { BUILTIN }, name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILTIN.iter().chain(CUSTOM).copied().flatten().map(Row::name)
}
