//! The key under which jobs share a kernel, so that a deep graph's equal layers are written once.

use std::mem::{Discriminant, discriminant};

use coco::expr::Form;
use coco::{BagId, Expr, Function, Group, Index, ObjectId, Role, Type};

use super::Job;

/// All that a job's kernel depends on. Objects and bags are numbered in the order that the job first uses them.
#[derive(PartialEq, Eq, Hash)]
pub struct KernelKey {
    nest: Group,
    ordered: bool,
    has_runway: bool,
    on_host: bool,
    /// Each with its bag, shape and map.
    objects: Vec<(usize, Vec<Index>, Vec<Index>)>,
    bags: Vec<Storage>,
}

#[derive(PartialEq, Eq, Hash)]
struct Storage {
    ty: Type,
    role: Discriminant<Role>,
    shape: Vec<Index>,
    order: Vec<usize>,
    home: usize,
}

impl KernelKey {
    /// Also gives the job's own bag for each number.
    pub fn of(function: &Function, job: &Job) -> (KernelKey, Vec<BagId>) {
        let (mut objects, mut bags, mut nest) = (Vec::new(), Vec::new(), job.nest.clone());
        for eval in &mut nest.evals {
            eval.store.object = ObjectId(number(&mut objects, eval.store.object));
            eval.replace_loads(|load| {
                let mut load = load.clone();
                load.access.object = ObjectId(number(&mut objects, load.access.object));
                Some(Expr::new(Form::Load(load)))
            });
        }
        let seen =
            |id: ObjectId| (number(&mut bags, function[id].bag), function[id].shape.clone(), function[id].map.clone());
        let objects = objects.into_iter().map(seen).collect();
        let mut storage = Vec::new();
        while let Some(&id) = bags.get(storage.len()) {
            let (bag, home) = (&function[id], number(&mut bags, function.home(id)));
            let (ty, role) = (bag.ty, discriminant(&bag.role));
            storage.push(Storage { ty, role, shape: bag.shape.clone(), order: bag.order(), home });
        }
        let Job { ordered, has_runway, on_host, .. } = *job;
        (KernelKey { nest, ordered, has_runway, on_host, objects, bags: storage }, bags)
    }
}

/// The item's place in the list, to which a new one is added.
fn number<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|other| *other == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
