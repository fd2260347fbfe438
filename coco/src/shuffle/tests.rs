//! Shuffles against element-by-element tables.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::{Piece, Shuffle, Span};
use crate::index::map;
use crate::{BagId, Index, Ranges};

const SHAPE: [i64; 2] = [6, 8];

/// The start, step and count along each axis of a bag of `SHAPE`.
type Boxed = [(i64, i64, i64); 2];

fn boxes() -> impl Strategy<Value = Boxed> {
    SHAPE.map(|extent| {
        (0..extent, 1..4i64)
            .prop_flat_map(move |(start, step)| (Just(start), Just(step), 1..=(extent - start + step - 1) / step))
    })
}

/// Movements within `SHAPE`, written so that they work on indices and on numbers alike.
macro_rules! movement {
    ($kind:expr, $row:expr, $column:expr) => {
        match $kind {
            0 => [$row, $column],
            1 => [-$row + 5, $column],
            2 => [$row / 2, $column / 2],
            3 => [$row, $column % 2 * 4 + $column / 2],
            _ => [$column % 6, $row],
        }
    };
}

fn shuffle(pieces: Vec<Piece>) -> Shuffle {
    let shape: Vec<Index> = SHAPE.map(Index::from).into();
    let table = BTreeMap::new();
    Shuffle { from: BagId(0), into: BagId(1), from_shape: shape.clone(), into_shape: shape, pieces, table }
}

fn piece_and_table(boxed: Boxed, kind: u8) -> (Piece, BTreeMap<i64, i64>) {
    let spans = boxed.map(|(start, step, count)| Span { start: start.into(), step, count: count.into() }).into();
    let piece = Piece { spans, source: movement!(kind, Index::axis(0), Index::axis(1)).into() };
    let mut table = BTreeMap::new();
    for row in 0..boxed[0].2 {
        for column in 0..boxed[1].2 {
            let source = movement!(kind, row, column);
            let into = (boxed[0].0 + boxed[0].1 * row) * 8 + boxed[1].0 + boxed[1].1 * column;
            table.insert(into, source[0] * 8 + source[1]);
        }
    }
    (piece, table)
}

fn check(shuffle: &Shuffle, table: &BTreeMap<i64, i64>) {
    for n in -1..50 {
        assert_eq!(shuffle.at(n), table.get(&n).copied());
        assert_eq!(shuffle.defined(n), table.contains_key(&n));
    }
    let mut range: Vec<i64> = shuffle.range().collect();
    range.sort_unstable();
    assert_eq!(range, table.keys().copied().collect::<Vec<_>>());
    assert!(shuffle.size().is(table.len() as i64));
}

proptest! {
    #[test]
    fn inserting_adds_or_replaces(boxed in boxes(), kind in 0..5u8, pairs in prop::collection::vec((0..48i64, 0..48i64), 0..9)) {
        let (piece, mut table) = piece_and_table(boxed, kind);
        let mut shuffle = shuffle(vec![piece]);
        for (from, into) in pairs {
            shuffle.insert(from, into);
            table.insert(into, from);
        }
        check(&shuffle, &table);
    }

    #[test]
    fn composing_pieces_composes_their_tables(first in (boxes(), 0..5u8), second in (boxes(), 0..5u8)) {
        let ((earlier, earlier_table), (later, later_table)) = (piece_and_table(first.0, first.1), piece_and_table(second.0, second.1));
        let ranges = Ranges::default();
        let (inside, outside) = later.partition(&earlier.spans, &ranges).expect("these movements are all regular");
        let through = later_table.iter().filter_map(|(into, from)| Some((*into, *earlier_table.get(from)?)));
        check(&shuffle(inside.iter().map(|part| part.through(&earlier, &ranges)).collect()), &through.collect());
        let left = later_table.into_iter().filter(|(_, from)| !earlier_table.contains_key(from));
        check(&shuffle(outside), &left.collect());
    }
}

#[test]
fn a_copy_into_a_reversed_transposed_view_is_one_piece() {
    let (i, j) = (Index::axis(0), Index::axis(1));
    let bag = SHAPE.map(Index::from);
    let piece =
        Piece::of_maps(&[3.into(), 2.into()], &map::identity(2), &[j * 3 + 1, -i + 7], &bag, &Ranges::default());
    let table = (0..3).flat_map(|i| (0..2).map(move |j| ((j * 3 + 1) * 8 + 7 - i, i * 8 + j))).collect();
    check(&shuffle(vec![piece.unwrap()]), &table);
}
