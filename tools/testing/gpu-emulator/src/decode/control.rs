//! Branches, barriers, and the operations that a warp does together.

use super::{Decoded, Decoder, unknown};
use crate::number::Type;
use crate::program::{Action, Collective, Factor, Product};
use crate::ptx::Space;

pub fn jump(d: &mut Decoder) -> Decoded<Action> {
    d.has("uni");
    let scope = d.instruction.scope;
    match d.name {
        "bra" => {
            let label = d.word()?;
            d.names.label(scope, label).map(Action::Branch)
        }
        "brx" => {
            d.require(&["idx"])?;
            d.sources(1, Type::U32)?;
            let table = d.word()?;
            d.names.table(scope, table).map(Action::BranchTable)
        }
        "trap" => Ok(Action::Trap),
        _ => Ok(Action::Exit),
    }
}

pub fn barrier(d: &mut Decoder) -> Decoded<Action> {
    d.require(&["sync"])?;
    if d.has("warp") {
        return with_members(d, 0, Collective::Synchronise);
    }
    if d.immediate()? == 0 { Ok(Action::Barrier) } else { unknown() }
}

/// Takes the member mask, which follows `before` sources in the text, and moves it to the front.
fn with_members(d: &mut Decoder, before: usize, collective: Collective) -> Decoded<Action> {
    d.sources(1, Type::U32)?;
    d.operands.sources[..=before].rotate_right(1);
    Ok(Action::Collective(collective))
}

pub fn shuffle(d: &mut Decoder) -> Decoded<Action> {
    d.require(&["sync"])?;
    d.require(&["bfly"])?;
    let t = d.element_among(&["b32"])?;
    d.results(1)?;
    (0..3).try_for_each(|_| d.sources(1, t))?;
    with_members(d, 3, Collective::Shuffle)
}

pub fn load_matrices(d: &mut Decoder) -> Decoded<Action> {
    d.needs(75, 65)?;
    for word in ["sync", "aligned", "m8n8", "b16"] {
        d.require(&[word])?;
    }
    let count = match d.require(&["x1", "x2", "x4"])? {
        "x1" => 1,
        "x2" => 2,
        _ => 4,
    };
    let space @ (None | Some(Space::Shared)) = d.space() else { return unknown() };
    d.results(count)?;
    let checks_every_lane = d.level.architecture == 75;
    Ok(Action::Collective(Collective::LoadMatrices { address: d.address(space)?, count, checks_every_lane }))
}

fn factor(word: &str) -> Option<Factor> {
    Some(match word {
        "tf32" => Factor::Tf32,
        "f16" => Factor::Half,
        "s8" | "u8" => Factor::Byte { signed: word == "s8" },
        _ => return None,
    })
}

pub fn multiply(d: &mut Decoder) -> Decoded<Action> {
    for word in ["sync", "aligned"] {
        d.require(&[word])?;
    }
    if d.require(&["row", "col"])? != "row" || !d.has("col") {
        return unknown();
    }
    let (rows, depth) = match d.require(&["m16n8k8", "m16n8k16", "m16n8k32", "m8n8k16"])? {
        "m16n8k8" => (16, 8),
        "m16n8k16" => (16, 16),
        "m16n8k32" => (16, 32),
        _ => (8, 16),
    };
    let sum = d.require(&["f32", "s32"])?;
    let accumulator = d.element_among(&[sum])?;
    let (Some(a), Some(b)) = (d.modifier(factor), d.modifier(factor)) else { return unknown() };
    match (sum, rows, depth, a, b) {
        ("f32", 16, 8, Factor::Half, Factor::Half) => d.needs(75, 65)?,
        ("f32", 16, 8, Factor::Tf32, Factor::Tf32) | ("f32", 16, 16, Factor::Half, Factor::Half) => d.needs(80, 70)?,
        ("s32", 8, 16, Factor::Byte { .. }, Factor::Byte { .. }) => d.needs(75, 65)?,
        ("s32", 16, 16 | 32, Factor::Byte { .. }, Factor::Byte { .. }) => d.needs(80, 70)?,
        _ => return unknown(),
    }
    let product = Product { rows, depth, factors: [a, b] };
    let [a, b, c] = product.registers();
    d.results(c)?;
    d.sources(a, Type::U32)?;
    d.sources(b, Type::U32)?;
    d.sources(c, accumulator)?;
    Ok(Action::Collective(Collective::Multiply(product)))
}
