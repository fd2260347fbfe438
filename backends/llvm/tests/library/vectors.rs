//! Masks, permutations and register tiles: what they compute, and the code that they become.

use coco::spec::{Key, Spec};
use coco::{Op, Scalar, Type};
use mim::program::Region::{Input, Output};
use mim::program::Size::Fixed;
use mim::{BufferId, Node, RegisterId, Stmt, ValueType, World};
use modelc_runtime::Options;
use ndarray::{Array1, Array2, ArrayView1, s};

use crate::builder::{Builder, entry, kernel, link, load, port, spec, step};

/// A World of one task, from one array of `f32` to another.
fn world_of(spec: Spec, lengths: [usize; 2], fill: impl FnOnce(&mut Builder, Node)) -> World {
    let mut world = World { spec, ..World::default() };
    let steps = vec![step(kernel(&mut world, 2, fill), &[(Input(0), 0), (Output(0), 0)], Fixed(1))];
    let [inputs, outputs] = lengths.map(|length| vec![port("", Type::F32, &[Fixed(length as i64)])]);
    world.program.entries.push(entry("main", inputs, outputs, steps));
    world
}

fn run(world: &World, input: &[f32]) -> Vec<f32> {
    let folder = tempfile::tempdir().unwrap();
    let mut session = load(&link(world, "modelc", folder.path(), "model")).session(&Options::default()).unwrap();
    let outputs = session.run(&[ArrayView1::from(input).into()]).unwrap();
    outputs[0].view::<f32>().unwrap().iter().copied().collect()
}

#[test]
fn masked_lanes_read_nothing_and_give_zero() {
    let input = [1.0, 2.0, 3.0];
    for lanes in [1, 3, 8, 19] {
        let starts = [-(1 << 40), -2, 0, 2, 1 << 40];
        let world = world_of(spec("native"), [3, lanes * starts.len()], |b, task| {
            for (index, start) in starts.into_iter().enumerate() {
                let positions: Vec<_> = (0..lanes).map(|lane| b.linear(task, 1, start + lane as i64)).collect();
                let (offset, positions) = (positions[0], b.nodes.build(positions));
                let positions = b.op(Op::Cast(Type::U64), &[positions]);
                let length = b.nodes.constant(Scalar::from_int(Type::U64, 3), lanes as u32);
                let mask = Some(b.op(Op::Lt, &[positions, length]));
                let result = b.nodes.bound(ValueType { element: Type::F32, lanes: lanes as u32 });
                b.body.push(Stmt::Prefetch { buffer: BufferId(0), bytes: offset, level: 2 });
                b.body.push(Stmt::Load { result, buffer: BufferId(0), offset, mask });
                let at = b.int((index * lanes) as i64);
                b.store(1, at, result);
            }
        });
        let positions = starts.into_iter().flat_map(|start| start..start + lanes as i64);
        let wanted: Vec<_> = positions.map(|at| *input.get(at as usize).unwrap_or(&0.0)).collect();
        assert_eq!(run(&world, &input), wanted);
    }
}

#[test]
fn lanes_go_where_they_are_sent() {
    let world = world_of(spec("native"), [6, 10], |b, _| {
        let [zero, three, five, eight] = [0, 3, 5, 8].map(|offset| b.int(offset));
        let (low, high) = (b.load(0, zero, Type::F32, 3), b.load(0, three, Type::F32, 3));
        let mixed = b.nodes.permute(low, high, [5, 0, 3, 3, 1].map(Some).to_vec());
        let scalar = b.nodes.permute(low, high, vec![Some(4)]);
        let (wide, factor) = (b.nodes.resize(low, 8), b.nodes.splat(scalar, 8));
        let product = b.op(Op::Mul, &[wide, factor]);
        let (narrow, half) = (b.nodes.resize(product, 3), b.nodes.constant(0.5_f32, 1));
        let pair = b.nodes.build(vec![half, scalar]);
        [(zero, mixed), (five, narrow), (eight, pair)].into_iter().for_each(|(at, value)| b.store(1, at, value));
    });
    assert_eq!(run(&world, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), [6.0, 1.0, 4.0, 4.0, 2.0, 5.0, 10.0, 15.0, 0.5, 5.0]);
}

#[test]
fn a_value_from_a_branch_or_an_empty_loop_is_computed_again() {
    let world = world_of(spec("native"), [1, 2], |b, task| {
        let (zero, one) = (b.int(0), b.int(1));
        let x = b.load(0, zero, Type::F32, 1);
        let (square, negative) = (b.op(Op::Mul, &[x, x]), b.op(Op::Neg, &[x]));
        b.repeat(one, task, |b, _| b.store(1, one, square));
        let store = |value| vec![Stmt::Store { buffer: BufferId(1), offset: zero, value }];
        let condition = b.op(Op::Lt, &[x, negative]);
        b.body.push(Stmt::If { condition, then: store(square), otherwise: store(negative) });
        // Far deeper than a stack.
        let deep = (0..20000).fold(square, |value, _| b.op(Op::Neg, &[value]));
        b.store(1, one, deep);
    });
    assert_eq!((run(&world, &[3.0]), run(&world, &[-3.0])), (vec![-3.0, 9.0], vec![9.0, 9.0]));
}

