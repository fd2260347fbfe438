//! The table of operators. Each family's file has its rows, and turns attributes into calls of `ops`.

mod attention;
mod constant;
mod dequantised;
mod dropped;
mod early;
mod elementwise;
mod indexing;
mod microsoft;
mod microsoft_attention;
mod microsoft_blocks;
mod microsoft_experts;
mod microsoft_group_query;
mod microsoft_quantised;
mod movement;
mod ngrams;
mod normalisation;
mod quantised;
mod random;
mod recurrent;
mod reduction;
mod resize;
mod sampling;
mod scatter;
mod sequential;
mod spectral;
mod window;

use coco::{Error, Result};
use ops::{Graph, Tensor, qdq};

use crate::node::Node;
use crate::proto;

pub enum Row {
    One(&'static str, fn(&mut Graph, &Node) -> Result<Tensor>),
    Many(&'static str, fn(&mut Graph, &Node) -> Result<Vec<Tensor>>),
}

const STANDARD: &[&[Row]] = &[
    attention::ROWS,
    constant::ROWS,
    dropped::ROWS,
    indexing::ROWS,
    random::ROWS,
    elementwise::ROWS,
    movement::ROWS,
    ngrams::ROWS,
    normalisation::ROWS,
    quantised::ROWS,
    reduction::ROWS,
    sampling::ROWS,
    resize::ROWS,
    recurrent::ROWS,
    scatter::ROWS,
    sequential::ROWS,
    spectral::ROWS,
    window::ROWS,
];

/// Each domain with its families. The standard one has no name.
pub const DOMAINS: &[(&str, &[&[Row]])] = &[
    ("", STANDARD),
    (
        "com.microsoft",
        &[
            microsoft::ROWS,
            microsoft_attention::ROWS,
            microsoft_blocks::ROWS,
            microsoft_experts::ROWS,
            microsoft_group_query::ROWS,
            microsoft_quantised::ROWS,
        ],
    ),
];

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// Whether the standard operator of this name draws random numbers.
pub fn is_random(operator: &str) -> bool {
    random::ROWS.iter().any(|row| row.name() == operator)
}

pub fn find(node: &proto::Node) -> Option<&'static Row> {
    let domain = if is_standard(&node.domain) { "" } else { &node.domain };
    let mut rows = DOMAINS.iter().find(|(name, _)| *name == domain)?.1.iter().copied().flatten();
    rows.find(|row| row.name() == node.op_type)
}

/// Whether the node works on each element, and lines its operands up from their last axes.
pub fn is_elementwise(node: &proto::Node) -> bool {
    is_standard(&node.domain) && elementwise::ROWS.iter().any(|row| row.name() == node.op_type)
}

/// The results of a node whose operands and results are tensors.
pub fn translate(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let early = early::ROWS.iter().find(|(until, row)| node.opset < *until && row.name() == node.proto.op_type);
    match early.filter(|_| is_standard(&node.proto.domain)) {
        Some((_, row)) => row.plain(graph, node),
        None => find(node.proto).ok_or_else(|| Error::bug("the survey missed it"))?.translate(graph, node),
    }
}

/// The standard operator of this name, on the node's attributes and inputs.
fn standard_results(graph: &mut Graph, name: &str, node: &Node) -> Result<Vec<Tensor>> {
    let row = STANDARD.iter().copied().flatten().find(|row| row.name() == name);
    row.ok_or_else(|| Error::bug(format!("there is no {name}")))?.translate(graph, node)
}

/// The first of those results.
fn standard(graph: &mut Graph, name: &str, node: &Node) -> Result<Tensor> {
    Ok(standard_results(graph, name, node)?.remove(0))
}

/// Each name, after its domain if that is not the standard one.
pub fn names() -> impl Iterator<Item = String> {
    DOMAINS.iter().flat_map(|(domain, families)| {
        let dot = if domain.is_empty() { "" } else { "." };
        families.iter().copied().flatten().map(move |row| [domain, dot, row.name()].concat())
    })
}

impl Row {
    fn name(&self) -> &'static str {
        let (Row::One(name, _) | Row::Many(name, _)) = self;
        name
    }

    fn translate(&self, graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
        if node.inputs.iter().flatten().any(|x| qdq::is_scaled(graph, x)) {
            return dequantised::translate(graph, self, node);
        }
        let results = self.plain(graph, node)?;
        if let Some(x) = node.optional(0).filter(|_| dequantised::MOVERS.contains(&self.name())) {
            results.iter().filter(|y| y.ty == x.ty).for_each(|y| graph.share_quantisation(x, y));
        }
        Ok(results)
    }

    /// Takes the operands as they are, whatever they were made from.
    fn plain(&self, graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
        match self {
            Row::One(_, translate) => Ok(vec![translate(graph, node)?]),
            Row::Many(_, translate) => translate(graph, node),
        }
    }
}
