//! A tensor's scales and zero points, checked against its type and shape.

use coco::{Error, Quantisation, Result};
use ops::ensure;
use ops::integer::Grid;

use super::schema::Tensor;
use super::{numbers, text};

impl Tensor<'_> {
    /// Whether operators treat it as quantised. Converters leave scales on floats and on wide integers too.
    pub fn is_quantised(self) -> bool {
        let stated = !self.quantization().scale().is_empty() || self.is_blocked();
        stated && self.element_type().is_ok_and(|ty| ty.is_integer() && ty.bits() <= 16)
    }

    pub fn named(self, error: Error) -> Error {
        error.within(format!("tensor `{}`", text(self.name())))
    }

    /// The scales and zero points of a tensor of integers, with as many of the one as of the other.
    pub fn quantisation(self) -> Result<Option<Quantisation>> {
        let stated = self.type_name().contains("INT") && !self.quantization().scale().is_empty() && !self.is_blocked();
        stated.then(|| self.checked_quantisation().map_err(|error| self.named(error))).transpose()
    }

    /// As [`Tensor::quantisation`], but leaves out faulty scales that no operator reads, and a scale of 0 throughout.
    pub fn description(self) -> Result<Option<Quantisation>> {
        let own = if self.is_quantised() { self.quantisation()? } else { self.quantisation().unwrap_or(None) };
        Ok(own.filter(|own| own.scales.iter().any(|scale| *scale > 0.0)))
    }

    fn checked_quantisation(self) -> Result<Quantisation> {
        let (stated, shape) = (self.quantization(), numbers(self.shape()));
        let (scales, mut zero_points): (Vec<f32>, Vec<i64>) =
            (stated.scale().iter().collect(), stated.zero_point().iter().collect());
        let (count, (least, most)) = (scales.len(), self.limits()?);
        for scale in &scales {
            ensure!(scale.is_finite() && *scale >= 0.0, "its scale {scale} is negative or not finite");
        }
        for zero in &zero_points {
            ensure!((least..=most).contains(&(*zero).into()), "its zero point {zero} is outside {least} to {most}");
        }
        ensure!([1, count].contains(&zero_points.len()), "it has {count} scales and {} zero points", zero_points.len());
        zero_points.resize(count, zero_points[0]);
        // Old files give a bias the axis of its filter.
        let axis = if count == 1 || shape.len() == 1 { 0 } else { stated.quantized_dimension() as usize };
        let fits = count == 1 || shape.get(axis) == Some(&(count as i64));
        ensure!(fits, "it has {count} scales along axis {}, but its shape is {shape:?}", stated.quantized_dimension());
        Ok(Quantisation { scales, zero_points, axis })
    }

    /// The scales and zero points that an operator cannot do without.
    pub fn required_quantisation(self) -> Result<Quantisation> {
        self.quantisation()?.ok_or_else(|| match self.quantization().details_type() {
            0 | 1 => self
                .named(Error::invalid(format!("it is {} without a scale, among quantised tensors", self.type_name()))),
            _ => self.named(Error::unsupported("its kind of quantisation is not supported here")),
        })
    }

    /// The scales of weights, of which this axis counts the result's channels.
    pub fn scales_along(self, axis: usize) -> Result<Quantisation> {
        match self.required_quantisation()? {
            own if own.scales.len() == 1 || own.axis == axis => Ok(own),
            own => Err(self.named(Error::invalid(format!("its scales lie along axis {}, not {axis}", own.axis)))),
        }
    }

    /// Whether runs of elements along its last axis have scales of their own, which are in another tensor.
    pub fn is_blocked(self) -> bool {
        self.quantization().details_type() == 2
    }

    /// The one scale and zero point of an activation. Operators divide by that scale.
    pub fn grid(self) -> Result<Grid> {
        match self.constant_grid()? {
            grid if grid.scale > 0.0 => Ok(grid),
            _ => Err(self.named(Error::invalid("its scale is 0, which only a constant's may be"))),
        }
    }

    /// Those of a constant, whose scale is 0 if it is pruned away.
    pub fn constant_grid(self) -> Result<Grid> {
        match (self.required_quantisation()?, self.element_type()?) {
            (Quantisation { scales, zero_points, .. }, ty) if scales.len() == 1 && ty.bits() <= 32 => {
                let (least, most) = self.limits()?;
                Ok(Grid { ty, scale: scales[0], zero: zero_points[0], limits: (least as i64, most as i64) })
            }
            (own, ty) => {
                let fault = format!("{ty} elements with {} scales are not supported here", own.scales.len());
                Err(self.named(Error::unsupported(fault)))
            }
        }
    }
}
