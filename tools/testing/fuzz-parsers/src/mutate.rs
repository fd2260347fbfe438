//! Changes to a model that leave its encoding whole, so that they reach the operators. Most changes to single bytes
//! break a length or an offset, and end in the decoder.

use std::sync::LazyLock;

use fastrand::Rng;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field};

/// The standard operators come without their domain, and so do the others here.
static OPERATORS: LazyLock<Vec<String>> = LazyLock::new(|| {
    onnx::catalogue().supported.iter().map(|name| name.trim_start_matches("com.microsoft.").into()).collect()
});

/// A small number, or one near a power of two up to `2^bits`.
fn telling(rng: &mut Rng, bits: u32) -> i64 {
    match rng.u8(..4) {
        0 | 1 => rng.i64(-2..20),
        2 => (1_i64 << bits).wrapping_add(rng.i64(-1..=1)),
        _ => (rng.i64(-1..=1) << rng.u32(..bits)) + rng.i64(-1..=1),
    }
}

/// Overwrites an aligned integer of 4 or 8 bytes.
pub fn word(bytes: &mut [u8], rng: &mut Rng) {
    let width = if rng.bool() { 4 } else { 8 };
    if let Some(word) = rng.choice(bytes.chunks_exact_mut(width)) {
        word.copy_from_slice(&telling(rng, 8 * width as u32 - 1).to_le_bytes()[..width]);
    }
}

fn fields(mut rest: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut fields = Vec::new();
    while let start @ [_, ..] = rest {
        let (tag, wire) = decode_key(&mut rest).ok()?;
        skip_field(wire, tag, &mut rest, DecodeContext::default()).ok()?;
        fields.push(start[..start.len() - rest.len()].to_vec());
    }
    Some(fields)
}

/// Changes, drops, repeats or moves one field at any depth. `None` if the bytes are no protobuf message.
pub fn message(bytes: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut fields = fields(bytes).filter(|fields| !fields.is_empty())?;
    // A long field holds more to change.
    let weights = fields.iter().enumerate().flat_map(|(n, field)| std::iter::repeat_n(n, field.len().min(256)));
    let (chosen, other) = (rng.choice(weights.collect::<Vec<_>>())?, rng.usize(..fields.len()));
    match rng.u8(..32) {
        0 => drop(fields.remove(chosen)),
        1 => fields.insert(other, fields[chosen].clone()),
        2 => fields.swap(chosen, other),
        _ => fields[chosen] = field(&fields[chosen], rng)?,
    }
    Some(fields.concat())
}

fn field(mut bytes: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let ((tag, wire), mut changed) = (decode_key(&mut bytes).ok()?, Vec::new());
    encode_key(tag, wire, &mut changed);
    match wire {
        WireType::Varint => encode_varint(telling(rng, 63) as u64, &mut changed),
        WireType::LengthDelimited => {
            decode_varint(&mut bytes).ok()?;
            let content = content(bytes, rng);
            encode_varint(content.len() as u64, &mut changed);
            changed.extend(content);
        }
        _ => changed.extend(bytes.iter().map(|_| rng.u8(..))),
    }
    Some(changed)
}

fn content(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    if OPERATORS.iter().any(|name| name.as_bytes() == bytes) {
        return OPERATORS[rng.usize(..OPERATORS.len())].clone().into();
    }
    message(bytes, rng).unwrap_or_else(|| {
        let mut bytes = bytes.to_vec();
        match bytes.last_mut() {
            // Names of values mostly differ in a last digit.
            Some(last) if last.is_ascii_digit() => *last = rng.digit(10) as u8,
            _ => word(&mut bytes, rng),
        }
        bytes
    })
}
