//! What lasts between runs: `is_variable` tensors, resource variables and the counters of random operators.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use coco::{Error, ObjectId, Result, Type, evaluate};
use ops::{Graph, Tensor, Variable, ensure};

use crate::file::schema::Operator;
use crate::file::text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Resource { handle: usize },
    Tensor { subgraph: i64, number: i32 },
    Generator { subgraph: i64, operator: usize },
}

/// A resource variable's container and shared name.
pub type Resource = (String, String);

/// The resource variables of a model.
#[derive(Default)]
pub struct Resources {
    /// A handle is a position in this list.
    pub names: Vec<Resource>,
    pub handles: BTreeMap<Resource, usize>,
    /// The subgraphs that `CALL_ONCE` names.
    pub initialisers: Vec<i64>,
    /// The handles that are assigned other than by those. `None` stands for any: the handle is a subgraph's argument.
    pub assigned: BTreeSet<Option<usize>>,
}

pub fn resource(handle: Operator) -> Resource {
    (text(handle.var_handle().container()), text(handle.var_handle().shared_name()))
}

/// The first contents of resource variables, by handle.
pub type Initial = BTreeMap<usize, evaluate::Tensor>;

/// The state of one function, each piece made when it is first used.
pub struct State<'a> {
    pub resources: &'a Resources,
    /// `None` while those are being worked out.
    initial: Option<&'a Initial>,
    pub variables: RefCell<BTreeMap<Key, Variable>>,
}

impl<'a> State<'a> {
    pub fn new(resources: &'a Resources, initial: Option<&'a Initial>) -> Self {
        State { resources, initial, variables: RefCell::default() }
    }

    pub fn keys(&self) -> Vec<(Key, ObjectId)> {
        self.variables.borrow().iter().map(|(key, variable)| (*key, variable.object())).collect()
    }

    /// The variable under this key. If it is new and nothing initialises it, it has this type and shape, and each
    /// of its bytes is `fill`.
    pub fn variable(&self, graph: &mut Graph, key: Key, (ty, shape): (Type, &[i64]), fill: u8) -> Result<Variable> {
        if let Some(variable) = self.variables.borrow().get(&key) {
            return Ok(variable.clone());
        }
        let variable = match self.first(key) {
            Some(first) => graph.state(first.ty, &first.shape, first.data.clone())?,
            None => graph.filled_bytes(ty, shape, fill).and_then(|start| graph.state(ty, shape, start.into()))?,
        };
        self.variables.borrow_mut().insert(key, variable.clone());
        Ok(variable)
    }

    fn first(&self, key: Key) -> Option<&'a evaluate::Tensor> {
        if let Key::Resource { handle } = key { self.initial?.get(&handle) } else { None }
    }

    fn handle(&self, graph: &Graph, handle: &Tensor) -> Result<usize> {
        let handle = graph.integer(handle, "the variable's handle")? as usize;
        ensure!(handle < self.resources.names.len(), "its first input is no variable's handle");
        Ok(handle)
    }

    /// A resource that no run assigns is a constant, so weights that are kept in variables are packed as any others.
    /// The type and shape are those that the file states for the result.
    pub fn read(&self, graph: &mut Graph, handle: &Tensor, ty: Type, shape: &[i64]) -> Result<Tensor> {
        let handle = self.handle(graph, handle)?;
        let key = Key::Resource { handle };
        if self.initial.is_some() && ![None, Some(handle)].iter().any(|each| self.resources.assigned.contains(each)) {
            let unset = || Error::invalid(format!("nothing assigns variable `{}`", self.resources.names[handle].1));
            let first = self.first(key).ok_or_else(unset)?;
            return graph.constant(first.ty, &first.shape, first.data.clone());
        }
        let variable = self.variable(graph, key, (ty, shape), 0)?;
        graph.current(&variable)
    }

    pub fn assign(&self, graph: &mut Graph, handle: &Tensor, value: &Tensor) -> Result<()> {
        let key = Key::Resource { handle: self.handle(graph, handle)? };
        let known = self.first(key).is_some() || self.variables.borrow().contains_key(&key);
        let shape = value.shape.iter().filter(|_| !known).map(|extent| ops::fixed(extent, "a variable's shape"));
        let variable = self.variable(graph, key, (value.ty, &shape.collect::<Result<Vec<_>>>()?), 0)?;
        let changed = |error: Error| Error::unsupported(format!("a variable keeps its shape, but {}", error.message));
        graph.assign(&variable, value).map_err(changed)
    }
}
