//! Constant folding of small tensors during import, so that the shapes which exporters compute become extents.

use std::collections::HashMap;

use coco::expr::{Form, Load, Lookup};
use coco::index::{Var, map};
use coco::{Accumulator, Error, ErrorKind, Eval, Expr, Index, ObjectId, Result, Scalar};

use super::symbolic::Element;
use super::{Folded, Graph, Part, Tensor};

/// The most elements of a tensor that is folded: a padding for eight axes. Larger constants are left to the passes.
const SMALL: i64 = 16;
/// The most elements of a constant that are read as sizes or positions, and as numbers. Each takes many times the
/// room that it has in the file.
const MOST_INDICES: i64 = 1 << 20;
const MOST_NUMBERS: i64 = 1 << 24;
/// Working out one value takes about as long as building this many bytes.
const VALUE_COST: usize = 32;

/// A point of an Eval, with the values that have been worked out there. Expressions share their parts.
struct Point<'a> {
    axes: &'a [Index],
    totals: &'a [Element],
    values: HashMap<Expr, Element>,
}

impl<'a> Point<'a> {
    fn new(axes: &'a [Index], totals: &'a [Element]) -> Self {
        Point { axes, totals, values: HashMap::new() }
    }
}

/// Every coordinate of a small fixed shape, row-major.
fn points(shape: &[Index]) -> Option<Vec<Vec<Index>>> {
    shape.iter().all(|extent| extent.fixed().is_some()).then_some(())?;
    let count = Index::product(shape).fixed().filter(|count| *count <= SMALL)?;
    Some((0..count).map(|number| map::unflatten(&number.into(), shape)).collect())
}

impl Graph {
    /// The values of an integer tensor that holds extents, such as the shape of a reshape. Within
    /// [`Graph::node`] they may depend on data.
    pub fn indices(&self, tensor: &Tensor, what: &str) -> Result<Vec<Index>> {
        if let Some(indices) = self.assumed.defined.get(&self.function[tensor.object].bag) {
            return Ok(indices.iter().map(|index| self.canonical(index)).collect());
        }
        let indices = self.formulas(tensor, what);
        if indices.as_ref().is_err_and(|error| error.kind == ErrorKind::Unsupported) {
            self.data_dependent.replace(Some(tensor.clone()));
        }
        indices
    }

    fn formulas(&self, tensor: &Tensor, what: &str) -> Result<Vec<Index>> {
        ensure!(tensor.ty.is_integer(), "{what} must be integers, not {}", tensor.ty);
        let index = |each: Element| each.index().ok_or_else(|| Error::invalid(format!("{what} is too large")));
        self.elements(tensor, what, MOST_INDICES, index)
    }

    /// The values of a tensor that does not even depend on open dimensions.
    pub fn numbers(&self, tensor: &Tensor, what: &str) -> Result<Vec<Scalar>> {
        self.elements(tensor, what, MOST_NUMBERS, |each| each.number().ok_or_else(|| depends_on_dimensions(what)))
    }

    pub fn integers(&self, tensor: &Tensor, what: &str) -> Result<Vec<i64>> {
        self.formulas(tensor, what)?.iter().map(|index| fixed(index, what)).collect()
    }

    pub fn integer(&self, tensor: &Tensor, what: &str) -> Result<i64> {
        Ok(self.integers(tensor.expect_one(what)?, what)?[0])
    }

    /// An operand that is one number, which may depend on data.
    pub fn index(&self, tensor: &Tensor, what: &str) -> Result<Index> {
        Ok(self.indices(tensor.expect_one(what)?, what)?.remove(0))
    }

    fn elements<T>(
        &self,
        tensor: &Tensor,
        what: &str,
        most: i64,
        read: impl Fn(Element) -> Result<T>,
    ) -> Result<Vec<T>> {
        let unknown =
            || Error::unsupported(format!("{what} must follow from constants and shapes, not be computed at run time"));
        let count = tensor.elements().fixed().ok_or_else(unknown)?;
        unsupported_if!(count > most, "{what} has {count} elements; the limit is {most}");
        (0..count).map(|number| read(self.element(tensor.object, number).ok_or_else(unknown)?)).collect()
    }

    /// The element of a whole object with this row-major number, if it is known.
    pub(crate) fn element(&self, object: ObjectId, number: i64) -> Option<Element> {
        let (bag, number) = (self.function[object].bag, usize::try_from(number).ok()?);
        let ty = self.function[bag].ty;
        match self.function[bag].constant() {
            Some(data) => {
                data.chunks_exact(ty.bytes()).nth(number).map(|bytes| Element::Number(Scalar::read(ty, bytes)))
            }
            None => self.symbolic.get(&bag)?.get(number)?.as_ref().map(|each| each.map(|index| self.canonical(index))),
        }
    }

    fn element_at(&self, object: ObjectId, coordinates: &[Index]) -> Option<Element> {
        self.element(object, map::flatten(coordinates, &self.function[object].shape).fixed()?)
    }

