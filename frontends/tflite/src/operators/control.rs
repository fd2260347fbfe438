//! Operators that run subgraphs, and resource variables. A variable's handle is its number, as a constant.

use coco::{Error, Index, Op, Result, Type};
use ops::control::{self, Step, Trips};
use ops::{Graph, Tensor, elementwise, ensure};

use crate::file::numbers;
use crate::node::{Many, Node, One, Row};
use crate::state::resource;

pub const ROWS: &[Row] = &[
    Many("IF", branches),
    Many("STABLEHLO_CASE", |g, n| case(g, n, &numbers(n.options.hlo_case().branches()), 0)),
    Many("WHILE", repeat),
    Many("STABLEHLO_COMPOSITE", |g, n| n.call(g, n.options.composite().decomposition(), operands(n, 0)?)),
    // Its subgraph has run before any entry is translated.
    Many("CALL_ONCE", |_, _| Ok(Vec::new())),
    One("VAR_HANDLE", |g, n| {
        let handle = n.state.resources.handles.get(&resource(n.options)).copied();
        g.scalar(Type::I32, handle.ok_or_else(|| Error::bug("the precheck missed it"))? as f64)
    }),
    One("READ_VARIABLE", |g, n| n.state.read(g, n.input(0)?, n.result_type, &n.result(0)?.stored_shape())),
    Many("ASSIGN_VARIABLE", |g, n| n.state.assign(g, n.input(0)?, n.input(1)?).map(|()| Vec::new())),
];

fn operands(node: &Node, first: usize) -> Result<Vec<Tensor>> {
    Ok(node.all()?.into_iter().skip(first).cloned().collect())
}

fn branches(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let (options, condition) = (node.options.branches(), graph.define_condition(node.input(0)?)?);
    control::branch(graph, &condition, |graph, taken| {
        node.call(graph, if taken { options.then_subgraph() } else { options.else_subgraph() }, operands(node, 1)?)
    })
}

/// Chooses among the subgraphs, of which the first has the number `first`. The last takes every other number.
fn case(graph: &mut Graph, node: &Node, subgraphs: &[i64], first: usize) -> Result<Vec<Tensor>> {
    /// Each further branch nests one level deeper.
    const LIMIT: usize = 64;
    ensure!((1..=LIMIT).contains(&subgraphs.len()), "it has {} branches, not 1 to {LIMIT}", subgraphs.len());
    let (selector, arguments) = (node.input(0)?, operands(node, 1)?);
    if subgraphs.len() == 1 {
        return node.call(graph, subgraphs[0], arguments);
    }
    let own = graph.scalar(selector.ty, first as f64)?;
    let chosen = elementwise::binary(graph, Op::Eq, selector, &own)?;
    let chosen = graph.define_condition(&chosen)?;
    control::branch(graph, &chosen, |graph, taken| match taken {
        true => node.call(graph, subgraphs[0], arguments.clone()),
        false => case(graph, node, &subgraphs[1..], first + 1),
    })
}

fn repeat(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let (options, initial) = (node.options.repeat(), operands(node, 0)?);
    let proceed = |graph: &mut Graph, carried: &[Tensor]| -> Result<Index> {
        let verdict = node.call(graph, options.condition(), carried.to_vec())?;
        ensure!(verdict.len() == 1, "its condition gives {} results", verdict.len());
        graph.define_condition(&verdict[0])
    };
    let trips = Trips { limit: None, enter: proceed(graph, &initial)? };
    control::repeat(graph, &trips, &initial, |graph, _, carried| {
        let carried = node.call(graph, options.body(), carried)?;
        Ok(Step { proceed: proceed(graph, &carried)?, carried, stacked: Vec::new() })
    })
}
