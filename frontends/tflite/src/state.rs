//! What lasts between runs: `is_variable` tensors, resource variables and the counters of random operators.

use std::cell::RefCell;
use std::collections::BTreeMap;

use coco::{Control, Error, Function, Index, Instr, ObjectId, Result, Type, Work, evaluate};
use ops::limits::Budget;
use ops::{Entry, Graph, Numerics, Shapes, Tensor, Variable, ensure};

use crate::file::File;
use crate::subgraph::Subgraph;
use crate::survey::Survey;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Resource { handle: usize },
    Tensor { subgraph: i64, number: i32 },
    Generator { subgraph: i64, operator: usize },
}

/// The first contents of resource variables, by handle.
pub type Initial = BTreeMap<usize, evaluate::Tensor>;

/// The state of one function, each piece made when it is first used.
pub struct State<'a> {
    pub survey: &'a Survey,
    /// `None` while those are being worked out.
    initial: Option<&'a Initial>,
    variables: RefCell<BTreeMap<Key, Variable>>,
}

/// Runs the subgraphs of `CALL_ONCE`, which take no inputs, so that no run has to.
pub fn initialise(file: &File, survey: &Survey, numerics: Numerics) -> Result<Initial> {
    if survey.initialisers.is_empty() {
        return Ok(Initial::new());
    }
    let (graph, _) = Shapes::default()
        .start(&[Entry { name: "CALL_ONCE".into(), inputs: Vec::new() }], numerics, &file.budget)?
        .remove(0);
    let mut handles = Vec::new();
    let function = graph.trace(&[], |graph, _| {
        let state = State::new(survey, None);
        for &number in &survey.initialisers {
            Subgraph::new(file, number)?.run(graph, &state, Vec::new())?;
        }
        handles.clear();
        for (key, variable) in state.variables.into_inner() {
            if let Key::Resource { handle } = key {
                let contents = graph.current(&variable)?;
                graph.output(&handle.to_string(), &contents)?;
                handles.push(handle);
            }
        }
        Ok(())
    });
    let contents =
        function.and_then(|function| affordable(&function, &file.budget).and_then(|()| evaluate::run(&function, &[])));
    Ok(handles.into_iter().zip(contents.map_err(|error| error.within("CALL_ONCE"))?).collect())
}

/// Succeeds if the evaluator is sure to finish the function soon, and has room for it.
fn affordable(function: &Function, budget: &Budget) -> Result<()> {
    /// Some seconds' work.
    const STEP_LIMIT: i64 = 1 << 28;
    if function.body.iter().any(|instr| matches!(instr.work, Work::Control(Control::Loop))) {
        return Err(Error::unsupported("it runs at compile time, so it cannot hold a loop"));
    }
    let ranges = function.ranges();
    let most = |shape: &[Index]| shape.iter().map(|extent| ranges.bounds(extent).1.max(1)).fold(1, i64::saturating_mul);
    let steps = function.body.iter().flat_map(Instr::evals).map(|eval| most(&eval.axes()));
    if steps.fold(0, i64::saturating_add) > STEP_LIMIT {
        return Err(Error::unsupported(format!("it runs at compile time, and may take more than {STEP_LIMIT} steps")));
    }
    // The evaluator keeps a mark beside each element.
    let mut made = function.bags.iter().filter(|bag| bag.constant().is_none());
    made.try_for_each(|bag| budget.reserve((most(&bag.shape) as usize).saturating_mul(bag.ty.bytes() + 1)))
}

impl<'a> State<'a> {
    pub fn new(survey: &'a Survey, initial: Option<&'a Initial>) -> Self {
        State { survey, initial, variables: RefCell::default() }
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
            None => graph.blank(ty, shape, fill).and_then(|start| graph.state(ty, shape, start.into()))?,
        };
        self.variables.borrow_mut().insert(key, variable.clone());
        Ok(variable)
    }

    fn first(&self, key: Key) -> Option<&'a evaluate::Tensor> {
        if let Key::Resource { handle } = key { self.initial?.get(&handle) } else { None }
    }

    fn handle(&self, graph: &Graph, handle: &Tensor) -> Result<usize> {
        let handle = graph.integer(handle, "the variable's handle")? as usize;
        ensure!(handle < self.survey.resources.len(), "its first input is no variable's handle");
        Ok(handle)
    }

    /// A resource that no run assigns is a constant, so weights that are kept in variables are packed as any others.
    /// The type and shape are those that the file states for the result.
    pub fn read(&self, graph: &mut Graph, handle: &Tensor, ty: Type, shape: &[i64]) -> Result<Tensor> {
        let handle = self.handle(graph, handle)?;
        let key = Key::Resource { handle };
        if self.initial.is_some() && !self.survey.is_assigned(handle) {
            let unset = || Error::invalid(format!("nothing assigns variable `{}`", self.survey.resources[handle].1));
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
