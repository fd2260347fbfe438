//! What the verifier refuses.

use coco::{ErrorKind, Type};

use super::merge::world;
use crate::program::{KernelId, Region, Size, Step};
use crate::{BufferId, Def, RegisterId, Stmt, ValueType, World};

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
        (|w| add(w, Def::Size(0), ValueType::INDEX, Stmt::Let), "reads past the table"),
        (|w| add(w, Def::Size(0), FLOAT, Stmt::Let), "does not give f32"),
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
                w.kernels[1].body.push(Stmt::Let(counter));
            },
            "is used where it is not bound",
        ),
    ];
    world().verify().unwrap();
    for (damage, cause) in cases {
        let mut world = world();
        damage(&mut world);
        let error = world.verify().expect_err(cause);
        assert!(error.kind == ErrorKind::Bug && error.message.contains(cause), "{error}");
    }
}
