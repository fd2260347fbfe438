//! The instructions that resize a frame, order its channels and normalise it.

use coco::index::map;
use coco::{Dim, Error, Expr, Function, Index, Op, Result, Scalar, Type};

use super::{Axes, Style};
use crate::graph::expr::int64;
use crate::graph::{Graph, Numerics, Tensor, extents};
use crate::limits::Budget;
use crate::metadata;
use crate::quantised::saturate;

/// The shares of red, green and blue in grey, by Rec. 709.
const LUMA: [f64; 3] = [0.2126, 0.7152, 0.0722];
/// The place of alpha after red, green and blue.
const ALPHA: usize = 3;

/// The channels of a frame's pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Rgb,
    Bgr,
    Rgba,
    Bgra,
    Grey,
}

impl Format {
    pub fn name(self) -> &'static str {
        ["rgb", "bgr", "rgba", "bgra", "grey"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        let name = if name == "gray" { "grey" } else { name };
        [Self::Rgb, Self::Bgr, Self::Rgba, Self::Bgra, Self::Grey].into_iter().find(|format| format.name() == name)
    }

    pub fn channels(self) -> i64 {
        [3, 3, 4, 4, 1][self as usize]
    }

    pub fn is_bgr(self) -> bool {
        matches!(self, Self::Bgr | Self::Bgra)
    }
}

/// How one port takes pictures.
#[derive(Clone, Debug)]
pub struct Preparation {
    pub axes: Axes,
    ty: Type,
    /// The elements for black and for white, in each channel.
    levels: Vec<[f64; 2]>,
    bgr: bool,
}

impl Preparation {
    /// `elements` has the port's type, with its scale and zero point if it is quantised. An open extent is `None`.
    pub fn new(
        name: &str,
        elements: (Type, Option<[f64; 2]>),
        shape: &[Option<usize>],
        style: &Style,
        stated: &metadata::Port,
    ) -> Result<Self> {
        let channels = |axes: Axes| (axes, axes.channel.map_or(1, |axis| shape[axis].unwrap_or(3)));
        let found = Axes::find(shape, style.layout).map(channels).filter(|_| elements.0 != Type::Bool);
        let Some((axes, channels @ (1 | 3 | 4))) = found else {
            let shape: Vec<_> = shape.iter().map(|extent| extent.map_or("?".into(), |n| n.to_string())).collect();
            return Err(Error::usage(format!(
                "input `{name}`, of shape [{}], is not shaped like a picture; give a .npy file, or say with --layout \
                 where its 1, 3 or 4 channels are",
                shape.join(", ")
            )));
        };
        let levels = style.levels((name, channels), elements, stated)?;
        Ok(Self { axes, ty: elements.0, levels, bgr: style.is_bgr(stated) })
    }

    pub fn channels(&self) -> usize {
        self.levels.len()
    }

    pub fn has_alpha(&self) -> bool {
        self.channels() > ALPHA
    }

    /// The function that takes a frame of `U8` or `U16`, of any size, to a tensor of this shape.
    pub fn function(&self, ty: Type, format: Format, shape: &[i64]) -> Result<Function> {
        let side = Dim { name: None, min: 1, max: Dim::LIMIT, defined: false };
        let function = Function { dims: vec![side; 2].into(), ..Function::default() };
        let mut graph = Graph::new(function, Numerics::Standard, Budget::for_file(&[]));
        let frame = graph.input("frame", ty, &[Index::dim(0), Index::dim(1), format.channels().into()])?;
        let prepared = self.emit(&mut graph, &frame, format, &extents(shape))?;
        graph.output("prepared", &prepared)?;
        Ok(graph.finish())
    }

