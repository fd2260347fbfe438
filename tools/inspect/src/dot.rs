//! Draws graphs in Graphviz's language. A name from the model appears only inside a quoted label.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};
use std::path::Path;

use coco::{Bag, CostAnalysis, Function, Instr, Result, Uses, Work};
use modelc_compiler::{Options, stages};
use ops::outline::{Outline, Value};

/// The model's own nodes. Constants are left out.
pub fn source(model: &Path) -> Result<String> {
    let outline = stages::outline(model)?;
    let mut drawing = Drawing::new();
    for (number, graph) in outline.graphs.iter().enumerate() {
        drawing.cluster(&graph.name, |drawing| source_graph(drawing, &outline, number));
    }
    Ok(drawing.finish())
}

/// The instructions that are left after coco's passes, each with the nodes that it comes from.
pub fn fused(model: &Path, options: &Options) -> Result<String> {
    let (mut drawing, mut module) = (Drawing::new(), stages::narrow(&stages::import(model, options)?, options, None)?);
    stages::optimise(&mut module, options)?;
    for function in &module.functions {
        drawing.cluster(&function.name, |drawing| fused_function(drawing, function));
    }
    Ok(drawing.finish())
}

fn source_graph(drawing: &mut Drawing, outline: &Outline, number: usize) {
    let (graph, entry) = (&outline.graphs[number], outline.entries.iter().find(|entry| entry.graph == number));
    let mut makers = vec![None; graph.values.len()];
    let mut readers: Vec<(usize, &[usize])> = Vec::new();
    for (name, value) in entry.iter().flat_map(|entry| &entry.inputs) {
        makers[*value] = Some(drawing.node(PORT, [name.clone(), stored_type(&graph.values[*value])]));
    }
    for node in &graph.nodes {
        if node.outputs.is_empty() || node.outputs.iter().any(|&value| !graph.values[value].is_constant) {
            let id = drawing.node(NODE, [&node.operator, &node.name]);
            node.outputs.iter().for_each(|&value| makers[value] = Some(id));
            readers.push((id, &node.inputs));
        }
    }
    for (name, value) in entry.iter().flat_map(|entry| &entry.outputs) {
        readers.push((drawing.node(PORT, [name]), std::slice::from_ref(value)));
    }
    for (reader, values) in readers {
        for &value in values.iter().collect::<BTreeSet<_>>() {
            makers[value].into_iter().for_each(|maker| drawing.edge(maker, reader, &stored_type(&graph.values[value])));
        }
    }
}

fn stored_type(value: &Value) -> String {
    let extent = |extent: &Result<i64, String>| extent.as_ref().map_or_else(String::clone, i64::to_string);
    let shape = value.shape.as_ref().map(|shape| listed(shape.iter().map(extent)));
    format!("{}{}", value.ty.as_deref().unwrap_or(""), shape.unwrap_or_default())
}

fn listed(extents: impl Iterator<Item = String>) -> String {
    format!("[{}]", extents.collect::<Vec<_>>().join(", "))
}

fn fused_function(drawing: &mut Drawing, function: &Function) {
    let uses = Uses::of(function);
    let inputs: Vec<_> = function.inputs.iter().map(|port| (port.bag, drawing.node(PORT, [&port.name]))).collect();
    let lines = |instr: &Instr| [vec![kind(function, instr).to_owned()], instr.nodes.clone()].concat();
    let ids: Vec<_> = function.body.iter().map(|instr| drawing.node(NODE, lines(instr))).collect();
    let outputs: Vec<_> = function.outputs.iter().map(|port| (port.bag, drawing.node(PORT, [&port.name]))).collect();
    for bag in function.bag_ids() {
        let ends = |ports: &[(coco::BagId, usize)], instrs: &[usize]| -> Vec<usize> {
            let ports = ports.iter().filter(|port| port.0 == bag).map(|port| port.1);
            ports.chain(instrs.iter().map(|&position| ids[position])).collect()
        };
        for maker in ends(&inputs, uses.writers(bag)) {
            for reader in ends(&outputs, uses.readers(bag)).into_iter().filter(|&reader| reader != maker) {
                drawing.edge(maker, reader, &bag_type(&function[bag]));
            }
        }
    }
}

fn bag_type(bag: &Bag) -> String {
    let extent = |extent| CostAnalysis::extent(extent, &[]).map_or("?".into(), |extent| extent.to_string());
    format!("{}{}", bag.ty, listed(bag.shape.iter().map(extent)))
}

fn kind(function: &Function, instr: &Instr) -> &'static str {
    match &instr.work {
        Work::Copy { .. } | Work::Shuffle(_) => "move",
        Work::Group(_) => "group",
        Work::Control(_) => "control",
        _ if CostAnalysis::of(function, &instr.to_group()).multiply_adds(&[]) != Some(0.0) => "contract",
        _ if instr.evals().iter().any(|eval| !eval.reduction.is_empty()) => "reduce",
        _ => "map",
    }
}

const NODE: &str = "box";
const PORT: &str = "ellipse";

/// Nodes and clusters are known by numbers.
struct Drawing {
    text: String,
    count: usize,
}

impl Drawing {
    fn new() -> Self {
        Drawing { text: "digraph model {\n  edge [fontsize=10];\n".into(), count: 0 }
    }

    fn cluster(&mut self, name: &str, draw: impl FnOnce(&mut Self)) {
        self.count += 1;
        _ = writeln!(self.text, "  subgraph cluster_{} {{\n    label={};", self.count, label([name]));
        draw(self);
        self.text += "  }\n";
    }

    fn node(&mut self, shape: &str, lines: impl IntoIterator<Item = impl Display>) -> usize {
        self.count += 1;
        _ = writeln!(self.text, "    n{} [shape={shape}, label={}];", self.count, label(lines));
        self.count
    }

    fn edge(&mut self, from: usize, to: usize, text: &str) {
        _ = writeln!(self.text, "    n{from} -> n{to} [label={}];", label([text]));
    }

    fn finish(self) -> String {
        self.text + "}\n"
    }
}

/// Graphviz reads backslashes and HTML's entities inside a quoted label.
fn label(lines: impl IntoIterator<Item = impl Display>) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        _ if c.is_control() => format!("\\{}", c.escape_default()),
        _ => c.into(),
    };
    let lines: Vec<String> = lines.into_iter().map(|line| line.to_string().chars().map(escape).collect()).collect();
    format!("\"{}\"", lines.join("\\n"))
}
