//! A comparison as lines for a terminal.

use super::typed;
use crate::Comparison;

impl Comparison<'_> {
    /// Names are as the model has them, so a line may hold any character. Right layers are listed only on request.
    pub fn lines(&self, every_layer: bool) -> Vec<String> {
        let mut lines = Vec::new();
        for (output, worst) in self.outputs.iter().filter_map(|output| Some((output, output.worst.as_ref()?))) {
            let verdict = if worst.agrees { "agrees" } else { "DIFFERS" };
            lines.push(format!(
                "output  {}: {}  {verdict}",
                self.output_name(output),
                typed(worst.got.ty, &worst.got.shape)
            ));
            lines.extend(output.figures().into_iter().map(|(label, value)| format!("        {label:<20} {value}")));
            if let Some(element) = output.worst_elements().first().filter(|_| !worst.agrees) {
                let (index, got, expected) = (&element.index, element.got as f32, element.expected as f32);
                let sample = &self.samples[worst.sample].label;
                lines.push(format!(
                    "        {:<20} {index:?} is {got:?} for {expected:?}, on {sample}",
                    "worst element"
                ));
            }
        }
        for found in self.layers.iter().filter(|found| every_layer || found.culprit().is_some()) {
            let sample = self.sample_name(found.sample);
            let steps = if found.layers.iter().any(|layer| layer.in_steps) { ", or the most steps," } else { "" };
            lines.push(format!("layers  relative L2 errors{steps} against {}, on {sample}", found.against));
            lines.push(format!("        {:>9} {:>9} {:>9}  nodes", "own", "inherited", "total"));
            for layer in &found.layers {
                let ([own, inherited, total], mark) = (layer.figures(), layer.fault().map_or("", |_| "WRONG"));
                lines.push(format!("{mark:>7} {own:>9} {inherited:>9} {total:>9}  {}", layer.label()));
            }
        }
        lines.extend(self.notes.iter().map(|note| format!("note    {}", note.replace('\n', " "))));
        lines.extend([self.verdict()].into_iter().chain(self.finding()));
        lines
    }
}
