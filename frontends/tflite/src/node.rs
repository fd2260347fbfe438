//! One operator of a subgraph, as its translation sees it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use coco::{Error, Index, Result, Type};
use ops::integer::{Grid, Quantised};
use ops::{Graph, Tensor, ensure};

use crate::file::schema::{self, Operator};
use crate::file::subgraph::Subgraph;
use crate::file::{item, names};
use crate::state::State;

ops::declare_row!(Node);

type RunSubgraph = fn(Subgraph, &mut Graph, &State, Vec<Tensor>) -> Result<Vec<Tensor>>;

#[derive(Clone)]
pub struct Node<'a> {
    pub inputs: Vec<Option<Tensor>>,
    pub options: Operator<'a>,
    pub custom_options: Bytes,
    /// How many outputs it lists.
    pub results: usize,
    /// The stated type of the first.
    pub result_type: Type,
    /// The new contents of its variable inputs, by position.
    pub updates: RefCell<Vec<(usize, Tensor)>>,
    /// One past the last input that its translation has asked for, of this node or of a copy.
    pub asked: Rc<Cell<usize>>,
    /// The subgraph that it is in, and its position there.
    pub subgraph: Subgraph<'a>,
    pub number: usize,
    pub state: &'a State<'a>,
    /// Translates a subgraph that it calls.
    pub run: RunSubgraph,
}

impl Node<'_> {
    /// What the file states of an output.
    pub fn result(&self, n: i32) -> Result<schema::Tensor<'_>> {
        self.subgraph.tensor(item(self.options.outputs(), n, "output")?)
    }

    /// What the file states of an input.
    pub fn operand(&self, n: usize) -> Result<schema::Tensor<'_>> {
        self.subgraph.tensor(item(self.options.inputs(), n as i64, "input")?)
    }

    /// An input with one scale and zero point.
    pub fn quantised(&self, n: usize) -> Result<Quantised<'_>> {
        let (tensor, stated) = (self.input(n)?, self.operand(n)?);
        let grid = if self.subgraph.file.data(stated)?.is_empty() { stated.grid()? } else { stated.constant_grid()? };
        ensure!(tensor.ty == grid.ty, "its input {n} has {} elements, but is stated to have {}", tensor.ty, grid.ty);
        Ok(Quantised { tensor, grid })
    }

    /// The scale and zero point of its first output.
    pub fn grid(&self) -> Result<Grid> {
        self.result(0)?.grid()
    }

    /// The outputs of another subgraph.
    pub fn call(&self, graph: &mut Graph, subgraph: impl Into<i64>, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        (self.run)(Subgraph::new(self.subgraph.file, subgraph.into())?, graph, self.state, inputs)
    }

    pub fn optional(&self, n: usize) -> Option<&Tensor> {
        self.asked.set(self.asked.get().max(n + 1));
        self.inputs.get(n)?.as_ref()
    }

    /// Refuses a node that has been translated without its last inputs, which is where an operator gains new ones.
    pub fn check_inputs(&self) -> Result<()> {
        let unread = (self.asked.get()..self.inputs.len()).find(|&n| self.inputs[n].is_some());
        unread.map_or(Ok(()), |n| Err(Error::unsupported(format!("its input {n} is not supported"))))
    }

    /// The type of a result that holds positions or extents. The code in its options comes before what its tensor
    /// states.
    pub fn index_type(&self, code: i8) -> Type {
        match names::element_type(code) {
            Some("INT32") => Type::I32,
            Some("INT64") => Type::I64,
            _ => self.result_type,
        }
    }

    pub fn input(&self, n: usize) -> Result<&Tensor> {
        self.optional(n).ok_or_else(|| Error::invalid(format!("its input {n} is missing")))
    }

    /// Input `n` is an `is_variable` tensor, and holds this value from now on, in later runs too.
    pub fn update(&self, n: usize, value: Tensor) {
        self.updates.borrow_mut().push((n, value));
    }

    pub fn all(&self) -> Result<Vec<&Tensor>> {
        (0..self.inputs.len()).map(|n| self.input(n)).collect()
    }

    /// An operand with one row of two extents for each axis.
    pub fn pairs(&self, graph: &Graph, n: usize, what: &str) -> Result<Vec<(Index, Index)>> {
        let table = self.input(n)?.expect_rank(2, what)?;
        ensure!(table.shape[1].is(2), "{what} has shape {:?}, but needs two columns", table.shape);
        Ok(graph.indices(table, what)?.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect())
    }
}
