//! `--picture`: makes an input take 8-bit frames of any size. The tools prepare pictures by the same instructions.

mod axes;
mod normalisation;
mod preparation;

use coco::index::map;
use coco::{Dim, Error, Function, Index, Port, Relation, Result, Role, Type};

pub use self::axes::{Axes, Layout};
pub use self::normalisation::Style;
pub use self::preparation::{Format, Preparation};
use crate::carry::dims::{self, Values};
use crate::graph::constraints::dims_of;
use crate::graph::{Graph, Numerics, Tensor};
use crate::input_shapes::listed;
use crate::limits::Budget;
use crate::metadata::{self, Metadata};

/// The names of a frame's dimensions.
pub const SIDES: [&str; 2] = ["frame_height", "frame_width"];

/// An input that takes frames.
#[derive(Clone)]
pub struct Frame {
    /// Among the function's inputs.
    pub position: usize,
    format: Format,
    preparation: Preparation,
    /// The model's own. An open extent is `None`.
    shape: Vec<Option<usize>>,
}

/// Reads `[NAME=]FORMAT`. Without a name it means the only input that is shaped like a picture.
pub fn frame(function: &Function, setting: &str, style: &Style, stated: &Metadata) -> Result<Frame> {
    let wrong = |fault: &dyn std::fmt::Display| Error::usage(format!("--picture {setting}: {fault}"));
    let (name, format) = setting.rsplit_once('=').map_or((None, setting), |(name, format)| (Some(name), format));
    let format = Format::named(format).ok_or_else(|| wrong(&"write rgb, bgr, rgba, bgra or grey, after NAME="))?;
    let frame = |(position, port): (usize, &Port)| {
        let (bag, stated) = (&function[port.bag], stated.inputs.get(&port.name).cloned().unwrap_or_default());
        let shape: Vec<_> = bag.shape.iter().map(|extent| Some(extent.fixed()? as usize)).collect();
        let steps = port.quantisation.as_ref().filter(|it| it.scales.len() == 1);
        let steps = steps.map(|it| [it.scales[0].into(), it.zero_points[0] as f64]);
        let preparation = Preparation::new(&port.name, (bag.ty, steps), &shape, style, &stated)?;
        Ok(Frame { position, format, preparation, shape })
    };
    let meant = function.inputs.iter().enumerate().filter(|(_, port)| name.is_none_or(|name| port.name == name));
    let mut frames: Vec<Result<Frame>> = meant.map(frame).collect();
    if frames.len() > 1 {
        frames.retain(|frame| frame.as_ref().is_ok_and(|frame| frame.preparation.axes.channel.is_some()));
    }
    let names = listed(function.inputs.iter().map(|port| &port.name));
    let only = frames.pop().filter(|_| frames.is_empty());
    only.ok_or_else(|| wrong(&format!("name one input, as in NAME=rgb; the inputs are: {names}")))?
        .map_err(|it| wrong(&it))
}

impl Frame {
    /// Puts the preparation at the start of an imported function. A side that the model leaves open is the frame's own,
    /// and any other is a new dimension within its `bounds`.
    pub fn apply(&self, function: &mut Function, bounds: [(i64, i64); 2]) -> Result<()> {
        let (axes, old) = (self.preparation.axes, function.inputs[self.position].clone());
        let (sides, shape) = ([axes.row, axes.column], function[old.bag].shape.clone());
        let mut values = Values::default();
        for (axis, extent) in shape.iter().enumerate().filter(|(axis, _)| !sides.contains(axis)) {
            values.0.extend(dims_of(extent).into_iter().map(|dim| (dim, (axes.extent(axis, [0; 2]) as i64).into())));
        }
        let is_new = [0, 1].map(|n| values.apply(&shape[sides[n]]).fixed().is_some() && bounds[n].0 < bounds[n].1);
        let new = (0..2).filter(|&n| is_new[n]).map(|n| (SIDES[n], bounds[n]));
        let new = new.map(|(name, (min, max))| Dim { name: Some(name.into()), min: min.max(1), max, defined: false });
        let (_, first) = dims::replace(function, &values, new.collect());
        let is_broken = |index: i64, relation| index < 0 || index > 0 && relation == Relation::Zero;
        let mut constraints = function.constraints.iter();
        if let Some(broken) = constraints.find(|it| it.index.fixed().is_some_and(|n| is_broken(n, it.relation))) {
            return Err(Error::usage(format!("--picture: one frame does not suit the model: {}", broken.message)));
        }

        let shape = function[old.bag].shape.clone();
        let side = |n: usize| match &shape[sides[n]] {
            _ if is_new[n] => Index::dim(first + n * usize::from(is_new[0])),
            own if own.fixed().is_none() => own.clone(),
            _ => bounds[n].0.max(1).into(),
        };
        let body = std::mem::take(&mut function.body);
        let mut graph = Graph::new(std::mem::take(function), Numerics::Standard, Budget::for_file(&[]));
        graph.node("picture", &old.name, |graph| {
            let frame = graph.allocate(Type::U8, &[side(0), side(1), self.format.channels().into()], Role::Input)?;
            let prepared = self.preparation.emit(graph, &frame, self.format, &shape)?;
            let into = Tensor { object: graph.function.add_whole(old.bag), ..prepared.clone() };
            let everywhere = map::identity(shape.len());
            graph.copy(&shape, (&prepared, &everywhere), (&into, &everywhere));
            let bag = graph.function[frame.object].bag;
            graph.function.inputs[self.position] = Port { name: old.name.clone(), bag, quantisation: None };
            Ok(())
        })?;
        *function = graph.function;
        function[old.bag].role = Role::Temporary;
        function.body.extend(body);
        Ok(())
    }

    /// The function that gives what the model itself gets, for a frame of this height and width.
    pub fn function(&self, sides: [usize; 2]) -> Result<Function> {
        let extent =
            |(axis, own): (usize, &Option<usize>)| own.unwrap_or(self.preparation.axes.extent(axis, sides)) as i64;
        self.preparation.function(Type::U8, self.format, &Vec::from_iter(self.shape.iter().enumerate().map(extent)))
    }

    /// What the metadata says of the port, once it takes frames.
    pub fn describe(&self, port: &mut metadata::Port) {
        (port.mean, port.std, port.bgr) = (Vec::new(), Vec::new(), self.format.is_bgr());
        port.frame = Some(metadata::Frame { format: self.format.name().into(), alpha: self.preparation.has_alpha() });
    }
}
