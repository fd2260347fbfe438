//! How the file numbers and names the ports of each entry. Programs for LiteRT address them so.

use bytes::Bytes;
use coco::Result;
use flatbuffers::{ForwardsUOffset, Vector};

use super::File;
use super::entry::Entry;
use super::schema::TensorMap;

/// Tensors' names, each with its number in their subgraph.
pub type Names = Vec<(String, i64)>;

pub struct Numbering {
    pub subgraph: i64,
    /// The inputs and the outputs in order, by their tensors' own names.
    pub ports: [Names; 2],
    /// The signature's place in the file, and its names for the inputs and the outputs.
    pub signature: Option<(usize, [Names; 2])>,
}

/// One for each function of `import`.
pub fn numbering(bytes: Bytes) -> Result<Vec<Numbering>> {
    let file = File::open(&bytes)?;
    let aliases = |map: Vector<ForwardsUOffset<TensorMap>>| -> Result<Names> {
        map.iter().map(|port| Ok((file.text(port.name())?, port.tensor_index().into()))).collect()
    };
    let numbering = |entry: Entry| {
        let (subgraph, table) = (entry.subgraph, entry.subgraph.table);
        let ports = |numbers: Vector<i32>| -> Result<Names> {
            numbers.iter().map(|number| Ok((file.text(subgraph.tensor(number)?.name())?, number.into()))).collect()
        };
        let mut signatures = file.model.signatures().iter().enumerate();
        let signature = match signatures.find(|(_, each)| each.key().bytes() == entry.name.as_bytes()) {
            Some((place, each)) => Some((place, [aliases(each.inputs())?, aliases(each.outputs())?])),
            None => None,
        };
        Ok(Numbering { subgraph: subgraph.number, ports: [ports(table.inputs())?, ports(table.outputs())?], signature })
    };
    Entry::all(&file)?.into_iter().map(numbering).collect()
}
