//! Non-maximum suppression, on its own and as the last stage of a detector.

use coco::{Error, Result};
use ops::detection::{self, Detector, Selection};
use ops::nms::{self, Suppression, Threshold};
use ops::{Graph, Tensor, shape};

use crate::file::flexbuffer;
use crate::node::{Many, Node, Row};

pub const ROWS: &[Row] = &[
    Many("NON_MAX_SUPPRESSION_V4", |g, n| suppress(g, n, None)),
    Many("NON_MAX_SUPPRESSION_V5", |g, n| suppress(g, n, Some(n.input(5)?))),
];

pub const CUSTOM_ROWS: &[Row] = &[Many("TFLite_Detection_PostProcess", post_process)];

fn suppress(graph: &mut Graph, node: &Node, softness: Option<&Tensor>) -> Result<Vec<Tensor>> {
    let limit = graph.index(node.input(2)?, "the most boxes")?;
    let (overlap, score) = (Threshold::AtLeast(node.input(3)?), Some(Threshold::Above(node.input(4)?)));
    let (boxes, scores) =
        (shape::unsqueeze(graph, node.input(0)?, &[0])?, shape::unsqueeze(graph, node.input(1)?, &[0, 1])?);
    let kept = nms::suppress(graph, &boxes, &scores, &Suppression { limit, score, overlap, softness })?;
    let ([numbers, count], scores) = (kept.padded(graph)?, shape::squeeze(graph, &kept.scores, Some(&[0, 1]))?);
    Ok([numbers].into_iter().chain(softness.map(|_| scores)).chain([count]).collect())
}

pub fn post_process(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let stated = |name: &str| flexbuffer::number(&node.custom_options, name);
    let number =
        |name: &str| stated(name).ok_or_else(|| Error::invalid(format!("its option `{name}` is missing or damaged")));
    let count = |value: f64| i64::from(value as i32);
    let selection = match stated("use_regular_nms").is_some_and(|regular| regular != 0.0) {
        true => Selection::EachClass(stated("detections_per_class").map_or(100, count)),
        false => Selection::BestClasses(count(number("max_classes_per_detection")?)),
    };
    let detector = Detector {
        classes: count(number("num_classes")?),
        detections: count(number("max_detections")?),
        selection,
        least_score: number("nms_score_threshold")? as f32,
        most_overlap: number("nms_iou_threshold")? as f32,
        scales: [number("y_scale")?, number("x_scale")?, number("h_scale")?, number("w_scale")?]
            .map(|scale| scale as f32),
    };
    Ok(detection::detect(graph, [node.input(0)?, node.input(1)?, node.input(2)?], detector)?.into())
}
