//! Seeded random functions of four-dimensional tensors, with awkward sizes and every kind of movement.

use coco::evaluate::Tensor;
use coco::expr::{Access, Form, Guard, Load, Lookup};
use coco::index::{Var, map};
use coco::{
    Accumulator, Bag, Dim, Eval, Expr, Function, Index, Instr, Object, ObjectId, Op, Port, Role, Scalar, Type, Work,
};
use fastrand::Rng;

const SIZES: [i64; 14] = [1, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 21, 33, 40];

/// Keeps the evaluator quick.
const MOST_ELEMENTS: i64 = 12_000;

pub struct Graph {
    pub function: Function,
    pub random: Rng,
    /// The value of each open dimension.
    dims: Vec<i64>,
    tensors: Vec<ObjectId>,
}

impl Graph {
    pub fn new(seed: u64) -> Graph {
        let mut graph = Graph {
            function: Function::default(),
            random: Rng::with_seed(seed),
            dims: Vec::new(),
            tensors: Vec::new(),
        };
        let mut shape: Vec<Index> = Vec::new();
        for _ in 0..4 {
            let room = MOST_ELEMENTS / 4 / graph.size(&shape);
            let size = graph.pick(&SIZES).min(room.max(1));
            shape.push(if seed.is_multiple_of(3) && graph.random.bool() { graph.open(size) } else { size.into() });
        }
        let input = graph.tensor(shape, Role::Input);
        graph.function.inputs.push(Port { name: "x".into(), bag: graph.function[input].bag, quantisation: None });
        graph.tensors.push(input);
        for _ in 0..graph.random.usize(1..9) {
            let (newest, undo) = (graph.tensors[graph.tensors.len() - 1], graph.function.clone());
            let x = if graph.random.u8(..4) > 0 { newest } else { graph.pick(&graph.tensors.clone()) };
            match graph.operator(x) {
                Some(y) if graph.size(&graph.function[y].shape) <= MOST_ELEMENTS => graph.tensors.push(y),
                _ => graph.function = undo,
            }
        }
        for result in [graph.tensors[graph.tensors.len() - 1], graph.pick(&graph.tensors.clone())] {
            let output = graph.tensor(graph.function[result].shape.clone(), Role::Output);
            graph.push(Work::Copy { from: result, into: output });
            graph.function.outputs.push(Port { name: "y".into(), bag: graph.function[output].bag, quantisation: None });
        }
        graph
    }

