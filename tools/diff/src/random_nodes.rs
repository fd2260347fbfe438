//! Lets a reference judge a model that draws random numbers, by giving it those that the library draws.

use coco::evaluate::Tensor;
use coco::{Bag, Function, Instr, Module, ObjectId, Port, Result, Role, Type, Work};
use modelc_compiler::stages::{self, Format, Outline};
use modelc_runtime::Session;

use crate::{Model, probe, variants};

/// A build of the model whose outputs are the results of its main graph's random nodes.
pub(crate) struct RandomNodes {
    pub ports: Vec<(String, Type)>,
    session: Session,
}

/// The results of the random nodes of an ONNX file's main graph.
fn results(model: &Model, outline: &Outline) -> Vec<(String, ObjectId)> {
    let (graph, function) = (&outline.graphs[outline.entries[0].graph], &model.functions()[0]);
    let nodes = graph.nodes.iter().filter(|node| stages::is_random(&node.operator));
    let find = |name: &String| {
        let is_named = |&object: &ObjectId| function[object].source.as_ref().is_some_and(|source| source.name == *name);
        Some((name.clone(), function.object_ids().find(is_named)?))
    };
    nodes.flat_map(|node| &node.outputs).filter_map(|&value| find(&graph.values[value].name)).collect()
}

/// Whether the model has random nodes whose results cannot be fed to the format's own interpreter: those of TFLite
/// without a seed, and those of ONNX inside a subgraph.
pub(crate) fn are_out_of_reach(model: &Model) -> bool {
    let states = || model.functions().iter().flat_map(|it| &it.bags).filter(|bag| matches!(bag.role, Role::State(_)));
    match model.format {
        Format::Tflite => states().any(|bag| bag.key == Some(Bag::SEED_KEY)),
        // Each random node counts its draws, and nothing else has state.
        Format::Onnx => {
            let nodes = states().filter(|bag| bag.key.is_none()).count();
            nodes > 0 && stages::outline(&model.path).is_ok_and(|outline| results(model, &outline).len() < nodes)
        }
    }
}

impl RandomNodes {
    /// `None` if there are no such nodes.
    pub fn build(model: &Model, outline: &Outline) -> Result<Option<RandomNodes>> {
        let results = results(model, outline);
        if results.is_empty() {
            return Ok(None);
        }
        let mut function: Function = model.functions()[0].clone();
        std::mem::take(&mut function.outputs).iter().for_each(|port| function[port.bag].role = Role::Temporary);
        let mut ports = Vec::new();
        for (name, from) in results {
            let ty = function.bag_of(from).ty;
            let bag = function.add_bag(Bag::new(ty, function[from].shape.clone(), Role::Output));
            let work = Work::Copy { from, into: function.add_whole(bag) };
            function.body.push(Instr { work, nodes: Vec::new() });
            function.outputs.push(Port { name: name.clone(), bag, quantisation: None });
            ports.push((name, ty));
        }
        let mut module = Module { spec: model.module.spec.clone(), functions: vec![function] };
        stages::optimise(&mut module, &model.options)?;
        let library = variants::link(&[stages::emit(module, &model.options)?], |_| Ok(()))?;
        Ok(Some(RandomNodes { ports, session: probe::session(&library, 1)? }))
    }

    /// The numbers that the library draws in its next run.
    pub fn next(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        probe::run(&mut self.session, 0, inputs)
    }
}
