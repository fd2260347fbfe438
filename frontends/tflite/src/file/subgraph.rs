//! One subgraph of a file, and its stored tensors.

use coco::Result;
use ops::{Graph, Tensor, ensure};

use super::schema::{self, SubGraph};
use super::{File, item, numbers, sparse};

#[derive(Clone, Copy)]
pub struct Subgraph<'a> {
    pub file: &'a File<'a>,
    pub number: i64,
    pub table: SubGraph<'a>,
}

/// What runs of a subgraph: its ports' tensors and its operators, by their numbers.
pub struct Part {
    pub inputs: Vec<i32>,
    pub operators: Vec<usize>,
    pub outputs: Vec<i32>,
}

impl<'a> Subgraph<'a> {
    pub fn new(file: &'a File<'a>, number: i64) -> Result<Self> {
        Ok(Subgraph { file, number, table: item(file.model.subgraphs(), number, "subgraph")? })
    }

    pub fn tensor(self, number: i32) -> Result<schema::Tensor<'a>> {
        item(self.table.tensors(), number, "tensor")
    }

    pub fn whole(self) -> Part {
        let [inputs, outputs] = [self.table.inputs(), self.table.outputs()].map(|ports| ports.iter().collect());
        Part { inputs, operators: (0..self.table.operators().len()).collect(), outputs }
    }

    /// A result's name. Files are often stripped of names, and `diff` and `--keep` need one for each.
    pub fn name(self, number: i32) -> Result<String> {
        let name = Some(self.file.text(self.tensor(number)?.name())?).filter(|name| !name.is_empty());
        Ok(name.unwrap_or_else(|| format!("#{}.{number}", self.number)))
    }

    pub fn constant(self, graph: &mut Graph, tensor: schema::Tensor) -> Result<Tensor> {
        let (ty, shape, mut data) = (tensor.element_type()?, tensor.stored_shape(), self.file.data(tensor)?);
        if !tensor.sparsity().traversal_order().is_empty() {
            data = sparse::densify(graph, tensor.sparsity(), ty, &numbers(tensor.shape()), &data)?;
        }
        ensure!(!data.is_empty() || shape.contains(&0), "it has no data, and no earlier operator computes it");
        graph.constant(ty, &shape, tensor.unpack(data, &self.file.budget)?)
    }
}