    pub(super) fn emit(&self, graph: &mut Graph, frame: &Tensor, format: Format, shape: &[Index]) -> Result<Tensor> {
        let Axes { row, column, channel } = self.axes;
        // Rows go first and whole, so that a large frame is read once, in order.
        let lines =
            crate::shape::reshape(graph, frame, &[frame.shape[0].clone(), &frame.shape[1] * format.channels()])?;
        let lines = resize(graph, &lines, 0, &shape[row])?;
        let rows = crate::shape::reshape(graph, &lines, &[&lines.shape[..1], &frame.shape[1..]].concat())?;
        let pixels = resize(graph, &rows, 1, &shape[column])?;
        let channel = channel.map_or(Index::ZERO, Index::axis);
        let mut by_channel = |value: &dyn Fn(usize, [f64; 2]) -> f64| {
            let values = self.levels.iter().enumerate().map(|(n, levels)| Scalar::from(value(n, *levels) as f32));
            let table = graph.list(Type::F32, &[self.channels() as i64], values)?;
            Ok::<_, Error>(graph.load(&table, vec![channel.clone()]))
        };
        // A frame without alpha is opaque.
        let is_white = |own: usize| own == ALPHA && format.channels() < 4;
        let (mut value, most) = (by_channel(&|own, levels| levels[usize::from(is_white(own))])?, frame.ty.limits().1);
        for from in (0..format.channels() as usize).filter(|&from| from < ALPHA || self.has_alpha()) {
            let gain =
                by_channel(&|own, [black, white]| self.share(format, from, own) * (white - black) / most as f64)?;
            let at = vec![Index::axis(row), Index::axis(column), (from as i64).into()];
            value = Expr::load(pixels.object, at, pixels.ty).cast(Type::F32) * gain + value;
        }
        graph.compute(shape, if self.ty.is_float() { value.cast(self.ty) } else { saturate(value, None, self.ty)? })
    }

    /// How much of a frame's channel goes into one of the port's.
    fn share(&self, format: Format, from: usize, into: usize) -> f64 {
        let colour = |channel: usize, bgr: bool| if bgr && channel < ALPHA { 2 - channel } else { channel };
        match colour(from, format.is_bgr()) {
            _ if format == Format::Grey => f64::from(into < ALPHA),
            own if self.channels() == 1 => LUMA[own],
            own => f64::from(own == colour(into, self.bgr)),
        }
    }
}

/// Resizes along one axis by a triangle filter, which is widened where the picture shrinks. Pixels' centres align.
fn resize(graph: &mut Graph, x: &Tensor, axis: usize, extent: &Index) -> Result<Tensor> {
    let source = &x.shape[axis];
    if source == extent {
        return Ok(x.clone());
    }
    // Places are counted in halves of a pixel of the source, times the result's extent, so that they are whole.
    let (reach, centre) = (source.greater(extent) * 2, |position: &Index| (position * 2 + 1) * source);
    let taps = reach.div_ceil(extent).lesser(source);
    let first =
        |position: &Index| ((centre(position) - &reach + extent) / (extent * 2)).lesser(source - &taps).greater(0);
    let (position, tap) = (Index::axis(0), Index::axis(1));
    let distance = int64(((first(&position) + tap) * 2 + 1) * extent - centre(&position));
    let weight = int64(&reach) - Expr::apply(Op::Abs, [distance]);
    let weight = Expr::apply(Op::Max, [weight.cast(Type::F32), Expr::constant(0.0_f32)]);
    let weights = graph.compute(&[extent.clone(), taps.clone()], weight)?;
    let totals =
        graph
            .reduce(std::slice::from_ref(extent), vec![taps.clone()], Op::Add, graph.load_each(&weights), |sum| sum)?;

    let (mut shape, mut at, position, tap) =
        (x.shape.clone(), map::identity(x.rank()), Index::axis(axis), Index::axis(x.rank()));
    (shape[axis], at[axis]) = (extent.clone(), first(&position) + &tap);
    let total = graph.load(&totals, vec![position.clone()]);
    let term = graph.load(x, at).cast(Type::F32) * graph.load(&weights, vec![position, tap]);
    graph.reduce(&shape, vec![taps], Op::Add, term, |sum| sum / total)
}
