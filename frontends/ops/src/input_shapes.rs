//! The flags that change a model's ports, and the inputs that they make of those it declares.

use std::collections::{BTreeMap, BTreeSet};

use coco::{Dim, Error, Function, Index, Result, Type};

use crate::fix::{Fix, Value};
use crate::graph::fixed_inputs::FixedInput;
use crate::graph::{Graph, Numerics, Tensor};
use crate::limits::Budget;

/// The most open dimensions of one entry. Every proof about an extent carries the ranges of them all.
const OPEN_LIMIT: usize = 1 << 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    Fixed(i64),
    /// Axes that `--shape` gives one name are equal. Those that a model does need not be.
    Open(Option<String>),
}

/// An axis of an input, as the model declares it.
#[derive(Clone, Debug)]
pub struct InputAxis {
    pub extent: Extent,
    /// Whether `--shape` may change it.
    pub free: bool,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    /// Another name that `--shape` accepts.
    pub alias: Option<String>,
    pub ty: Type,
    /// `None` where even the rank is left open.
    pub axes: Option<Vec<InputAxis>>,
}

/// A graph of the model that becomes a function.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Setting {
    /// With its flag.
    text: String,
    input: Option<String>,
    extents: Vec<Extent>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PortFlags {
    /// The tensors that are to be the outputs, unless there are none. The importer cuts its graph by them.
    pub kept: Vec<String>,
    fixes: Vec<Fix>,
    settings: Vec<Setting>,
    /// The least and greatest extent of named dimensions.
    bounds: BTreeMap<String, (i64, i64)>,
}

fn number(text: &str) -> Option<i64> {
    text.trim().parse().ok().filter(|number| (0..=Dim::LIMIT).contains(number))
}

impl PortFlags {
    /// Takes `NAME=1,3,224,224`, where an extent may be `?` or a name, and `NAME=` may be left out.
    pub fn add_shape(&mut self, text: &str) -> Result<()> {
        let (input, list) = text.rsplit_once('=').map_or((None, text), |(name, list)| (Some(name.into()), list));
        let extent = |word: &str| match word.trim() {
            "?" => Ok(Extent::Open(None)),
            name if name.starts_with(|first: char| first.is_alphabetic() || first == '_') => {
                Ok(Extent::Open(Some(name.into())))
            }
            word => number(word).map(Extent::Fixed).ok_or_else(|| {
                let expected = format!("a number from 0 to {}, `?` or a name", Dim::LIMIT);
                Error::usage(format!("--shape {text}: `{word}` is not {expected}; write a shape as NAME=1,3,224,224"))
            }),
        };
        let extents = if list.is_empty() { Vec::new() } else { list.split(',').map(extent).collect::<Result<_>>()? };
        self.settings.push(Setting { text: format!("--shape {text}"), input, extents });
        Ok(())
    }

    /// An array also sets its input's shape.
    pub fn add_fix(&mut self, fix: Fix) {
        if let Value::Array(array) = &fix.value {
            let extents = array.shape.iter().copied().map(Extent::Fixed).collect();
            self.settings.push(Setting { text: fix.flag.clone(), input: Some(fix.input.clone()), extents });
        }
        self.fixes.push(fix);
    }

    /// Removes the least and the greatest extent of a dimension that is not the model's own.
    pub fn take_bounds(&mut self, name: &str) -> (i64, i64) {
        self.bounds.remove(name).unwrap_or((0, Dim::LIMIT))
    }

    pub fn fixes_inputs(&self) -> bool {
        !self.fixes.is_empty()
    }

    /// Takes `NAME=128` or `NAME=1..512`.
    pub fn add_dim(&mut self, text: &str) -> Result<()> {
        let parsed = text.rsplit_once('=').and_then(|(name, range)| {
            let (min, max) = range.split_once("..").unwrap_or((range, range));
            Some((name, (number(min)?, number(max)?))).filter(|(name, (min, max))| !name.is_empty() && min <= max)
        });
        let wrong = |fault: &str| Error::usage(format!("--dim {text}: {fault}"));
        let (name, bounds) =
            parsed.ok_or_else(|| wrong("write NAME=128 to fix a dimension, or NAME=1..512 to bound it"))?;
        match self.bounds.insert(name.into(), bounds) {
            Some(earlier) if earlier != bounds => Err(wrong("that dimension is already set")),
            _ => Ok(()),
        }
    }