#[test]
fn the_first_lanes_of_a_floats_low_bits_widen_on_avx_512() {
    let world = |target| {
        world_of(spec(target), [8, 6], |b, _| {
            let zero = b.int(0);
            let floats = b.load(0, zero, Type::F32, 8);
            let sums = b.op(Op::Add, &[floats, floats]);
            let steps = [Op::Bitcast(Type::I32), Op::Cast(Type::I16), Op::Cast(Type::I64)];
            let wide = steps.into_iter().fold(sums, |value, op| b.op(op, &[value]));
            let first = b.nodes.resize(wide, 3);
            b.store(1, zero, first);
        })
    };
    assert!(modelc_llvm::assembly(&world("x86-64-v4")).unwrap().contains("vaddps"));
    let input = [0x3f80_0001, 0x3f80_8000, 0x3f80_ffff, 0, 0, 0, 0, 0].map(f32::from_bits);
    let words: Vec<i32> = run(&world("native"), &input).iter().map(|word| word.to_bits() as i32).collect();
    assert_eq!(words, [1, 0, -0x8000, -1, -1, -1]);
}

const ROWS: usize = 6;
const DEPTH: usize = 100;

/// `max(a · b, 0)` for `ROWS` rows of `vectors` vectors, unrolled `copies` times. The input is `a` and then `b`.
fn product(spec: Spec, vectors: usize, copies: usize) -> World {
    let lanes = spec.vector_bits() / 32;
    let width = vectors * lanes as usize;
    world_of(spec, [(ROWS + width) * DEPTH, ROWS * width], |b, _| {
        let ty = ValueType { element: Type::F32, lanes };
        let (zero, start, end) = (b.nodes.constant(0_f32, lanes), b.int(0), b.int((DEPTH / copies) as i64));
        let get = |b: &mut Builder, index: usize| {
            let result = b.nodes.bound(ty);
            b.body.push(Stmt::Get { result, register: RegisterId(index as u32) });
            result
        };
        let set =
            |b: &mut Builder, index: usize, value| b.body.push(Stmt::Set { register: RegisterId(index as u32), value });
        b.registers = vec![ty; ROWS * vectors];
        (0..ROWS * vectors).for_each(|index| set(b, index, zero));
        b.repeat(start, end, |b, k| {
            for copy in 0..copies {
                let column = |vector| {
                    let at = b.linear(
                        k,
                        (width * copies) as i64,
                        (ROWS * DEPTH + copy * width + vector * lanes as usize) as i64,
                    );
                    b.load(0, at, Type::F32, lanes)
                };
                let columns: Vec<_> = (0..vectors).map(column).collect();
                for row in 0..ROWS {
                    let at = b.linear(k, copies as i64, (row * DEPTH + copy) as i64);
                    let factor = b.load(0, at, Type::F32, 1);
                    let factor = b.nodes.splat(factor, lanes);
                    for (vector, &column) in columns.iter().enumerate() {
                        let sum = get(b, row * vectors + vector);
                        let sum = b.op(Op::Fma, &[factor, column, sum]);
                        set(b, row * vectors + vector, sum);
                    }
                }
            }
        });
        for index in 0..ROWS * vectors {
            let (sum, at) = (get(b, index), b.int(index as i64 * i64::from(lanes)));
            let result = b.op(Op::Max, &[sum, zero]);
            b.store(1, at, result);
        }
    })
}

#[test]
fn a_tile_wider_than_the_machine_still_multiplies() {
    let spec = spec("native").with(Key::VectorBits, 512).unwrap().with(Key::VectorRegisters, 32).unwrap();
    let input = Array1::from_shape_fn((ROWS + 64) * DEPTH, |i| (i * i % 11) as f32 - 4.0);
    let a: Array2<f32> = input.slice(s![..ROWS * DEPTH]).to_owned().into_shape_with_order((ROWS, DEPTH)).unwrap();
    let b: Array2<f32> = input.slice(s![ROWS * DEPTH..]).to_owned().into_shape_with_order((DEPTH, 64)).unwrap();
    let wanted: Vec<_> = a.dot(&b).iter().map(|sum| sum.max(0.0)).collect();
    assert_eq!(run(&product(spec, 4, 2), input.as_slice().unwrap()), wanted);
}

#[test]
fn a_tile_stays_in_registers() {
    for (target, vectors, copies, multiply_add, maximum, stack, most_others) in [
        ("x86-64-v3", 2, 5, "vfmadd", "vmaxps", "(%rsp", 44),
        ("x86-64-v4", 4, 10, "vfmadd", "vmaxps", "(%rsp", 104),
        ("znver4", 4, 5, "vfmadd", "vmaxps", "(%rsp", 54),
        ("x86-64-v3", 2, 1, "vfmadd", "vmaxps", "(%rsp", 12),
        ("x86-64-v4", 4, 1, "vfmadd", "vmaxps", "(%rsp", 14),
        ("cortex-a53", 3, 1, "fmla", "fmax", "[sp", 15),
    ] {
        let text = modelc_llvm::assembly(&product(spec(target), vectors, copies)).unwrap();
        let block = text.split("\n.LBB").find(|block| block.contains(multiply_add)).unwrap();
        let lines = block.lines().filter(|line| line.starts_with('\t')).map(str::trim);
        let trip: Vec<_> = lines.take_while(|line| !line.contains(".LBB")).collect();
        let count = |word: &str| trip.iter().filter(|line| line.contains(word)).count();
        assert_eq!((count(multiply_add), count(stack)), (ROWS * vectors * copies, 0), "{text}");
        assert!(trip.len() <= ROWS * vectors * copies + most_others, "{text}");
        assert_eq!(text.matches(maximum).count(), ROWS * vectors, "{text}");
        assert!(!text.contains("cmpunord") && !text.contains("blend"), "{text}");
    }
}
