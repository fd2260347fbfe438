//! Loads, stores, atomics, asynchronous copies and fences.

use super::{Decoded, Decoder, unknown};
use crate::memory::Mode;
use crate::number::{BF16, Class, F32, Format, Rounding, Type};
use crate::program::{Access, Action};
use crate::ptx::Space;

const SCOPES: &[&str] = &["cta", "gpu", "sys"];

/// Takes the hints about caching, which change no result.
fn hints(d: &mut Decoder) -> Decoded<()> {
    const EVICTION: &[&str] =
        &["L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"];
    if d.one_of(EVICTION).is_some() {
        d.needs(70, 74)?;
    }
    match d.one_of(&["L2::64B", "L2::128B", "L2::256B"]) {
        Some("L2::256B") => d.needs(80, 74),
        Some(_) => d.needs(75, 74),
        None => Ok(()),
    }
}

pub fn load_or_store(d: &mut Decoder) -> Decoded<Action> {
    let stores = d.name == "st";
    let space = d.space()?;
    let order = d.one_of(&["weak", "volatile", "relaxed", if stores { "release" } else { "acquire" }]);
    if matches!(order, Some("relaxed" | "release" | "acquire")) {
        d.require(SCOPES)?;
    }
    let mode = match order {
        None if d.name == "ldu" || (!stores && space == Some(Space::Global) && d.has("nc")) => Mode::NonCoherent,
        None | Some("weak") => Mode::Plain,
        _ => Mode::Strong,
    };
    d.one_of(if stores { &["wb", "cg", "cs", "wt"] } else { &["ca", "cg", "cs", "lu", "cv"] });
    hints(d)?;
    let count = d.one_of(&["v2", "v4"]).map_or(1, |word| if word == "v2" { 2 } else { 4 });
    let element = d.element()?;
    let read_only = matches!(space, Some(Space::Constant | Space::Parameter));
    if element.class == Class::Predicate || element.bytes() * count > 16 || (stores && read_only) {
        return unknown();
    }
    if !stores {
        d.results(count)?;
    }
    let access = Access { address: d.address(space)?, element, count, mode, releases: order == Some("release") };
    if stores { d.sources(count, element).map(|()| Action::Store(access)) } else { Ok(Action::Load(access)) }
}

fn float_sum(t: Type, format: Format, flushes: bool, a: u64, b: u64) -> u64 {
    let edge = |bits| if flushes { format.flush(bits) } else { bits };
    let sum = |a, b| edge(format.encode(format.decode(edge(a)) + format.decode(edge(b)), Rounding::NearestEven));
    if matches!(t.class, Class::Pair(_)) { sum(a, b) | sum(a >> 16, b >> 16) << 16 } else { sum(a, b) }
}

pub fn atomic(d: &mut Decoder) -> Decoded<Action> {
    let space = d.space()?;
    let releases = matches!(d.one_of(&["relaxed", "acquire", "release", "acq_rel"]), Some("release" | "acq_rel"));
    d.one_of(SCOPES);
    let operation = d.require(&["add", "min", "max", "exch", "cas", "or", "and", "xor", "inc", "dec"])?;
    let t = d.element()?;
    if t.bits < 16 || !matches!(space, None | Some(Space::Global | Space::Shared)) {
        return unknown();
    }
    if d.name == "atom" {
        d.results(1)?;
    }
    let access = Access { address: d.address(space)?, element: t, count: 1, mode: Mode::Strong, releases };
    for _ in 0..if operation == "cas" { 2 } else { 1 } {
        d.sources(1, t)?;
    }
    if let Some(format) = t.format().filter(|_| operation == "add") {
        d.has("noftz");
        if format == BF16 {
            d.needs(90, 78)?;
        }
        let flushes = format == F32 && space != Some(Space::Shared);
        return Ok(Action::Atomic(access, Box::new(move |old, b, _| float_sum(t, format, flushes, old, b))));
    }
    let update: fn(i128, i128, i128) -> i128 = match (operation, t.class) {
        ("add", Class::Signed | Class::Unsigned) => |old, b, _| old + b,
        ("min", Class::Signed | Class::Unsigned) => |old, b, _| old.min(b),
        ("max", Class::Signed | Class::Unsigned) => |old, b, _| old.max(b),
        ("inc", Class::Unsigned) => |old, b, _| if old >= b { 0 } else { old + 1 },
        ("dec", Class::Unsigned) => |old, b, _| if old == 0 || old > b { b } else { old - 1 },
        ("or", Class::Bits) => |old, b, _| old | b,
        ("and", Class::Bits) => |old, b, _| old & b,
        ("xor", Class::Bits) => |old, b, _| old ^ b,
        ("exch", Class::Bits) => |_, b, _| b,
        ("cas", Class::Bits) => |old, b, c| if old == b { c } else { old },
        _ => return unknown(),
    };
    Ok(Action::Atomic(access, Box::new(move |old, b, c| update(t.integer(old), t.integer(b), t.integer(c)) as u64)))
}

pub fn copy(d: &mut Decoder) -> Decoded<Action> {
    d.require(&["async"])?;
    d.needs(80, 70)?;
    let form = d.require(&["ca", "cg", "commit_group", "wait_group", "wait_all"])?;
    match form {
        "commit_group" => return Ok(Action::CommitCopies),
        "wait_group" => return Ok(Action::WaitCopies { commit: false, pending: d.immediate()? as u32 }),
        "wait_all" => return Ok(Action::WaitCopies { commit: true, pending: 0 }),
        _ => hints(d)?,
    }
    if !d.has("global") || d.space()? != Some(Space::Shared) {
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
    } else if d.at_predicate() {
        return Err("the form with a predicate is unknown; give the bytes to read".into());
    } else {
        d.sources(1, Type::U32)?;
    }
    Ok(Action::CopyAsync { to, from, bytes: bytes as usize })
}

pub fn ordering(d: &mut Decoder) -> Decoded<Action> {
    match d.name {
        "prefetch" => {
            let space = d.space()?;
            d.require(&["L1", "L2"])?;
            d.address(space).map(|_| Action::Nothing)
        }
        "griddepcontrol" => {
            d.require(&["wait", "launch_dependents"])?;
            d.needs(90, 78).map(|()| Action::Nothing)
        }
        _ => {
            if d.name == "fence" {
                d.one_of(&["sc", "acq_rel"]);
            }
            // A fence within the block publishes nothing to other blocks, and in it only barriers give order.
            let scope = d.require(if d.name == "fence" { SCOPES } else { &["cta", "gl", "sys"] })?;
            Ok(if scope == "cta" { Action::Nothing } else { Action::Fence })
        }
    }
}
