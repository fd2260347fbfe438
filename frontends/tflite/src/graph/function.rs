//! Translates an entry into a function.

use std::collections::BTreeMap;

use coco::{Error, Function, ObjectId, Result};
use ops::{Extent, Graph, Input, InputAxis, Tensor};

use super::call;
use crate::file::entry::Entry;
use crate::file::{numbers, schema, text};
use crate::state::{Initial, Key, Resources, State};

impl<'a> Entry<'a> {
    /// The tensor of a port, if a library can take or give it.
    fn port(&self, kind: &str, (name, number): &(String, i32)) -> Result<schema::Tensor<'a>> {
        let tensor = self.subgraph.tensor(*number)?;
        if tensor.is_complex() || tensor.packed_bits().is_some() || tensor.type_name() == "RESOURCE" {
            return Err(Error::unsupported(format!("{kind} {name}: a port cannot be {}", tensor.type_name())));
        }
        Ok(tensor)
    }

    pub fn declaration(&self) -> Result<ops::Entry> {
        let input = |port: (String, i32)| {
            let (tensor, name) = (self.port("input", &port)?, port.0);
            let ty = tensor.element_type().map_err(|error| error.within(format!("input {name}")))?;
            // LiteRT resizes any axis, whatever the signature leaves free.
            let axis = |extent| InputAxis { extent: Extent::Fixed(extent), free: true };
            let axes = numbers(tensor.shape()).into_iter().map(axis).collect();
            Ok(Input { name, alias: Some(text(tensor.name())), ty, axes: Some(axes) })
        };
        Ok(ops::Entry {
            name: self.name.clone(),
            inputs: self.inputs()?.into_iter().map(input).collect::<Result<_>>()?,
        })
    }

    /// The function, and the state that it has.
    pub fn translate(
        &self,
        (graph, inputs): (Graph, Vec<Tensor>),
        resources: &Resources,
        initial: &Initial,
    ) -> Result<(Function, Vec<(Key, ObjectId)>)> {
        let ports = self.outputs()?;
        ports.iter().try_for_each(|port| self.port("output", port).map(drop))?;
        let (mut keys, fixed) = (Vec::new(), graph.fixed_positions());
        let mut function = graph.trace(&inputs, |graph, inputs| {
            let state = State::new(resources, Some(initial));
            let outputs = call::run_part(self.subgraph, &self.part, graph, &state, inputs)?;
            keys = state.keys();
            ports.iter().zip(&outputs).try_for_each(|((name, _), value)| graph.output(name, value))
        })?;
        self.describe_ports(&mut function, &fixed)?;
        Ok((function, keys))
    }

    fn describe_ports(&self, function: &mut Function, fixed: &[usize]) -> Result<()> {
        let inputs = self.part.inputs.iter().enumerate().filter(|(position, _)| !fixed.contains(position));
        let numbers = inputs.map(|(_, number)| number).chain(&self.part.outputs).copied();
        for (port, number) in function.inputs.iter_mut().chain(&mut function.outputs).zip(numbers) {
            port.quantisation = self.subgraph.tensor(number)?.description()?;
        }
        let inputs: BTreeMap<_, _> = function.inputs.iter().map(|port| (port.bag, &port.quantisation)).collect();
        for object in &mut function.objects {
            if let (Some(source), Some(&quantisation)) = (&mut object.source, inputs.get(&object.bag)) {
                source.quantisation = quantisation.clone();
            }
        }
        Ok(())
    }
}
