//! A World that uses every part of the host program. `interface.c` says what each entry computes.

use coco::{Op, Scalar, Type};
use mim::program::Region::{Arena, Input, Output, Scratch, State, Weights};
use mim::program::Size::{Fixed, Slot};
use mim::program::{Check, Entry, Image, OpenDim, Port, Step};
use mim::{Def, Stmt, World};

use crate::builder::{entry, kernel, port, spec, step};

pub fn world(target: &str) -> World {
    world_of(spec(target))
}

pub fn world_of(spec: coco::spec::Spec) -> World {
    let mut world = World { spec, ..World::default() };
    world.program.entries = vec![add(&mut world), count(&mut world), chain(&mut world)];
    let floats = |values: &[f32]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
    world.program.weights = Image { parts: vec![(64, floats(&[1.0, 2.0])), (72, floats(&[3.0, 4.0]))], bytes: 128 };
    world.program.state = Image { parts: vec![(4, floats(&[100.0]))], bytes: 8 };
    world
}

fn add(world: &mut World) -> Entry {
    let measure = kernel(world, 1, |b, _| {
        let (rows, thirteen) = (b.index(Def::Size(0)), b.int(13));
        let allowed = b.op(Op::Ne, &[rows, thirteen]);
        for (slot, value) in [(1, b.linear(rows, 16, 0)), (2, b.op(Op::Cast(Type::I64), &[allowed]))] {
            let slot = b.int(slot);
            b.store(0, slot, value);
        }
    });
    let sum = kernel(world, 3, |b, row| {
        let at = b.linear(row, 4, 0);
        let terms = [0, 1].map(|buffer| b.load(buffer, at, Type::F32, 4));
        let sum = b.op(Op::Add, &terms);
        b.store(2, at, sum);
    });
    let reverse = kernel(world, 3, |b, row| {
        let rows = b.index(Def::Size(0));
        let left = b.op(Op::Sub, &[rows, row]);
        let (from, to, zero) = (b.linear(left, 4, -4), b.linear(row, 4, 0), b.int(0));
        let terms = [b.load(0, from, Type::F32, 4), b.load(1, zero, Type::F32, 4)];
        let sum = b.op(Op::Add, &terms);
        b.store(2, to, sum);
    });
    let rows = |name| port(name, Type::F32, &[Slot(0), Fixed(4)]);
    let steps = vec![
        step(sum, &[(Input(0), 0), (Input(1), 0), (Arena, 0)], Slot(0)),
        step(reverse, &[(Arena, 0), (Weights, 64), (Output(0), 0)], Slot(0)),
    ];
    Entry {
        dims: vec![OpenDim { name: Some("batch".into()), min: 0, max: 1 << 62 }],
        slots: 3,
        shape_kernels: vec![measure],
        checks: vec![Check { slot: 2, message: "no 13 rows, 100%s".into() }],
        arena_bytes: Slot(1),
        ..entry("add", vec![rows("x"), rows("y")], vec![rows("*/\"\\\n#error ??/é7")], steps)
    }
}

fn count(world: &mut World) -> Entry {
    let gather = kernel(world, 4, |b, _| {
        let (zero, last) = (b.int(0), b.int(3));
        let index = b.load(0, zero, Type::I32, 1);
        let index = b.op(Op::Cast(Type::I64), &[index]);
        let raised = b.op(Op::Max, &[index, zero]);
        let clamped = b.op(Op::Min, &[raised, last]);
        let condition = b.op(Op::Ne, &[index, clamped]);
        b.body.push(Stmt::If { condition, then: vec![Stmt::Fault], otherwise: Vec::new() });
        let terms = [b.load(1, clamped, Type::F32, 1), b.load(2, zero, Type::F32, 1)];
        let total = b.op(Op::Add, &terms);
        b.store(2, zero, total);
        b.store(3, zero, total);
    });
    let index = Port { quantisation: Some((0.1, -3)), ..port("index", Type::I32, &[]) };
    let steps = vec![step(gather, &[(Input(0), 0), (Weights, 64), (State, 4), (Output(0), 0)], Fixed(1))];
    entry("count", vec![index], vec![port("total", Type::F32, &[])], steps)
}

fn chain(world: &mut World) -> Entry {
    const N: i64 = 1021;
    let change = kernel(world, 1, |b, i| {
        let [five, one] = [5, 1].map(|number| b.nodes.constant(Scalar::from_int(Type::U32, number), 1));
        let old = b.load(0, i, Type::U32, 1);
        let scaled = b.op(Op::Mul, &[old, five]);
        let new = b.op(Op::Add, &[scaled, one]);
        b.store(0, i, new);
    });
    // A value waits in scratch at a place that LLVM cannot work out, where a second thread would overwrite it.
    let mix = kernel(world, 3, |b, i| {
        let (mirror, zero, unknown_zero) = (b.linear(i, -1, N - 1), b.int(0), b.index(Def::Size(0)));
        let far = b.load(0, mirror, Type::U32, 1);
        b.store(2, zero, far);
        let terms = [b.load(0, i, Type::U32, 1), b.load(2, unknown_zero, Type::U32, 1)];
        let sum = b.op(Op::Add, &terms);
        let sum = b.op(Op::Add, &[sum, far]);
        b.store(1, i, sum);
    });
    let mut steps = Vec::new();
    for index in 0..21 {
        let from = if index == 0 { (Input(0), 0) } else { (Arena, index % 2 * 4096) };
        let to = if index == 20 { (Output(0), 0) } else { (Arena, (index + 1) % 2 * 4096) };
        steps.push(step(change, &[from], Fixed([0, 1, 2, 3, 7, 64, N][index as usize % 7])));
        let cycles = [1 << 30, 100, 5000, 30000][index as usize % 4];
        steps.push(Step { cycles, ..step(mix, &[from, to, (Scratch, 0)], Fixed(N)) });
    }
    let [input, output] = ["in", "out"].map(|name| vec![port(name, Type::U32, &[Fixed(N)])]);
    Entry { slots: 1, arena_bytes: Fixed(8192), scratch_bytes: Fixed(4), ..entry("chain", input, output, steps) }
}
