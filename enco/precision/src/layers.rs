//! Finds the float weights of a function, and the tensors that they multiply.

use std::collections::BTreeMap;

use coco::expr::Load;
use coco::index::Var;
use coco::{Bag, BagId, Control, Eval, Expr, Function, Index, Role, Type, Uses, Work};
use rustc_hash::FxHashMap;

use crate::Format;

/// The deepest sum of 8-bit products that 32 bits always hold.
const MOST_DEPTH: i64 = i32::MAX as i64 / (255 * 127);

/// One use of weights: a factor of a sum of products, or a table that is looked up.
#[derive(Clone)]
pub struct Layer {
    pub(crate) position: usize,
    /// The factor, or the table's load.
    pub(crate) weights: Expr,
    /// The weights as an array, and the coordinates at which the Eval reads it.
    pub(crate) shape: Vec<i64>,
    pub(crate) at: Vec<Index>,
    /// How many of the first axes tell channels apart, each of which gets a scale.
    pub(crate) channel_axes: usize,
    /// What a product multiplies by, if that can be quantised.
    pub(crate) operand: Option<BagId>,
    /// The bits of a weight as the model stores it.
    pub(crate) bits: u32,
    /// The model's node, as `Operator name`.
    pub name: String,
    /// In a typical run.
    pub multiply_adds: f64,
}

/// A tensor that products of integers could read.
#[derive(Clone)]
pub struct Operand {
    pub(crate) bag: BagId,
    /// An axis along which its scale may differ, since every product can take that into its weights.
    pub(crate) channel_axis: Option<usize>,
}

impl Layer {
    pub fn elements(&self) -> i64 {
        self.shape.iter().product()
    }

    pub(crate) fn is_product(&self) -> bool {
        self.weights.as_load().is_none_or(|load| load.lookups.is_empty())
    }

    /// Few weights would be widened again ahead of time.
    pub(crate) fn shrinks_to(&self, format: Format) -> bool {
        self.bits > format.bits() && self.elements() > Bag::FEW_ELEMENTS
    }

    /// The value's elements over the weights' axes, row-major. A product's are the Eval's, and a table's are its own.
    pub(crate) fn spread(&self, function: &Function, value: &Expr) -> Option<Vec<f32>> {
        let axes = self
            .shape
            .iter()
            .enumerate()
            .map(|(n, &extent)| (if self.is_product() { self.axis(n) } else { n }, extent));
        let bytes = passes::row_major(function, value, axes.collect())?;
        Some(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    /// The Eval's axis for one of a product's weights.
    pub(crate) fn axis(&self, own: usize) -> usize {
        let Some(Var::Axis(axis)) = self.at[own].as_var() else { unreachable!("a product reads by its axes") };
        axis
    }

    pub(crate) fn values(&self, function: &Function) -> Option<Vec<f32>> {
        let Some(load) = self.weights.as_load().filter(|_| !self.is_product()) else {
            return self.spread(function, &self.weights);
        };
        let (mut table, order) = (Function::default(), table_order(function, load));
        let bag = table.add_bag(function.bag_of(load.access.object).clone());
        let own =
            (0..order.len()).map(|axis| Index::axis(order.iter().position(|&it| it == axis).expect("it is an order")));
        let object = table.add_whole(bag);
        self.spread(&table, &table.load(object, own.collect()).cast(Type::F32))
    }

    /// The load of a product's other factor.
    pub(crate) fn data<'a>(&self, eval: &'a Eval) -> Option<&'a Load> {
        eval.factors()?.into_iter().find(|factor| **factor != self.weights)?.without_float_casts().as_load()
    }
}

/// In the order of the instructions.
pub fn layers(function: &Function) -> Vec<Layer> {
    let (uses, ranges, mut layers) = (Uses::of(function), function.ranges(), Vec::new());
    let depths = function.body.iter().scan(0, |depth, instr| {
        *depth += i32::from(matches!(instr.work, Work::Control(Control::If(_) | Control::Loop)));
        *depth -= i32::from(matches!(instr.work, Work::Control(Control::End)));
        Some(*depth)
    });
    let depths: Vec<i32> = depths.collect();
    for (position, instr) in function.body.iter().enumerate() {
        let Work::Eval(eval) = &instr.work else { continue };
        let tables = Expr::parts_of(eval.exprs()).into_iter().filter_map(|part| table(function, part));
        for (weights, shape, at, channel_axes) in tables.chain(product(function, eval)) {
            let bags =
                weights.parts().into_iter().filter_map(Expr::as_load).map(|it| function.bag_of(it.access.object));
            let Some(largest) = bags.max_by_key(|bag| bag.elements().fixed()) else { continue };
            let steps = eval.axes().iter().map(|extent| ranges.typical(extent) as f64).product();
            let mut layer = Layer {
                position,
                weights: weights.clone(),
                shape,
                at,
                channel_axes,
                operand: None,
                bits: largest.ty.bits(),
                name: name(&instr.nodes),
                multiply_adds: steps,
            };
            // Only what lies outside every block, and does not change, can be seen after a run.
            let is_seen = |&bag: &BagId| {
                uses.writers(bag).iter().chain([&position]).all(|&at| depths[at] == 0) && is_whole(function, &uses, bag)
            };
            let is_shallow = Index::product(&eval.reduction).fixed().is_some_and(|depth| depth <= MOST_DEPTH);
            let is_usable =
                |load: &&Load| load.lookups.is_empty() && load.fill.ty().is_float() && load.fill.bits() == 0;
            let data = layer.data(eval).filter(|_| layer.is_product() && is_shallow && layer.bits >= 8);
            layer.operand = data.filter(is_usable).map(|load| function[load.access.object].bag).filter(is_seen);
            layers.extend(eval.is_rectangular().then_some(layer));
        }
    }
    layers
}

