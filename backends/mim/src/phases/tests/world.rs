//! Merging kernels, and what the verifier refuses.

use coco::{ErrorKind, Op, Type};
use expect_test::expect;

use super::after;
use super::builder::kernel;
use crate::program::{Entry, KernelId, Place, Port, Program, Region, Size, Step};
use crate::{BufferId, Def, Kernel, RegisterId, Stmt, ValueType, World};

/// `litter` leaves unused nodes and loads, which also shift the numbers of the rest.
fn scale(name: &str, factor: i64, litter: i64) -> Kernel {
    let kernel = kernel(64, |b| {
        (0..litter).for_each(|n| _ = b.load(Type::F32, 4, n, None));
        b.each(0, 8, 1, |b, i| {
            let value = b.load(Type::I64, 1, i, None);
            let value = b.op(Op::Mul, value, factor);
            b.store(i, value);
        });
    });
    Kernel { name: name.into(), ..kernel }
}

fn world() -> World {
    let buffers = [Region::Input(0), Region::Arena].map(|region| Place { region, offset: Size::Fixed(0) });
    let step = |n| Step {
        kernel: KernelId(n),
        buffers: buffers.to_vec(),
        tasks: Size::Fixed(1),
        cycles: 8,
        label: format!("node {n}"),
        effort: Default::default(),
    };
    let entry = Entry {
        name: "main".into(),
        inputs: vec![Port { name: "x".into(), ty: Type::I64, shape: vec![Size::Fixed(8)], quantisation: None }],
        outputs: Vec::new(),
        dims: Vec::new(),
        slots: 0,
        measures: Vec::new(),
        checks: Vec::new(),
        arena_bytes: Size::Fixed(64),
        scratch_bytes: Size::Fixed(0),
        steps: [3, 1, 2].map(step).to_vec(),
        script: Vec::new(),
    };
    let kernels = vec![scale("unused", 7, 0), scale("triple", 3, 0), scale("twin", 2, 3), scale("double", 2, 0)];
    World { kernels, program: Program { entries: vec![entry], ..Program::default() }, ..World::default() }
}

#[test]
fn merges_twins_and_drops_the_unused() {
    let merged = after("world(merge-kernels)", &world());
    expect![[r#"
        world weights 0 state 0
        entry "main" arena 64 scratch 0 {
          input "x": i64[8]
          k0(input0, arena) tasks 1 cycles 8 "node 3"
          k1(input0, arena) tasks 1 cycles 8 "node 1"
          k0(input0, arena) tasks 1 cycles 8 "node 2"
        }
        k0 = kernel double {
          buffer b0: 64 bytes
          buffer b1: 64 bytes
          for %0 in 0 .. 8 {
            %1: i64 = b0[%0]
            b1[%0] = %1 * 2
          }
        }
        k1 = kernel triple {
          buffer b0: 64 bytes
          buffer b1: 64 bytes
          for %0 in 0 .. 8 {
            %1: i64 = b0[%0]
            b1[%0] = %1 * 3
          }
        }
    "#]]
    .assert_eq(&merged.to_string());
    assert_eq!(
        after("world(fixpoint(merge-kernels,kernel(expand-math,unroll,simplify-indices,hoist-invariants)))", &merged),
        merged
    );
}

#[test]
fn the_verifier_names_what_is_wrong() {
    fn step(world: &mut World) -> &mut Step {
        &mut world.program.entries[0].steps[0]
    }
    fn add(world: &mut World, def: Def, ty: ValueType, stmt: fn(crate::Node) -> Stmt) {
        let node = world.kernels[1].nodes.intern(def, ty);
        world.kernels[1].body.push(stmt(node));
    }
    const FLOAT: ValueType = ValueType { element: Type::F32, lanes: 1 };
    type Damage = fn(&mut World);
    let cases: [(Damage, &str); 11] = [
        (|w| step(w).kernel = KernelId(9), "there is no k9"),
        (|w| _ = step(w).buffers.pop(), "takes 2 buffers, not 1"),
        (|w| step(w).buffers[0].region = Region::Output(0), "there is no output0"),
        (|w| step(w).buffers[1].offset = Size::Fixed(8), "64 bytes at arena+8 pass its end"),
        (|w| step(w).tasks = Size::Slot(0), "size0 is no size"),
        (|w| add(w, Def::Size(0), ValueType::INDEX, Stmt::Keep), "reads past the table"),
        (|w| add(w, Def::Size(0), FLOAT, Stmt::Keep), "does not give f32"),
        (
            |w| add(w, Def::FirstTask, ValueType::INDEX, |value| Stmt::Set { register: RegisterId(0), value }),
            "there is no r0",
        ),
        (
            |w| {
                add(w, Def::Const(1_f32.into()), FLOAT, |value| Stmt::Store {
                    buffer: BufferId(0),
                    offset: value,
                    value,
                })
            },
            "an offset has type f32",
        ),
        (|w| w.kernels[1].body.extend_from_within(..), "is bound twice"),
        (
            |w| {
                let counter = w.kernels[1].body[0].bound().unwrap();
                w.kernels[1].body.push(Stmt::Keep(counter));
            },
            "is used where it is not bound",
        ),
    ];
    for (damage, cause) in cases {
        let mut world = world();
        damage(&mut world);
        let error = world.verify().expect_err(cause);
        assert!(error.kind == ErrorKind::Bug && error.message.contains(cause), "{error}");
    }
}
