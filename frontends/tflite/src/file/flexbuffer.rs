//! Reads a flexbuffer that is a map of numbers, as the options of custom operators are.
//!
//! Every offset is checked, which the `flexbuffers` crate does not do: it panics on a damaged file.

const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const MAP: u8 = 9;
const BOOL: u8 = 26;

/// The little-endian number of `width` bytes at `place`.
fn unsigned(bytes: &[u8], place: usize, width: usize) -> Option<u64> {
    let word = bytes.get(place..)?.get(..width).filter(|_| matches!(width, 1 | 2 | 4 | 8))?;
    Some(word.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// Where the offset at `place` leads. Offsets count backwards.
fn follow(bytes: &[u8], place: usize, width: usize) -> Option<usize> {
    place.checked_sub(unsigned(bytes, place, width)?.try_into().ok()?)
}

/// The value under the key, if the bytes are a whole map and have a number or a boolean there.
pub fn number(bytes: &[u8], key: &str) -> Option<f64> {
    let [root @ .., kind, root_width] = bytes else { return None };
    (kind >> 2 == MAP).then_some(())?;
    let (root_width, width) = (usize::from(*root_width), 1 << (kind & 3));
    let values = follow(bytes, root.len().checked_sub(root_width)?, root_width)?;
    // Before the values are the offset of the keys, the width of their offsets, and the count. The types follow them.
    let keys = follow(bytes, values.checked_sub(3 * width)?, width)?;
    let key_width = unsigned(bytes, values - 2 * width, width).filter(|width| *width <= 8)? as usize;
    let count = unsigned(bytes, values - width, width).filter(|count| *count <= bytes.len() as u64)? as usize;
    let name = |n: usize| bytes.get(follow(bytes, keys + n * key_width, key_width)?..);
    let n = (0..count).find(|&n| name(n).and_then(|name| name.strip_prefix(key.as_bytes())?.first()) == Some(&0))?;
    let (bits, spare) = (unsigned(bytes, values + n * width, width)?, 64 - 8 * width);
    match (bytes.get(values + count * width + n)? >> 2, width) {
        (INT, _) => Some(((bits << spare) as i64 >> spare) as f64),
        (UINT | BOOL, _) => Some(bits as f64),
        (FLOAT, 4) => Some(f32::from_bits(bits as u32).into()),
        (FLOAT, 8) => Some(f64::from_bits(bits)),
        _ => None,
    }
}
