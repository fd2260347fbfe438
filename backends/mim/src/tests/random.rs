//! Random kernels of loops and integer work, which must give the same results after the phases.

use coco::{Op, Type};
use fastrand::Rng;

use super::after;
use super::builder::{Builder, kernel};
use super::interpreter::interpret;
use crate::{Def, Node, RegisterId, Stmt, ValueType};

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

/// Mixes values into a register, so that every one of them, and their order, shows in the result.
fn block(b: &mut Builder, random: &mut Rng, mut values: Vec<Node>, depth: u32) {
    use Op::*;
    for _ in 0..5 {
        let number = b.node(pick(random, &[-3, -1, 0, 1, 2, 3, 4, 5, 7, 1 << 33, i64::MAX]));
        let (x, y) = (pick(random, &values[values.len() - 3..]), pick(random, &values));
        let y = pick(random, &[y, number]);
        let op = pick(random, &[Add, Add, Sub, Mul, Min, Max, Div, Rem, FloorDiv, FloorMod, And, Shr]);
        let (value, condition) = (b.op(op, x, y), b.op(pick(random, &[Lt, Le, Eq, Ne]), x, y));
        values.push(value);
        match random.u32(0..if depth == 0 { 3 } else { 6 }) {
            0 => {
                let offset = b.op(FloorMod, value, 7);
                values.push(b.load(Type::I64, 1, offset, Some(condition)));
            }
            1 => values.push(b.0.nodes.apply(Select, &[condition, value, y])),
            2 => {}
            3 => b.when(condition, |b| block(b, random, values.clone(), depth - 1)),
            _ => {
                let (start, length) = (b.op(Rem, pick(random, &[x, number]), 3), b.op(FloorMod, y, 6));
                let end = b.op(Add, pick(random, &[start, start, length]), length);
                b.each(start, end, random.u32(1..4), |b, i| block(b, random, [&values[..], &[i]].concat(), depth - 1));
            }
        }
        let (register, result) = (RegisterId(0), b.0.nodes.bound(ValueType::INDEX));
        let scaled = b.op(Mul, result, 1_000_003);
        let value = b.op(Add, scaled, values[values.len() - 1]);
        b.0.body.extend([Stmt::Get { result, register }, Stmt::Set { register, value }]);
        b.store(0, value);
    }
}

#[test]
fn phases_keep_results() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let before = kernel(56, |b| {
            b.0.registers.push(ValueType::INDEX);
            let leaves = [Def::Size(0), Def::FirstTask, Def::EndTask].map(|def| b.node(def));
            block(b, &mut random, leaves.to_vec(), 2);
        });
        let memory = vec![(0..56).map(|_| random.u8(..)).collect(), vec![0; 56]];
        for phases in ["simplify-indices", "unroll,simplify-indices,hoist-invariants,check-accesses"] {
            let mut result = after(&format!("kernel({phases})"), &before);
            crate::phases::dead_code::compact(&mut result);
            for size in [-5, 0, 6] {
                let [old, new] = [&before, &result].map(|kernel| interpret(kernel, memory.clone(), &[size], [2, 9]));
                assert_eq!(old, new, "seed {seed}:\n{before}{result}");
            }
        }
    }
}
