//! A subgraph as an entry of the library: its name and its ports, which take their signature's names.

use std::collections::BTreeMap;

use coco::Result;
use flatbuffers::{ForwardsUOffset, Vector};
use ops::{Input, ensure, unsupported_if};

use super::schema::{Signature, TensorMap};
use super::subgraph::{Part, Subgraph};
use super::{File, text};

/// Names of entries are compared in pairs.
const SIGNATURE_LIMIT: usize = 1 << 10;

pub struct Entry<'a> {
    /// Its signature's key, or else `main`. No two are alike.
    pub name: String,
    pub subgraph: Subgraph<'a>,
    pub part: Part,
    /// The names that `--keep` gives the outputs, unless there are none.
    pub kept: Vec<String>,
    /// Its signature's position among those of the file.
    pub signature_index: Option<usize>,
    /// Empty where there is none.
    signature: Signature<'a>,
}

impl<'a> Entry<'a> {
    /// Subgraph 0, then those of the other signatures.
    pub fn all(file: &'a File<'a>) -> Result<Vec<Self>> {
        let mut signatures: Vec<_> = (0..).map(Some).zip(file.model.signatures()).collect();
        unsupported_if!(signatures.len() > SIGNATURE_LIMIT, "it has more than {SIGNATURE_LIMIT} signatures");
        let main = signatures.iter().position(|(_, signature)| signature.subgraph_index() == 0);
        let main = main.map(|main| signatures.remove(main)).unwrap_or_default();
        signatures.insert(0, main);
        let (keys, mut entries) = (signatures.iter().map(|(_, it)| text(it.key())).collect::<Vec<_>>(), Vec::new());
        for ((signature_index, signature), mut name) in signatures.into_iter().zip(keys.clone()) {
            let taken = |name: &String| entries.iter().any(|other: &Entry| other.name == *name);
            ensure!(!taken(&name), "two signatures are named `{name}`");
            if name.is_empty() {
                name = "main".into();
                while keys.contains(&name) || taken(&name) {
                    name.push('_');
                }
            }
            let subgraph = Subgraph::new(file, signature.subgraph_index().into())?;
            file.budget.spend(size_of::<usize>() * subgraph.table.operators().len())?;
            entries.push(Entry {
                name,
                subgraph,
                part: subgraph.whole(),
                kept: Vec::new(),
                signature_index,
                signature,
            });
        }
        Ok(entries)
    }

    pub fn inputs(&self) -> Result<Vec<(String, i32)>> {
        self.ports(&self.part.inputs, self.signature.inputs(), "input")
    }

    pub fn outputs(&self) -> Result<Vec<(String, i32)>> {
        if !self.kept.is_empty() {
            return Ok(self.kept.iter().cloned().zip(self.part.outputs.iter().copied()).collect());
        }
        self.ports(&self.part.outputs, self.signature.outputs(), "output")
    }

    /// Each port's name and tensor. The name is that in the signature, or else its tensor's, or else one made of
    /// `kind` and its position.
    fn ports(
        &self,
        ports: &[i32],
        map: Vector<'a, ForwardsUOffset<TensorMap<'a>>>,
        kind: &str,
    ) -> Result<Vec<(String, i32)>> {
        // A tensor that is several ports takes its names in turn.
        let mut named = BTreeMap::<u32, Vec<_>>::new();
        map.iter().rev().for_each(|port| named.entry(port.tensor_index()).or_default().push(port.name()));
        let port = |(position, number): (usize, i32)| {
            let tensor = self.subgraph.tensor(number).map_err(|error| error.within(format!("{kind} {position}")))?;
            let mut names = named.get_mut(&(number as u32)).and_then(Vec::pop).into_iter().chain([tensor.name()]);
            let name = names.find(|name| !name.is_empty()).map_or_else(|| format!("{kind}_{position}"), text);
            // Any number of ports may be one tensor, and each gets a copy of what the file says of it.
            let lists = 32 * tensor.shape().len() + 12 * tensor.quantization().scale().len();
            self.subgraph.file.budget.spend(size_of::<Input>() + name.len() + tensor.name().len() + lists)?;
            Ok((name, number))
        };
        ports.iter().copied().enumerate().map(port).collect()
    }
}
