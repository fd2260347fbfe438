//! The phase `merge-kernels`.

use coco::{Op, Type};
use expect_test::expect;

use super::after;
use super::builder::kernel;
use crate::program::{Entry, KernelId, Place, Port, Program, Region, Size, Step};
use crate::{Kernel, World};

/// `dead_loads` leaves unused nodes and loads, which also shift the numbers of the rest.
fn scale(name: &str, factor: i64, dead_loads: i64) -> Kernel {
    let kernel = kernel(64, |b| {
        (0..dead_loads).for_each(|n| _ = b.load(Type::F32, 4, n, None));
        b.each(0, 8, 1, |b, i| {
            let value = b.load(Type::I64, 1, i, None);
            let value = b.op(Op::Mul, value, factor);
            b.store(i, value);
        });
    });
    Kernel { name: name.into(), ..kernel }
}

pub fn world() -> World {
    let buffers = [Region::Input(0), Region::Arena].map(|region| Place { region, offset: Size::Fixed(0) });
    let step = |n| Step {
        kernel: KernelId(n),
        buffers: buffers.to_vec(),
        tasks: Size::Fixed(1),
        is_optional: false,
        cycles: 8,
        label: format!("node {n}"),
        cost: Default::default(),
    };
    let entry = Entry {
        carries: Vec::new(),
        in_place: Vec::new(),
        name: "main".into(),
        inputs: vec![Port {
            name: "x".into(),
            ty: Type::I64,
            shape: vec![Size::Fixed(8)],
            quantisation: None,
            most_bytes: None,
        }],
        outputs: Vec::new(),
        dims: Vec::new(),
        slots: 0,
        shape_kernels: Vec::new(),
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
