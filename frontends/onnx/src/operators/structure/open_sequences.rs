//! Finds the sequences whose length a branch or a loop leaves open until run time, and makes each a [`List`].

use std::collections::BTreeMap;

use coco::{Error, Result};
use ops::Graph;
use ops::tensor_list::{Items, List};

use crate::node::value::{self, Value};

/// Which of the values that leave a block are lists, and of what.
pub struct OpenSequences {
    lists: BTreeMap<usize, Items>,
    /// How many dimensions there were before the block.
    outer: usize,
    widened: bool,
}

/// Translates a branch or a loop again until its lists are known. Each time adds a list or a ragged axis.
pub fn to_fixed_point<T>(
    graph: &mut Graph,
    mut translate: impl FnMut(&mut Graph, &mut OpenSequences) -> Result<T>,
) -> Result<T> {
    let mut open = OpenSequences { lists: BTreeMap::new(), outer: graph.dimensions(), widened: false };
    loop {
        let result = translate(graph, &mut open);
        if !std::mem::take(&mut open.widened) {
            return result;
        }
    }
}

impl OpenSequences {
    /// The values, with lists where they are needed.
    pub fn conform(&self, graph: &mut Graph, mut values: Vec<Value>) -> Result<Vec<Value>> {
        for (&n, items) in &self.lists {
            let list = match values.get(n) {
                Some(Value::Sequence(tensors)) => List::new(graph, items.clone(), tensors)?,
                Some(Value::List(list)) => List { items: items.join(&list.items)?, ..list.clone() },
                _ => continue,
            };
            values[n] = Value::List(list);
        }
        Ok(values)
    }

    /// Succeeds if the values have the same forms. Otherwise it notes what lists the next translation needs.
    pub fn compare(&mut self, first: &[Value], second: &[Value]) -> Result<()> {
        let forms = value::flatten(first).0.into_iter().zip(value::flatten(second).0);
        let differing: Vec<usize> = forms.enumerate().filter(|(_, (a, b))| a != b).map(|(n, _)| n).collect();
        for &n in &differing {
            let (Some(a), Some(b)) = (items(&first[n]), items(&second[n])) else {
                return Err(Error::unsupported("whether an optional is empty must be known at compile time"));
            };
            let mut all = a.into_iter().chain(b).chain(self.lists.get(&n).cloned());
            let Some(some) = all.next() else { continue };
            let joined = all.try_fold(some, |joined, other| joined.join(&other))?.outside(self.outer);
            self.widened |= self.lists.insert(n, joined.clone()) != Some(joined);
        }
        if differing.is_empty() { Ok(()) } else { Err(Error::unsupported("the shapes in a sequence do not settle")) }
    }
}

/// What a sequence holds.
fn items(value: &Value) -> Option<Vec<Items>> {
    match value {
        Value::Sequence(tensors) => Some(tensors.iter().map(Items::of).collect()),
        Value::List(list) => Some(vec![list.items.clone()]),
        _ => None,
    }
}