    /// Starts each entry's function, and gives its inputs. Every setting must apply to something.
    pub fn start(&self, entries: &[Entry], numerics: Numerics, budget: &Budget) -> Result<Vec<(Graph, Vec<Tensor>)>> {
        let inputs = || entries.iter().flat_map(|entry| &entry.inputs);
        let settings = self.settings.iter().map(|setting| (&setting.text, setting.input.as_ref()));
        for (text, input) in settings.chain(self.fixes.iter().map(|fix| (&fix.flag, Some(&fix.input)))) {
            let fault = match input {
                None if entries.first().is_some_and(|entry| entry.inputs.len() == 1) => continue,
                None => "name the input, as in NAME=1,3,224,224".into(),
                Some(name) if inputs().any(|input| input.is_named(name)) => continue,
                Some(name) => format!("no input is named `{name}`"),
            };
            let names = listed(inputs().map(|input| &input.name));
            return Err(Error::usage(format!("{text}: {fault}; the inputs are: {names}")));
        }
        let shapes = entries.iter().enumerate().map(|(n, entry)| self.shapes(entry, n == 0));
        let shapes: Vec<Vec<Vec<Extent>>> = shapes.collect::<Result<_>>()?;
        let open = || shapes.iter().flatten().flatten().filter_map(Extent::name);
        if let Some(name) = self.bounds.keys().find(|name| open().all(|other| other != *name)) {
            let names = listed(open());
            return Err(Error::usage(format!("--dim {name}: no open dimension has that name; the names are: {names}")));
        }
        entries.iter().zip(&shapes).map(|(entry, shapes)| self.begin(entry, shapes, numerics, budget)).collect()
    }

    /// A setting for a named dimension also holds in the inputs that have none of their own.
    fn shapes(&self, entry: &Entry, main: bool) -> Result<Vec<Vec<Extent>>> {
        let set = entry.inputs.iter().map(|input| self.set(input, main)).collect::<Result<Vec<_>>>()?;
        let mut renamed = BTreeMap::new();
        for (input, extents) in entry.inputs.iter().zip(&set) {
            for (axis, extent) in input.axes.iter().flatten().zip(extents.iter().flatten()) {
                renamed.extend(axis.extent.name().map(|name| (name, extent)));
            }
        }
        let follow = |axis: &InputAxis| {
            axis.extent.name().and_then(|name| renamed.get(name)).map_or(axis.extent.clone(), |&extent| extent.clone())
        };
        let shape = |(input, set): (&Input, &Option<Vec<Extent>>)| {
            let declared = input.axes.as_ref().map(|axes| axes.iter().map(follow).collect());
            set.clone().or(declared).or(self.fix(input).map(|_| Vec::new())).ok_or_else(|| {
                Error::unsupported(format!("input `{}` has no stated rank; give its shape with --shape", input.name))
            })
        };
        entry.inputs.iter().zip(&set).map(shape).collect()
    }

    /// The last that names the input.
    fn fix(&self, input: &Input) -> Option<&Fix> {
        self.fixes.iter().rfind(|fix| input.is_named(&fix.input))
    }

