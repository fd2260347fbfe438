//! What a function keeps of its model: the ports, the tensors' names, and what their integers stand for.

use std::collections::BTreeMap;

use coco::{BagId, Function, Index, Port, Quantisation, Result, Role, Source, Type, Work};

use super::{Graph, Tensor};

impl Graph {
    /// Records which tensor of the model this is.
    pub fn describe(&mut self, tensor: &Tensor, name: &str, quantisation: Option<Quantisation>) {
        self.budget.charge(name.len() + quantisation.as_ref().map_or(0, bytes_of));
        self.function[tensor.object].source.get_or_insert_with(|| Source { name: name.into(), quantisation });
    }

    /// Records what the tensor's integers stand for, unless that is known. Its name and its ports carry it.
    pub(crate) fn set_quantisation(&mut self, tensor: &Tensor, quantisation: Quantisation) {
        self.budget.charge(bytes_of(&quantisation));
        self.quantisations.entry(tensor.object).or_insert(quantisation);
    }

    /// Records that two tensors hold the same kind of integers, if `from` is known to have one scale.
    pub fn share_quantisation(&mut self, from: &Tensor, into: &Tensor) {
        if let Some(known) = self.quantisations.get(&from.object).filter(|known| known.scales.len() == 1) {
            self.set_quantisation(into, Quantisation { axis: 0, ..known.clone() });
        }
    }

    pub(crate) fn input(&mut self, name: &str, ty: Type, shape: &[Index]) -> Result<Tensor> {
        let tensor = self.allocate(ty, shape, Role::Input)?;
        self.describe(&tensor, name, None);
        let bag = self.function[tensor.object].bag;
        self.function.inputs.push(Port { name: name.into(), bag, quantisation: None });
        Ok(tensor)
    }

    pub fn output(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        self.node("output", name, |graph| {
            let into = graph.add(tensor.ty, tensor.shape.clone(), Role::Output).object;
            graph.emit(Work::Copy { from: tensor.object, into });
            let bag = graph.function[into].bag;
            let quantisation = graph.quantisations.get(&tensor.object).cloned();
            graph.budget.charge(quantisation.as_ref().map_or(0, bytes_of));
            graph.function.outputs.push(Port { name: name.into(), bag, quantisation });
            Ok(())
        })
    }

    pub fn finish(mut self) -> Function {
        let ports: BTreeMap<BagId, usize> = self.function.inputs.iter().map(|port| port.bag).zip(0..).collect();
        for (object, quantisation) in self.quantisations {
            if let Some(&port) = ports.get(&self.function[object].bag) {
                self.function.inputs[port].quantisation = Some(quantisation.clone());
            }
            if let Some(source) = &mut self.function[object].source {
                source.quantisation = Some(quantisation);
            }
        }
        super::precision::keep_wide(&mut self.function, &self.casts);
        self.function
    }
}

fn bytes_of(quantisation: &Quantisation) -> usize {
    size_of_val(&quantisation.scales[..]) + size_of_val(&quantisation.zero_points[..])
}
