//! Chooses extents for the dimensions that are still open at run time. Those with one name get one extent, unless
//! arrays give them several.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use coco::{Error, Result};
use modelc_runtime::{Dim, Port};

use crate::list;
use crate::ports;

/// The extent of an open dimension, other than a batch, that nothing decides. It survives six halvings.
const USUAL: usize = 64;
/// Those to try if the model refuses that: twice as much, common sizes of pictures and windows, and small ones.
const OTHERS: [usize; 7] = [128, 224, 256, 1024, 16, 3, 1];
/// The most dimensions that are varied one at a time.
const VARIED: usize = 8;

/// An open dimension: its name, or else its port's name and its axis.
type Key = (String, Option<usize>);

/// The extents that each open dimension may still take.
#[derive(Clone, Default)]
pub struct Extents(BTreeMap<Key, RangeInclusive<usize>>);

fn key(port: &Port, axis: usize) -> Key {
    match &port.dims[axis] {
        Dim::Open(Some(name)) => (name.clone(), None),
        _ => (port.name.clone(), Some(axis)),
    }
}

impl Extents {
    /// Reads the `--dim` flags alone, which bound what a model that is compiled with them accepts.
    pub fn bounded(dims: &[String]) -> Result<Self> {
        let mut extents = Self::default();
        for flag in dims {
            let (name, range) = parse_dim(flag)
                .ok_or_else(|| Error::usage(format!("--dim takes NAME=N or NAME=N..M, not `{flag}`")))?;
            extents.0.insert((name.into(), None), range);
        }
        Ok(extents)
    }

    /// Reads the `--shape` and `--dim` flags for a library that was compiled without them.
    pub fn for_library(inputs: &[Port], shapes: &[String], dims: &[String]) -> Result<Self> {
        let mut extents = Self::bounded(dims)?;
        let is_open = |name: &str| inputs.iter().any(|port| port.dims.contains(&Dim::Open(Some(name.into()))));
        if let Some((name, _)) = extents.0.keys().find(|(name, _)| !is_open(name)) {
            let shapes: Vec<_> = inputs.iter().map(|port| list(&port.dims)).collect();
            return Err(Error::usage(format!("no input has a dimension `{name}`; they are {}", shapes.join(", "))));
        }
        for flag in shapes {
            let (port, text) = match (flag.rsplit_once('='), inputs) {
                (None, [only]) => (only, flag.as_str()),
                (None, _) => return Err(Error::usage(format!("--shape {flag} needs an input's NAME= before it"))),
                (Some((name, text)), _) => {
                    let port = inputs.iter().find(|port| port.name == name);
                    (port.ok_or_else(|| ports::unknown(name, inputs, "input"))?, text)
                }
            };
            let shape = text.split(',').map(|extent| parse_extent(extent.trim())).collect::<Result<Vec<_>>>()?;
            let fits =
                |(dim, extent): (&Dim, &Option<usize>)| !matches!((dim, extent), (Dim::Fixed(a), Some(b)) if a != b);
            if shape.len() != port.dims.len() || !port.dims.iter().zip(&shape).all(fits) {
                let compiled = list(&port.dims);
                return Err(Error::usage(format!("--shape {flag} does not fit `{}`, which is {compiled}", port.name)));
            }
            for (axis, extent) in shape.into_iter().enumerate() {
                extents.0.extend(extent.map(|extent| (key(port, axis), extent..=extent)));
            }
        }
        Ok(extents)
    }

    /// The shape that is nearest to this one along each axis, whatever the others are.
    pub fn nearest(&self, port: &Port, shape: &[usize]) -> Vec<usize> {
        (0..shape.len()).map(|axis| self.clone().choose(port, |_| shape[axis])[axis]).collect()
    }

    /// Fixes a port's shape, with each open dimension as near to `preferred(axis)` as flags and earlier choices allow.
    pub fn choose(&mut self, port: &Port, preferred: impl Fn(usize) -> usize) -> Vec<usize> {
        let choose = |(axis, dim): (usize, &Dim)| {
            if let Dim::Fixed(extent) = dim {
                return *extent;
            }
            let range = self.0.entry(key(port, axis)).or_insert(0..=usize::MAX);
            let extent = preferred(axis).clamp(*range.start(), *range.end());
            *range = extent..=extent;
            extent
        };
        port.dims.iter().enumerate().map(choose).collect()
    }

    /// Candidate shapes for the ports, the likeliest first: one extent for all open dimensions, and then another
    /// extent for one dimension at a time.
    pub fn guesses(&self, ports: &[Port]) -> Vec<Vec<Vec<usize>>> {
        let shapes = |mut extents: Self, preferred| {
            ports.iter().map(|port| extents.choose(port, |axis| if axis == 0 { 1 } else { preferred })).collect()
        };
        let mut open: Vec<(Key, RangeInclusive<usize>)> = Vec::new();
        for port in ports {
            for axis in (0..port.dims.len()).filter(|&axis| matches!(port.dims[axis], Dim::Open(_))) {
                let (key, any) = (key(port, axis), 0..=usize::MAX);
                let range = self.0.get(&key).map_or(any, Clone::clone);
                if range.start() < range.end() && open.len() < VARIED && open.iter().all(|other| other.0 != key) {
                    open.push((key, range));
                }
            }
        }
        let mut guesses: Vec<_> =
            [USUAL].into_iter().chain(OTHERS).map(|preferred| shapes(self.clone(), preferred)).collect();
        for preferred in OTHERS {
            for (key, _) in open.iter().filter(|(_, range)| range.contains(&preferred)) {
                let mut extents = self.clone();
                extents.0.insert(key.clone(), preferred..=preferred);
                guesses.push(shapes(extents, USUAL));
            }
        }
        guesses
    }
}

/// `None` leaves the dimension open.
fn parse_extent(text: &str) -> Result<Option<usize>> {
    let is_name =
        text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_alphanumeric() || c == '_');
    match text.parse() {
        Err(_) if text != "?" && !is_name => {
            Err(Error::usage(format!("--shape takes numbers, names or ?, not `{text}`")))
        }
        extent => Ok(extent.ok()),
    }
}

fn parse_dim(flag: &str) -> Option<(&str, RangeInclusive<usize>)> {
    let (name, range) = flag.rsplit_once('=')?;
    let (least, most) = range.split_once("..").unwrap_or((range, range));
    let range = least.trim().parse().ok()?..=most.trim().parse().ok()?;
    (!range.is_empty()).then_some((name, range))
}
