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

impl<'a> Subgraph<'a> {
    pub fn new(file: &'a File<'a>, number: i64) -> Result<Self> {
        Ok(Subgraph { file, number, table: item(file.model.subgraphs(), number, "subgraph")? })
    }

    pub fn tensor(self, number: i32) -> Result<schema::Tensor<'a>> {
        item(self.table.tensors(), number, "tensor")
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