/// The node that has the weights, among those that are fused with it.
fn name(nodes: &[String]) -> String {
    const WEIGHTED: [&str; 7] = ["conv", "matmul", "gemm", "fully_connected", "gather", "embedding", "einsum"];
    let has_weights = |node: &&String| {
        let operator = node.split(' ').next().unwrap_or_default().to_lowercase();
        WEIGHTED.iter().any(|word| operator.contains(word))
    };
    nodes.iter().find(has_weights).or(nodes.first()).cloned().unwrap_or_default()
}

/// The weights, their shape, their coordinates, and how many of the axes are the channel's.
type Found<'a> = (&'a Expr, Vec<i64>, Vec<Index>, usize);

fn product<'a>(function: &Function, eval: &'a Eval) -> Option<Found<'a>> {
    let [a, b] = eval.factors().filter(|[a, _]| a.ty() == Type::F32)?;
    let weights = match [a, b].map(|factor| function.is_constant(factor)) {
        [true, false] => a,
        [false, true] => b,
        _ => return None,
    };
    let (extents, outputs) = (eval.axes(), eval.extents.len());
    let axes: Vec<usize> = (0..extents.len()).filter(|&axis| weights.uses_axis(axis)).collect();
    let shape: Vec<i64> = axes.iter().map(|&axis| extents[axis].fixed().filter(|&n| n > 0)).collect::<Option<_>>()?;
    let channel_axes = axes.iter().filter(|&&axis| axis < outputs).count();
    let has_fields = weights.parts().into_iter().any(|part| part.as_field().is_some());
    // Weights that are spread over more axes than they have would grow.
    let stored = function.constant_bytes(std::slice::from_ref(eval)) as i64;
    let is_dense = shape.iter().try_fold(1_i64, |count, &extent| count.checked_mul(extent))? <= stored;
    (channel_axes < axes.len() && is_dense && !has_fields)
        .then(|| (weights, shape, axes.into_iter().map(Index::axis).collect(), channel_axes))
}

fn table<'a>(function: &Function, part: &'a Expr) -> Option<Found<'a>> {
    let load = part.as_load().filter(|load| !load.lookups.is_empty() && load.guards.is_empty())?;
    let bag = function.bag_of(load.access.object);
    let shape: Vec<i64> = bag.shape.iter().map(Index::fixed).collect::<Option<_>>()?;
    let (at, order) = (function.coordinates(&load.access), table_order(function, load));
    let rows = order.iter().filter(|&&axis| is_looked_up(&at[axis])).count();
    let is_table = bag.constant().is_some() && bag.ty.computed() == Type::F32 && (1..shape.len()).contains(&rows);
    let (shape, at) = order.into_iter().map(|axis| (shape[axis], at[axis].clone())).unzip();
    is_table.then_some((part, shape, at, bag.shape.len().max(1) - 1))
}

fn is_looked_up(index: &Index) -> bool {
    index.any_var(&mut |var| matches!(var, Var::Lookup(_)))
}

/// A table's axes, with those that are looked up first.
fn table_order(function: &Function, load: &Load) -> Vec<usize> {
    let at = function.coordinates(&load.access);
    let mut order = Vec::from_iter(0..at.len());
    order.sort_by_key(|&axis| !is_looked_up(&at[axis]));
    order
}

/// Whether each element is written once, and the shape follows from the inputs'.
fn is_whole(function: &Function, uses: &Uses, bag: BagId) -> bool {
    let size = |&writer: &usize| match &function.body[writer].work {
        Work::Shuffle(shuffle) => Some(shuffle.size()),
        Work::Eval(eval) if eval.is_rectangular() => Some(Index::product(&eval.extents)),
        _ => None,
    };
    let written = uses.writers(bag).iter().try_fold(Index::ZERO, |sum, writer| Some(sum + size(writer)?));
    let is_written = written.is_some_and(|written| function.ranges().equal(&written, &function[bag].elements()));
    let is_carried = function.carried().any(|(_, ports)| ports.iter().any(|port| port.bag == bag));
    let is_set = function[bag].role == Role::Input || is_written && !function[bag].role.is_mutable();
    is_set && !is_carried && !function.is_data_dependent(&function[bag].shape)
}

/// Those of the layers, each once.
pub fn operands(function: &Function, layers: &[Layer]) -> Vec<Operand> {
    let mut uses = FxHashMap::<&Expr, usize>::default();
    layers.iter().for_each(|layer| *uses.entry(&layer.weights).or_default() += 1);
    let mut axes = BTreeMap::<BagId, Vec<usize>>::new();
    for (layer, bag) in layers.iter().filter_map(|layer| Some((layer, layer.operand?))) {
        let eval = &function.body[layer.position].evals()[0];
        let (ranges, load) = (eval.ranges(&function.ranges()), layer.data(eval).expect("it has an operand"));
        let at = ranges.simplify_all(&function.coordinates(&load.access));
        let follows_weights = |&axis: &usize| {
            let (index, extent) = (&at[axis], &function[bag].shape[axis]);
            let is_other = &mut |var| !layer.at.contains(&Index::from(var));
            extent.fixed() > Some(1) && ranges.within(index, extent) && !index.any_var(is_other)
        };
        // Shared weights would be stored once for each use.
        let is_own = uses[&layer.weights] == 1;
        axes.entry(bag).or_insert_with(|| (0..at.len()).collect()).retain(|axis| is_own && follows_weights(axis));
    }
    let operand = |(bag, axes): (BagId, Vec<usize>)| Operand {
        bag,
        channel_axis: axes.into_iter().max_by_key(|&axis| function[bag].shape[axis].fixed()),
    };
    axes.into_iter().map(operand).collect()
}
