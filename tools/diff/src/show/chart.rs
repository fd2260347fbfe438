//! Draws the error by layer as SVG, on a logarithmic scale.

use compare::Tolerance;

use super::number;
use super::page::escape;
use crate::layers::Layer;

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 280.0;
/// The room for the scale's labels on the left, and for the layers' numbers below.
const MARGIN: f64 = 48.0;
/// The powers of ten at the foot and at the top. What lies past them is drawn there.
const POWERS: (i32, i32) = (-9, 1);

fn height_of(error: f64) -> f64 {
    let (least, most) = (f64::from(POWERS.0), f64::from(POWERS.1));
    10.0 + (most - error.log10().clamp(least, most)) / (most - least) * (HEIGHT - MARGIN)
}

pub fn draw(layers: &[Layer]) -> String {
    let (step, foot) = ((WIDTH - MARGIN) / layers.len().max(1) as f64, height_of(0.0));
    let middle = |n: usize| MARGIN + (n as f64 + 0.5) * step;
    let rule = |class: &str, y: f64| format!(r#"<line class="{class}" x1="{MARGIN}" x2="{WIDTH}" y1="{y}" y2="{y}"/>"#);
    let mut svg = format!(r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Relative error by layer">"#);
    for power in POWERS.0..=POWERS.1 {
        let y = height_of(10_f64.powi(power));
        svg += &rule("grid", y);
        svg += &format!(r#"<text x="{}" y="{}" text-anchor="end">1e{power}</text>"#, MARGIN - 6.0, y + 4.0);
    }
    for (n, layer) in layers.iter().enumerate() {
        let (width, top) = ((step * 0.7).min(40.0), height_of(layer.own()));
        let (x, class) = (middle(n) - width / 2.0, if layer.fault().is_some() { "wrong" } else { "own" });
        let title = escape(&format!("{}: own error {}", layer.label(), number(layer.own())));
        svg += &format!(r#"<rect class="{class}" x="{x:.1}" y="{top:.1}" width="{width:.2}" "#);
        svg += &format!(r#"height="{:.1}"><title>{title}</title></rect>"#, (foot - top).max(1.0));
        if n % layers.len().div_ceil(20) == 0 {
            svg += &format!(r#"<text x="{:.1}" y="{}" text-anchor="middle">{}</text>"#, middle(n), foot + 18.0, n + 1);
        }
    }
    let mut tolerances = layers.iter().map(|layer| layer.tolerance);
    if let Some(Tolerance::Norm { relative, .. }) = tolerances.find(|each| matches!(each, Tolerance::Norm { .. })) {
        svg += &rule("limit", height_of(relative));
    }
    let point = |(n, layer): (usize, &Layer)| format!("{:.1},{:.1} ", middle(n), height_of(layer.total.severity()));
    svg + &format!(
        r#"<polyline class="total" points="{}"/></svg>"#,
        layers.iter().enumerate().map(point).collect::<String>()
    )
}