    pub fn input(&mut self) -> Tensor {
        self.values(&self.function[self.function.inputs[0].bag].shape.clone(), 1.0)
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn open(&mut self, size: i64) -> Index {
        self.function.dims.push(Dim { name: None, min: 1, max: Dim::LIMIT, defined: false });
        self.dims.push(size);
        Index::dim(self.dims.len() - 1)
    }

    fn size(&self, shape: &[Index]) -> i64 {
        Index::product(shape).evaluate(&|var| if let Var::Dim(n) = var { self.dims[n] } else { 0 })
    }

    fn values(&mut self, shape: &[Index], scale: f64) -> Tensor {
        let sizes: Vec<i64> = shape.chunks(1).map(|extent| self.size(extent)).collect();
        let count = self.size(shape);
        Tensor::from_f64(Type::F32, &sizes, (0..count).map(|_| (self.random.f64() * 2.0 - 1.0) * scale))
    }

    fn tensor(&mut self, shape: Vec<Index>, role: Role) -> ObjectId {
        let bag = self.function.add_bag(Bag::new(Type::F32, shape, role));
        self.function.add_whole(bag)
    }

    fn constant(&mut self, shape: Vec<Index>, indices: Vec<Index>, scale: f64) -> Option<Expr> {
        Index::product(&shape).fixed()?;
        let data = self.values(&shape, scale).data;
        let object = self.tensor(shape, Role::Constant(data));
        Some(self.function.load(object, indices))
    }

    fn push(&mut self, work: Work) {
        self.function.body.push(Instr { work, nodes: Vec::new() });
    }

    fn view(&mut self, of: ObjectId, shape: Vec<Index>, map: Vec<Index>) -> ObjectId {
        self.function.add_object(Object { bag: self.function[of].bag, shape, map, source: None })
    }

    fn moved(&mut self, x: ObjectId, shape: Vec<Index>, map: Vec<Index>) -> ObjectId {
        let (from, into) = (self.view(x, shape.clone(), map), self.tensor(shape, Role::Temporary));
        self.push(Work::Copy { from, into });
        into
    }

    fn computed(
        &mut self,
        shape: Vec<Index>,
        reduction: Vec<Index>,
        accumulators: Vec<Accumulator>,
        value: Expr,
    ) -> ObjectId {
        let y = self.tensor(shape, Role::Temporary);
        self.push(Work::Eval(Eval::new(&self.function, y, value).reducing(reduction, accumulators)));
        y
    }

    fn folded(&mut self, shape: Vec<Index>, reduction: Vec<Index>, op: Op, term: Expr) -> ObjectId {
        let (acc, init) = (Expr::acc(0, Type::F32), Expr::constant(if op == Op::Add { 0.0 } else { -9.0 }));
        self.computed(shape, reduction, vec![Accumulator { init, update: Expr::apply(op, [acc.clone(), term]) }], acc)
    }

    fn operator(&mut self, x: ObjectId) -> Option<ObjectId> {
        let (mut shape, mut at) = (self.function[x].shape.clone(), map::identity(4));
        let mut axes = [0, 1, 2, 3];
        self.random.shuffle(&mut axes);
        let [a, b, ..] = axes;
        let (here, extent) = (self.function.load(x, at.clone()), shape[a].clone());
        let guarded = |indices, guards, fill: f32, lookups| {
            Expr::new(Form::Load(Load {
                access: Access { object: x, indices },
                guards,
                fill: Scalar::from(fill),
                lookups,
            }))
        };
        Some(match self.random.u8(..18) {
            0..5 => return self.window(x, axes),
            5 => {
                let op = self.pick(&[Op::Tanh, Op::Abs, Op::Neg, Op::Erf]);
                self.computed(shape, vec![], vec![], Expr::apply(op, [here]))
            }
            6 => {
                let (op, other) =
                    (self.pick(&[Op::Add, Op::Mul, Op::Max]), self.constant(vec![extent], vec![Index::axis(a)], 1.0)?);
                self.computed(shape, vec![], vec![], Expr::apply(op, [here, other]))
            }
            7 => {
                let other = *self.tensors.iter().find(|&&other| self.function[other].shape == shape)?;
                self.computed(shape, vec![], vec![], here + self.function.load(other, at))
            }
            8 => {
                axes.iter().enumerate().for_each(|(to, &from)| at[from] = Index::axis(to));
                self.moved(x, axes.map(|axis| shape[axis].clone()).into(), at)
            }
            9 => {
                let factor = self.pick(&[2, 3, 4]);
                (shape[a], shape[b]) = (extent.divide_exactly(&factor.into())?, &shape[b] * factor);
                let map = map::reshape(&shape, &self.function[x].shape, &self.function.ranges());
                self.moved(x, shape, map)
            }
            10 => {
                let (i, half) = (Index::axis(a), extent.div_ceil(2));
                (shape[a], at[a]) = match self.random.u8(..5) {
                    0 => (half, i * 2),
                    1 => (half.clone(), extent - half + i),
                    2 => (extent.clone(), extent - 1 - i),
                    3 => (extent * 2, i / 2),
                    _ => (extent.clone(), &i % 2 * extent.divide_exactly(&2.into())? + i / 2),
                };
                self.moved(x, shape, at)
            }
            11 | 12 => {
                let fits = |other: &&ObjectId| {
                    (0..4).all(|axis| axis == a || self.function[**other].shape[axis] == shape[axis])
                };
                let other = *self.tensors.iter().find(fits)?;
                shape[a] = &extent + &self.function[other].shape[a];
                let y = self.tensor(shape, Role::Temporary);
                for (from, start) in [(x, Index::ZERO), (other, extent)] {
                    at[a] = Index::axis(a) + start;
                    let into = self.view(y, self.function[from].shape.clone(), at.clone());
                    self.push(Work::Copy { from, into });
                }
                y
            }
            13 => {
                let [before, after] = [self.pick(&[0, 1, 2, 9]), self.pick(&[0, 1, 4, 40])];
                (shape[a], at[a]) = (&extent + before + after, Index::axis(a) - before);
                let guards = vec![Guard { index: at[a].clone(), extent }];
                let fill = self.pick(&[0.0, 0.0, 0.5]);
                self.computed(shape, vec![], vec![], guarded(at, guards, fill, vec![]))
            }
            14 | 15 => {
                let (mut row, op) = (shape.clone(), self.pick(&[Op::Add, Op::Max]));
                (row[a], at[a]) = (Index::ONE, Index::axis(4));
                let total = self.folded(row, vec![extent], op, self.function.load(x, at.clone()));
                at[a] = Index::ZERO;
                let centred = here - self.function.load(total, at) * Expr::constant(0.125);
                if self.random.bool() { total } else { self.computed(shape, vec![], vec![], centred) }
            }
            16 => {
                // The last two values of a row, in a tuple that can't be reordered.
                let [last, before] = [0, 1].map(|n| Expr::acc(n, Type::F32));
                (shape[a], at[a]) = (Index::ONE, Index::axis(4));
                let updates = [self.function.load(x, at), last.clone()];
                let accumulators = updates.map(|update| Accumulator { init: Expr::constant(1.0), update });
                self.computed(shape, vec![extent], accumulators.into(), last - before)
            }
            _ => {
                let value = Expr::index((Index::axis(a) * 5 + Index::axis(b)) % &extent);
                at[a] = Var::Lookup(0).into();
                self.computed(shape, vec![], vec![], guarded(at, vec![], 0.0, vec![Lookup { value, extent }]))
            }
        })
    }

    /// A convolution, grouped or not, or a pooling.
    fn window(&mut self, x: ObjectId, axes: [usize; 4]) -> Option<ObjectId> {
        let [channel, rows, columns, _] = self.pick(&[[1, 2, 3, 0], [3, 1, 2, 0], axes]);
        let (mut shape, mut at) = (self.function[x].shape.clone(), map::identity(4));
        let (mut taps, mut guards) = (Vec::new(), Vec::new());
        let kernel = self.pick(&[1, 1, 2, 3, 3, 5]);
        for axis in [rows, columns] {
            let (stride, dilation) = (self.pick(&[1, 1, 2]), self.pick(&[1, 1, 1, 2, 7]));
            let reach = (kernel - 1) * dilation;
            let valid = shape[axis].fixed().is_some_and(|extent| extent > reach) && self.random.u8(..3) == 0;
            at[axis] =
                Index::axis(axis) * stride + Index::axis(4 + taps.len()) * dilation - if valid { 0 } else { reach / 2 };
            guards.push(Guard { index: at[axis].clone(), extent: shape[axis].clone() });
            shape[axis] = (&shape[axis] - if valid { reach } else { 0 }).div_ceil(stride);
            taps.push(Index::from(kernel));
        }
        let pooling = self.random.u8(..4) == 0;
        let (op, fill) = if pooling {
            self.pick(&[(Op::Add, 0.0), (Op::Max, 0.0), (Op::Max, f32::NEG_INFINITY)])
        } else {
            (Op::Add, 0.0)
        };
        let mut weights = Expr::constant(1.0);
        if !pooling {
            let inputs = shape[channel].fixed()?;
            let groups = Some(self.pick(&[1, 1, 1, 2, inputs, inputs])).filter(|groups| inputs % groups == 0)?;
            let outputs = if groups > 2 { self.pick(&[1, 1, 1, 2]) } else { self.pick(&SIZES) };
            (shape[channel], at[channel]) =
                ((outputs * groups).into(), Index::axis(channel) / outputs * (inputs / groups) + Index::axis(6));
            taps.push((inputs / groups).into());
            let (indices, scale) = ([channel, 4, 5, 6].map(Index::axis).into(), 1.0 / kernel as f64);
            weights = self.constant([&shape[channel..=channel], &taps].concat(), indices, scale)?;
        }
        (self.size(&shape) * self.size(&taps) <= 40 * MOST_ELEMENTS).then_some(())?;
        let load = Expr::new(Form::Load(Load {
            access: Access { object: x, indices: at },
            guards,
            fill: fill.into(),
            lookups: vec![],
        }));
        Some(self.folded(shape, taps, op, if pooling { load } else { load * weights }))
    }
}
