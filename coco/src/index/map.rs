//! Coordinate maps: one [`Index`] for each axis of the target, in terms of the axes of the source.

use super::{Atom, Func, Index, Ranges, Var};

/// The limit on a composed map's size, which can multiply with each composition. Windowed attention needs a fraction of
/// it.
const MOST_ATOMS: usize = 256;

/// Whether a composed map is small enough that evaluating it beats copying the data.
pub fn is_simple(map: &[Index]) -> bool {
    map.iter().map(Index::size).sum::<usize>() <= MOST_ATOMS
}

pub fn identity(rank: usize) -> Vec<Index> {
    (0..rank).map(Index::axis).collect()
}

/// Substitutes the coordinates for the map's axes, which composes two maps.
pub fn apply(map: &[Index], coordinates: &[Index]) -> Vec<Index> {
    map.iter().map(|index| index.at(coordinates)).collect()
}

/// The row-major number of the element at these coordinates.
pub fn flatten(coordinates: &[Index], shape: &[Index]) -> Index {
    coordinates.iter().zip(shape).fold(Index::ZERO, |number, (coordinate, extent)| number * extent + coordinate)
}

/// The coordinates of the element with this row-major number.
pub fn unflatten(number: &Index, shape: &[Index]) -> Vec<Index> {
    let mut coordinates = vec![Index::ZERO; shape.len()];
    let outermost = shape.iter().position(|extent| !extent.is(1)).unwrap_or(0);
    let mut rest = number.clone();
    for axis in (outermost..shape.len()).rev() {
        coordinates[axis] = if axis == outermost { rest.clone() } else { &rest % &shape[axis] };
        rest = rest / &shape[axis];
    }
    coordinates
}

/// The map from the coordinates of `shape` to those of `source` that keeps each element's row-major number. The two
/// must have as many elements. Runs of axes with equal products are mapped on their own, so that most stay linear.
pub fn reshape(shape: &[Index], source: &[Index], ranges: &Ranges) -> Vec<Index> {
    let ranges = ranges.with_axes(shape);
    let axes = identity(shape.len());
    let (mut start, mut source_start) = (0, 0);
    let mut map = Vec::new();
    while source_start < source.len() {
        let ends = (source_start + 1..source.len()).flat_map(|s| (start..=shape.len()).map(move |end| (end, s)));
        let agree = |&(end, source_end): &(usize, usize)| {
            Index::product(&shape[start..end]) == Index::product(&source[source_start..source_end])
        };
        let (end, source_end) = ends.into_iter().find(agree).unwrap_or((shape.len(), source.len()));
        map.extend(unflatten(&flatten(&axes[start..end], &shape[start..end]), &source[source_start..source_end]));
        (start, source_start) = (end, source_end);
    }
    ranges.simplify_all(&map)
}

/// A left inverse of a map from `shape`: it takes the map's values back to the coordinates that gave them.
///
/// This succeeds where each target coordinate is a weighted sum of axes, or of their mixed-radix digits (`div` and
/// `mod`), as in transposes, reshapes and concatenations. Success proves that the map is injective.
pub fn invert(map: &[Index], shape: &[Index], ranges: &Ranges) -> Option<Vec<Index>> {
    let ranges = ranges.with_axes(shape);
    let map = ranges.simplify_all(map);
    let mut inverse = vec![Index::ZERO; shape.len()];
    let mut seen = Vec::new();
    for (target, index) in map.iter().enumerate() {
        let moves = |atom: &&Atom| atom.any_var(&mut |var| matches!(var, Var::Axis(_)));
        let mut digits: Vec<(Index, Atom)> = Vec::new();
        let mut origin = index.clone();
        for atom in index.terms.iter().flat_map(|term| &term.atoms).filter(moves) {
            let (weight, rest) = origin.factor_out(atom);
            if !weight.is(0) {
                digits.push((weight, atom.clone()));
                origin = rest;
            }
        }
        digits.sort_by_key(|(weight, _)| std::cmp::Reverse(ranges.bounds(weight).1.unsigned_abs()));
        let mut rest = Index::axis(target) - origin;
        for (weight, atom) in digits {
            let (value, digit) = (&rest / &weight, Index::from(atom));
            rest = rest % weight;
            if !seen.contains(&digit) {
                spread(&digit, value, &mut inverse)?;
                seen.push(digit);
            }
        }
    }
    let back = apply(&inverse, &map);
    back.iter().enumerate().all(|(axis, index)| ranges.equal(index, &Index::axis(axis))).then_some(inverse)
}

/// Given the value of one mixed-radix digit of an axis, adds its contribution to that axis of `inverse`.
fn spread(digit: &Index, value: Index, inverse: &mut [Index]) -> Option<()> {
    match digit.as_atom() {
        Some(Atom::Var(Var::Axis(axis))) => inverse[*axis] = &inverse[*axis] + value,
        Some(Atom::Call(Func::Mod, args)) => spread(&args[0], value, inverse)?,
        Some(Atom::Call(Func::Div, args)) => spread(&args[0], value * &args[1], inverse)?,
        _ => return None,
    }
    Some(())
}
