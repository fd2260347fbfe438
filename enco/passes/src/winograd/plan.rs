//! Choosing the tile and the box of tiles, or neither, by an estimate of the cycles.

use coco::spec::Spec;
use coco::{Backend, Function, Index, Type};

use super::convolution::Convolution;
use super::transform::Transform;

/// The bytes of weights that reach a core in a cycle, from memory and from the level 3 cache.
const WEIGHT_BYTES_PER_CYCLE: [f64; 2] = [8.0, 20.0];

/// The cycles for each vector that a transform writes, if its operands stay in the level 2 cache and if they do not.
const TRANSFORM_CYCLES: [f64; 2] = [2.0, 5.0];

/// The share of the plain convolution's time to get below, since the weights grow and the rounding errors too.
const WORTHWHILE: f64 = 0.85;

/// The most tiles in a box. More would not make the products any faster.
const MOST_IN_BOX: i64 = 32;

pub struct Plan {
    /// Down and across.
    pub transforms: [Transform; 2],
    /// The tiles down and across that one task takes through every stage. Otherwise each stage takes the whole image.
    pub boxes: Option<[i64; 2]>,
}

impl Plan {
    /// The plan and the cycles that it saves. `always` is the number of points to use whatever it costs, or 0.
    pub fn best(
        function: &Function,
        convolution: &Convolution,
        backend: &dyn Backend,
        spec: &Spec,
        always: i64,
    ) -> Option<(Plan, f64)> {
        let ranges = function.ranges();
        let space = convolution.space().map(|extent| ranges.typical(&extent).max(1));
        let images = ranges.typical(&Index::product(&convolution.batch())).max(1) as f64;
        let open = convolution.space().iter().any(|extent| extent.fixed().is_none());
        let mut plans = Vec::new();
        let [down, across] = convolution.taps();
        // In two dimensions the errors multiply, so that eight points would lose too many digits.
        let most = match convolution.factor() {
            Type::F32 if down == 1 => 8,
            Type::F32 => 6,
            _ => 4,
        };
        for points in [4, 6, 8].into_iter().filter(|&points| (always == 0 || always == points) && points <= most) {
            let (Some(down), Some(across)) = (Transform::new(down, points), Transform::new(across, points)) else {
                continue;
            };
            let transforms = [down, across];
            let whole = [0, 1].map(|n| (space[n] - 1) / transforms[n].results() + 1);
            // Where the size is open, only a small box is sure to waste little.
            let most = whole.map(|tiles| tiles.min(if open && down.taps > 1 { 6 } else { MOST_IN_BOX }));
            let boxes = (1..=most[0])
                .flat_map(|down| (1..=most[1].min(MOST_IN_BOX / down)).map(move |across| Some([down, across])));
            for plan in boxes.chain([None]).map(|boxes| Plan { transforms, boxes }) {
                plans.push((plan.cycles(whole, images, convolution, spec), plan));
            }
        }
        let (cycles, plan) = plans.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let plain = backend.cycles(function, &convolution.eval, &ranges, spec);
        (always != 0 || cycles < WORTHWHILE * plain).then_some((plan, plain - cycles))
    }

    fn cycles(&self, whole: [i64; 2], images: f64, convolution: &Convolution, spec: &Spec) -> f64 {
        let (lanes, cache) = (f64::from(spec.vector_bits() / 32), spec.cache_bytes(2) as f64);
        let ([inputs, outputs], bytes) =
            (convolution.channels().map(|n| n as f64), convolution.factor().bytes() as f64);
        let [input_vectors, output_vectors] = [inputs * bytes / 4.0, outputs].map(|count| (count / lanes).ceil());
        let size = self.boxes.unwrap_or(whole);
        let count = images * (0..2).map(|n| ((whole[n] - 1) / size[n] + 1) as f64).product::<f64>();
        let [(rows, high), (columns, wide)] = self.transforms.map(|each| (each.results() as f64, each.points() as f64));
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
        let resident = if self.boxes.is_some() && weight_bytes + working < cache { 0.0 } else { weight_bytes };
        let transforms = vectors * TRANSFORM_CYCLES[usize::from(working > cache * 0.75)];
        let [cold, warm] = [weight_bytes / WEIGHT_BYTES_PER_CYCLE[0], resident / WEIGHT_BYTES_PER_CYCLE[1]];
        // Loading and arithmetic overlap, but not wholly.
        let total = products.hypot(cold) + (count - 1.0) * products.hypot(warm) + count * transforms;
        // A thread idles for half a box at the end.
        total * if self.boxes.is_some() { 1.0 + 0.75 / count } else { 1.0 }
    }
}
