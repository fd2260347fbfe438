//! Indices against plain integer arithmetic, and the cancellations that the passes count on.

use proptest::prelude::*;

use super::{Bounds, Func, Index, Ranges, Var, map};

#[derive(Clone, Debug)]
enum Tree {
    Leaf(Var),
    Number(i64),
    Add(Box<Tree>, Box<Tree>),
    Mul(Box<Tree>, Box<Tree>),
    Call(Func, Box<Tree>, Box<Tree>),
}

impl Tree {
    fn index(&self) -> Index {
        match self {
            Tree::Leaf(var) => (*var).into(),
            Tree::Number(value) => (*value).into(),
            Tree::Add(a, b) => a.index() + b.index(),
            Tree::Mul(a, b) => a.index() * b.index(),
            Tree::Call(func, a, b) => Index::call(*func, a.index(), b.index()),
        }
    }

    fn value(&self, vars: &impl Fn(Var) -> i64) -> i64 {
        match self {
            Tree::Leaf(var) => vars(*var),
            Tree::Number(value) => *value,
            Tree::Add(a, b) => a.value(vars) + b.value(vars),
            Tree::Mul(a, b) => a.value(vars) * b.value(vars),
            Tree::Call(func, a, b) => {
                let (a, b) = (a.value(vars), b.value(vars));
                let floor = || (a as f64 / b as f64).floor() as i64;
                match func {
                    Func::Div => floor(),
                    Func::Mod => a - b * floor(),
                    Func::Min => a.min(b),
                    Func::Max => a.max(b),
                }
            }
        }
    }
}

fn trees() -> impl Strategy<Value = Tree> {
    let dim = || Just(Tree::Leaf(Var::Dim(0)));
    let leaf = prop_oneof![
        3 => (0..3usize).prop_map(|n| Tree::Leaf(Var::Axis(n))),
        1 => dim(),
        1 => (-9..10i64).prop_map(Tree::Number),
    ];
    leaf.prop_recursive(5, 24, 2, move |inner| {
        let factor = prop_oneof![4 => (-4..13i64).prop_map(Tree::Number), 1 => dim()];
        let divisor = prop_oneof![6 => (1..13i64).prop_map(Tree::Number), 1 => Just(Tree::Number(-3)), 2 => dim()];
        let (divide, choose) =
            (prop::sample::select(&[Func::Div, Func::Mod]), prop::sample::select(&[Func::Min, Func::Max]));
        prop_oneof![
            4 => (inner.clone(), inner.clone()).prop_map(|(a, b)| Tree::Add(a.into(), b.into())),
            3 => (inner.clone(), factor).prop_map(|(a, b)| Tree::Mul(a.into(), b.into())),
            4 => (divide, inner.clone(), divisor).prop_map(|(f, a, b)| Tree::Call(f, a.into(), b.into())),
            1 => (choose, inner.clone(), inner).prop_map(|(f, a, b)| Tree::Call(f, a.into(), b.into())),
        ]
    })
}

fn fixed(shape: &[i64]) -> Vec<Index> {
    shape.iter().map(|&extent| extent.into()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn forms_bounds_and_proofs_agree_with_integers(tree in trees(), a in 1..5i64, b in 1..13i64) {
        let ranges = Ranges { dims: Bounds::from_iter([(1, 4)]), axes: vec![a.into(), b.into(), Index::dim(0)], ..Ranges::default() };
        let index = tree.index();
        let (simple, (low, high), proved) = (ranges.simplify(&index), ranges.bounds(&index), ranges.nonnegative(&index));
        for d in 1..=4 {
            for n in 0..a * b * d {
                let vars = |var| if let Var::Axis(axis) = var { [n % a, n / a % b, n / a / b][axis] } else { d };
                let value = tree.value(&vars);
                prop_assert_eq!(index.evaluate(&vars), value, "{}", index);
                prop_assert_eq!(simple.evaluate(&vars), value, "{} became {}", index, simple);
                prop_assert!(low <= value && value <= high && (value >= 0 || !proved), "{}", index);
            }
        }
    }
}

#[test]
fn a_reshape_and_its_reverse_cancel() {
    let (h, w) = (Index::dim(0) / 2 + 1, Index::dim(1) + 3);
    let ranges = Ranges { dims: Bounds::from_iter([(1, 9999); 2]), ..Ranges::default() };
    for (shape, other) in [
        (fixed(&[1, 6, 35]), fixed(&[2, 3, 5, 7])),
        (fixed(&[4, 6, 10]), fixed(&[240])),
        (fixed(&[1, 16, 16, 32]), fixed(&[1, 512, 16])),
        (vec![&h * &w * 8], vec![h.clone(), w.clone(), 8.into()]),
        (vec![8.into(), h.clone(), w.clone()], vec![8.into(), &h * &w]),
    ] {
        let (there, back) = (map::reshape(&shape, &other, &ranges), map::reshape(&other, &shape, &ranges));
        let inside = ranges.with_axes(&shape);
        assert_eq!(inside.simplify_all(&map::apply(&back, &there)), inside.simplify_all(&map::identity(shape.len())));
    }
}

#[test]
fn only_maps_that_are_one_to_one_have_an_inverse() {
    let (i, j) = (Index::axis(0), Index::axis(1));
    let invert = |map: &[Index]| map::invert(map, &fixed(&[6, 8]), &Ranges::default());
    assert_eq!(invert(&[&j + 3, &i * 2]), Some(vec![&j / 2, &i - 3]));
    assert_eq!(invert(&[&i / 2, j.clone(), &i % 2]), Some(vec![&i * 2 + Index::axis(2), j.clone()]));
    assert!(invert(&[i.clone(), &j % 2 * 4 + &j / 2]).is_some());
    assert!(invert(&[&i * 4 + &j / 2, &j % 2]).is_some());
    assert_eq!(invert(&[&i / 2, j.clone()]), None);
    assert_eq!(invert(&[&i * 7 + &j]), None);
}

#[test]
fn a_strided_window_stays_inside_an_open_extent() {
    let windows = (Index::dim(0) - 3) / 2 + 1;
    let ranges = Ranges { dims: Bounds::from_iter([(3, 1 << 30)]), axes: vec![windows, 3.into()], ..Ranges::default() };
    let position = Index::axis(0) * 2 + Index::axis(1);
    assert!(ranges.within(&position, &Index::dim(0)));
    assert!(!ranges.within(&(position + 1), &Index::dim(0)));
}

#[test]
fn an_answer_for_some_bounds_is_not_given_for_others() {
    let (half, rest) = (Index::dim(0) / 2, Index::dim(0) % 8);
    for _ in 0..2 {
        for (least, most) in [(0, 7), (0, 99), (1, 99)] {
            let ranges = Ranges { dims: Bounds::from_iter([(least, most)]), ..Ranges::default() };
            assert_eq!(ranges.simplify(&rest) == Index::dim(0), most < 8);
            assert_eq!(ranges.less(&half, &Index::dim(0)), least > 0);
        }
    }
}