    pub(crate) fn fold_copies(&self, shape: &[Index], parts: &[Part]) -> Folded {
        let mut elements = vec![None; points(shape)?.len()];
        for part in parts {
            for point in points(&part.shape)? {
                let number = map::flatten(&map::apply(&part.into, &point), shape).fixed()?;
                *elements.get_mut(number as usize)? =
                    self.element_at(part.source.object, &map::apply(&part.from, &point));
            }
        }
        Some(elements)
    }

    pub(crate) fn fold_eval(
        &self,
        shape: &[Index],
        reduction: &[Index],
        accumulators: &[Accumulator],
        value: &Expr,
    ) -> Folded {
        let result = |point: Vec<Index>| self.value(value, &point, &self.totals(&point, reduction, accumulators)?);
        Some(points(shape)?.into_iter().map(result).collect())
    }

    fn totals(&self, point: &[Index], reduction: &[Index], accumulators: &[Accumulator]) -> Option<Vec<Element>> {
        let starts = accumulators.iter().map(|each| self.value(&each.init, point, &[]));
        let mut totals: Vec<Element> = starts.collect::<Option<_>>()?;
        for step in points(reduction)? {
            let axes = [point, &step].concat();
            totals = accumulators.iter().map(|each| self.value(&each.update, &axes, &totals)).collect::<Option<_>>()?;
        }
        Some(totals)
    }

    pub(crate) fn small_elements(&self, tensor: &Tensor) -> Option<Vec<Element>> {
        (0..points(&tensor.shape)?.len() as i64).map(|number| self.element(tensor.object, number)).collect()
    }

    /// What a variable holds after an ordered Eval, as when an exporter scatters an extent into a shape.
    pub(crate) fn fold_ordered(&mut self, eval: &Eval) -> Option<Vec<Element>> {
        let (bag, shape) = (self.function[eval.store.object].bag, self.function[eval.store.object].shape.clone());
        // Its loads see the variable as a known tensor for just this long.
        self.symbolic.insert(bag, self.assumed.held.get(&bag)?.iter().cloned().map(Some).collect());
        let stored = points(&eval.extents).and_then(|points| {
            points.iter().try_for_each(|point| {
                let totals = self.totals(point, &eval.reduction, &eval.accumulators)?;
                let locate = self.locator(&eval.lookups, &mut Point::new(point, &totals))?;
                let place = locate(&map::flatten(&eval.store.indices, &shape));
                let value = self.value(&eval.value, point, &totals);
                *self.symbolic.get_mut(&bag)?.get_mut(usize::try_from(place.fixed()?).ok()?)? = value;
                Some(())
            })
        });
        let elements = self.symbolic.remove(&bag)?;
        stored.and_then(|()| elements.into_iter().collect())
    }

    /// The expression's value where its axes and accumulators are these.
    pub(crate) fn value(&self, expr: &Expr, axes: &[Index], totals: &[Element]) -> Option<Element> {
        self.value_at(expr, &mut Point::new(axes, totals))
    }

    fn value_at(&self, expr: &Expr, point: &mut Point) -> Option<Element> {
        self.budget.charge(VALUE_COST);
        let value = match expr.form() {
            Form::Const(value) => return Some(Element::Number(*value)),
            Form::Acc(n, _) => return point.totals.get(*n).cloned(),
            _ if point.values.contains_key(expr) => return point.values.get(expr).cloned(),
            Form::Index(index) => Element::integer(expr.ty(), index.at(point.axes)),
            Form::Load(load) => self.loaded(load, point)?,
            Form::Apply(op, operands) => {
                let operands = operands.iter().map(|operand| self.value_at(operand, point));
                Element::apply(*op, &operands.collect::<Option<Vec<_>>>()?, &self.ranges)?
            }
        };
        point.values.insert(expr.clone(), value.clone());
        Some(value)
    }

    /// A function that evaluates an index at the point, if these lookups are known there and in range.
    fn locator<'a>(&self, lookups: &[Lookup], point: &mut Point<'a>) -> Option<impl Fn(&Index) -> Index + use<'a>> {
        let lookups = lookups.iter().map(|lookup| {
            self.value_at(&lookup.value, point)?.index().filter(|index| self.ranges.within(index, &lookup.extent))
        });
        let (lookups, axes): (Vec<Index>, _) = (lookups.collect::<Option<_>>()?, point.axes);
        let looked_up = move |var| if let Var::Lookup(n) = var { Some(lookups[n].clone()) } else { None };
        Some(move |index: &Index| index.at(axes).substitute(&looked_up))
    }

    fn loaded(&self, load: &Load, point: &mut Point) -> Option<Element> {
        let load = load.map_indices(&self.locator(&load.lookups, point)?);
        for guard in &load.guards {
            if !(0..guard.extent.fixed()?).contains(&guard.index.fixed()?) {
                return Some(Element::Number(load.fill));
            }
        }
        self.element_at(load.access.object, &load.access.indices)
    }
}

/// The number that an index must be.
pub fn fixed(index: &Index, what: &str) -> Result<i64> {
    index.fixed().ok_or_else(|| depends_on_dimensions(what))
}

fn depends_on_dimensions(what: &str) -> Error {
    Error::unsupported(format!("{what} cannot depend on open dimensions or on data; fix them with --shape or --dim"))
}
