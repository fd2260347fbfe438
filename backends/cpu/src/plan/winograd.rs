//! Choosing Winograd's tile and its box of tiles, or neither.

use coco::schedule::{Window, Winograd};
use coco::spec::Spec;
use coco::{Eval, Function, Type};

use super::machine::{Machine, overlapped, shared_out};
use super::schedule;

/// The cycles for each vector that a transform writes.
const TRANSFORM_CYCLES: f64 = 2.0;

/// The share of the plain convolution's time to get below, since the weights grow and the rounding errors too.
const WORTHWHILE: f64 = 0.85;

/// The most tiles in a box. More would not make the products any faster.
const MOST_IN_BOX: i64 = 32;

struct Plan {
    /// The points and the results along each side of a tile.
    sides: [(i64, i64); 2],
    boxes: Option<[i64; 2]>,
}

/// See [`coco::Backend::winograd`].
pub fn winograd(
    function: &Function,
    eval: &Eval,
    window: &Window,
    forced: Option<i64>,
    spec: &Spec,
) -> Option<Winograd> {
    let ranges = function.ranges();
    let space = window.space.each_ref().map(|extent| ranges.typical(extent).max(1));
    let images = ranges.typical(&window.images).max(1) as f64;
    let is_open = window.space.iter().any(|extent| extent.fixed().is_none());
    // In two dimensions the errors multiply, so that eight points would lose too many digits.
    let most = match window.factor {
        Type::F32 if window.taps[0] == 1 => 8,
        Type::F32 => 6,
        _ => 4,
    };
    let is_allowed = |&points: &i64| {
        forced.is_none_or(|forced| forced == points) && points <= most && window.taps.iter().all(|&taps| taps < points)
    };
    let mut plans = Vec::new();
    for points in [4, 6, 8].into_iter().filter(is_allowed) {
        let sides = window.taps.map(|taps| if taps == 1 { (1, 1) } else { (points, points - taps + 1) });
        let whole = [0, 1].map(|n| (space[n] - 1) / sides[n].1 + 1);
        // Where the size is open, only a small box is sure to waste little.
        let most = whole.map(|tiles| tiles.min(if is_open && window.taps[0] > 1 { 6 } else { MOST_IN_BOX }));
        let boxes = (1..=most[0])
            .flat_map(|down| (1..=most[1].min(MOST_IN_BOX / down)).map(move |across| Some([down, across])));
        for boxes in boxes.chain([None]) {
            plans.push((Plan { sides, boxes }.cycles(whole, images, window, spec), points, boxes));
        }
    }
    let (cycles, points, boxes) = plans.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
    let plain = schedule(function, eval, &ranges, spec).1;
    (forced.is_some() || cycles < WORTHWHILE * plain).then_some(Winograd { points, boxes, saving: plain - cycles })
}

impl Plan {
    fn cycles(&self, whole: [i64; 2], images: f64, window: &Window, spec: &Spec) -> f64 {
        let (lanes, machine) = (f64::from(spec.vector_bits() / 32), Machine::new(spec));
        let ([inputs, outputs], bytes) = (window.channels.map(|n| n as f64), window.factor.bytes() as f64);
        let [input_vectors, output_vectors] = [inputs * bytes / 4.0, outputs].map(|count| (count / lanes).ceil());
        let size = self.boxes.unwrap_or(whole);
        let count = images * (0..2).map(|n| ((whole[n] - 1) / size[n] + 1) as f64).product::<f64>();
        let [(rows, high), (columns, wide)] = self.sides.map(|(points, results)| (results as f64, points as f64));
        let (tiles, points) = (size[0] as f64 * size[1] as f64, high * wide);
        let weight_bytes = bytes * points * inputs * outputs;

        // A step of the products waits for its sums' latency, or for its broadcasts, if it has few of them.
        let step = (tiles * output_vectors / 2.0).max(tiles * 0.75).max(5.0) * (1.0 + 1.0 / tiles + 8.0 / inputs);
        let products = points * inputs * step;
        // What the transforms down and up write for each tile and channel.
        let [down, up] =
            if high > 1.0 { [high * (columns + (wide - columns) / size[1] as f64), rows * wide] } else { [0.0; 2] };
        let vectors = tiles * (input_vectors * (down + points) + output_vectors * (up + rows * columns));
        let working = tiles * (bytes * inputs * (down + points) + 4.0 * outputs * (points + up));
        let transforms = overlapped(vectors * TRANSFORM_CYCLES, machine.distant(vectors * 4.0 * lanes, working));
        let again = machine.distant(weight_bytes, weight_bytes + working);
        let first = overlapped(products, machine.cold(weight_bytes));
        let total = first + (count - 1.0) * overlapped(products, again) + count * transforms;
        if self.boxes.is_some() { shared_out(total, count) } else { total }
    }
}
