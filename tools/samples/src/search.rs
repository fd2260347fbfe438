//! Runs an entry on a sample, and searches among what the sample leaves open for inputs that the model accepts.

use coco::{Error, Result};
use modelc_runtime::{ErrorKind, Port, Session};

use crate::Reader;
use crate::array::Array;
use crate::extents::Extents;
use crate::inputs::{self, Input};
use crate::list;
use crate::listing::Sample;
use crate::seeded::{Distribution, Seeds};
use crate::{metadata, ports};
use remote::from_runtime;

/// Networks that halve a picture five times, as most do, take only sizes that are multiples of this.
const STRIDE: usize = 32;
/// The most seeded elements of a later guess at the shapes, which keeps the search short.
const GUESSED_ELEMENTS: usize = 1 << 22;

/// Gives the inputs and the outputs. A refused try may have changed the session's state, so a reset follows each.
pub fn run_sample(
    session: &mut Session,
    entry: usize,
    sample: &Sample,
    extents: &Extents,
    reader: &Reader,
    seeds: Seeds,
) -> Result<(Vec<Array>, Vec<Array>)> {
    let library = session.library().clone();
    let (ports, mut stated) = (&library.entries()[entry].inputs, metadata::of_entry(&library, entry).inputs);
    let read = |(port, origin): (_, &Option<_>)| {
        Input::read(port, origin.as_ref(), extents, &reader.flags, &stated.remove(&port.name).unwrap_or_default())
    };
    let inputs = ports.iter().zip(sample).map(read).collect::<Result<Vec<_>>>()?;
    let seeded: Vec<usize> = (0..ports.len()).filter(|&port| sample[port].is_none()).collect();
    let distributions = if seeded.is_empty() { &Distribution::ALL[..1] } else { &Distribution::ALL[..] };
    let mut refusal = None;
    for shapes in guesses(&inputs, ports, &seeded, extents) {
        for &distribution in distributions {
            let fed = inputs::values(&inputs, &shapes, seeds, distribution, reader)?;
            let error = match attempt(session, entry, &fed)? {
                Ok(results) => return Ok((fed, results)),
                Err(error) => error,
            };
            let (kind, shapes) = (error.kind(), shapes.iter().map(list).collect::<Vec<_>>().join(", "));
            let error = from_runtime(error).within(format_args!("on inputs of shape {shapes}"));
            if !matches!(kind, ErrorKind::BadArgument | ErrorKind::BadValue) && refusal.is_none() {
                return Err(error);
            }
            refusal.get_or_insert(error);
            session.reset().map_err(from_runtime)?;
            if kind != ErrorKind::BadValue {
                break;
            }
        }
    }
    let refusal = refusal.ok_or_else(|| Error::bug("no inputs were tried"))?;
    if seeded.is_empty() {
        return Err(refusal);
    }
    let names = ports::names(&seeded.iter().map(|&port| ports[port].clone()).collect::<Vec<_>>());
    let advice = "give a file with --input, or extents with --shape";
    Err(Error::usage(format!("no seeded values of {names} suit the model; {advice}. The first try failed {refusal}")))
}

/// The different shapes to try, in order.
fn guesses(inputs: &[Input], ports: &[Port], seeded: &[usize], extents: &Extents) -> Vec<Vec<Vec<usize>>> {
    let [own, rounded] =
        [1, STRIDE].map(|stride| inputs::resolve_extents(inputs, extents.clone(), stride).guesses(ports));
    let elements = |shapes: &[Vec<usize>]| {
        let counts = seeded.iter().map(|&port| shapes[port].iter().copied().fold(1, usize::saturating_mul));
        counts.fold(0, usize::saturating_add)
    };
    let (most, mut guesses) = (GUESSED_ELEMENTS.max(2_usize.saturating_mul(elements(&own[0]))), Vec::new());
    for shapes in own.into_iter().zip(rounded).flat_map(<[_; 2]>::from) {
        guesses.extend((elements(&shapes) <= most && !guesses.contains(&shapes)).then_some(shapes));
    }
    guesses
}

/// Runs on these very inputs, with no search.
pub fn run_exactly(session: &mut Session, entry: usize, inputs: &[Array]) -> Result<Vec<Array>> {
    attempt(session, entry, inputs)?.map_err(from_runtime)
}

/// The inner error is the library's refusal of the inputs, and the outer one is any other.
fn attempt(session: &mut Session, entry: usize, inputs: &[Array]) -> Result<modelc_runtime::Result<Vec<Array>>> {
    let ports = session.library().entries()[entry].outputs.clone();
    let inputs = inputs.iter().map(Array::to_tensor).collect::<Result<Vec<_>>>()?;
    match session.run_entry(entry, &inputs) {
        Ok(outputs) => outputs
            .iter()
            .zip(&ports)
            .map(|(tensor, port)| Array::from_tensor(tensor, port))
            .collect::<Result<_>>()
            .map(Ok),
        Err(error) => Ok(Err(error)),
    }
}
