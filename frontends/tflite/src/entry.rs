//! A subgraph as an entry of the library: its name and its ports, which take their signature's names.

use coco::{Error, Function, ObjectId, Result};
use flatbuffers::{ForwardsUOffset, Vector};
use ops::{Declared, Extent, Graph, Input, Tensor, ensure};

use crate::file::{File, numbers, text};
use crate::schema::{Signature, TensorMap};
use crate::state::{Initial, Key, State};
use crate::subgraph::Subgraph;
use crate::survey::Survey;

pub struct Entry<'a> {
    /// Its signature's key, or else `main`. No two are alike.
    pub name: String,
    pub subgraph: Subgraph<'a>,
    /// Empty where there is none.
    signature: Signature<'a>,
}

impl<'a> Entry<'a> {
    /// Subgraph 0, then those of the other signatures.
    pub fn all(file: &'a File<'a>) -> Result<Vec<Self>> {
        let mut signatures: Vec<Signature> = file.model.signatures().iter().collect();
        let main = signatures.iter().position(|signature| signature.subgraph_index() == 0);
        let main = main.map(|main| signatures.remove(main)).unwrap_or_default();
        signatures.insert(0, main);
        let (keys, mut entries) = (signatures.iter().map(|each| text(each.key())).collect::<Vec<_>>(), Vec::new());
        for (signature, mut name) in signatures.into_iter().zip(keys.clone()) {
            let taken = |name: &String| entries.iter().any(|other: &Entry| other.name == *name);
            ensure!(!taken(&name), "two signatures are named `{name}`");
            if name.is_empty() {
                name = "main".into();
                while keys.contains(&name) || taken(&name) {
                    name.push('_');
                }
            }
            entries.push(Entry { name, subgraph: Subgraph::new(file, signature.subgraph_index().into())?, signature });
        }
        Ok(entries)
    }

    /// Each port's name in the signature, or else its tensor's, or else one made of `kind` and its position.
    fn port_names(
        &self,
        ports: Vector<i32>,
        map: Vector<'a, ForwardsUOffset<TensorMap<'a>>>,
        kind: &str,
    ) -> Result<Vec<String>> {
        let mut map: Vec<TensorMap> = map.iter().collect();
        let name = |(position, number): (usize, i32)| {
            let tensor = self.subgraph.tensor(number).map_err(|error| error.within(format!("{kind} {position}")))?;
            let named = map.iter().position(|port| port.tensor_index() == number as u32);
            let names = named.map(|place| map.remove(place).name()).into_iter().chain([tensor.name()]);
            let name = names.map(text).find(|name| !name.is_empty()).unwrap_or_else(|| format!("{kind}_{position}"));
            if tensor.is_complex() || tensor.packed_bits().is_some() || tensor.type_name() == "RESOURCE" {
                return Err(Error::unsupported(format!("{kind} {name}: a port cannot be {}", tensor.type_name())));
            }
            Ok(name)
        };
        ports.iter().enumerate().map(name).collect()
    }

    pub fn declaration(&self) -> Result<ops::Entry> {
        let input = |(number, name): (i32, String)| {
            let tensor = self.subgraph.tensor(number)?;
            let ty = tensor.element_type().map_err(|error| error.within(format!("input {name}")))?;
            let signature = numbers(tensor.shape_signature());
            let axis =
                |(axis, extent)| Declared { extent: Extent::Fixed(extent), free: signature.get(axis) == Some(&-1) };
            let axes = numbers(tensor.shape()).into_iter().enumerate().map(axis).collect();
            Ok(Input { name, alias: Some(text(tensor.name())), ty, axes: Some(axes) })
        };
        let ports = self.subgraph.table.inputs();
        let names = self.port_names(ports, self.signature.inputs(), "input")?;
        Ok(ops::Entry { name: self.name.clone(), inputs: ports.iter().zip(names).map(input).collect::<Result<_>>()? })
    }

    /// The function, and the state that it has.
    pub fn translate(
        &self,
        (graph, inputs): (Graph, Vec<Tensor>),
        survey: &Survey,
        initial: &Initial,
    ) -> Result<(Function, Vec<(Key, ObjectId)>)> {
        let names = self.port_names(self.subgraph.table.outputs(), self.signature.outputs(), "output")?;
        let mut keys = Vec::new();
        let mut function = graph.trace(&inputs, |graph, inputs| {
            let state = State::new(survey, Some(initial));
            let outputs = self.subgraph.run(graph, &state, inputs)?;
            keys = state.keys();
            names.iter().zip(&outputs).try_for_each(|(name, value)| graph.output(name, value))
        })?;
        self.describe_ports(&mut function)?;
        Ok((function, keys))
    }

    fn describe_ports(&self, function: &mut Function) -> Result<()> {
        let numbers = self.subgraph.table.inputs().iter().chain(self.subgraph.table.outputs());
        for (port, number) in function.inputs.iter_mut().chain(&mut function.outputs).zip(numbers) {
            port.quantisation = self.subgraph.tensor(number)?.description()?;
        }
        for port in &function.inputs {
            let whole = function.objects.iter_mut().find(|object| object.bag == port.bag);
            whole.into_iter().flat_map(|object| &mut object.source).for_each(|source| {
                source.quantisation = port.quantisation.clone();
            });
        }
        Ok(())
    }
}
