//! Loads, stores, asynchronous copies, and the order between kernels.

use super::{Decoded, Decoder, unknown};
use crate::memory::Mode;
use crate::number::{Class, Type};
use crate::program::{Access, Action};
use crate::ptx::Space;

pub fn load_or_store(d: &mut Decoder) -> Decoded<Action> {
    let stores = d.name == "st";
    let space = d.space();
    let mode = if !stores && space == Some(Space::Global) && d.has("nc") { Mode::NonCoherent } else { Mode::Plain };
    let count = d.one_of(&["v2", "v4"]).map_or(1, |word| if word == "v2" { 2 } else { 4 });
    let element = d.element()?;
    if element.class == Class::Predicate || element.bytes() * count > 16 || (stores && space == Some(Space::Parameter))
    {
        return unknown();
    }
    if !stores {
        d.results(count)?;
    }
    let access = Access { address: d.address(space)?, element, count, mode };
    if stores && d.widest_register() > element.bits.max(16) {
        return Err("stores part of a wider register, which `ptxas` converts if that holds a float".into());
    }
    if stores { d.sources(count, element).map(|()| Action::Store(access)) } else { Ok(Action::Load(access)) }
}

pub fn copy(d: &mut Decoder) -> Decoded<Action> {
    d.require(&["async"])?;
    d.needs(80, 70)?;
    let form = d.require(&["ca", "cg", "commit_group", "wait_group"])?;
    match form {
        "commit_group" => return Ok(Action::CommitCopies),
        "wait_group" => return Ok(Action::WaitCopies(d.immediate()? as u32)),
        _ => {}
    }
    if !d.has("global") || d.space() != Some(Space::Shared) {
        return unknown();
    }
    let (to, from) = (d.address(Some(Space::Shared))?, d.address(Some(Space::Global))?);
    let bytes = d.immediate()?;
    if !matches!((form, bytes), ("ca", 4 | 8) | (_, 16)) {
        return Err(format!("cannot copy {bytes} bytes"));
    }
    if d.rest.is_empty() {
        let whole = d.names.constant(bytes);
        d.push_source(whole);
    } else {
        d.sources(1, Type::U32)?;
    }
    Ok(Action::CopyAsync { to, from, bytes: bytes as usize })
}

/// Kernels run one after another, so there is nothing to wait for.
pub fn grid_dependency(d: &mut Decoder) -> Decoded<Action> {
    d.require(&["wait", "launch_dependents"])?;
    d.needs(90, 78).map(|()| Action::Nothing)
}