    fn set(&self, input: &Input, main: bool) -> Result<Option<Vec<Extent>>> {
        let applies = |setting: &&Setting| setting.input.as_ref().map_or(main, |name| input.is_named(name));
        let mut settings = self.settings.iter().filter(applies);
        let Some(setting) = settings.next() else { return Ok(None) };
        let wrong = |fault: String| Error::usage(format!("{}: input `{}` {fault}", setting.text, input.name));
        if let Some(other) = settings.find(|other| other.extents != setting.extents) {
            return Err(wrong(format!("is also set by {}", other.text)));
        }
        // Interpreters feed any shape to an input that has no axes, and files rely on it.
        let Some(axes) = input.axes.as_ref().filter(|axes| !axes.is_empty()) else {
            return Ok(Some(setting.extents.clone()));
        };
        if axes.len() != setting.extents.len() {
            return Err(wrong(format!("has {} dimensions, not {}", axes.len(), setting.extents.len())));
        }
        let extent = |(n, (axis, extent)): (usize, (&InputAxis, &Extent))| match (&axis.extent, extent) {
            (Extent::Fixed(own), _) if !axis.free && axis.extent != *extent => {
                Err(wrong(format!("has dimension {n} fixed at {own} by the model")))
            }
            (Extent::Open(_), Extent::Open(None)) => Ok(axis.extent.clone()),
            _ => Ok(extent.clone()),
        };
        axes.iter().zip(&setting.extents).enumerate().map(extent).collect::<Result<_>>().map(Some)
    }

    fn begin(
        &self,
        entry: &Entry,
        shapes: &[Vec<Extent>],
        numerics: Numerics,
        budget: &Budget,
    ) -> Result<(Graph, Vec<Tensor>)> {
        let (mut dims, mut named) = (Vec::new(), BTreeMap::new());
        let bounds =
            |extent: &Extent| extent.name().and_then(|it| self.bounds.get(it)).copied().unwrap_or((0, Dim::LIMIT));
        let settle = |extent: &Extent| match bounds(extent) {
            (min, max) if min == max => Extent::Fixed(min),
            _ => extent.clone(),
        };
        let shapes: Vec<Vec<Extent>> = shapes.iter().map(|shape| shape.iter().map(settle).collect()).collect();
        let (ports, port_shapes): (Vec<_>, Vec<_>) =
            entry.inputs.iter().zip(&shapes).filter(|(input, _)| self.fix(input).is_none()).unzip();
        let mut fixed = Vec::new();
        for (position, (input, shape)) in entry.inputs.iter().zip(&shapes).enumerate() {
            let contents = self.fix(input).map(|fix| fix.contents(input, shape, &port_shapes)).transpose()?;
            fixed.extend(contents.map(|contents| FixedInput { name: input.name.clone(), position, contents }));
        }
        let given: BTreeSet<_> = self.settings.iter().flat_map(|each| &each.extents).filter_map(Extent::name).collect();
        let mut index = |extent: &Extent| {
            if let Extent::Fixed(number) = extent {
                return Index::from(*number);
            }
            let (name, (min, max)) = (extent.name(), bounds(extent));
            let shared = name.filter(|name| given.contains(name));
            let number = shared.map_or(dims.len(), |name| *named.entry(name.clone()).or_insert(dims.len()));
            if number == dims.len() {
                dims.push(Dim { name: name.cloned(), min, max, defined: false });
            }
            Index::dim(number)
        };
        let shapes: Vec<Vec<Index>> = port_shapes.iter().map(|shape| shape.iter().map(&mut index).collect()).collect();
        if dims.len() > OPEN_LIMIT {
            let count = dims.len();
            return Err(Error::unsupported(format!(
                "its inputs have {count} open dimensions; the limit is {OPEN_LIMIT}"
            )));
        }
        let function = Function { name: entry.name.clone(), dims: dims.into(), ..Function::default() };
        let mut graph = Graph::new(function, numerics, budget.clone());
        graph.fixed = fixed;
        let inputs = ports
            .iter()
            .zip(&shapes)
            .map(|(input, shape)| graph.node("input", &input.name, |graph| graph.input(&input.name, input.ty, shape)));
        let inputs = inputs.collect::<Result<_>>()?;
        Ok((graph, inputs))
    }
}

impl Extent {
    fn name(&self) -> Option<&String> {
        if let Extent::Open(name) = self { name.as_ref() } else { None }
    }
}

impl Input {
    fn is_named(&self, name: &str) -> bool {
        self.name == name || self.alias.as_deref() == Some(name)
    }
}

pub(crate) fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut list = Vec::new();
    for name in names.map(|name| format!("`{name}`")) {
        if !list.contains(&name) {
            list.push(name);
        }
    }
    if list.is_empty() { "none".into() } else { list.join(", ") }
}
