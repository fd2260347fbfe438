//! The table of operators. Each family's file has its rows, and turns options into calls of `ops`.

mod control;
mod detection;
mod elementwise;
mod image;
mod lookup;
mod matrix;
mod movement;
pub mod quantised;
mod random;
mod recurrent;
mod reduction;
mod scatter;
mod sequential;
mod spectral;
mod stablehlo;

use coco::Result;
use ops::{Graph, Tensor};

use crate::node::Node;

pub enum Row {
    One(&'static str, fn(&mut Graph, &Node) -> Result<Tensor>),
    Many(&'static str, fn(&mut Graph, &Node) -> Result<Vec<Tensor>>),
}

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
];
const CUSTOM: &[&[Row]] = &[image::CUSTOM_ROWS, detection::CUSTOM_ROWS];

pub fn find(name: &str, custom: bool) -> Option<&'static Row> {
    let mut rows = if custom { CUSTOM } else { BUILTIN }.iter().copied().flatten();
    rows.find(|row| row.name() == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILTIN.iter().chain(CUSTOM).copied().flatten().map(Row::name)
}

impl Row {
    pub fn name(&self) -> &'static str {
        let (Row::One(name, _) | Row::Many(name, _)) = self;
        name
    }

    pub fn translate(&self, graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
        match self {
            Row::One(_, translate) => Ok(vec![translate(graph, node)?]),
            Row::Many(_, translate) => translate(graph, node),
        }
    }
}
