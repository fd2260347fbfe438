//! Works out the first contents of resource variables, at compile time.

use coco::{Control, Error, Function, Index, Instr, Result, Work, evaluate};
use ops::limits::Budget;
use ops::{Entry, Numerics, PortFlags};

use super::call;
use crate::file::File;
use crate::file::subgraph::Subgraph;
use crate::state::{Initial, Key, Resources, State};

/// Runs the subgraphs of `CALL_ONCE`, which take no inputs, so that no run has to.
pub fn initialise(file: &File, resources: &Resources, numerics: Numerics) -> Result<Initial> {
    if resources.initialisers.is_empty() {
        return Ok(Initial::new());
    }
    let (graph, _) = PortFlags::default()
        .start(&[Entry { name: "CALL_ONCE".into(), inputs: Vec::new() }], numerics, &file.budget)?
        .remove(0);
    let mut handles = Vec::new();
    let function = graph.trace(&[], |graph, _| {
        let state = State::new(resources, None);
        for &number in &resources.initialisers {
            call::run(Subgraph::new(file, number)?, graph, &state, Vec::new())?;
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
