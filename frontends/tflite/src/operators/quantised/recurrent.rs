//! Recurrent layers in integers. Those that take floats and have integer weights go by their ordinary rows.
//! As in LiteRT, their activations are fixed, whatever the options say.

use coco::Result;
use ops::integer::recurrent::{self, Gate, Lstm, Svdf};
use ops::{Graph, Tensor, ensure, slicing, unsupported_if};

use crate::file::item;
use crate::node::{Many, Node, One, Row};
use crate::operators::recurrent::{Pass, given, keep_states};

pub const ROWS: &[Row] = &[
    Many("LSTM", |g, n| match n.options.lstm() {
        options if options.kernel_type() == 0 => {
            Ok(vec![lstm(g, n, true, [options.cell_clip(), options.proj_clip()])?])
        }
        _ => basic_lstm(g, n),
    }),
    One("UNIDIRECTIONAL_SEQUENCE_LSTM", |g, n| {
        let options = n.options.sequence_lstm();
        lstm(g, n, options.time_major(), [options.cell_clip(), options.proj_clip()])
    }),
    One("SVDF", |g, n| {
        let (features, taps, rank) = (n.quantised(1)?, n.quantised(2)?, n.options.svdf().rank().into());
        let bank = Svdf { features, taps, bias: given(n, 3), rank };
        let [result, history] = bank.step(g, n.quantised(0)?, n.quantised(4)?, n.grid()?)?;
        n.update(4, history);
        Ok(result)
    }),
];

/// Its intermediate tensors state the grids of the four gates' sums, and of the output before any projection.
fn lstm(graph: &mut Graph, node: &Node, time_major: bool, clips: [f32; 2]) -> Result<Tensor> {
    let intermediates = node.options.intermediates();
    unsupported_if!(intermediates.len() == 12, "the integer form with 8-bit gates is not supported");
    ensure!(intermediates.len() == 5, "it has {} intermediate tensors, not 5", intermediates.len());
    let stated = |n: usize| node.subgraph.tensor(item(intermediates, n as i64, "intermediate")?)?.grid();
    let optional = |n: usize| given(node, n).map(|_| node.quantised(n)).transpose();
    let gate = |(n, peephole): (usize, Option<usize>)| {
        Ok(Gate {
            weights: [node.quantised(1 + n)?, node.quantised(5 + n)?],
            bias: node.input(12 + n)?,
            peephole: peephole.map_or(Ok(None), optional)?,
            normalised: optional(20 + n)?.map(|weights| stated(n).map(|sum| (weights, sum.scale))).transpose()?,
        })
    };
    let gates = [Some(9), Some(10), None, Some(11)].into_iter().enumerate().skip(usize::from(given(node, 1).is_none()));
    let memory = node.quantised(19)?.grid;
    let cell = Lstm {
        gates: gates.map(gate).collect::<Result<_>>()?,
        output: node.quantised(18)?.grid,
        memory,
        hidden: stated(4)?,
        projection: optional(16)?.map(|weights| (weights, given(node, 17))),
        limits: [((clips[0] / memory.scale) as i16).into(), ((clips[1] / node.grid()?.scale) as i8).into()],
    };
    let inputs = cell.project(graph, node.quantised(0)?)?;
    let step = |graph: &mut Graph, input: &Tensor, states: &[Tensor]| cell.step(graph, input, states);
    Pass::forward(node.input(0)?, time_major).run(graph, node, &step, inputs, &[18, 19])
}

fn basic_lstm(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    ensure!(node.quantised(4)?.grid.scale == 1.0 / 2048.0, "the scale of its memory is not 2^-11");
    let joined = slicing::concat(graph, &[node.input(0)?, node.input(1)?], -1)?;
    let [output, memory, sums] =
        recurrent::basic_lstm(graph, &joined, node.quantised(2)?, node.quantised(3)?, node.input(4)?)?;
    keep_states(node, [&output, &memory])?;
    Ok(vec![output, memory, joined, sums])
}
